//! No verdict may hang on the words of a peer's error.

use regex::Regex;

use super::example::{Example, Verdict};
use super::{assert_none, describe, judge, selected_rules};
use crate::capture::record::{Event, Record};
use crate::engine::{Finding, Report, Severity};
use crate::protocol::Side;

const NEUTRAL: &str = "Das ging schief";

/// These rules judge the text itself, such as its length or a secret in it, and not its cause.
fn is_about_text(finding: &Finding) -> bool {
    finding.rule.area == "security" || finding.rule.name == "error-message-long"
}

/// Replaces the message of each JSON-RPC and OAuth error, and each refusal's body that is not JSON.
fn reworded(records: &[Record], errors: &Regex) -> Vec<Record> {
    let (mut records, mut refused) = (records.to_vec(), Vec::new());
    for record in &mut records {
        match &mut record.event {
            Event::Response(response) if response.status >= 400 => refused.push(record.exchange),
            Event::Frame(frame) if frame.encoding.is_some() => {}
            Event::Frame(frame)
                if frame.from != Side::Client && refused.contains(&record.exchange) && !frame.text.contains('{') =>
            {
                frame.text = NEUTRAL.to_owned();
            }
            Event::Frame(frame) => frame.text = errors.replace_all(&frame.text, format!("${{1}}\"{NEUTRAL}\"")).into(),
            _ => {}
        }
    }
    records
}

fn same<'a>(finding: &Finding, report: &'a Report) -> impl Iterator<Item = &'a Finding> {
    report.findings.iter().filter(|other| (other.rule.index, other.side) == (finding.rule.index, finding.side))
}

#[test]
fn rewording_an_error_passes_no_rule_and_changes_no_error() {
    let errors = Regex::new(r#"("error":\{[^{}]*"message":|"error_description":)"(?:[^"\\]|\\.)+""#).unwrap();
    let (mut problems, mut changed) = (Vec::new(), 0);
    for example in selected_rules().flat_map(Example::all_of) {
        let original = example.records();
        let other = reworded(&original, &errors);
        if other == original {
            continue;
        }
        changed += 1;
        let (before, after) = (judge(&original), judge(&other));
        for found in before.findings.iter().filter(|found| !is_about_text(found)) {
            let mut tallies = after.coverage.iter().filter(|tally| tally.rule.index == found.rule.index);
            if tallies.any(|tally| tally.side == found.side && !tally.failed) {
                problems.push(format!("{example}: passes when reworded: {}", describe(found)));
            }
            if found.severity == Severity::Error && same(found, &after).all(|kept| kept.severity < Severity::Error) {
                problems.push(format!("{example}: words alone raise an error: {}", describe(found)));
            }
        }
        let errors = after.findings.iter().filter(|found| found.severity == Severity::Error);
        let alarms = errors.filter(|found| example.verdict != Verdict::Fail && same(found, &before).next().is_none());
        problems.extend(alarms.map(|found| format!("{example}: false alarm when reworded: {}", describe(found))));
    }
    assert!(changed > 0 || std::env::var_os("RULE").is_some(), "no example was reworded");
    assert_none(&problems);
}
