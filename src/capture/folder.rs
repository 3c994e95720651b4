//! The per-user folder.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use tempfile::NamedTempFile;

const RUN_PREFIX: &str = "run-";
const KEPT_RUNS: usize = 20;
const IN_USE: SignedDuration = SignedDuration::from_hours(1);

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
    let name_at = |time: Timestamp| format!("{RUN_PREFIX}{}", time.strftime("%Y%m%d-%H%M%S"));
    let (parent, now) = (home()?.join(kind), Timestamp::now());
    let names = fs::read_dir(&parent).into_iter().flatten().filter_map(|run| run.ok()?.file_name().into_string().ok());
    let (runs, recent) =
        (BTreeSet::from_iter(names.filter(|name| name.starts_with(RUN_PREFIX))), name_at(now - IN_USE));
    for run in runs.iter().rev().skip(KEPT_RUNS - 1).filter(|run| **run < recent) {
        // Another run may be removing it too.
        let _ = fs::remove_dir_all(parent.join(run));
    }
    Ok(parent.join(format!("{}-{}", name_at(now), std::process::id())))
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
