//! Finds the program that a user's command names, as a shell would.
//!
//! On Windows `npx`, `npm` and their like are batch files, and the system itself only ever adds `.exe` to a name.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Those of `PATHEXT` that can be started without an interpreter, in their default order.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// A command that runs `program` from this process's `PATH`.
pub fn command(program: &OsStr) -> Command {
    command_in(program, &[], None)
}

/// A command that runs `program` in `folder`. A `PATH` among the `variables` that it is to get is searched instead.
pub fn command_in(program: &OsStr, variables: &[(OsString, OsString)], folder: Option<&Path>) -> Command {
    let search = || {
        let path = variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH")).map(|(_, path)| path.clone());
        find(program, &path.or_else(|| std::env::var_os("PATH"))?, folder.unwrap_or(Path::new(".")))
    };
    let found = cfg!(windows).then(search).flatten();
    let mut command = Command::new(found.as_deref().map_or(program, Path::as_os_str));
    if let Some(folder) = folder {
        command.current_dir(folder);
    }
    command
}

/// Puts `value` in the place of each `placeholder` in the words of a command.
pub fn fill(words: &[OsString], placeholder: &str, value: &str) -> Vec<OsString> {
    let fill = |word: &OsString| word.to_str().map_or_else(|| word.clone(), |it| it.replace(placeholder, value).into());
    words.iter().map(fill).collect()
}

/// The file that `program` names, for a process that has this `path` and works in `folder`.
pub fn find(program: &OsStr, path: &OsStr, folder: &Path) -> Option<PathBuf> {
    if cfg!(windows) {
        find_on_windows(program, path, folder)
    } else {
        which::which_in(program, Some(path), folder).ok()
    }
}

/// Tries each extension in each folder of `path`. The working `folder` comes last, so that it hides nothing.
/// `which` would find nothing without `PATHEXT`, and would take a script such as `server.js` for a program.
fn find_on_windows(program: &OsStr, path: &OsStr, folder: &Path) -> Option<PathBuf> {
    let program = Path::new(program);
    let is_runnable = |extension: &OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    let names = if program.extension().is_some_and(is_runnable) {
        vec![program.to_owned()]
    } else {
        // Hosts often leave `PATHEXT` out of a server's environment.
        let listed = std::env::var("PATHEXT").unwrap_or_default().to_lowercase();
        let listed = listed.split(';').map(|extension| extension.trim_start_matches('.'));
        let extensions = listed.filter(|extension| EXTENSIONS.contains(extension)).chain(EXTENSIONS);
        extensions.map(|extension| program.with_added_extension(extension)).collect()
    };
    let is_bare = program.components().count() == 1;
    let searched = std::env::split_paths(path).filter(|entry| is_bare && !entry.as_os_str().is_empty());
    let folders = searched.map(|entry| folder.join(entry)).chain([folder.to_owned()]);
    let mut candidates = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    // The Store's aliases, such as `python.exe`, are links that cannot be followed.
    std::path::absolute(candidates.find(|file| file.symlink_metadata().is_ok_and(|found| !found.is_dir()))?).ok()
}
