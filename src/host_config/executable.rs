//! The path by which a host starts `mcplint`.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// A full path, since a host launched from the desktop does not have the shell's `PATH`. Links stay in it: a package
/// manager points them at each new version, and removes the old one.
pub fn own_path() -> anyhow::Result<String> {
    let running = std::env::current_exe().context("cannot find the path of mcplint itself")?;
    let real = running.canonicalize().unwrap_or(running.clone());
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = called.file_name().filter(|_| is_mcplint(&called.to_string_lossy())).or(running.file_name());
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search_path).map(|folder| folder.join(name.unwrap_or_default()));
    let named = (called.components().count() > 1).then(|| called.clone());
    let mut candidates = named.into_iter().chain(on_path).filter_map(|path| std::path::absolute(path).ok());
    let is_link = |path: &PathBuf| *path != real && path.canonicalize().is_ok_and(|target| target == real);
    let path = candidates.find(|path| is_mcplint(&path.to_string_lossy()) && is_link(path)).unwrap_or(running);
    path.into_os_string().into_string().ok().context("the path of mcplint is not UTF-8; move it to another folder")
}

pub fn is_mcplint(command: &str) -> bool {
    command.rsplit(['/', '\\']).next().is_some_and(|name| name.to_lowercase().starts_with("mcplint"))
}

/// Returns true for a full path at which there is nothing to run.
pub fn is_gone(command: &str) -> bool {
    let path = Path::new(command);
    let with_suffix = || Path::new(&format!("{command}{}", std::env::consts::EXE_SUFFIX)).is_file();
    path.is_absolute() && !path.is_file() && !with_suffix()
}

/// Returns true if `link` is another path to the file that `command` names directly.
pub fn is_target_of(command: &str, link: &str) -> bool {
    command != link && Path::new(link).canonicalize().is_ok_and(|target| target == Path::new(command))
}
