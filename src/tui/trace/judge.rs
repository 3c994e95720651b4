//! Takes each capture of a trace through engines of its own, and publishes their reports.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::messages::Hooks;
use super::records::Indexer;
use super::{NewEngine, Phase, Resent, Shared, Source, Trace};
use crate::capture::record::Entry;
use crate::engine::{Engine, Launches, Report};

/// Entries are handed over this many at a time, to avoid a thread switch for each.
pub const BATCH: usize = 64;
/// Copying the report has a cost, so it is done no more often than this.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

#[allow(clippy::large_enum_variant, reason = "nearly all are entries")]
pub enum Input {
    Open(u32, Box<Opened>),
    Entry(u32, Entry),
    End(u32),
    Notice(String),
}

pub struct Opened {
    pub name: String,
    pub file: Option<(PathBuf, File)>,
    pub notices: Receiver<String>,
    pub phase: Phase,
    pub resent: Option<Resent>,
}

/// A capture that has not ended.
struct Reading {
    indexer: Rc<RefCell<Indexer>>,
    engines: Launches<Box<dyn FnMut() -> Engine>>,
    notices: Receiver<String>,
    is_resent: bool,
    /// `None` once it is out of date.
    report: Option<Arc<Report>>,
}

struct Judge<'a> {
    trace: &'a Shared,
    new_engine: &'a NewEngine,
    open: BTreeMap<u32, Reading>,
    /// The reports of the captures that have ended: those that were recorded, and those of calls from the screen.
    ended: [Option<Report>; 2],
}

/// Returns the report on what was recorded. The calls from the screen are not in it, so it is the one that `lint` gives.
pub fn judge(new_engine: &NewEngine, inputs: &Receiver<Input>, trace: &Shared) -> Report {
    let mut judge = Judge { trace, new_engine, open: BTreeMap::new(), ended: [None, None] };
    let (mut published, mut is_stale) = (Instant::now(), false);
    loop {
        let timeout = match is_stale {
            true => REPORT_INTERVAL / 2,
            false if judge.open.is_empty() => Duration::MAX,
            false => IDLE_INTERVAL,
        };
        let batch: Vec<Input> = match inputs.recv_timeout(timeout) {
            Ok(first) => std::iter::once(first).chain(inputs.try_iter()).take(BATCH).collect(),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => break,
        };
        let is_behind = batch.len() == BATCH;
        is_stale |= !batch.is_empty();
        batch.into_iter().for_each(|input| judge.take(input));
        judge.open.values().for_each(|reading| reading.pass_on_notices(trace));
        if is_stale && published.elapsed() >= REPORT_INTERVAL {
            judge.publish(None, is_behind);
            (published, is_stale) = (Instant::now(), is_behind);
        }
    }
    Vec::from_iter(judge.open.keys().copied()).into_iter().for_each(|source| judge.end(source));
    judge.ended[0].take().unwrap_or_else(|| trace.lock().report.clone())
}

