//! Records in, findings out. Nothing here touches a file, a clock or a source of randomness, so
//! the same records always give the same report.

mod actions;
mod decode;
mod http;
mod inference;
mod launches;
mod messages;
mod numbering;
mod outcome;
mod policy;
mod report;
mod route;
mod runner;
mod session_store;
mod stdio;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::capture::origin::Origin;
use crate::capture::record::{ActionKind, Entry, Event, Gap, Position, Preamble, Record};
use crate::protocol::{Revisions, Side};
use crate::rules::Judgement;
use crate::state::{Transport, WireLocation};
use http::Exchanges;
pub use launches::Launches;
pub use outcome::{HostTools, Outcome, OutcomeStatus, Problem};
pub use policy::{
    Baseline, Exception, Fingerprint, MAX_BASELINE_ENTRIES, Policy, Selection, Selector, WRONG_INPUT_CASES,
};
pub use report::{Finding, LISTED_OCCURRENCES, Occurrence, Peer, Report, Severity, Tally};
use runner::CheckRunner;
pub use runner::Observer;
use session_store::{Key, SessionStore};

/// Judges one capture.
pub struct Engine {
    runner: CheckRunner,
    sessions: SessionStore,
    exchanges: Exchanges,
    sequence: u64,
    last_tick: Duration,
}

impl Engine {
    /// `source` names the capture in the report.
    pub fn new(source: String) -> Engine {
        Engine {
            runner: CheckRunner::new(source),
            sessions: SessionStore::default(),
            exchanges: Exchanges::default(),
            sequence: 0,
            last_tick: Duration::ZERO,
        }
    }

    pub fn with_policy(mut self, policy: Policy) -> Engine {
        self.runner.adopt(policy);
        self
    }

    /// Gives the capture a number, which the report keeps in [`Report::source_ids`].
    pub fn with_id(mut self, id: usize) -> Engine {
        self.runner.report.source_ids = vec![id];
        self
    }

    pub fn observed_by(mut self, observer: impl Observer + 'static) -> Engine {
        self.runner.observers.push(Box::new(observer));
        self
    }

    /// Judges one record. A record that the engine crashes on becomes a gap, so that a live run goes on.
    #[inline]
    pub fn feed(&mut self, mut entry: Entry) {
        let (position, at) = (entry.position, entry.record.at);
        if catch_unwind(AssertUnwindSafe(|| self.dispatch(&mut entry))).is_err() {
            let location = self.location_of(position, None, &Record::new(at, None, Event::Tick));
            self.general_gap(location, &Gap::CRASH);
        }
    }

    /// [`Engine::feed`], which also returns each verdict of the `watched` rules. Their list may only grow.
    pub fn feed_watching(&mut self, entry: Entry, watched: &[usize]) -> Vec<Judgement> {
        self.runner.findings.watch(watched);
        self.feed(entry);
        std::mem::take(&mut self.runner.findings.judgements)
    }

    fn location_of(&self, position: Position, offset: Option<u64>, record: &Record) -> WireLocation {
        WireLocation {
            sequence: self.sequence,
            position,
            offset,
            at: Duration::from_micros(record.at),
            exchange: record.exchange,
            from: Side::Server,
            accused: Side::Server,
            revisions: Revisions::ALL,
            approximate: false,
            spans_lines: self.runner.inference.origin.is_text() && is_laid_out(&record.event),
        }
    }

