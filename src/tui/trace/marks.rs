//! Which rows each finding occurs in, and where in them.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use super::{Key, NOTHING};
use crate::engine::{Finding, Occurrence};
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
    pub first: Option<Mark>,
    remarks: Vec<Remark>,
}

impl Found {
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
    marks: BTreeSet<Mark>,
}

impl Marks {
    /// Returns its index here, where all launches' findings fold. `counted` holds that index, and the count so
    /// far, for each finding of its own launch.
    pub fn count(&mut self, finding: &Finding, counted: &mut Vec<(usize, u64)>) -> usize {
        if counted.len() <= finding.index {
            let key = |of: &Finding| (of.rule.index, of.side, of.level, of.is_pedantic);
            let is_same = |known: &Found| key(&known.finding) == key(finding) && known.finding.topic == finding.topic;
            let index = self.found.iter().position(is_same).unwrap_or(self.found.len());
            if index == self.found.len() {
                let finding = Finding { index, count: 0, ..finding.clone() };
                self.found.push(Found { finding, first: None, remarks: Vec::new() });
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

    pub fn remark(&self, mark: Mark) -> Option<&Remark> {
        self.found.get(usize::from(mark.finding))?.remarks.get(usize::from(mark.remark))
    }

    fn within(&self, range: impl RangeBounds<Mark>) -> impl DoubleEndedIterator<Item = (Mark, &Finding)> {
        self.marks.range(range).filter_map(|mark| Some((*mark, &self.found.get(usize::from(mark.finding))?.finding)))
    }
}
