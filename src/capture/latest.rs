//! Finds the captures of the latest run: all the servers that one start of a host launched.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::reader::header_of;
use super::{folder, follow, scope};

/// A host may start its next server this long after the one before has died.
const PAUSE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Run {
    /// Oldest first.
    pub captures: Vec<PathBuf>,
    /// Why some launches could not record.
    pub failures: BTreeSet<String>,
}

struct Capture {
    path: PathBuf,
    host_process: Option<String>,
    is_demo: bool,
    started: Timestamp,
    written: Timestamp,
    is_running: bool,
}

/// That of the per-user folder, or of `mcplint run` if that launched a server later.
pub fn run() -> anyhow::Result<Run> {
    let own = Run { captures: run_in(&folder::captures()?), ..Run::default() };
    let Some(tests) = scope::latest_folder() else { return Ok(own) };
    let (captures, failures) = scope::contents(&tests);
    let last_start = |captures: &[PathBuf]| started(captures.last()?);
    let tests_start = last_start(&captures).or_else(|| written(&tests));
    Ok(if tests_start > last_start(&own.captures) { Run { captures, failures } } else { own })
}

/// The capture that began last and those of the same run, oldest first.
pub fn run_in(folder: &Path) -> Vec<PathBuf> {
    let mut others = Vec::from_iter(folder::paths_in(folder).filter_map(Capture::at));
    others.sort_by_key(|capture| capture.started);
    let (mut run, mut compared) = (Vec::from_iter(others.pop()), 0);
    while let Some(member) = run.get(compared) {
        let joined = Vec::from_iter(others.extract_if(.., |other| other.is_in_run_of(member)));
        run.extend(joined);
        compared += 1;
    }
    run.sort_by_key(|capture| capture.started);
    run.into_iter().map(|capture| capture.path).collect()
}

pub fn started(capture: &Path) -> Option<Timestamp> {
    header_of(&File::open(capture).ok()?)?.0.started_date_time
}

fn written(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

impl Capture {
    fn at(path: PathBuf) -> Option<Capture> {
        path.extension().filter(|extension| *extension == "jsonl" && path.is_file())?;
        let (header, _) = header_of(&File::open(&path).ok()?)?;
        let started = header.started_date_time?;
        Some(Capture {
            host_process: header.host_process,
            is_demo: header.source == "demo",
            started,
            written: written(&path)?.max(started),
            is_running: follow::is_running_at(&path),
            path,
        })
    }

    fn is_in_run_of(&self, member: &Capture) -> bool {
        let (first, second) = if self.started < member.started { (self, member) } else { (member, self) };
        let pause = second.started.duration_since(first.written);
        let overlaps = first.is_running || !pause.is_positive();
        let began_together = second.started.duration_since(first.started) <= PAUSE;
        match (&self.host_process, &member.host_process) {
            _ if self.is_demo || member.is_demo => false,
            // A shell is the parent of launches that are hours apart.
            (Some(own), Some(other)) if own == other => overlaps || pause <= PAUSE,
            // A launcher such as `npx` gives each server a parent of its own.
            (Some(_), Some(_)) => overlaps && began_together,
            // A proxy that a host used belongs to its run, but does not bring in the earlier runs that used it.
            (None, Some(_)) => self.written >= member.started,
            (Some(_), None) => false,
            // Proxies and older captures name no parent.
            (None, None) => !pause.is_positive() || began_together,
        }
    }
}