    /// Takes what it needs out of `entry`, which is too large to pass by value cheaply.
    fn dispatch(&mut self, Entry { position, offset, record }: &mut Entry) {
        self.sequence += 1;
        crate::failpoint::reach("engine");
        let here = self.location_of(*position, *offset, record);
        self.advance_clock(here.at);
        for secret in &record.secrets {
            self.runner.secrets.insert(secret.pseudonym.clone(), secret.clone());
        }
        let location = |from: Side| WireLocation { from, accused: from, ..here };
        match (std::mem::replace(&mut record.event, Event::Tick), record.exchange) {
            (Event::Capture(preamble), _) => {
                self.runner.begin_inference(Origin::of(&preamble.source), here);
                self.begin(&preamble);
            }
            (Event::Request(request), Some(number)) => self.http_request(number, location(Side::Client), request),
            (Event::Response(response), Some(number)) => self.http_response(number, location(Side::Server), response),
            (Event::Frame(frame), number) => {
                let location = WireLocation { approximate: frame.approximate, ..location(frame.from) };
                match number {
                    Some(number) => self.http_frame(number, location, frame),
                    None => self.stdio_frame(location, frame),
                }
            }
            (Event::End(end), Some(number)) => self.http_end(number, location(end.by.unwrap_or(Side::Server)), &end),
            (Event::End(end), None) => self.stdio_end(location(end.by.unwrap_or(Side::Server)), &end),
            (Event::Gap(gap), Some(number)) => self.http_gap(number, location(gap.from.unwrap_or(Side::Server)), &gap),
            (Event::Gap(gap), None) => self.general_gap(location(gap.from.unwrap_or(Side::Server)), &gap),
            (Event::Action(action), number) if action.kind != ActionKind::Rewrite => {
                self.action(number, location(Side::Client), action);
            }
            (Event::Request(_) | Event::Response(_), None) | (Event::Tick | Event::Action(_), _) => {}
        }
    }

    /// The findings so far.
    pub fn report(&self) -> Report {
        self.runner.report(false)
    }

    pub fn finish(mut self) -> Report {
        self.route_remaining();
        for entry in self.sessions.entries() {
            self.runner.run(&mut entry.borrow_mut(), None, None, |check, cx, out| check.finish(cx, out));
            if entry.borrow().session.calls.dropped_open_call() {
                self.runner
                    .report
                    .note("more requests were unanswered at once than are tracked; the oldest were not followed");
            }
        }
        if self.sessions.forgot() {
            self.runner
                .report
                .note("there were more sessions than are tracked; those idle longest were judged as if joined late");
        }
        if self.runner.findings.unvalidated > 0 {
            self.runner.report.note(format!(
                "values left unvalidated: {}; their JSON Schemas are broken, refer outside themselves or take too much work",
                self.runner.findings.unvalidated
            ));
        }
        let outside = self.sessions.open(Key::Outside, Transport::StreamableHttp, None);
        self.runner.conclude(&mut outside.borrow_mut());
        self.exchanges.conclude(&mut self.runner.report);
        self.runner.inference.conclude(&mut self.runner.report);
        let mut report = self.runner.report(true);
        self.runner.findings.injected().notes().for_each(|note| report.note(note));
        report
    }

    fn begin(&mut self, preamble: &Preamble) {
        self.runner.now = (!preamble.untimed).then_some(Duration::ZERO);
        self.runner.begin(preamble);
        self.sessions.from_start = preamble.from_start;
        self.sessions.is_probed = preamble.plays.contains(&Side::Client);
        self.sessions.upstream = preamble.upstream.as_ref().and_then(|url| url.parse().ok());
    }

    fn advance_clock(&mut self, at: Duration) {
        let Some(now) = &mut self.runner.now else { return };
        *now = at.max(*now);
        if at.as_secs() > self.last_tick.as_secs() {
            self.last_tick = at;
            for entry in self.sessions.entries() {
                self.runner.run(&mut entry.borrow_mut(), None, None, |check, cx, out| check.tick(cx, out));
            }
        }
    }

    /// A gap that may hide anything, in any session.
    fn general_gap(&mut self, location: WireLocation, gap: &Gap) {
        self.runner.note_gap(gap);
        self.runner.outcomes.note_gap();
        self.runner.outcomes.judge_gap(gap, location, None, &mut self.runner.findings);
        self.sessions.note_gap(location, gap.reason);
        self.exchanges.note_gap();
    }
}

/// In text, a head has a version if each of its headers has a line of its own.
fn is_laid_out(event: &Event) -> bool {
    match event {
        Event::Request(request) => !request.http_version.is_empty(),
        Event::Response(response) => !response.http_version.is_empty(),
        _ => true,
    }
}
