//! Pairs responses with requests for the exporters.
//!
//! An export also holds traffic that the engine does not take for MCP, so it cannot use the engine's pairing.

use std::collections::{BTreeMap, HashMap};

use crate::capture::record::Launch;
use crate::protocol::Side;

/// The launch, the sender and the id of a request.
pub type CallKey = (Option<Launch>, Side, String);

/// What an exporter keeps of each request until it is answered.
#[derive(Default)]
pub struct Pending<T> {
    /// By serial number, and so oldest first.
    calls: BTreeMap<u64, (CallKey, T)>,
    by_key: HashMap<CallKey, Vec<u64>>,
    inserted: u64,
}

impl<T> Pending<T> {
    /// Returns the call's serial number.
    pub fn insert(&mut self, key: CallKey, call: T) -> u64 {
        self.inserted += 1;
        self.by_key.entry(key.clone()).or_default().push(self.inserted);
        self.calls.insert(self.inserted, (key, call));
        self.inserted
    }

    pub fn get_mut(&mut self, serial: u64) -> Option<&mut T> {
        self.calls.get_mut(&serial).map(|(_, call)| call)
    }

    /// Takes the request that a response with this key answers: the closest, and of equals the latest.
    pub fn answer<C: Ord>(&mut self, key: &CallKey, closeness: impl Fn(&T) -> C) -> Option<T> {
        let closeness = |serial: &&u64| self.calls.get(serial).map(|(_, call)| closeness(call));
        self.remove(*self.by_key.get(key)?.iter().max_by_key(closeness)?)
    }

    /// Takes the oldest request with this key, if more than `limit` share it.
    pub fn evict_duplicate(&mut self, key: &CallKey, limit: usize) -> Option<T> {
        self.remove(*self.by_key.get(key).filter(|serials| serials.len() > limit)?.first()?)
    }

    /// Takes the oldest request, if there are more than `limit`.
    pub fn evict(&mut self, limit: usize) -> Option<T> {
        self.remove(*self.calls.keys().next().filter(|_| self.calls.len() > limit)?)
    }

    pub fn remove(&mut self, serial: u64) -> Option<T> {
        let (key, call) = self.calls.remove(&serial)?;
        let mut serials = self.by_key.remove(&key)?;
        serials.retain(|other| *other != serial);
        self.by_key.extend((!serials.is_empty()).then_some((key, serials)));
        Some(call)
    }
}
