//! The bounded map in which trackers and rules remember things.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::fast::RandomState;
use hashlink::linked_hash_map::{Entry, LinkedHashMap};

/// A map that forgets its oldest entry rather than grow past `LIMIT`. Nothing about it depends on the order of hashes.
#[derive(Clone, Debug)]
pub struct Table<K: Hash + Eq, V, const LIMIT: usize> {
    entries: LinkedHashMap<K, V, RandomState>,
    forgot: bool,
}

impl<K: Hash + Eq, V, const LIMIT: usize> Default for Table<K, V, LIMIT> {
    fn default() -> Self {
        Table { entries: LinkedHashMap::default(), forgot: false }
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

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        if self.is_empty() { None } else { self.entries.get(key) }
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        if self.is_empty() { None } else { self.entries.get_mut(key) }
    }

    pub fn contains<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// Makes `key` the newest, if it is there.
    pub fn renew(&mut self, key: &K) -> Option<&V> {
        if self.entries.back().is_some_and(|(newest, _)| newest == key) {
            return self.entries.back().map(|(_, value)| value);
        }
        self.entries.to_back(key).map(|value| &*value)
    }

    /// Makes `key` the newest, and returns the value it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let replaced = self.entries.insert(key, value);
        self.forgot |= self.entries.len() > LIMIT && self.entries.pop_front().is_some();
        replaced
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.forgot |= self.entries.len() == LIMIT && !self.contains(&key) && self.entries.pop_front().is_some();
        match self.entries.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => room.insert(make()),
        }
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        if self.is_empty() { None } else { self.entries.remove(key) }
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.entries.iter()
    }

    /// Oldest first.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut()
    }

    /// Oldest first.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut()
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
