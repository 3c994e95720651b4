//! The capture of one connection, its engine, and which case showed which finding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow};
use url::{Position, Url};

use super::{ProbeContext, Target, mask};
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

/// A rule's name and a topic, which together identify a bug.
pub type Bug = (&'static str, String);

/// A finding, as it showed in one segment of the capture. Each attempt at a case is a segment.
pub struct Observation {
    /// The index of that segment.
    pub segment: usize,
    /// The finding without its occurrences.
    pub finding: Finding,
    pub occurrence: Occurrence,
}

impl Observation {
    pub fn bug(&self) -> Bug {
        (self.finding.rule.name, self.finding.topic.clone())
    }
}

pub struct CaseRecorder {
    pub recorder: Recorder,
    writer: Writer,
    engine: JoinHandle<Report>,
    index: Arc<CaseIndex>,
    segment_count: usize,
}

#[derive(Default)]
struct CaseIndex {
    segments: Mutex<Segments>,
    changed: Condvar,
}

#[derive(Default)]
struct Segments {
    /// The sequence number at which each segment begins.
    starts: Vec<u64>,
    /// The sequence number at which each exchange begins. An exchange belongs to the segment that it began in.
    exchanges: BTreeMap<u64, u64>,
    /// By segment, finding and whether it was unprompted.
    observations: BTreeMap<(usize, usize, bool), Observation>,
    is_closed: bool,
}

impl CaseRecorder {
    pub fn start(context: &Arc<ProbeContext>, url: Option<&Url>, ordinary: bool) -> anyhow::Result<CaseRecorder> {
        let command = match &context.target {
            Target::Command(words) => words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            Target::Url(_) => Vec::new(),
        };
        let (from_start, plays) = (!command.is_empty(), vec![Side::Client]);
        let upstream = url.map(|url| url[..Position::AfterPath].to_owned());
        let preamble = Preamble { upstream, command, from_start, plays, ordinary, ..context.preamble.clone() };
        let path = context.next_capture();
        let file = CaptureFile::create(&path, false)?;
        let Recording { recorder, feed, writer } =
            recorder::start(preamble, Some(file), (context.redactor)(), mpsc::channel().0)?;
        let index = Arc::new(CaseIndex::default());
        let (context, indexer) = (Arc::clone(context), Indexer(Arc::clone(&index)));
        let judge = move || indexer.judge(&context, path.to_string_lossy().into_owned(), feed);
        let engine = std::thread::Builder::new().name("engine".into()).spawn(judge).context("cannot start a thread")?;
        Ok(CaseRecorder { recorder, writer, engine, index, segment_count: 0 })
    }

    /// What follows belongs to the case `name`.
    pub fn begin(&mut self, name: &str) {
        self.recorder.action(Action::new(ActionKind::Provoke, provocation::CASE, Some(name.to_owned())));
        self.segment_count += 1;
    }

    /// Waits until every segment but the latest is judged, and returns the bugs of each.
    pub fn bugs(&self) -> BTreeSet<(usize, Bug)> {
        let is_behind = |segments: &mut Segments| segments.starts.len() < self.segment_count && !segments.is_closed;
        let segments = self
            .index
            .changed
            .wait_while(lock(&self.index.segments), is_behind)
            .unwrap_or_else(PoisonError::into_inner);
        let prompted = segments.observations.iter().filter(|((.., is_unprompted), _)| !is_unprompted);
        prompted.map(|(_, seen)| (seen.segment, seen.bug())).collect()
    }

    pub fn finish(self) -> anyhow::Result<(Report, Vec<Observation>)> {
        self.recorder.stop();
        let report = self.engine.join().map_err(|_| anyhow!("the engine crashed; this is a bug in mcplint"))?;
        self.writer.join()?;
        let observations = std::mem::take(&mut lock(&self.index.segments).observations).into_values().collect();
        Ok((report, observations))
    }
}

/// Fills the index on the engine's thread. Dropping it wakes all waiters, even if the engine has crashed.
struct Indexer(Arc<CaseIndex>);

impl Indexer {
    fn judge(self, context: &ProbeContext, source: String, feed: Feed) -> Report {
        let index = Arc::clone(&self.0);
        let mut engine = (context.engine)(source).observed_by(self);
        for (sequence, entry) in (1..).zip(feed) {
            match (&entry.record.event, entry.record.exchange) {
                (Event::Action(action), None) if action.subject == provocation::CASE => {
                    lock(&index.segments).starts.push(sequence);
                    index.changed.notify_all();
                }
                (Event::Request(_), Some(exchange)) => drop(lock(&index.segments).exchanges.insert(exchange, sequence)),
                _ => {}
            }
            engine.feed(entry);
        }
        engine.finish()
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        lock(&self.0.segments).is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Check for Indexer {}

impl Observer for Indexer {
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence) {
        let (mut segments, location) = (lock(&self.0.segments), occurrence.evidence.location);
        let began = location.exchange.and_then(|exchange| segments.exchanges.get(&exchange).copied());
        // On HTTP+SSE every response is on the one stream that the opening began.
        let is_on_stream = began.is_some_and(|began| segments.starts.get(1).is_none_or(|second| began < *second));
        let sequence = began.filter(|_| !is_on_stream).unwrap_or(location.sequence);
        let segment = segments.starts.partition_point(|start| *start <= sequence).saturating_sub(1);
        let key = (segment, finding.index, is_unprompted(finding, &occurrence.evidence));
        // Concurrent replies come in any order, so the first is not the same on every run.
        let rank = |seen: &Occurrence| (mask::varying(&seen.message), seen.evidence.pointer.clone());
        if segments.observations.get(&key).is_none_or(|kept| rank(occurrence) < rank(&kept.occurrence)) {
            let finding = Finding { occurrences: Vec::new(), ..finding.clone() };
            segments.observations.insert(key, Observation { segment, finding, occurrence: occurrence.clone() });
        }
    }
}

/// Returns true if the finding may have come from a timer in the server, and so during any case.
pub fn is_unprompted(finding: &Finding, evidence: &Evidence) -> bool {
    let is_tied =
        |method: &str| matches!(method, "notifications/progress" | "notifications/subscriptions/acknowledged");
    let is_loose = |method: &str| method.starts_with("notifications/") && !is_tied(method) || method == "roots/list";
    finding.rule.is(Rule::StrayOutput)
        || evidence.location.from == Side::Server && evidence.method.as_deref().is_some_and(is_loose)
}
