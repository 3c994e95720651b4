//! The capture of one connection, its engine, and which case showed which finding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow};

use super::{Bench, Target, mask};
use crate::capture::file::CaptureFile;
use crate::capture::provocation;
use crate::capture::record::{Action, ActionKind, Event, Preamble};
use crate::capture::recorder::{self, Feed, Recorder, Recording, Writer};
use crate::engine::{Finding, Observer, Occurrence, Report};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::Check;
use crate::state::Evidence;
use crate::sync::lock;

/// A rule's name and a topic: what one bug is told from another by.
pub type Bug = (&'static str, String);

/// A finding, as it showed during one stretch of the capture.
pub struct Sighting {
    /// How many stretches began before its own.
    pub stretch: usize,
    /// Its occurrences are left out.
    pub finding: Finding,
    pub occurrence: Occurrence,
}

impl Sighting {
    pub fn bug(&self) -> Bug {
        (self.finding.rule.name, self.finding.topic.clone())
    }
}

pub struct Judged {
    pub report: Report,
    pub sightings: Vec<Sighting>,
}

pub struct Record {
    pub recorder: Recorder,
    writer: Writer,
    engine: JoinHandle<Report>,
    book: Arc<Book>,
    stretches: usize,
}

#[derive(Default)]
struct Book {
    pages: Mutex<Pages>,
    turned: Condvar,
}

#[derive(Default)]
struct Pages {
    /// The sequence number at which each stretch begins.
    starts: Vec<u64>,
    /// The same for each exchange, which belongs to the stretch that it began in.
    exchanges: BTreeMap<u64, u64>,
    /// By stretch, finding and whether it was unprompted.
    sightings: BTreeMap<(usize, usize, bool), Sighting>,
    is_closed: bool,
}

impl Record {
    pub fn start(bench: &Arc<Bench>, endpoint: Option<String>) -> anyhow::Result<Record> {
        let command = match &bench.target {
            Target::Command(words) => words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            Target::Url(_) => Vec::new(),
        };
        let (from_start, plays) = (!command.is_empty(), vec![Side::Client]);
        let preamble = Preamble { upstream: endpoint, command, from_start, plays, ..Preamble::new("probe") };
        let path = bench.next_capture();
        let file = CaptureFile::create(&path, false)?;
        let Recording { recorder, feed, writer } =
            recorder::start(preamble, Some(file), (bench.redactor)(), mpsc::channel().0)?;
        let book = Arc::new(Book::default());
        let (bench, clerk) = (Arc::clone(bench), Clerk(Arc::clone(&book)));
        let judge = move || clerk.judge(&bench, path.to_string_lossy().into_owned(), feed);
        let engine = std::thread::Builder::new().name("engine".into()).spawn(judge).context("cannot start a thread")?;
        Ok(Record { recorder, writer, engine, book, stretches: 0 })
    }

    /// What follows belongs to the case `name`.
    pub fn begin(&mut self, name: &str) {
        self.recorder.action(Action::new(ActionKind::Provoke, provocation::CASE, Some(name.to_owned())));
        self.stretches += 1;
    }

    /// Waits until all before the latest stretch is judged, and says what each stretch showed.
    pub fn bugs(&self) -> BTreeSet<(usize, Bug)> {
        let is_behind = |pages: &mut Pages| pages.starts.len() < self.stretches && !pages.is_closed;
        let pages = self.book.turned.wait_while(self.book.open(), is_behind).unwrap_or_else(PoisonError::into_inner);
        let prompted = pages.sightings.iter().filter(|((.., is_unprompted), _)| !is_unprompted);
        prompted.map(|(_, seen)| (seen.stretch, seen.bug())).collect()
    }

    pub fn finish(self) -> anyhow::Result<Judged> {
        self.recorder.stop();
        let report = self.engine.join().map_err(|_| anyhow!("the engine crashed; this is a bug in mcplint"))?;
        self.writer.join()?;
        let sightings = std::mem::take(&mut self.book.open().sightings).into_values().collect();
        Ok(Judged { report, sightings })
    }
}

impl Book {
    fn open(&self) -> MutexGuard<'_, Pages> {
        lock(&self.pages)
    }
}

/// Keeps the book on the engine's thread. However that ends, nobody is left waiting.
struct Clerk(Arc<Book>);

impl Clerk {
    fn judge(self, bench: &Bench, source: String, feed: Feed) -> Report {
        let book = Arc::clone(&self.0);
        let mut engine = (bench.engine)(source).observed_by(self);
        for (sequence, entry) in (1..).zip(feed) {
            match (&entry.record.event, entry.record.exchange) {
                (Event::Action(action), None) if action.subject == provocation::CASE => {
                    book.open().starts.push(sequence);
                    book.turned.notify_all();
                }
                (Event::Request(_), Some(exchange)) => drop(book.open().exchanges.insert(exchange, sequence)),
                _ => {}
            }
            engine.feed(entry);
        }
        engine.finish()
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        self.0.open().is_closed = true;
        self.0.turned.notify_all();
    }
}

impl Check for Clerk {}

impl Observer for Clerk {
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence) {
        let (mut pages, location) = (self.0.open(), occurrence.evidence.location);
        let began = location.exchange.and_then(|exchange| pages.exchanges.get(&exchange).copied());
        // On HTTP+SSE every response is on the one stream that the opening began.
        let is_on_stream = began.is_some_and(|began| pages.starts.get(1).is_none_or(|second| began < *second));
        let sequence = began.filter(|_| !is_on_stream).unwrap_or(location.sequence);
        let stretch = pages.starts.partition_point(|start| *start <= sequence).saturating_sub(1);
        let key = (stretch, finding.index, is_unprompted(finding, &occurrence.evidence));
        // Concurrent replies come in any order, so the first is not the same on every run.
        let rank = |seen: &Occurrence| (mask::varying(&seen.message), seen.evidence.pointer.clone());
        if pages.sightings.get(&key).is_none_or(|kept| rank(occurrence) < rank(&kept.occurrence)) {
            let finding = Finding { occurrences: Vec::new(), ..finding.clone() };
            pages.sightings.insert(key, Sighting { stretch, finding, occurrence: occurrence.clone() });
        }
    }
}

/// Whether it may have come from a timer of the server's, and so during any case.
pub fn is_unprompted(finding: &Finding, evidence: &Evidence) -> bool {
    let is_tied =
        |method: &str| matches!(method, "notifications/progress" | "notifications/subscriptions/acknowledged");
    let is_loose = |method: &str| method.starts_with("notifications/") && !is_tied(method) || method == "roots/list";
    finding.rule.index == Rule::StrayOutput as usize
        || evidence.location.from == Side::Server && evidence.method.as_deref().is_some_and(is_loose)
}
