//! The folders of one trial that the agent can see: where it works, its home, and the documentation.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::Sandbox;
use crate::capture::folder::create_private;
use crate::syntax::fingerprint;

pub const DOCS: &str = "docs";
/// A folder past either limit is refused.
const MAX_COPIED_FILES: usize = 100_000;
const MAX_COPIED_BYTES: u64 = 1 << 30;
/// These would lead a program back to the user's own home.
const HOME_VARIABLES: [&str; 6] =
    ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "MCPLINT_HOME", "OLDPWD"];

/// Dropping it deletes the copies, of which the home may hold the agent's credentials. The agent's work stays.
pub struct Workspace<'a> {
    pub path: PathBuf,
    home: TempDir,
    docs: Option<PathBuf>,
    sandbox: Option<&'a Sandbox>,
}

impl<'a> Workspace<'a> {
    /// `trial` is an empty folder. `docs` and `home` are the folders to copy.
    pub fn create(
        trial: &Path,
        docs: Option<&Path>,
        home: Option<&Path>,
        sandbox: Option<&'a Sandbox>,
    ) -> anyhow::Result<Workspace<'a>> {
        let trial = if sandbox.is_some() { trial.canonicalize()? } else { std::path::absolute(trial)? };
        let path = trial.join("workspace");
        create_private(&path)?;
        let own_home = tempfile::Builder::new().prefix("home-").tempdir_in(&trial)?;
        let workspace = Workspace { docs: docs.map(|_| path.join(DOCS)), path, home: own_home, sandbox };
        home.map_or(Ok(()), |home| copy_folder(home, workspace.home.path(), false))?;
        docs.zip(workspace.docs.as_ref()).map_or(Ok(()), |(docs, copy)| copy_folder(docs, copy, true))?;
        create_private(&workspace.home.path().join("tmp"))?;
        Ok(workspace)
    }

    /// A command that runs here, confined if there is a sandbox. A file that one of `variables` names is readable.
    pub fn command(&self, words: &[OsString], variables: &[(&str, OsString)]) -> anyhow::Result<Command> {
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let files = variables.iter().map(|(_, value)| Path::new(value));
        let readable = files.filter(|path| path.is_absolute() && path.is_file()).chain(self.docs.as_deref());
        let mut command = match self.sandbox {
            Some(sandbox) => sandbox.command(words, &[&self.path, self.home.path()], &Vec::from_iter(readable)),
            None => {
                let mut command = crate::source::program::command(program);
                command.args(arguments);
                command
            }
        };
        HOME_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.current_dir(&self.path).env("PWD", &self.path).env("TMPDIR", self.home.path().join("tmp"));
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, self.home.path()))).envs(variables.iter().cloned());
        Ok(command)
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        self.docs.iter().for_each(|copy| drop(fs::remove_dir_all(copy)));
    }
}

/// Changes whenever a file in the folder is added, removed, renamed or edited.
pub fn content_digest(folder: &Path) -> anyhow::Result<String> {
    let (mut digests, mut bytes) = (String::new(), 0);
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().take(MAX_COPIED_FILES) {
        let entry = entry?;
        bytes += entry.metadata()?.len();
        // A larger folder is refused when it is copied.
        if entry.file_type().is_file() && bytes <= MAX_COPIED_BYTES {
            let name = entry.path().strip_prefix(folder)?.as_os_str().as_encoded_bytes();
            digests.extend([fingerprint(name, 16), fingerprint(fs::read(entry.path())?, 16)]);
        }
    }
    Ok(fingerprint(digests, 16))
}

fn copy_folder(from: &Path, to: &Path, is_read_only: bool) -> anyhow::Result<()> {
    let mut bytes = 0;
    let mut copy = |(count, entry): (usize, Result<walkdir::DirEntry, walkdir::Error>)| {
        let entry = entry?;
        let (target, about) = (to.join(entry.path().strip_prefix(from)?), fs::metadata(entry.path())?);
        bytes += about.len();
        ensure!(
            count < MAX_COPIED_FILES && bytes <= MAX_COPIED_BYTES,
            "it holds over 1 GiB or {MAX_COPIED_FILES} files"
        );
        if about.is_dir() {
            create_private(&target)?;
        } else if about.is_file() {
            fs::copy(entry.path(), &target)?;
            let mut permissions = about.permissions();
            if is_read_only {
                permissions.set_readonly(true);
            }
            fs::set_permissions(&target, permissions)?;
        }
        Ok(())
    };
    let mut entries = WalkDir::new(from).follow_links(true).into_iter().enumerate();
    entries.try_for_each(&mut copy).with_context(|| format!("cannot copy {}", from.display()))
}
