//! What git knows of a host's file.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Returns true if teammates would get a change to the file. Without an answer from git, any file in a repository is.
pub fn is_tracked(file: &Path) -> bool {
    let Some((folder, name)) = file.parent().zip(file.file_name()) else { return false };
    let arguments = ["ls-files".as_ref(), "--error-unmatch".as_ref(), "--".as_ref(), name];
    top_of(folder).is_some() && git(folder, &arguments).is_none_or(|output| output.status.code() != Some(1))
}

/// The top of the working tree that holds `folder`.
pub fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The main working tree of the repository that holds `folder`, or `folder` itself outside any.
pub fn main_tree(folder: &Path) -> Option<PathBuf> {
    let folder = top_of(folder).unwrap_or(folder);
    if !folder.join(".git").is_file() {
        return Some(folder.to_owned());
    }
    let output = git(folder, &["rev-parse".as_ref(), "--git-common-dir".as_ref()])?;
    let common = folder.join(str::from_utf8(&output.stdout).ok()?.trim_end()).canonicalize().ok()?;
    // That of a submodule has the module's name.
    Some(common.parent().filter(|_| common.ends_with(".git")).unwrap_or(folder).to_owned())
}

fn git(folder: &Path, arguments: &[&OsStr]) -> Option<Output> {
    let mut command = Command::new("git");
    // A repository's own settings can name a program to run as its monitor.
    command.args(["-c", "core.fsmonitor=false", "--literal-pathspecs"]).args(arguments).current_dir(folder);
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.stdin(Stdio::null()).output().ok()
}
