//! Which rows each finding occurs in, and where in them.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use super::{Key, NOTHING};
use crate::engine::{Finding, Occurrence, Report};
use crate::state::Excerpt;

/// Past this many, only findings that are still rare mark their rows.
const MAX_MARKS: usize = 500_000;
const RARE: u64 = 100;
/// Per finding. Later occurrences keep only their place, and past the second limit not even that.
const WORDED_REMARKS: usize = 20;
const MAX_REMARKS: usize = 64;

/// One occurrence of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub row: Key,
    pub record: u32,
    finding: u16,
    remark: u8,
}

impl Mark {
    fn before(row: Key) -> Mark {
        Mark { row, record: 0, finding: 0, remark: 0 }
    }

    fn after(row: Key) -> Mark {
        Mark { row, record: NOTHING, finding: u16::MAX, remark: u8::MAX }
    }
}

/// What an occurrence says, and where in its record.
#[derive(Default, PartialEq)]
pub struct Remark {
    pub pointer: String,
    pub header: Option<String>,
    pub message: Option<String>,
    pub excerpt: Excerpt,
    pub related: Vec<(Excerpt, String)>,
}

pub struct Found {
    pub finding: Finding,
    pub server: u32,
    pub first: Option<Mark>,
    pub last: Sighting,
    /// The distinct calls that it occurred on, and that have not passed its rule since.
    pub failing_calls: u32,
    /// It also occurred outside any call that is known, so nothing can clear it.
    pub is_untraced: bool,
    /// The report has taken it back, as when a client tries one revision and then starts the server again for another.
    pub is_withdrawn: bool,
    /// When one of its calls last passed.
    pub last_passed: Option<u64>,
    remarks: Vec<Remark>,
}

/// The latest occurrence of a finding.
#[derive(Default)]
pub struct Sighting {
    pub at: u64,
    pub row: Option<u32>,
    pub message: String,
    /// How many records, and which version of the trace, there had been by then.
    pub records: u32,
    pub version: u64,
}

impl Found {
    pub fn is_cleared(&self) -> bool {
        self.is_withdrawn || self.last_passed.is_some() && self.failing_calls == 0 && !self.is_untraced
    }

    fn remember(&mut self, Occurrence { message, evidence, related, .. }: Occurrence) -> u8 {
        let mut remark = Remark { pointer: evidence.pointer, header: evidence.header, ..Remark::default() };
        let worded = |known: &Remark| {
            (&known.pointer, &known.header, known.message.as_ref()) == (&remark.pointer, &remark.header, Some(&message))
                && known.excerpt == evidence.excerpt
                && known.related.iter().map(|(excerpt, _)| excerpt).eq(related.iter().map(|(at, _)| &at.excerpt))
        };
        if let Some(known) = self.remarks.iter().position(worded) {
            return known as u8;
        }
        if self.remarks.len() < WORDED_REMARKS {
            let related = related.into_iter().map(|(place, label)| (place.excerpt, label)).collect();
            remark = Remark { message: Some(message), excerpt: evidence.excerpt, related, ..remark };
        } else if message == self.finding.message {
            remark.message = Some(message);
        }
        let at = self.remarks.iter().position(|known| *known == remark).unwrap_or(self.remarks.len());
        if at == self.remarks.len() && at < MAX_REMARKS {
            self.remarks.push(remark);
        }
        at as u8
    }
}

#[derive(Default)]
pub struct Marks {
    /// By [`Finding::index`].
    pub found: Vec<Found>,
    /// The indices of their rules, whose verdicts the engines have to tell.
    pub rules: Vec<usize>,
    /// Rises whenever a finding occurs or passes.
    pub changes: u64,
    marks: BTreeSet<Mark>,
}

impl Marks {
    /// Returns its index here, where the findings of a server's launches fold. `counted` holds that index, and the count so
    /// far, for each finding of its own launch.
    pub fn count(&mut self, finding: &Finding, server: u32, counted: &mut Vec<(usize, u64)>) -> usize {
        self.changes += 1;
        if counted.len() <= finding.index {
            let key = |of: &Finding| (of.rule.index, of.side, of.level, of.is_pedantic);
            let is_same = |known: &Found| {
                known.server == server && key(&known.finding) == key(finding) && known.finding.topic == finding.topic
            };
            let index = self.found.iter().position(is_same).unwrap_or(self.found.len());
            if index == self.found.len() {
                let finding = Finding { index, count: 0, ..finding.clone() };
                if !self.rules.contains(&finding.rule.index) {
                    self.rules.push(finding.rule.index);
                }
                let (first, last, failing_calls, is_untraced, is_withdrawn, last_passed, remarks) = Default::default();
                self.found.push(Found {
                    finding,
                    server,
                    first,
                    last,
                    failing_calls,
                    is_untraced,
                    is_withdrawn,
                    last_passed,
                    remarks,
                });
            }
            counted.resize(finding.index + 1, (index, 0));
        }
        let (index, before) = &mut counted[finding.index];
        self.found[*index].finding.count += finding.count.saturating_sub(std::mem::replace(before, finding.count));
        *index
    }

    /// Says whether there was room for it.
    pub fn place(&mut self, finding: usize, occurrence: Occurrence, row: Key, record: u32) -> bool {
        let has_room = |found: &&mut Found| self.marks.len() < MAX_MARKS || found.finding.count <= RARE;
        let (Some(found), Ok(finding)) = (self.found.get_mut(finding).filter(has_room), u16::try_from(finding)) else {
            return false;
        };
        let mark = Mark { row, record, finding, remark: found.remember(occurrence) };
        found.first.get_or_insert(mark);
        self.marks.insert(mark);
        true
    }

    pub fn forget_before(&mut self, group: u32) {
        while self.marks.first().is_some_and(|mark| mark.row.group < group) {
            self.marks.pop_first();
        }
    }

    /// The marks of the rows from `first` to `last`.
    pub fn between(&self, first: Key, last: Key) -> impl DoubleEndedIterator<Item = (Mark, &Finding)> {
        self.within(Mark::before(first)..=Mark::after(last))
    }

    pub fn of(&self, row: Key) -> impl DoubleEndedIterator<Item = (Mark, &Finding)> {
        self.between(row, row)
    }

    pub fn after(&self, row: Key) -> impl Iterator<Item = (Mark, &Finding)> {
        self.within(Mark::after(row)..)
    }

    pub fn before(&self, row: Key) -> impl Iterator<Item = (Mark, &Finding)> {
        self.within(..Mark::before(row)).rev()
    }

    /// Only a failure to connect can be excused by another launch.
    pub fn note_withdrawn(&mut self, reports: &[&Report]) {
        for found in self.found.iter_mut().filter(|found| found.finding.rule.area == "connection") {
            let Finding { rule, topic, .. } = &found.finding;
            let mut reported = reports.iter().flat_map(|report| &report.findings);
            found.is_withdrawn = !reported.any(|other| other.rule.index == rule.index && other.topic == *topic);
        }
    }

    pub fn is_cleared(&self, finding: &Finding) -> bool {
        self.found.get(finding.index).is_some_and(Found::is_cleared)
    }

    pub fn remark(&self, mark: Mark) -> Option<&Remark> {
        self.found.get(usize::from(mark.finding))?.remarks.get(usize::from(mark.remark))
    }

    fn within(&self, range: impl RangeBounds<Mark>) -> impl DoubleEndedIterator<Item = (Mark, &Finding)> {
        self.marks.range(range).filter_map(|mark| Some((*mark, &self.found.get(usize::from(mark.finding))?.finding)))
    }
}
