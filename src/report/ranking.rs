//! Which findings a format shows, and in what order.

use std::collections::BTreeSet;

use super::{Report, exam, words};
use crate::engine::{Finding, Severity};

/// Returns the findings to show in full, the most harmful first. The pedantic ones are left out, and so is an exam's
/// unfinished task if an error in the same scenario explains it.
pub fn by_harm(report: &Report) -> Vec<&Finding> {
    let is_explained = |finding: &Finding| {
        let scenario = finding.occurrences.first().and_then(|first| report.scenario(first.source));
        let cause = scenario.and_then(|scenario| scenario.rule.as_deref()).filter(|rule| *rule != finding.rule.name);
        report.findings.iter().any(|other| Some(other.rule.name) == cause && other.severity == Severity::Error)
    };
    let mut findings = words::worst_first(report);
    findings
        .retain(|finding| !(finding.is_pedantic || exam::is_unfinished_task(finding.rule) && is_explained(finding)));
    findings
}

/// The same for a format that lists an exam's causes, which say all there is to say of an unfinished task.
pub fn beside_causes(report: &Report) -> Vec<&Finding> {
    let mut findings = by_harm(report);
    findings.retain(|finding| !(report.is_exam() && exam::is_unfinished_task(finding.rule)));
    findings
}

pub fn pedantic(report: &Report) -> Vec<&Finding> {
    report.findings.iter().filter(|finding| finding.is_pedantic).collect()
}

/// The one line that stands for the pedantic findings.
pub fn pedantic_line(report: &Report) -> Option<String> {
    let rules = Vec::from_iter(BTreeSet::from_iter(pedantic(report).iter().map(|finding| finding.rule.name)));
    (!rules.is_empty()).then(|| format!("pedantic, and counted only with --strict: {}", rules.join(", ")))
}
