//! Records in, findings out. Nothing here touches a file, a clock or a source of randomness, so
//! the same records always give the same report.

mod actions;
mod cases;
mod decode;
mod directory;
mod http;
mod judge;
mod launches;
mod messages;
mod outcome;
mod policy;
mod report;
mod route;
mod sheet;
mod stdio;
mod timeline;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::capture::record::{ActionKind, Entry, Event, Gap, Position, Preamble, Record};
use crate::conversation::{Origin, Transport};
use crate::protocol::{Revisions, Side};
pub use cases::{CaseName, CaseStatus, Probed, ToolCalls};
pub use decode::Prepared;
use directory::{Directory, Key};
use http::Exchanges;
use judge::Judge;
pub use judge::Observer;
pub use launches::Launches;
pub use outcome::{Outcome, OutcomeStatus, Problem};
pub use policy::{Baseline, Exception, Fingerprint, MAX_BASELINE_ENTRIES, Policy, Selection, Selector};
pub use report::{Finding, LISTED_OCCURRENCES, Occurrence, Peer, Report, Severity, Tally};
pub use sheet::{Mark, Sheet, Sheets, Status};
pub use timeline::{Step, StepKind, Timeline};

/// Judges one capture.
pub struct Engine {
    judge: Judge,
    directory: Directory,
    exchanges: Exchanges,
    sequence: u64,
    last_tick: Duration,
}

impl Engine {
    /// `source` names the capture in the report.
    pub fn new(source: String) -> Engine {
        Engine {
            judge: Judge::new(source),
            directory: Directory::default(),
            exchanges: Exchanges::default(),
            sequence: 0,
            last_tick: Duration::ZERO,
        }
    }

    pub fn with_policy(mut self, policy: Policy) -> Engine {
        self.judge.adopt(policy);
        self
    }

    pub fn observed_by(mut self, observer: impl Observer + 'static) -> Engine {
        self.judge.observers.push(Box::new(observer));
        self
    }

    pub fn feed(&mut self, entry: Entry) {
        self.guard(entry.position, entry.record.at, |engine| engine.take(Prepared { entry, parsed: None }));
    }

    pub fn feed_prepared(&mut self, prepared: Prepared) {
        self.guard(prepared.entry.position, prepared.entry.record.at, |engine| engine.take(prepared));
    }

    /// A record that the engine crashes on becomes a gap, so that a live run goes on.
    fn guard(&mut self, position: Position, at: u64, work: impl FnOnce(&mut Engine)) {
        if catch_unwind(AssertUnwindSafe(|| work(self))).is_err() {
            let origin = self.origin_of(position, None, &Record::new(at, None, Event::Tick));
            self.general_gap(origin, &Gap::CRASH);
        }
    }

    fn origin_of(&self, position: Position, offset: Option<u64>, record: &Record) -> Origin {
        Origin {
            sequence: self.sequence,
            position,
            offset,
            at: Duration::from_micros(record.at),
            exchange: record.exchange,
            from: Side::Server,
            accused: Side::Server,
            revisions: Revisions::ALL,
            approximate: false,
        }
    }

    fn take(&mut self, Prepared { entry: Entry { position, offset, record }, parsed }: Prepared) {
        self.sequence += 1;
        crate::failpoint::reach("engine");
        let here = self.origin_of(position, offset, &record);
        self.advance_clock(here.at);
        for secret in record.secrets {
            self.judge.secrets.insert(secret.pseudonym.clone(), secret);
        }
        let origin = |from: Side| Origin { from, accused: from, ..here };
        match (record.event, record.exchange) {
            (Event::Capture(preamble), _) => self.begin(&preamble),
            (Event::Request(request), Some(number)) => self.http_request(number, origin(Side::Client), request),
            (Event::Response(response), Some(number)) => self.http_response(number, origin(Side::Server), response),
            (Event::Frame(frame), number) => {
                let origin = Origin { approximate: frame.approximate, ..origin(frame.from) };
                match number {
                    Some(number) => self.http_frame(number, origin, frame, parsed),
                    None => self.stdio_frame(origin, frame, parsed),
                }
            }
            (Event::End(end), Some(number)) => self.http_end(number, origin(end.by.unwrap_or(Side::Server)), &end),
            (Event::End(end), None) => self.stdio_end(origin(end.by.unwrap_or(Side::Server)), &end),
            (Event::Gap(gap), Some(number)) => self.http_gap(number, origin(gap.from.unwrap_or(Side::Server)), &gap),
            (Event::Gap(gap), None) => self.general_gap(origin(gap.from.unwrap_or(Side::Server)), &gap),
            (Event::Action(action), number) if action.kind != ActionKind::Rewrite => {
                self.action(number, origin(Side::Client), action);
            }
            (Event::Request(_) | Event::Response(_), None) | (Event::Tick | Event::Action(_), _) => {}
        }
    }

    /// The findings so far.
    pub fn report(&self) -> Report {
        self.judge.report(false)
    }

    pub fn finish(mut self) -> Report {
        self.route_remaining();
        for slot in self.directory.slots() {
            self.judge.run(&mut slot.borrow_mut(), None, None, |check, cx, out| check.finish(cx, out));
            if slot.borrow().session.calls.dropped_open_call() {
                self.judge
                    .report
                    .note("more requests were unanswered at once than are tracked; the oldest were not followed");
            }
        }
        if self.directory.forgot() {
            self.judge
                .report
                .note("there were more sessions than are tracked; those idle longest were judged as if joined late");
        }
        if self.judge.findings.unvalidated > 0 {
            self.judge.report.note(format!(
                "values left unvalidated: {}; their JSON Schemas are broken, refer outside themselves or take too much work",
                self.judge.findings.unvalidated
            ));
        }
        let outside = self.directory.open(Key::Outside, Transport::StreamableHttp, None);
        self.judge.conclude(&mut outside.borrow_mut());
        self.exchanges.conclude(&mut self.judge.report);
        let mut report = self.judge.report(true);
        self.judge.findings.injected().notes().for_each(|note| report.note(note));
        self.judge.observers.iter_mut().for_each(|observer| observer.conclude(&mut report));
        report
    }

    fn begin(&mut self, preamble: &Preamble) {
        self.judge.now = (!preamble.untimed).then_some(Duration::ZERO);
        self.judge.overlook(&preamble.plays);
        self.judge.outcomes.begin(preamble);
        self.directory.from_start = preamble.from_start;
        self.directory.upstream = preamble.upstream.as_ref().and_then(|url| url.parse().ok());
    }

    fn advance_clock(&mut self, at: Duration) {
        let Some(now) = &mut self.judge.now else { return };
        *now = at.max(*now);
        if at.as_secs() > self.last_tick.as_secs() {
            self.last_tick = at;
            for slot in self.directory.slots() {
                self.judge.run(&mut slot.borrow_mut(), None, None, |check, cx, out| check.tick(cx, out));
            }
        }
    }

    /// A gap that may hide anything, in any session.
    fn general_gap(&mut self, origin: Origin, gap: &Gap) {
        self.judge.report.note_gap(gap);
        self.judge.outcomes.note_gap();
        self.directory.note_gap(origin, gap.reason);
        self.exchanges.note_gap();
    }
}
