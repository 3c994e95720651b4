//! The per-user folder.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use tempfile::NamedTempFile;

pub(super) const RUN_LABEL: &str = "run";

/// `MCPLINT_HOME`, or else `~/.mcplint`. Hosts clear the environment of the servers they launch,
/// so the default heeds no `XDG_` variable, and without `HOME` it comes from the user database.
pub fn home() -> anyhow::Result<PathBuf> {
    let chosen = std::env::var_os("MCPLINT_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen
        .or_else(|| Some(std::env::home_dir()?.join(".mcplint")))
        .context("this user has no home folder; set MCPLINT_HOME to a folder that mcplint may write in")
}

/// Where captures go unless a file is named. It may not exist yet.
pub fn captures() -> anyhow::Result<PathBuf> {
    Ok(home()?.join("captures"))
}

/// Names a folder for one run under `kind`. The oldest runs make room for it, unless they may still be in use.
pub fn for_run(kind: &str) -> anyhow::Result<PathBuf> {
    let parent = home()?.join(kind);
    super::retention::runs::make_room(&parent);
    Ok(parent.join(stamped(RUN_LABEL)))
}

/// A name of `label`, the time in UTC and this process.
pub fn stamped(label: &str) -> String {
    stamped_at(label, Timestamp::now())
}

pub(super) fn stamped_at(label: &str, time: Timestamp) -> String {
    format!("{label}-{}-{}", time.strftime("%Y%m%d-%H%M%S"), std::process::id())
}

/// Whether [`stamped`] could have made `name`.
pub(super) fn is_stamped(name: &str, label: &str) -> bool {
    matches!(Vec::from_iter(name.split('-'))[..], [first, day, time, process]
        if first == label && day.len() == 8 && time.len() == 6 && [day, time, process].into_iter().all(is_number))
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Nothing, if the folder cannot be read.
pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Creates the folder and its missing parents, for this user alone.
pub fn create_private(path: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// A private file beside `path` that holds `bytes`, ready to be moved there in one step.
pub fn stage(path: &Path, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    create_private(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}
