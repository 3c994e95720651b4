//! Brings the launches of `wrap` to the `mcplint run` that they were started beneath.
//!
//! A run has a folder, in which each launch makes a capture. SDKs pass few variables on to a server, so
//! the run adds its folder to `PATH`. On Linux, a launch also looks for runs among its ancestors.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::file::{CaptureFile, private_options};
use super::{folder, process};

const KIND: &str = "runs";
/// For tests that replace `PATH` but pass the rest on.
const VARIABLE: &str = "MCPLINT_RUN";
/// The run holds it locked. A launch that can write nothing at all deletes it, which needs no room.
const RUN_LOCK: &str = "running";
/// Each launch holds it with a shared lock.
const LAUNCH_LOCK: &str = "launches";
const LAUNCH_LABEL: &str = "wrap";
const FAILURE_LABEL: &str = "failure";

/// The run's side.
pub struct Scope {
    folder: PathBuf,
    _running: File,
    launches: File,
}

impl Scope {
    pub fn create() -> anyhow::Result<Scope> {
        let folder = std::path::absolute(folder::for_run(KIND)?)?;
        let create = || -> std::io::Result<Scope> {
            folder::create_private(&folder)?;
            let open = |name| private_options().create_new(true).open(folder.join(name));
            let (launches, running) = (open(LAUNCH_LOCK)?, open(RUN_LOCK)?);
            running.lock()?;
            Ok(Scope { folder: folder.clone(), _running: running, launches })
        };
        create().with_context(|| format!("cannot create {} (set MCPLINT_HOME to another folder)", folder.display()))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What the command's environment needs.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let extended = |name, earlier: Vec<PathBuf>| {
            Some((name, std::env::join_paths(earlier.iter().chain([&self.folder])).ok()?))
        };
        // An unset PATH stands for the system's default, which a PATH of this folder alone would hide.
        let path = Some(folders_in("PATH")).filter(|path| !path.is_empty()).and_then(|path| extended("PATH", path));
        path.into_iter().chain(extended(VARIABLE, folders_in(VARIABLE))).collect()
    }

    pub fn has_running_launches(&self) -> bool {
        matches!(self.launches.try_lock().map(|()| self.launches.unlock()), Err(TryLockError::WouldBlock))
    }

    /// Takes no more launches. Returns their captures, oldest first, and why some could not record.
    pub fn close(self) -> (Vec<PathBuf>, BTreeSet<String>) {
        let is_lock_lost = fs::remove_file(self.folder.join(RUN_LOCK)).is_err();
        let (captures, mut failures) = contents(&self.folder);
        if is_lock_lost {
            failures.insert(format!("it could not write in {}, or that folder was removed", self.folder.display()));
        }
        if !self.has_running_launches() {
            let _ = fs::remove_file(self.folder.join(LAUNCH_LOCK));
        }
        // Only a folder that is empty goes. Windows may keep a deleted file's name for as long as it is open.
        drop((self._running, self.launches));
        let _ = fs::remove_dir(&self.folder);
        (captures, failures)
    }
}

/// The captures in a run's folder, oldest first, and why some launches could not record.
pub fn contents(run: &Path) -> (Vec<PathBuf>, BTreeSet<String>) {
    let mut failures = BTreeSet::new();
    let mut captures = Vec::new();
    for path in folder::paths_in(run) {
        let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        let is_empty = path.metadata().is_ok_and(|found| found.len() == 0);
        match [LAUNCH_LABEL, FAILURE_LABEL].map(|label| folder::is_stamped(stem, label)) {
            [false, false] => {}
            _ if is_empty => drop(failures.insert("it was killed at once, or had no room to write".to_owned())),
            [true, _] => captures.push(path),
            _ => drop(failures.insert(fs::read_to_string(path).unwrap_or_else(|error| error.to_string()))),
        }
    }
    let started = |path: &PathBuf| super::reader::header_of(&File::open(path).ok()?)?.0.started_date_time;
    captures.sort_by_cached_key(|path| (started(path), path.clone()));
    (captures, failures)
}

