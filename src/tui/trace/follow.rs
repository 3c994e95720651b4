//! The threads that take a feed through the engine and into a [`Trace`].

use std::cell::RefCell;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::archive::Archive;
use super::messages::Hooks;
use super::records::Indexer;
use super::{Phase, Shared, Trace};
use crate::capture::record::Entry;
use crate::engine::{Engine, Launches, Report};

/// Entries are handed over this many at a time, to avoid a thread switch for each.
const BATCH: usize = 64;
/// Copying the report has a cost, so it is done no more often than this.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

/// Makes the engine for the capture of a given name.
pub type NewEngine = Arc<dyn Fn(String) -> Engine + Send + Sync>;

pub struct Feed {
    pub name: String,
    /// The file that the entries' offsets point into.
    pub capture: Option<PathBuf>,
    pub entries: Box<dyn Iterator<Item = Entry> + Send>,
    pub notices: Receiver<String>,
    /// True while the capture is still being recorded.
    pub live: bool,
}

pub struct Followed {
    pub trace: Shared,
    judge: JoinHandle<Report>,
}

impl Followed {
    pub fn start(Feed { name, capture, mut entries, notices, live }: Feed, new_engine: &NewEngine) -> Followed {
        let archive = Archive::new(capture.filter(|path| path.is_file()).and_then(|path| File::open(path).ok()));
        let trace =
            Shared::new(Trace { archive, ..Trace::new(name.clone(), if live { Phase::Live } else { Phase::Loading }) });
        // The feed blocks, and the judge has to publish its report when traffic pauses.
        let (sender, queue) = mpsc::sync_channel(BATCH);
        thread::spawn(move || entries.try_for_each(|entry| sender.send(entry).ok()));
        let (shared, new_engine) = (trace.clone(), Arc::clone(new_engine));
        Followed { trace, judge: thread::spawn(move || judge(&|| new_engine(name.clone()), &queue, &notices, &shared)) }
    }

    pub fn has_ended(&self) -> bool {
        self.judge.is_finished()
    }

    /// Waits for the feed to end. `None` if judging crashed.
    pub fn finish(self) -> Option<Report> {
        self.judge.join().ok()
    }
}

fn judge(
    new_engine: &dyn Fn() -> Engine,
    queue: &Receiver<Entry>,
    notices: &Receiver<String>,
    trace: &Shared,
) -> Report {
    let indexer = Rc::new(RefCell::new(Indexer::new(trace.clone())));
    let mut engine = Launches::new(|| new_engine().observed_by(Hooks(Rc::clone(&indexer), Vec::new())));
    let (mut published, mut is_stale) = (Instant::now(), false);
    loop {
        let batch: Vec<Entry> = match queue.recv_timeout(if is_stale { REPORT_INTERVAL / 2 } else { IDLE_INTERVAL }) {
            Ok(first) => std::iter::once(first).chain(queue.try_iter()).take(BATCH).collect(),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => break,
        };
        let is_behind = batch.len() == BATCH;
        is_stale |= !batch.is_empty();
        for entry in batch {
            let take = AssertUnwindSafe(|| {
                let pending = indexer.borrow_mut().before(&entry);
                engine.feed(entry);
                indexer.borrow_mut().after(pending);
            });
            // The traffic must not end with the screen's index.
            if catch_unwind(take).is_err() {
                trace.lock().warn("a bug in mcplint left some traffic unjudged; the capture is intact".to_owned());
            }
        }
        notices.try_iter().for_each(|notice| trace.lock().warn(notice));
        if is_stale && published.elapsed() >= REPORT_INTERVAL {
            publish(trace, engine.report(), is_behind);
            (published, is_stale) = (Instant::now(), is_behind);
        }
    }
    let report = engine.finish();
    indexer.borrow_mut().place_findings();
    notices.try_iter().for_each(|notice| trace.lock().warn(notice));
    publish(trace, report.clone(), false);
    let mut trace = trace.lock();
    (trace.phase, trace.version) = (Phase::Ended, trace.version + 1);
    report
}

fn publish(trace: &Shared, report: Report, is_behind: bool) {
    let mut trace = trace.lock();
    report.notes.iter().for_each(|note| trace.notice(note));
    report.missed().iter().for_each(|why| trace.notice(&format!("some traffic was not judged: {why}")));
    trace.lag = Duration::from_micros(if is_behind { trace.now() - trace.clock } else { 0 });
    trace.report = report;
    trace.version += 1;
}
