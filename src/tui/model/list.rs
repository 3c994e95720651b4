//! Moving through a list without counting it, so that its length does not matter.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::tui::keys::Motion;
use crate::tui::trace::{Key, NOTHING, Trace};

/// A group with more rows starts out folded.
const UNFOLDED_ROWS: u32 = 8;

/// The groups that the user has folded or unfolded.
#[derive(Default)]
pub struct Folds(pub BTreeMap<u32, bool>);

impl Folds {
    pub fn hide(&self, group: u32, trace: &Trace) -> bool {
        self.0.get(&group).copied().unwrap_or_else(|| trace.row(group).is_some_and(|row| row.nested > UNFOLDED_ROWS))
    }
}

pub struct List<'a> {
    pub keys: Cow<'a, BTreeSet<Key>>,
    pub folds: Option<(&'a Folds, &'a Trace)>,
    /// Later rows came after the view was paused.
    pub newest: u32,
    /// Earlier rows were cleared from the view.
    pub oldest: u32,
}

impl<'a> List<'a> {
    pub fn of(keys: impl Iterator<Item = Key>) -> List<'a> {
        List { keys: Cow::Owned(keys.collect()), folds: None, newest: NOTHING, oldest: 0 }
    }

    fn floor(&self) -> Key {
        Key { group: self.oldest, id: 0 }
    }

    pub fn count(&self) -> usize {
        if self.oldest == 0 { self.keys.len() } else { self.keys.range(self.floor()..).count() }
    }

    fn is_folded_away(&self, key: Key) -> bool {
        key.is_nested() && self.folds.is_some_and(|(folds, trace)| folds.hide(key.group, trace))
    }

    pub fn after(&self, key: Key) -> Option<Key> {
        self.first_of(self.keys.range((Excluded(key.max(self.floor())), Unbounded)).next())
    }

    pub fn before(&self, key: Key) -> Option<Key> {
        self.last_of(self.keys.range(..key.min(Key { group: self.newest, id: NOTHING })).next_back())
    }

    fn at_or_after(&self, key: Key) -> Option<Key> {
        self.first_of(self.keys.range(key.max(self.floor())..).next())
    }

    fn at_or_before(&self, key: Key) -> Option<Key> {
        self.last_of(self.keys.range(..=key.min(Key { group: self.newest, id: NOTHING })).next_back())
    }

    fn first_of(&self, candidate: Option<&Key>) -> Option<Key> {
        let mut key = *candidate?;
        while key.group <= self.newest && (key.id > self.newest || self.is_folded_away(key)) {
            key = *self.keys.range((Excluded(Key { id: NOTHING, ..key }), Unbounded)).next()?;
        }
        Some(key).filter(|key| key.group <= self.newest)
    }

    fn last_of(&self, candidate: Option<&Key>) -> Option<Key> {
        let mut key = *candidate?;
        while key.id > self.newest || self.is_folded_away(key) {
            let id = if self.is_folded_away(key) { key.group } else { self.newest };
            key = *self.keys.range(..=Key { id, ..key }).next_back()?;
        }
        Some(key).filter(|key| key.group >= self.oldest)
    }

    /// `key`, and up to `steps` keys onward from it; backward if that is negative.
    fn walk(&self, key: Key, steps: isize) -> impl Iterator<Item = Key> {
        let step = move |key: &Key| if steps < 0 { self.before(*key) } else { self.after(*key) };
        std::iter::successors(Some(key), step).take(steps.unsigned_abs() + 1)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// Where the user left it. If that item is gone, a neighbour is selected.
    pub at: Key,
    top: Key,
}

impl Cursor {
    /// It stays on the last item, whichever that is.
    pub fn follows(self) -> bool {
        self.at == Key::LAST
    }

    pub fn selected(self, list: &List) -> Option<Key> {
        list.at_or_before(self.at).or_else(|| list.at_or_after(self.at))
    }

    pub fn moved(self, list: &List, motion: Motion, height: usize) -> Cursor {
        let steps = match motion {
            Motion::First => return Cursor { at: Key::FIRST, ..self },
            Motion::Last => return Cursor { at: Key::LAST, ..self },
            Motion::Lines(lines) => lines,
            Motion::HalfPages(halves) => halves * height.div_ceil(2) as isize,
        };
        let reached = self.selected(list).and_then(|key| list.walk(key, steps).last());
        Cursor { at: reached.filter(|_| !(self.follows() && steps > 0)).unwrap_or(self.at), ..self }
    }

    /// The keys to draw. It scrolls no more than it takes to show the selected one.
    pub fn window(&mut self, list: &List, height: usize) -> Vec<Key> {
        let Some(selected) = self.selected(list).filter(|_| height > 0) else { return Vec::new() };
        let steps = height as isize - 1;
        let top = list.at_or_after(self.top).unwrap_or(selected).min(selected);
        let last = list.walk(top, steps).last().unwrap_or(top).max(selected);
        let mut keys: Vec<Key> = list.walk(last, -steps).collect();
        keys.reverse();
        self.top = keys.first().copied().unwrap_or(last);
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::trace::Phase;

    #[test]
    fn passes_over_what_is_folded_or_came_after_a_pause() {
        let keys =
            [(0, 0), (0, 1), (0, 2), (3, 3), (3, 4), (3, 6), (5, 5), (7, 7)].map(|(group, id)| Key { group, id });
        let (folds, trace) = (Folds([(0, true)].into()), Trace::new(String::new(), Phase::Live));
        let list = List { folds: Some((&folds, &trace)), newest: 5, ..List::of(keys.into_iter()) };
        let ids = |keys: Vec<Key>| keys.iter().map(|key| key.id).collect::<Vec<_>>();
        assert_eq!(ids(Cursor::default().window(&list, 9)), [0, 3, 4, 5]);
        assert_eq!(ids(Cursor::default().moved(&list, Motion::Last, 3).window(&list, 3)), [3, 4, 5]);
        assert_eq!(Cursor { at: keys[2], ..Cursor::default() }.selected(&list), Some(keys[0]));
    }
}
