//! The captures of a folder, as they come and go, and one trace of all that are current.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::trace::{Followed, NOTHING, NewEngine, Phase, Shared, Trace, label};
use super::wording;
use crate::capture::record::{Event, Preamble, Record};
use crate::capture::redact::Options;
use crate::capture::{folder, follow, latest};
use crate::engine::Report;

const SCAN_INTERVAL: Duration = Duration::from_millis(500);
/// Running captures are listed however many there are. Older finished ones are not.
const MAX_FINISHED: usize = 200;
/// Captures that are judged without being asked for, so that the list can show their findings. Others are judged when
/// they are opened.
const MAX_JUDGED: usize = 32;
const JUDGED_BYTES: u64 = 64 * 1024 * 1024;
/// The finished captures of the latest run that the overview starts with.
const MAX_OF_RUN: usize = 48;
/// A host starts its servers within this time. A shell is the parent of launches that are hours apart.
const TOGETHER: jiff::SignedDuration = jiff::SignedDuration::from_secs(60);
const LONGEST_PREAMBLE: u64 = 1024 * 1024;

pub struct Capture {
    pub path: PathBuf,
    pub title: String,
    pub preamble: Preamble,
    pub is_running: bool,
    pub is_deleted: bool,
    pub bytes: u64,
    opened: Option<Followed>,
}

impl Capture {
    /// `None` until it has a whole first line, and if that is not a capture's.
    fn at(path: &Path) -> Option<Capture> {
        let (file, mut line) = (File::open(path).ok()?, String::new());
        BufReader::new((&file).take(LONGEST_PREAMBLE)).read_line(&mut line).ok()?;
        let Record { event: Event::Capture(preamble), .. } = serde_json::from_str(&line).ok()? else { return None };
        Some(Capture {
            path: path.to_owned(),
            title: label(&wording::title(&preamble, &path.to_string_lossy())),
            preamble: *preamble,
            is_running: follow::is_running_at(path),
            is_deleted: false,
            bytes: file.metadata().ok()?.len(),
            opened: None,
        })
    }

    pub fn trace(&self) -> Option<&Shared> {
        self.opened.as_ref().map(|opened| &opened.trace)
    }

    fn open(&mut self, new_engine: &NewEngine, redaction: &Options) -> &Followed {
        self.opened.get_or_insert_with(|| {
            let phase = if self.is_running { Phase::Live } else { Phase::Loading };
            let followed = Followed::new(Trace::new(self.path.to_string_lossy().into_owned(), phase), new_engine);
            followed.inlet.add(vec![self.path.clone()], redaction, None);
            followed
        })
    }

    fn refresh(&mut self) {
        let found = self.path.metadata();
        let was_deleted = std::mem::replace(&mut self.is_deleted, found.is_err());
        let bytes = found.map_or(self.bytes, |found| found.len());
        if self.is_running && !self.is_deleted {
            self.is_running = follow::is_running_at(&self.path);
        } else if let Some(trace) = self.trace() {
            // While it runs, its reader is the one to tell.
            let mut trace = trace.lock();
            if trace.phase == Phase::Ended && (self.is_deleted && !was_deleted || bytes < self.bytes) {
                trace.notice(&format!("the capture was {}", if self.is_deleted { "deleted" } else { "truncated" }));
            }
        }
        self.bytes = bytes;
    }
}

pub struct CaptureList {
    pub folder: PathBuf,
    /// Numbered downwards, so that the newest comes first.
    pub captures: BTreeMap<u32, Capture>,
    /// [`NOTHING`] while all servers are shown as one.
    pub current: u32,
    all: Option<Followed>,
    /// Every file that was listed, or has been dropped from the list.
    known: BTreeSet<PathBuf>,
    next_number: u32,
    scanned: Option<Instant>,
    new_engine: NewEngine,
    redaction: Options,
}

impl CaptureList {
    pub fn new(folder: PathBuf, new_engine: NewEngine, redaction: Options) -> CaptureList {
        let (captures, known) = Default::default();
        CaptureList {
            folder,
            captures,
            current: NOTHING,
            all: None,
            known,
            next_number: NOTHING - 1,
            scanned: None,
            new_engine,
            redaction,
        }
    }

