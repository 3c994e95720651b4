use std::borrow::Borrow;
use std::collections::BTreeMap;

/// A map that forgets its oldest entry rather than grow past `LIMIT`.
#[derive(Clone, Debug)]
pub struct Table<K, V, const LIMIT: usize> {
    entries: BTreeMap<K, (u64, V)>,
    by_age: BTreeMap<u64, K>,
    forgot: bool,
}

impl<K, V, const LIMIT: usize> Default for Table<K, V, LIMIT> {
    fn default() -> Self {
        Table { entries: BTreeMap::new(), by_age: BTreeMap::new(), forgot: false }
    }
}

impl<K: Ord + Clone, V, const LIMIT: usize> Table<K, V, LIMIT> {
    /// Whether the limit was ever passed, after which a missing key proves nothing.
    pub fn forgot(&self) -> bool {
        self.forgot
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    pub fn contains<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.entries.contains_key(key)
    }

    /// Makes `key` the newest, if it is there.
    pub fn renew(&mut self, key: &K) -> Option<&V> {
        let (age, value) = self.entries.get_mut(key)?;
        let newest = self.by_age.last_key_value().map_or(0, |(age, _)| *age);
        if *age != newest {
            let key = self.by_age.remove(age)?;
            *age = newest + 1;
            self.by_age.insert(*age, key);
        }
        Some(value)
    }

    /// Makes `key` the newest, and returns the value it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let age = self.by_age.last_key_value().map_or(0, |(age, _)| age + 1);
        self.by_age.insert(age, key.clone());
        let replaced = self.entries.insert(key, (age, value));
        match &replaced {
            Some((old_age, _)) => drop(self.by_age.remove(old_age)),
            None if self.entries.len() > LIMIT => self.forget_oldest(),
            None => {}
        }
        replaced.map(|(_, value)| value)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let age = if self.contains(&key) { 0 } else { self.admit(&key) };
        &mut self.entries.entry(key).or_insert_with(|| (age, make())).1
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (age, value) = self.entries.remove(key)?;
        self.by_age.remove(&age);
        Some(value)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.by_age.values().filter_map(|key| Some((key, self.get(key)?)))
    }

    /// In the order of their keys.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|(_, value)| value)
    }

    fn forget_oldest(&mut self) {
        if let Some((_, oldest)) = self.by_age.pop_first() {
            self.entries.remove(&oldest);
            self.forgot = true;
        }
    }

    fn admit(&mut self, key: &K) -> u64 {
        if self.entries.len() >= LIMIT {
            self.forget_oldest();
        }
        let age = self.by_age.last_key_value().map_or(0, |(age, _)| age + 1);
        self.by_age.insert(age, key.clone());
        age
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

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
