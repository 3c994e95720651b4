//! No verdict may hang on the words of a peer's error, and no finding may speak Rust.

use regex::Regex;

use super::example::{Example, Verdict};
use super::{assert_none, describe, judge, selected_rules};
use crate::capture::record::{Event, Record};
use crate::engine::{Finding, Report, Severity};
use crate::protocol::Side;

/// Products whose names look like identifiers.
const NAMES: [&str; 3] = ["JavaScript", "TypeScript", "GitHub"];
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

#[test]
fn no_finding_shows_a_rust_identifier() {
    // Two capitalized words run together, a path, or what `Debug` makes of an `Option`.
    let identifier = Regex::new(r"\b([A-Z][a-z]+){2,}\b|[a-z]::[A-Za-z]|\b(Some|Ok|Err)\(").unwrap();
    let mut problems = Vec::new();
    for example in selected_rules().flat_map(Example::all_of).filter(|example| example.verdict == Verdict::Fail) {
        let records = example.records();
        for finding in judge(&records).findings {
            let labels = finding.occurrences.iter().flat_map(|seen| &seen.related).map(|(_, label)| label);
            let texts = [&finding.message, &finding.help, &finding.topic].into_iter().chain(labels);
            // A name is not ours if the traffic or the page has it.
            let is_ours = |word: &&str| {
                !NAMES.contains(word)
                    && !finding.rule.page.contains(word)
                    && !serde_json::to_string(&records).unwrap().contains(word)
            };
            let words = texts.flat_map(|text| identifier.find_iter(text)).map(|found| found.as_str());
            problems.extend(words.filter(is_ours).map(|word| format!("{example}: {word} in {}", describe(&finding))));
        }
    }
    assert_none(&problems);
}
