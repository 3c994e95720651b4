//! Keeps each file of a trimmed capture for the `watch` that has yet to read it.
//!
//! A follower has a locked folder of its own. The recorder links each new file into it, and never waits.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::capture::{folder, retention};

const LOCK: &str = "lock";
/// A follower that is further behind than this gets a gap.
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 4 << 30;
/// A newer folder may belong to a follower that is about to lock it.
const STARTING: Duration = Duration::from_secs(60);

pub struct Follower {
    _lock: File,
    folder: TempDir,
}

impl Follower {
    /// `None` for a capture that is never trimmed.
    pub fn register(capture: &Path) -> Option<Follower> {
        let (parent, prefix) = place_of(capture)?;
        folder::create_private(&parent).ok()?;
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).ok()?;
        let lock = File::create(folder.path().join(LOCK)).ok()?;
        lock.lock().ok()?;
        Some(Follower { _lock: lock, folder })
    }

    /// The oldest of the files that wait for it.
    pub fn take(&self) -> Option<File> {
        let (_, path) = links_in(self.folder.path()).min()?;
        let file = File::open(&path).ok();
        fs::remove_file(path).ok().and(file)
    }
}

/// `offset` rises with each `successor` of a capture.
pub(super) fn hand_over(capture: &Path, successor: &Path, offset: u64) {
    for folder in folders_of(capture) {
        let sizes = Vec::from_iter(links_in(&folder).filter_map(|(_, link)| Some(link.metadata().ok()?.len())));
        if sizes.len() < MAX_FILES && sizes.iter().sum::<u64>() < MAX_BYTES {
            let _ = fs::hard_link(successor, folder.join(offset.to_string()));
        }
    }
}

/// Undoes [`hand_over`] for a successor that did not get the capture's name.
pub(super) fn take_back(capture: &Path, offset: u64) {
    folders_of(capture).for_each(|folder| drop(fs::remove_file(folder.join(offset.to_string()))));
}

/// Those of the capture's followers that still run.
fn folders_of(capture: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    place_of(capture).into_iter().flat_map(|(parent, prefix)| {
        let is_own = move |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(&prefix);
        folder::paths_in(&parent).filter(move |folder| folder.file_name().is_some_and(&is_own) && is_alive(folder))
    })
}

/// Removes what followers that were killed have left behind.
pub fn prune(home: &Path) {
    let is_old = |folder: &Path| folder.metadata().ok()?.modified().ok()?.elapsed().ok().map(|age| age > STARTING);
    let is_ours = |folder: &PathBuf| folder.join(LOCK).is_file();
    for folder in folder::paths_in(&home.join("followers")).filter(is_ours) {
        if is_old(&folder) == Some(true) && !is_alive(&folder) {
            let files = links_in(&folder).map(|(_, link)| link).chain([folder.join(LOCK)]);
            files.for_each(|file| drop(fs::remove_file(file)));
            let _ = fs::remove_dir(folder);
        }
    }
}

/// The folder of all followers, and how the names of this capture's begin.
fn place_of(capture: &Path) -> Option<(PathBuf, String)> {
    let captures = std::path::absolute(capture).ok()?.parent()?.to_owned();
    let name = capture.file_name()?.to_str().filter(|name| retention::is_default_name(name))?;
    let home = captures.parent().filter(|_| captures.ends_with("captures"))?;
    Some((home.join("followers"), format!("{name}-")))
}

fn is_alive(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn links_in(folder: &Path) -> impl Iterator<Item = (u64, PathBuf)> + use<> {
    folder::paths_in(folder).filter_map(|path| Some((path.file_name()?.to_str()?.parse().ok()?, path)))
}
