//! Finds the rows that a filter admits, a slice at a time so that keys are never kept waiting.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Muted;
use crate::capture::record::{Event, Header, Record};
use crate::tui::filter::{Field, Filter, Term};
use crate::tui::trace::{Key, Kind, Phase, Row, Trace};
use crate::tui::wording;

const SLICE: Duration = Duration::from_millis(2);
/// The rest of a longer filter is ignored.
const LONGEST_QUERY: usize = 500;

/// One view's filter and, for a view of rows, what it has found so far.
#[derive(Default)]
pub struct Search {
    pub query: String,
    pub filter: Filter,
    pub found: BTreeSet<Key>,
    next_row: u32,
    next_change: u32,
}

impl Search {
    pub fn new(query: &str, trace: &Trace) -> Search {
        let query: String = query.chars().filter(|c| !c.is_control()).take(LONGEST_QUERY).collect();
        Search { filter: Filter::parse(&query), query, next_change: trace.changes.numbers().end, ..Search::default() }
    }

    /// In percent; `None` once it has caught up.
    pub fn progress(&self, trace: &Trace) -> Option<usize> {
        let is_done = self.next_row >= trace.rows().end && self.next_change >= trace.changes.numbers().end;
        let searched = self.next_row.saturating_sub(trace.rows().start) as usize;
        (!self.filter.is_empty() && !is_done).then(|| searched * 100 / trace.rows().len().max(1))
    }

    /// Works for one slice on those of the trace's rows that are in `among`.
    pub fn advance(&mut self, trace: &Trace, among: &BTreeSet<Key>, muted: &Muted) {
        if self.next_change < trace.changes.numbers().start {
            (self.next_row, self.next_change) = (0, trace.changes.numbers().end);
        }
        while self.found.first().is_some_and(|key| key.group < trace.rows().start) {
            self.found.pop_first();
        }
        self.next_row = self.next_row.max(trace.rows().start);
        let (started, mut previous) = (Instant::now(), None);
        while started.elapsed() < SLICE {
            let id = if let Some(changed) = trace.changes.get(self.next_change) {
                self.next_change += 1;
                *changed
            } else if self.next_row < trace.rows().end {
                self.next_row += 1;
                self.next_row - 1
            } else {
                break;
            };
            if id < self.next_row && previous.replace(id) != Some(id) {
                self.judge(id, trace, among, muted);
            }
        }
    }

    fn judge(&mut self, id: u32, trace: &Trace, among: &BTreeSet<Key>, muted: &Muted) {
        let (Some(row), Some(key)) = (trace.row(id), trace.key(id)) else { return };
        // It may have moved into a group since it was found.
        self.found.remove(&Key { group: id, id });
        if among.contains(&key) && self.admits(key, row, trace, muted) {
            self.found.insert(key);
        } else {
            self.found.remove(&key);
        }
    }

    fn admits(&self, key: Key, row: &Row, trace: &Trace, muted: &Muted) -> bool {
        let filter = &self.filter;
        // Beside a level or a rule, a side is the one at fault. Alone, it is the sender.
        let asks_for_findings = filter.has(Field::Level) || filter.has(Field::Rule);
        let of_row = |term: &Term| match term.field {
            Field::Side if !asks_for_findings => Some(term.begins(row.from.name())),
            Field::Server => Some(term.names_server(trace.server_number(row), trace)),
            Field::Tool => {
                Some([Some(row), trace.row(row.group)].into_iter().flatten().any(|row| term.is_in(trace.target(row))))
            }
            Field::Method => Some(term.is_in(trace.method(row))),
            Field::Status if "error".starts_with(&term.value) => Some(row.status.is_error()),
            Field::Status => Some(term.is_in(&wording::status(row, Phase::Live))),
            _ => None,
        };
        let mut findings = trace.marks.of(key).map(|(_, finding)| finding).filter(|finding| !muted.hides(finding));
        filter.holds(of_row)
            && (!asks_for_findings || findings.any(|finding| filter.holds(|term| term.describes(finding))))
            && filter.holds(|term| (term.field == Field::Text).then(|| mentions(row, term, trace)))
    }
}

fn mentions(row: &Row, term: &Term, trace: &Trace) -> bool {
    let shown = [trace.method(row), trace.target(row), trace.gist(row).unwrap_or_default()];
    let mut records = trace.records_of(row).into_iter().filter_map(|record| trace.load(record));
    shown.into_iter().any(|text| term.is_in(text))
        || row.kind != Kind::Notice && records.any(|record| holds(&record, term))
}

fn holds(record: &Record, term: &Term) -> bool {
    let in_headers =
        |headers: &[Header]| headers.iter().any(|header| term.is_in(&format!("{}: {}", header.name, header.value)));
    match &record.event {
        Event::Frame(frame) => term.is_in(&wording::frame_text(frame)),
        Event::Request(request) => term.is_in(&request.url) || in_headers(&request.headers),
        Event::Response(response) => in_headers(&response.headers),
        _ => false,
    }
}
