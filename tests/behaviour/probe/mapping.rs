//! The manual and the table of other probers' checks name real cases and rules.

use std::collections::BTreeSet;

use crate::support::mcplint;

const CHECKS: &str = include_str!("other-probers.tsv");
const PROBE: &str = include_str!("../../../docs/probe.md");
const HEADINGS: [&str; 4] = ["Crashes and timeouts", "What is pedantic", "The fuzz suite", "The security suite"];

#[test]
fn every_name_is_a_case_or_a_rule() {
    let rules = mcplint().args(["rules", "--format", "markdown"]).output().unwrap().stdout;
    let rules = String::from_utf8(rules).unwrap();
    let rules = BTreeSet::from_iter(rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '-'));
    let tables = super::tables();
    let faults = tables.iter().flat_map(|table| table.faults.iter().map(|fault| (table.suite, fault.case)));
    let cases = BTreeSet::from_iter(faults.flat_map(|(suite, case)| [format!("{suite}/{case}"), case.to_owned()]));

    let is_name = |code: &&str| {
        let is_spelled_so = code.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '/'));
        is_spelled_so && code.trim_end_matches('/').contains(['-', '/']) && !code.starts_with('-')
    };
    let sections = HEADINGS.map(|heading| PROBE.split("\n## ").find(|section| section.starts_with(heading)).unwrap());
    let texts = sections.into_iter().chain([CHECKS]);
    let names = texts.flat_map(|text| text.split('`').skip(1).step_by(2)).filter(is_name);
    let unreal = BTreeSet::from_iter(names.filter(|name| !rules.contains(name) && !cases.contains(*name)));
    assert!(unreal.is_empty(), "{unreal:?}");
}

#[test]
fn every_check_is_listed_once() {
    for (prober, count) in [("mcp-compliance", 88), ("MCPProbe", 40)] {
        let rows = CHECKS.lines().filter(|line| line.starts_with(prober));
        let checks = Vec::from_iter(rows.flat_map(|row| row.split('\t').nth(1).unwrap().split(", ")));
        assert_eq!((checks.len(), BTreeSet::from_iter(&checks).len()), (count, count), "{prober}");
    }
}