impl Judge<'_> {
    fn take(&mut self, input: Input) {
        match input {
            Input::Open(source, opened) => self.begin(source, *opened),
            Input::Entry(source, entry) => {
                let Some(reading) = self.open.get_mut(&source) else { return };
                // The traffic must not end with the screen's index.
                if catch_unwind(AssertUnwindSafe(|| reading.feed(entry))).is_err() {
                    self.trace.lock().warn("a bug in mcplint left some traffic unjudged; the capture is intact".into());
                }
            }
            Input::End(source) => self.end(source),
            Input::Notice(notice) => self.trace.lock().warn(notice),
        }
    }

    fn begin(&mut self, source: u32, Opened { name, file, notices, phase, resent }: Opened) {
        let indexer = Rc::new(RefCell::new(Indexer::new(self.trace.clone(), source, name.clone())));
        let (observed, new_engine) = (Rc::clone(&indexer), Arc::clone(self.new_engine));
        let new_engine: Box<dyn FnMut() -> Engine> =
            Box::new(move || new_engine(name.clone()).observed_by(Hooks::new(&observed)));
        let (engines, is_resent) = (Launches::new(new_engine), resent.is_some());
        self.open.insert(source, Reading { indexer, engines, notices, is_resent, report: None });
        let trace = &mut *self.trace.lock();
        file.into_iter().for_each(|(path, file)| trace.archive.open(source, path, file));
        trace.sources.insert(source, Source { phase, resent });
        trace.update_phase();
    }

    fn end(&mut self, source: u32) {
        let Some(reading) = self.open.remove(&source) else { return };
        reading.pass_on_notices(self.trace);
        let report = Arc::new(reading.engines.finish());
        let mut trace = self.trace.lock();
        reading.indexer.borrow_mut().place_findings(&mut trace);
        trace.adopt(source, &report);
        drop(trace);
        let ended = &mut self.ended[usize::from(reading.is_resent)];
        *ended = ended.take().into_iter().chain([Report::clone(&report)]).reduce(Report::merged);
        self.publish(Some(source), false);
    }

    /// The source that has `ended` is marked so together with its last report.
    fn publish(&mut self, ended: Option<u32>, is_behind: bool) {
        for (source, reading) in self.open.iter_mut().filter(|(_, reading)| reading.report.is_none()) {
            let report = reading.report.insert(Arc::new(reading.engines.report()));
            self.trace.lock().adopt(*source, report);
        }
        let [recorded, resent] = [false, true].map(|is_resent| {
            let open = self.open.values().filter(|reading| reading.is_resent == is_resent);
            let reports =
                self.ended[usize::from(is_resent)].iter().chain(open.filter_map(|open| open.report.as_deref()));
            reports.cloned().reduce(Report::merged)
        });
        // Our own client is no peer of the user's, and its sessions have outcomes of their own.
        let resent = resent.map(|mut report| {
            (report.peers, report.outcomes, report.notes) = Default::default();
            report
        });
        self.trace.lock().marks.note_withdrawn(&Vec::from_iter(recorded.iter().chain(&resent)));
        let report = recorded.into_iter().chain(resent).reduce(Report::merged);
        let trace = &mut *self.trace.lock();
        if let Some(report) = report {
            report.notes.iter().for_each(|note| trace.notice(note));
            report.missed().iter().for_each(|why| trace.notice(&format!("some traffic was not judged: {why}")));
            trace.report = report;
        }
        if let Some(source) = ended {
            trace.sources.entry(source).and_modify(|source| source.phase = Phase::Ended);
            trace.archive.end(source);
            trace.update_phase();
        }
        trace.lag = Duration::from_micros(if is_behind { trace.now() - trace.clock } else { 0 });
        trace.version += 1;
    }
}

impl Reading {
    fn feed(&mut self, entry: Entry) {
        self.report = None;
        let pending = self.indexer.borrow_mut().before(&entry);
        let watched = std::mem::take(&mut self.indexer.borrow_mut().watched);
        let judgements = self.engines.engine_at(pending.record.into(), &entry.record).feed_watching(entry, &watched);
        let indexer = &mut *self.indexer.borrow_mut();
        indexer.watched = watched;
        indexer.after(pending, &judgements);
    }

    /// A call from the screen deletes the captures of its failed openings, which is no news.
    fn pass_on_notices(&self, trace: &Shared) {
        self.notices.try_iter().filter(|_| !self.is_resent).for_each(|notice| trace.lock().warn(notice));
    }
}

impl Trace {
    /// Gives a capture's report to the servers that it is the latest word on.
    fn adopt(&mut self, source: u32, report: &Arc<Report>) {
        let resent = self.sources.get(&source).and_then(|source| Some(source.resent.as_ref()?.server));
        for (number, server) in (0..).zip(&mut self.servers) {
            if resent == Some(number) {
                server.resent = report.outcomes.first().cloned();
            } else if self.launches.get(server.launch).is_some_and(|launch| launch.source == source) {
                server.report = Some(Arc::clone(report));
            }
        }
    }

    fn update_phase(&mut self) {
        let has = |phase: &Phase| self.sources.values().any(|source| source.phase == *phase && source.resent.is_none());
        self.phase = [Phase::Live, Phase::Loading].into_iter().find(has).unwrap_or(Phase::Ended);
        self.version += 1;
    }
}
