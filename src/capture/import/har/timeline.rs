//! Interleaves the records of overlapping entries in the order that they happened.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::causes::Causes;
use super::flow::{Flow, Step};
use crate::capture::import::{Sink, not_recorded};
use crate::capture::record::{Entry, Event, Position, Preamble, Record};
use crate::protocol::Side;

/// How much is read ahead, to put entries in order and to find what an untimed event answers. An entry that starts
/// earlier still is judged after a gap.
const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;
/// The limit on what is read ahead plus what is left of the entries that have begun.
const MAX_HELD_BYTES: usize = 512 * 1024 * 1024;

/// A moment, and an entry's index to order those that share it.
pub type Turn = (i64, u64);

pub struct Timeline<'a> {
    sink: Sink<'a>,
    source: &'static str,
    /// By their start, then a serial number.
    waiting: BTreeMap<(Turn, u64), Flow>,
    /// By the turn of their next step.
    running: BTreeMap<(Turn, u64), Running>,
    causes: Causes,
    waiting_bytes: usize,
    held_bytes: usize,
    /// By how much the file's start times may be too early, through rounding.
    slack: i64,
    origin: Option<i64>,
    now: i64,
    untimed: bool,
    flows: u64,
    disordered: bool,
    first_launch: Option<crate::capture::record::Launch>,
}

struct Running {
    serial: u64,
    flow: Flow,
    /// Nothing else happens while its response lasts, so the order of its events is certain.
    alone: bool,
}

impl<'a> Timeline<'a> {
    pub fn new(sink: Sink<'a>, source: &'static str) -> Timeline<'a> {
        Timeline {
            sink,
            source,
            waiting: BTreeMap::new(),
            running: BTreeMap::new(),
            causes: Causes::default(),
            waiting_bytes: 0,
            held_bytes: 0,
            slack: 999_999,
            origin: None,
            now: i64::MIN,
            untimed: false,
            flows: 0,
            disordered: false,
            first_launch: None,
        }
    }

    pub fn add(&mut self, flow: Flow) {
        if self.origin.is_none() {
            let rounded_to =
                [1_000_000, 1000].into_iter().find(|unit| flow.start % unit == 0 && !flow.is_exact).unwrap_or(1);
            self.slack = self.slack.min(rounded_to - 1);
        }
        let weight: usize = flow.steps.iter().map(Step::weight).sum();
        self.waiting_bytes += weight;
        self.held_bytes += weight;
        self.causes.expect(&flow);
        self.flows += 1;
        self.waiting.insert(((flow.start, flow.index), self.flows), flow);
        while self.waiting_bytes > MAX_WAITING_BYTES && self.waiting.len() > 1 || self.held_bytes > MAX_HELD_BYTES {
            self.advance();
        }
    }

    /// Returns a note if the order could not be restored.
    pub fn finish(mut self) -> Option<String> {
        while self.held_bytes > 0 {
            self.advance();
        }
        self.disordered
            .then(|| "some entries are far out of order; sort them by startedDateTime to have all judged".to_owned())
    }

    /// A request is put as late as rounding allows, so that it never overtakes what it reacts to.
    fn next_start(&self) -> Option<Turn> {
        self.waiting.keys().next().map(|&((start, index), _)| (start + self.slack, index))
    }

    fn next_step(&self) -> Option<Turn> {
        self.running.keys().next().map(|&(turn, _)| turn)
    }

    fn advance(&mut self) {
        if self.next_start().is_some_and(|start| self.next_step().is_none_or(|step| start < step)) {
            return self.begin();
        }
        let Some((((at, _), _), mut running)) = self.running.pop_first() else { return };
        let Some(step) = running.flow.steps.pop_front() else { return };
        self.now = self.now.max(at);
        self.held_bytes -= step.weight();
        self.causes.note(&running.flow, &step);
        let Step { at: stated, mut event, secrets, launch, .. } = step;
        match &mut event {
            Event::Capture(_) if launch == self.first_launch => return self.schedule(running),
            Event::Response(_) => {
                let others = [self.next_start(), self.next_step()];
                running.alone = others.into_iter().flatten().all(|(next, _)| next >= running.flow.end);
            }
            Event::Frame(frame) if stated.is_none() => {
                frame.approximate = !running.alone || at > running.flow.end.max(running.flow.start + self.slack);
            }
            _ => {}
        }
        let exchange = running.flow.is_http.then_some(running.flow.index + 1);
        if matches!(event, Event::End(_)) && self.causes.is_answered_unseen(&running.flow) {
            self.emit(running.flow.index, Record::new(0, exchange, not_recorded(Some(Side::Server), 1)));
        }
        self.emit(running.flow.index, Record { secrets, launch, ..Record::new(0, exchange, event) });
        self.schedule(running);
    }

    fn begin(&mut self) {
        let Some(((_, serial), flow)) = self.waiting.pop_first() else { return };
        self.waiting_bytes -= flow.steps.iter().map(Step::weight).sum::<usize>();
        let start = flow.start + self.slack;
        let is_late = start < self.now;
        self.now = self.now.max(start);
        if self.origin.is_none() {
            self.origin = Some(start);
            let started_date_time = Timestamp::from_microsecond(flow.start).ok();
            // Whole seconds say too little about delays to judge them.
            let preamble = Preamble { started_date_time, untimed: self.slack > 1000, ..Preamble::new(self.source) };
            let (preamble, secrets) = match flow.steps.front() {
                Some(Step { event: Event::Capture(own), secrets, .. }) => (own.clone(), secrets.clone()),
                _ => (preamble.into(), Vec::new()),
            };
            self.untimed = preamble.untimed;
            let launch = flow.steps.front().and_then(|step| step.launch);
            self.first_launch = launch;
            self.emit(flow.index, Record { secrets, launch, ..Record::new(0, None, Event::Capture(preamble)) });
        }
        if is_late {
            self.disordered = true;
            self.emit(flow.index, Record::new(0, None, not_recorded(None, 0)));
        }
        self.causes.begin(&flow);
        self.schedule(Running { serial, flow, alone: false });
    }

    fn schedule(&mut self, running: Running) {
        let flow = &running.flow;
        if !flow.steps.is_empty() {
            let (at, rank) = self.causes.turn_of_next(flow, self.now, self.slack);
            self.running.insert(((at.max(self.now), rank), running.serial), running);
        }
    }

    fn emit(&mut self, index: u64, record: Record) {
        let at = self.origin.filter(|_| !self.untimed).map_or(0, |origin| self.now.abs_diff(origin));
        (self.sink)(Entry { position: Position::Entry(index), offset: None, record: Record { at, ..record } });
    }
}
