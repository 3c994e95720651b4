use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::map::Entry;
use indexmap::{Equivalent, IndexMap};

/// A map that forgets its oldest entry rather than grow past `LIMIT`. Nothing about it depends on the order of hashes.
#[derive(Clone, Debug)]
pub struct Table<K, V, const LIMIT: usize> {
    entries: IndexMap<K, Aged<V>, RandomState>,
    /// The entries form a ring by age, in which this one follows the newest.
    oldest: u32,
    forgot: bool,
}

#[derive(Clone, Debug)]
struct Aged<V> {
    value: V,
    older: u32,
    newer: u32,
}

impl<K, V, const LIMIT: usize> Default for Table<K, V, LIMIT> {
    fn default() -> Self {
        Table { entries: IndexMap::default(), oldest: 0, forgot: false }
    }
}

impl<K: Hash + Eq, V, const LIMIT: usize> Table<K, V, LIMIT> {
    /// Whether the limit was ever passed, after which a missing key proves nothing.
    pub fn forgot(&self) -> bool {
        self.forgot
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.entries.get(key).map(|aged| &aged.value)
    }

    pub fn get_mut<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> Option<&mut V> {
        self.entries.get_mut(key).map(|aged| &mut aged.value)
    }

    pub fn contains<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        self.entries.contains_key(key)
    }

    /// Makes `key` the newest, if it is there.
    pub fn renew(&mut self, key: &K) -> Option<&V> {
        let at = self.entries.get_index_of(key)?;
        self.make_newest(at as u32);
        Some(&self.entries[at].value)
    }

    /// Makes `key` the newest, and returns the value it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.entries.entry(key) {
            Entry::Occupied(mut known) => {
                let (at, replaced) = (known.index(), std::mem::replace(&mut known.get_mut().value, value));
                self.make_newest(at as u32);
                Some(replaced)
            }
            Entry::Vacant(room) => {
                room.insert(Aged { value, older: 0, newer: 0 });
                self.admit_last();
                None
            }
        }
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let at = self.entries.get_index_of(&key).unwrap_or_else(|| {
            self.insert(key, make());
            self.newest() as usize
        });
        &mut self.entries[at].value
    }

    pub fn remove<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> Option<V> {
        self.remove_at(self.entries.get_index_of(key)? as u32)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        Ring { entries: &self.entries, oldest: self.oldest, newest: self.newest(), left: self.entries.len() }
    }

    /// In an order that means nothing, but is the same in every run.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|aged| &mut aged.value)
    }

    fn newest(&self) -> u32 {
        self.entries.get_index(self.oldest as usize).map_or(0, |(_, oldest)| oldest.older)
    }

    fn admit_last(&mut self) {
        self.link_as_newest(self.entries.len() as u32 - 1);
        if self.entries.len() > LIMIT {
            self.remove_at(self.oldest);
            self.forgot = true;
        }
    }

    fn make_newest(&mut self, at: u32) {
        if at != self.newest() {
            self.unlink(at);
            self.link_as_newest(at);
        }
    }

    /// The last entry takes its place.
    fn remove_at(&mut self, at: u32) -> Option<V> {
        self.unlink(at);
        let last = self.entries.len() as u32 - 1;
        if at != last {
            let Aged { older, newer, .. } = self.entries[last as usize];
            (self.entries[older as usize].newer, self.entries[newer as usize].older) = (at, at);
        }
        if self.oldest == last {
            self.oldest = at;
        }
        self.entries.swap_remove_index(at as usize).map(|(_, aged)| aged.value)
    }

    fn unlink(&mut self, at: u32) {
        let Aged { older, newer, .. } = self.entries[at as usize];
        self.join(older, newer);
        if self.oldest == at {
            self.oldest = newer;
        }
    }

    fn link_as_newest(&mut self, at: u32) {
        self.join(self.newest(), at);
        self.join(at, self.oldest);
    }

    fn join(&mut self, older: u32, newer: u32) {
        (self.entries[older as usize].newer, self.entries[newer as usize].older) = (newer, older);
    }
}

struct Ring<'a, K, V> {
    entries: &'a IndexMap<K, Aged<V>, RandomState>,
    oldest: u32,
    newest: u32,
    left: usize,
}

impl<'a, K, V> Iterator for Ring<'a, K, V> {
    type Item = (&'a K, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let (key, aged) = self.entries.get_index(self.oldest as usize)?;
        self.oldest = aged.newer;
        Some((key, &aged.value))
    }
}

impl<K, V> DoubleEndedIterator for Ring<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let (key, aged) = self.entries.get_index(self.newest as usize)?;
        self.newest = aged.older;
        Some((key, &aged.value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Table;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn keeps_the_order_that_a_list_would(steps in prop::collection::vec((0..4u8, 0..6u8), 0..60)) {
            let (mut table, mut list) = (Table::<u8, u8, 4>::default(), Vec::new());
            for (step, key) in steps {
                let was_known = list.contains(&key);
                match step {
                    0 => prop_assert_eq!(table.insert(key, key).is_some(), was_known),
                    1 => prop_assert_eq!(table.remove(&key).is_some(), was_known),
                    2 => prop_assert_eq!(table.renew(&key).is_some(), was_known),
                    _ => prop_assert_eq!(*table.get_or_insert_with(key, || key), key),
                }
                list.retain(|known| *known != key || step == 3);
                list.extend([true, false, was_known, !was_known][usize::from(step)].then_some(key));
                list.drain(..list.len().saturating_sub(4));
                prop_assert_eq!(&Vec::from_iter(table.iter().map(|(key, _)| *key)), &list);
                prop_assert!(table.iter().rev().map(|(_, value)| value).eq(list.iter().rev()));
            }
        }
    }

    #[test]
    fn forgets_the_entry_written_longest_ago() {
        let mut table = Table::<char, u8, 2>::default();
        table.insert('a', 1);
        table.insert('b', 2);
        assert_eq!(table.insert('a', 3), Some(1));
        assert!(!table.forgot());
        *table.get_or_insert_with('c', || 4) += 1;
        assert_eq!(table.iter().collect::<Vec<_>>(), [(&'a', &3), (&'c', &5)]);
        assert!(table.forgot());
    }
}
