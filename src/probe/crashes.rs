//! Tells which crashes and stalls are likely to have one cause.

use indexmap::IndexSet;

use super::record::Bug;
use crate::engine::{Finding, WRONG_INPUT_CASES};
use crate::rulebook::{Rule, RuleInfo};
use crate::rules::shown_trigger;

/// Their input is legal but odd, so like wrong input it fails in the code that reads messages, and not in a handler.
const ODD_INPUT_CASES: [&str; 6] = [
    "conformance/stray-notification",
    "conformance/unknown-meta",
    "robustness/lone-surrogate",
    "robustness/unicode",
    "robustness/unknown-method",
    "robustness/unusual-id",
];

pub fn is_stall(rule: &RuleInfo) -> bool {
    rule.is(Rule::ServerStalled)
}

/// Returns the one bug of a server that dies on whatever it cannot read. One that is slow to exit looks stalled.
pub fn shared_bug(finding: &Finding, case: &str) -> Option<Bug> {
    let crashed: &RuleInfo = Rule::ServerCrashed.into();
    let is_down = finding.rule.is(Rule::ServerCrashed) || is_stall(finding.rule);
    let is_unreadable = WRONG_INPUT_CASES.contains(&case) || ODD_INPUT_CASES.contains(&case);
    (is_down && is_unreadable).then(|| (crashed.name, String::new()))
}

/// Returns the end of the message of `first`, which names what else took the server down.
pub fn other_triggers<'a>(first: &Finding, all: impl Iterator<Item = &'a Finding>) -> String {
    let topics = IndexSet::<&str>::from_iter(all.map(|found| found.topic.as_str()));
    let others = Vec::from_iter(topics.into_iter().filter(|topic| *topic != first.topic).map(shown_trigger));
    if others.is_empty() { String::new() } else { format!(", and also failed after {}", others.join(", ")) }
}