/// The folder of the `mcplint run` that began last.
pub fn latest_folder() -> Option<PathBuf> {
    folder::paths_in(&folder::home().ok()?.join(KIND)).filter(|path| is_run_folder(path)).max()
}

/// A launch's side, for as long as the launch lasts.
pub struct Membership {
    folder: PathBuf,
    _launches: Option<File>,
}

impl Membership {
    /// One for each run above this process. A run within a run hides nothing from the outer one.
    pub fn of_this_process() -> Vec<Membership> {
        let named = folders_in("PATH").into_iter().chain(folders_in(VARIABLE)).filter(|folder| is_run_folder(folder));
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        let folders = BTreeSet::from_iter(named.chain(process::ancestors().filter_map(folder_of_run)).map(real));
        let join = |folder: PathBuf| {
            let launches = File::open(folder.join(LAUNCH_LOCK)).ok().filter(|file| file.lock_shared().is_ok());
            Membership { folder, _launches: launches }
        };
        folders.into_iter().map(join).filter(|member| is_running(&member.folder)).collect()
    }

    pub fn capture(&self) -> anyhow::Result<CaptureFile> {
        // Launches in containers of their own may have one process id.
        CaptureFile::join(&self.folder.join(folder::stamped(LAUNCH_LABEL) + ".jsonl"), false)
    }

    /// Keeps the run from passing. It fails only if the run cannot be told at all.
    pub fn report_failure(&self, cause: &str) -> anyhow::Result<()> {
        let note = private_options().open(self.folder.join(folder::stamped(FAILURE_LABEL)));
        let is_told = note.map(|mut note| drop(note.write_all(cause.as_bytes()))).is_ok()
            || fs::remove_file(self.folder.join(RUN_LOCK))
                .map_or_else(|error| error.kind() == ErrorKind::NotFound, |()| true);
        ensure!(
            is_told,
            "`mcplint run` cannot judge this server, since {} cannot be written from here",
            self.folder.display()
        );
        Ok(())
    }
}

pub fn is_in_use(folder: &Path) -> bool {
    let is_locked =
        |name| File::open(folder.join(name)).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
    is_locked(RUN_LOCK) || is_locked(LAUNCH_LOCK)
}

/// Whether a run's folder has files of this name, without an extension.
pub fn is_own_name(name: &str) -> bool {
    [RUN_LOCK, LAUNCH_LOCK].contains(&name)
        || [LAUNCH_LABEL, FAILURE_LABEL].iter().any(|label| folder::is_stamped(name, label))
}

/// A daemon keeps the `PATH` of a run that has long ended.
fn is_running(folder: &Path) -> bool {
    match File::open(folder.join(RUN_LOCK)) {
        Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)),
        // Another user cannot look in the folder, whose name ends in the run's process id.
        Err(error) => {
            let id = folder.to_str().and_then(|path| path.rsplit('-').next()?.parse().ok());
            error.kind() != ErrorKind::NotFound && id.is_some_and(is_mcplint_run)
        }
    }
}

fn is_mcplint_run(process: u32) -> bool {
    let words = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    words.split(|byte| *byte == 0).skip(1).find(|word| !word.starts_with(b"-")) == Some(b"run")
}

/// The folder whose lock the process holds open, if it is a run.
fn folder_of_run(process: u32) -> Option<PathBuf> {
    let descriptors = is_mcplint_run(process).then(|| PathBuf::from(format!("/proc/{process}/fd")))?;
    let mut files = folder::paths_in(&descriptors).filter_map(|link| fs::read_link(link).ok());
    files.find_map(|file| {
        file.parent().filter(|folder| file.ends_with(RUN_LOCK) && is_run_folder(folder)).map(Path::to_owned)
    })
}

fn is_run_folder(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| folder::is_stamped(name, folder::RUN_LABEL))
        && path.parent().is_some_and(|parent| parent.ends_with(KIND))
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable).map(|list| std::env::split_paths(&list).collect()).unwrap_or_default()
}
