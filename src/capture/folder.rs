//! The per-user folder.

use std::fs::DirBuilder;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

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
