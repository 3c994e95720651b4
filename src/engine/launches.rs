//! Judges a capture that may hold several launches of a stdio server, each with an engine of its own.

mod test_runs;

use jiff::Timestamp;

use super::report::Summary;
use super::{Engine, Report};
use crate::capture::origin::Origin;
use crate::capture::record::{EndReason, Entry, Event, FrameKind, Gap, Launch, Preamble, Record};
use crate::protocol::Side;
use test_runs::TestRuns;

/// Past this many at once, the oldest is closed, and the rest of it is judged as if joined late.
const MAX_OPEN: usize = 1024;
/// A record or two may still follow a server's exit, so the latest that have exited stay open.
const MAX_EXITED: usize = 16;
/// No record begins more sessions and endpoints than this.
const NUMBERS_PER_RECORD: u64 = 8;

pub struct Launches<F> {
    new_engine: F,
    /// Oldest first.
    open: Vec<Open>,
    closed: TestRuns,
    records: u64,
    headers: Headers,
}

struct Open {
    launch: Option<Launch>,
    parent: Option<String>,
    engine: Engine,
    has_exited: bool,
}

impl<F: FnMut() -> Engine> Launches<F> {
    pub fn new(new_engine: F) -> Launches<F> {
        Launches { new_engine, open: Vec::new(), closed: TestRuns::default(), records: 0, headers: Headers::default() }
    }

    pub fn feed(&mut self, entry: Entry) {
        self.engine_for(&entry.record).feed(entry);
    }

    /// The engine that `record` goes to, for a view that numbers the records of several captures as one.
    pub fn engine_at(&mut self, number: u64, record: &Record) -> &mut Engine {
        self.records = number;
        self.engine_for(record)
    }

    /// The findings so far.
    pub fn report(&mut self) -> Report {
        let mut runs = self.closed.clone();
        self.open.iter().for_each(|open| runs.add(open.parent.clone(), open.engine.report()));
        runs.into_report().unwrap_or_else(|| (self.new_engine)().report())
    }

    pub fn finish(mut self) -> Report {
        self.open.into_iter().for_each(|open| self.closed.add(open.parent, open.engine.finish()));
        let mut report = self.closed.into_report().unwrap_or_else(|| (self.new_engine)().finish());
        self.headers.explain(&mut report);
        report
    }

    #[inline]
    fn engine_for(&mut self, record: &Record) -> &mut Engine {
        if let Event::Capture(header) = &record.event {
            self.headers.note(header);
            // The numbers are drawn at random, so a later launch may have the same.
            self.position_of(record.launch).into_iter().for_each(|earlier| self.close(earlier));
        } else if self.headers.origin.is_text() {
            self.headers.note_text(&record.event);
        }
        let index = self.position_of(record.launch).unwrap_or_else(|| self.begin(record));
        let open = &mut self.open[index];
        if let (Event::End(end), None) = (&record.event, record.exchange) {
            open.has_exited |= matches!(end.reason, EndReason::Exited | EndReason::Undelivered);
        }
        // Views find a record by its number in the whole capture.
        open.engine.sequence = self.records;
        self.records += 1;
        &mut open.engine
    }

    fn position_of(&self, launch: Option<Launch>) -> Option<usize> {
        self.open.iter().rposition(|open| open.launch == launch)
    }

    #[cold]
    fn begin(&mut self, first: &Record) -> usize {
        let mut exited = (0..self.open.len()).filter(|index| self.open[*index].has_exited);
        let oldest = exited.next().filter(|_| exited.count() >= MAX_EXITED);
        oldest.or((self.open.len() >= MAX_OPEN).then_some(0)).into_iter().for_each(|index| self.close(index));
        let mut engine = (self.new_engine)();
        // Views tell sessions apart by their numbers too.
        engine.sessions.made = self.records * NUMBERS_PER_RECORD;
        let parent = if let Event::Capture(header) = &first.event { header.parent.clone() } else { None };
        self.open.push(Open { launch: first.launch, parent, engine, has_exited: false });
        self.open.len() - 1
    }

    fn close(&mut self, index: usize) {
        let Open { parent, engine, .. } = self.open.remove(index);
        self.closed.add(parent, engine.finish());
    }
}

/// What the launches' headers tell of the capture as a whole.
#[derive(Default)]
struct Headers {
    count: u64,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    origin: Origin,
    /// Of the server's messages in a text.
    has_whole_answer: bool,
    has_shortened_answer: bool,
}

impl Headers {
    fn note(&mut self, header: &Preamble) {
        self.count += 1;
        self.origin = Origin::of(&header.source);
        (self.first, self.last) = (self.first.or(header.started_date_time), header.started_date_time);
    }

    #[cold]
    fn note_text(&mut self, event: &Event) {
        match event {
            Event::Frame(frame) if frame.from == Side::Server => {
                self.has_whole_answer |= !frame.partial && frame.kind != FrameKind::Stderr;
            }
            Event::Gap(gap) => self.has_shortened_answer |= gap.from == Some(Side::Server) && gap.frames > 0,
            _ => {}
        }
    }

    fn explain(&self, report: &mut Report) {
        let name = report.sources.first().cloned().unwrap_or_default();
        let Summary { exchanges, messages, unchecked } = report.summary;
        if self.has_shortened_answer && !self.has_whole_answer {
            report.note_missed(0, &format!("{name} holds the server's messages only in shortened form"));
        } else if self.origin != Origin::Recording && exchanges + messages == 0 && unchecked > 0 {
            report.note_missed(0, &format!("{name} holds only shortened messages, or results without their requests"));
            report.outcomes.clear();
        }
        if self.count > 1 && self.origin.is_text() {
            report.note(format!("{name} holds {} conversations, and each is judged by itself", self.count));
        } else if self.count > 1 {
            let span = self.first.zip(self.last).map(|(first, last)| format!(" from {first:.0} to {last:.0}"));
            report.note(format!(
                "{name} holds {} launches{}, and all are judged; to leave out an earlier run, delete the file \
                 before the tests",
                self.count,
                span.unwrap_or_default()
            ));
        }
    }
}

impl Report {
    /// For traffic that is known to be missing, although no record says so.
    pub fn note_unsaved(&mut self, note: String) {
        self.note_gap(&Gap::UNSAVED);
        self.note(note);
    }
}