    /// Looks at the folder if it is time to, and returns the captures that are new, oldest first.
    pub fn scan(&mut self) -> Option<Vec<u32>> {
        if self.scanned.is_some_and(|last| last.elapsed() < SCAN_INTERVAL) {
            return None;
        }
        self.scanned = Some(Instant::now());
        let paths = folder::paths_in(&self.folder);
        let present: BTreeSet<PathBuf> =
            paths.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect();
        self.known.retain(|path| present.contains(path));
        let mut new: Vec<Capture> = present
            .difference(&self.known)
            .filter(|path| path.is_file())
            .filter_map(|path| Capture::at(path))
            .collect();
        new.sort_by_key(|capture| capture.preamble.started_date_time);
        self.captures.values_mut().for_each(Capture::refresh);
        let newest_before = self.next_number;
        if let Some(all) = self.all.as_ref().filter(|_| !new.is_empty()) {
            all.inlet.add(new.iter().map(|capture| capture.path.clone()).collect(), &self.redaction, None);
        }
        for capture in new {
            self.known.insert(capture.path.clone());
            self.captures.insert(self.next_number, capture);
            self.next_number = self.next_number.saturating_sub(1);
        }
        let mut finished = 0;
        self.captures.retain(|number, capture| {
            finished += usize::from(!capture.is_running);
            *number == self.current || !capture.is_deleted && (capture.is_running || finished <= MAX_FINISHED)
        });
        Some(self.captures.range(..=newest_before).rev().map(|(number, _)| *number).collect())
    }

    /// The running ones first, and the newest first among equals.
    pub fn order(&self) -> Vec<u32> {
        let mut numbers: Vec<u32> = self.captures.keys().copied().collect();
        numbers.sort_by_key(|number| self.captures.get(number).is_some_and(|capture| !capture.is_running));
        numbers
    }

    /// Judges the first captures as far as the bounds allow, and lets go of the rest.
    pub fn judge_the_first(&mut self) {
        let (mut count, mut bytes) = (0, 0);
        for number in self.order().into_iter().filter(|number| *number != self.current) {
            let Some(capture) = self.captures.get_mut(&number) else { continue };
            if count < MAX_JUDGED && bytes + capture.bytes <= JUDGED_BYTES {
                (count, bytes) = (count + 1, bytes + capture.bytes);
                capture.open(&self.new_engine, &self.redaction);
            } else {
                capture.opened = None;
            }
        }
    }

    /// [`NOTHING`], or any number that no capture has, chooses all servers.
    pub fn choose(&mut self, number: u32) -> &Followed {
        self.current = if self.captures.contains_key(&number) { number } else { NOTHING };
        let all = self.all.take().unwrap_or_else(|| self.open_all());
        let all = self.all.insert(all);
        self.captures.get_mut(&self.current).map_or(all, |capture| capture.open(&self.new_engine, &self.redaction))
    }

    /// Starts with the running captures, those that their hosts started with them, and those of the latest run.
    fn open_all(&mut self) -> Followed {
        self.scan();
        let run = BTreeSet::from_iter(latest::run_in(&self.folder));
        let (running, finished): (Vec<_>, Vec<_>) = self.captures.values().partition(|capture| capture.is_running);
        let is_current = |capture: &&Capture| {
            let Preamble { host_process: host, started_date_time: started, .. } = &capture.preamble;
            let is_sibling = |other: &&Capture| {
                let gap = started.zip(other.preamble.started_date_time).map(|(own, other)| other.duration_since(own));
                host.is_some() && other.preamble.host_process == *host && gap.is_some_and(|gap| gap < TOGETHER)
            };
            run.contains(&capture.path) || running.iter().any(is_sibling)
        };
        let mut current = Vec::from_iter(finished.into_iter().filter(is_current).take(MAX_OF_RUN));
        current.extend(&running);
        current.sort_by_key(|capture| capture.preamble.started_date_time);
        let mut trace = Trace::new(String::new(), if current.is_empty() { Phase::Ended } else { Phase::Loading });
        (trace.is_of_folder, trace.was_live) = (true, current.is_empty() || !running.is_empty());
        let all = Followed::new(trace, &self.new_engine);
        all.inlet.add(current.iter().map(|capture| capture.path.clone()).collect(), &self.redaction, None);
        #[cfg(unix)]
        all.trace.watch_ports();
        all
    }

    /// Changes whenever the list would look different.
    pub fn fingerprint(&self) -> u64 {
        let of = |capture: &Capture| {
            capture.bytes + u64::from(capture.is_running) + capture.trace().map_or(0, |trace| trace.lock().version + 1)
        };
        self.captures.values().map(of).fold(0, |sum, part| sum.wrapping_mul(31).wrapping_add(part))
    }

    /// Stops reading, and gives the report on what was shown last. `None` if that was nothing.
    pub fn finish(mut self) -> Option<Report> {
        let followed = self.captures.remove(&self.current).map_or(self.all.take(), |capture| capture.opened)?;
        let trace = followed.trace.clone();
        let mut report = followed.finish().filter(|_| !trace.lock().sources.is_empty())?;
        trace.lock().warnings.iter().for_each(|notice| report.note(notice));
        Some(report)
    }
}
