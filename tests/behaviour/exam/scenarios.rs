//! Every scenario passes with a correct client, and fails with one that has just its fault.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Fault, Room, UNFINISHED, faults, items, json, login, text};

/// The scenarios mostly wait.
const QUICKLY: [&str; 4] = ["--jobs", "8", "--format", "json"];

fn faults_of(scenario: &str) -> Vec<&'static Fault> {
    let is_its = |fault: &&Fault| scenario == fault.scenario || scenario.split('@').next() == Some(fault.scenario);
    faults::FAULTS.iter().chain(login::FAULTS).filter(is_its).collect()
}

/// The MUSTs and SHOULDs that were broken in the `case` or `file` of this name.
fn broken_rules<'a>(report: &'a Value, member: &str, name: &Value) -> BTreeSet<&'a str> {
    let is_there = |finding: &Value| items(&finding["occurrences"]).iter().any(|seen| seen[member] == *name);
    let findings =
        items(&report["findings"]).iter().filter(|finding| finding["level"] != "advice" && is_there(finding));
    findings.map(|finding| text(&finding["rule"])).collect()
}

/// Of all the run's captures at once. A second file makes the report name them.
fn lint(room: &Room, report: &Value) -> Value {
    std::fs::write(room.path("other.txt"), "--> {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n").unwrap();
    let captures = items(&report["scenarios"]).iter().map(|mark| text(&mark["capture"]));
    json(&room.mcplint().args(["lint", "--format", "json", "other.txt"]).args(captures).output().unwrap())
}

#[test]
fn a_correct_client_passes_every_scenario() {
    let room = Room::new();
    let output = room.sit(&QUICKLY, "");
    let report = json(&output);
    let marks = items(&report["scenarios"]);
    let failed = marks.iter().filter(|mark| mark["score"] != 1.0 || mark["status"] != "passed");
    let failed = Vec::from_iter(failed.map(|mark| format!("{}: {} {}", mark["name"], mark["rule"], mark["reason"])));
    assert!(failed.is_empty(), "{}", failed.join("\n"));
    assert!(marks.iter().map(|mark| &mark["name"]).eq(room.listed().iter().map(|listed| &listed["name"])));
    assert_eq!((output.status.code(), &report["exam"]["score"]), (Some(0), &1.0.into()));
}

#[test]
fn every_scenario_has_a_fault_and_every_fault_a_scenario() {
    let listed = Room::new().listed();
    let names = Vec::from_iter(listed.iter().map(|scenario| text(&scenario["name"])));
    let untried = Vec::from_iter(names.iter().filter(|name| faults_of(name).is_empty()));
    assert!(untried.is_empty(), "no fault is tried on {untried:?}");
    let tried = BTreeSet::from_iter(names.iter().flat_map(|name| faults_of(name)).map(|fault| fault.scenario));
    assert_eq!(tried, faults::FAULTS.iter().chain(login::FAULTS).map(|fault| fault.scenario).collect());
}

/// Each round is one run of the exam, in which each scenario meets the next of its faults.
#[test]
fn each_fault_fails_its_scenario_for_that_reason_alone() {
    let (room, mut problems) = (Room::new(), Vec::new());
    let listed = room.listed();
    for round in 0.. {
        let names = listed.iter().map(|scenario| text(&scenario["name"]));
        let pairs = Vec::from_iter(names.filter_map(|name| Some((name, *faults_of(name).get(round)?))));
        if pairs.is_empty() {
            break;
        }
        let flags = Vec::from_iter(pairs.iter().flat_map(|(name, _)| ["--scenario", name]).chain(QUICKLY));
        let faults = Vec::from_iter(pairs.iter().map(|(name, fault)| format!("{name}={}", fault.name)));
        let report = json(&room.sit(&flags, &faults.join(" ")));
        assert_eq!(items(&report["scenarios"]).len(), pairs.len());
        let linted = lint(&room, &report);
        for (mark, (name, fault)) in items(&report["scenarios"]).iter().zip(pairs) {
            let broken = broken_rules(&report, "case", &mark["name"]);
            assert_eq!(broken, broken_rules(&linted, "file", &mark["capture"]), "lint disagrees on {name}");
            let is_alone =
                broken.contains(fault.rule) && broken.iter().all(|rule| [fault.rule, UNFINISHED].contains(rule));
            if !(is_alone && broken.contains(text(&mark["rule"])) && mark["score"].as_f64().unwrap() < 1.0) {
                problems.push(format!(
                    "{name} with {}: wanted {}, got {broken:?}: {}",
                    fault.name, fault.rule, mark["reason"]
                ));
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
