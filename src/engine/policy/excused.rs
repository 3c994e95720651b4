//! The violations that an exception or the baseline keeps out of the findings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Baseline, Fingerprint, MAX_BASELINE_ENTRIES, Policy, Selector};
use crate::engine::Tally;
use crate::protocol::Side;
use crate::rulebook::RuleInfo;
use crate::rules::Violation;
use crate::state::{Evidence, Message};
use crate::syntax::pattern::Pattern;

#[derive(Clone, Debug)]
pub struct Exception {
    pub rules: Vec<Selector>,
    pub methods: Vec<Pattern>,
    pub tools: Vec<Pattern>,
    pub reason: String,
}

impl Exception {
    fn covers(&self, Violation { rule, evidence, .. }: &Violation) -> bool {
        self.rules.iter().any(|selector| selector.names(rule))
            && Pattern::admit(&self.methods, evidence.method.as_deref())
            && Pattern::admit(&self.tools, tool_of(evidence))
    }
}

fn tool_of(evidence: &Evidence) -> Option<&str> {
    match evidence.method.as_deref()? {
        "tools/call" => evidence.target.as_deref(),
        "tools/list" => evidence.entry.as_deref(),
        _ => None,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Excused {
    /// How many violations, by rule, side and reason.
    pub excepted: BTreeMap<(&'static str, Side, String), u64>,
    /// How many violations, by entry of the baseline.
    pub baselined: BTreeMap<Fingerprint, u64>,
    pub baseline: Option<Arc<Baseline>>,
    /// The run left out cases on purpose, so it proves no entry stale.
    pub is_partial: bool,
    /// Those that the baseline awaits.
    called: BTreeSet<String>,
}

/// The entries of the baseline that a run did not meet.
#[derive(Default)]
pub struct Unmet<'a> {
    /// The run would have shown them.
    pub stale: Vec<&'a Fingerprint>,
    pub untested: Vec<&'a Fingerprint>,
}

impl Excused {
    pub fn under(policy: &Policy) -> Excused {
        Excused { baseline: policy.baseline.clone(), ..Excused::default() }
    }

    /// Counts the violation if it is excused, and says whether it is.
    pub fn takes(&mut self, violation: &Violation, exceptions: &[Exception]) -> bool {
        if let Some(exception) = exceptions.iter().find(|exception| exception.covers(violation)) {
            *self.excepted.entry((violation.rule.name, violation.side, exception.reason.clone())).or_default() +=
                violation.count;
            return true;
        }
        // A baseline is for flaws that can wait, and a server that does not work is not one.
        let Some(baseline) = self.baseline.as_ref().filter(|_| !violation.rule.is_failure()) else { return false };
        let fingerprint = Fingerprint::of(violation);
        // Nobody has read a pedantic finding, and its entry would also excuse a harmful one of its rule.
        let is_added =
            baseline.is_being_updated && !violation.is_pedantic && self.baselined.len() < MAX_BASELINE_ENTRIES;
        let is_accepted =
            is_added || baseline.entries.contains(&fingerprint) || self.baselined.contains_key(&fingerprint);
        if is_accepted {
            *self.baselined.entry(fingerprint).or_default() += violation.count;
        }
        is_accepted
    }

    pub fn note_message(&mut self, message: &Message) {
        let awaited = self.baseline.as_ref().and_then(|baseline| message.target().filter(|name| baseline.awaits(name)));
        if let Some(name) = awaited.filter(|name| message.kind.is_response() && !self.called.contains(*name)) {
            self.called.insert(name.to_owned());
        }
    }

    pub fn merge(&mut self, other: Excused) {
        other.excepted.into_iter().for_each(|(key, count)| *self.excepted.entry(key).or_default() += count);
        other.baselined.into_iter().for_each(|(key, count)| *self.baselined.entry(key).or_default() += count);
        self.called.extend(other.called);
        self.baseline = self.baseline.take().or(other.baseline);
    }

    pub fn unmet(&self, coverage: &[Tally]) -> Unmet<'_> {
        let was_tested = |entry: &&Fingerprint| {
            let was_exercised = coverage.iter().any(|tally| tally.rule.name == entry.rule && tally.side == entry.side);
            was_exercised && !self.is_partial && entry.callee().is_none_or(|name| self.called.contains(name))
                || RuleInfo::named(&entry.rule).is_none()
        };
        let entries = self.baseline.iter().flat_map(|baseline| &baseline.entries);
        let (stale, untested) = entries.filter(|entry| !self.baselined.contains_key(entry)).partition(was_tested);
        Unmet { stale, untested }
    }
}
