use std::collections::BTreeSet;

use super::Fingerprint;

/// Past this an update accepts no more, and the rest stay findings.
pub const MAX_BASELINE_ENTRIES: usize = 10_000;

/// The faults that the user has accepted for now.
#[derive(Debug)]
pub struct Baseline {
    pub entries: BTreeSet<Fingerprint>,
    /// Whatever this run finds is accepted too.
    pub is_being_updated: bool,
    callees: BTreeSet<String>,
}

impl Baseline {
    pub fn new(entries: BTreeSet<Fingerprint>, is_being_updated: bool) -> Baseline {
        let callees = entries.iter().filter_map(Fingerprint::callee).map(str::to_owned).collect();
        Baseline { entries, is_being_updated, callees }
    }

    /// Whether an entry is about calls of this tool or prompt.
    pub fn awaits(&self, callee: &str) -> bool {
        self.callees.contains(callee)
    }
}
