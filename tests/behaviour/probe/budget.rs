//! The budget of tool calls, the rate, and which tools are called at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use super::fixture::{Era, Turn};
use super::fuzz::read_only;
use super::{Fault, Served, Setup, Table, Transport, bare, each, report_of};
use crate::support::isolated;

const TOOLS: usize = 40;
const NO_ROOM: &str = "the limit on tool calls (--max-calls) was reached";

/// Servers for these tests, which no suite is checked against.
pub const TABLE: Table = Table {
    suite: "budget",
    tools: || {
        let properties = json!({"name": {"type": "string"}, "limit": {"type": "integer", "minimum": 1}});
        let schema = json!({"type": "object", "properties": properties, "required": ["name"]});
        (0..TOOLS).map(|number| read_only(&format!("find{number}"), "Finds a user.", schema.clone())).collect()
    },
    sound: |turn| {
        if turn.params()["name"].as_str().is_some_and(|name| name.starts_with("find")) && turn.result().is_some() {
            turn.say("No such user", true);
        }
    },
    faults: &[
        Fault::new("open-world", "", |turn| mark_all(turn, json!({"readOnlyHint": true}))),
        Fault::new("unmarked", "", |turn| mark_all(turn, json!({}))),
    ],
};

/// `erase` stays as it is, and `add` contradicts itself.
fn mark_all(turn: &mut Turn, hints: Value) {
    let tools = turn.result().and_then(|result| result.get_mut("tools")?.as_array_mut());
    for tool in tools.into_iter().flatten().filter(|tool| tool["name"] != "erase") {
        tool["annotations"] = hints.clone();
        tool["annotations"]["destructiveHint"] = json!(tool["name"] == "add");
        tool["annotations"]["openWorldHint"] = json!(true);
    }
}

struct Run {
    report: Value,
    /// By capture, the time in microseconds and the `params` of each tool call.
    calls: Vec<Vec<(u64, Value)>>,
}

fn probe(served: &Served, flags: &[&str]) -> Run {
    let report = served.report(&[&["--save", "out", "--overwrite"], flags].concat());
    Run { report, calls: calls_saved(served) }
}

fn calls_saved(served: &Served) -> Vec<Vec<(u64, Value)>> {
    let files = fs::read_dir(served.home.path().join("out")).unwrap().map(|file| file.unwrap().path());
    let call = |line: &str| {
        let record: Value = serde_json::from_str(line).ok()?;
        let message: Value = serde_json::from_str(record["text"].as_str()?).ok()?;
        (message["method"] == "tools/call").then(|| (record["at"].as_u64().unwrap(), message["params"].clone()))
    };
    let calls = |text: String| text.lines().filter(|line| line.contains("tools/call")).filter_map(call).collect();
    files.map(|file| calls(fs::read_to_string(file).unwrap())).collect()
}

impl Run {
    fn by_tool(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        let names = self.calls.iter().flatten().map(|(_, params)| params["name"].as_str().unwrap_or_default());
        names.for_each(|name| *counts.entry(name).or_default() += 1);
        counts
    }

    fn total(&self) -> usize {
        self.by_tool().values().sum()
    }

    fn kinds_that_ran(&self) -> BTreeSet<String> {
        let cases = self.report["probe"]["cases"].as_array().unwrap().iter();
        cases.filter(|case| case["status"] != "skipped").map(bare).collect()
    }
}

#[test]
fn the_budget_holds_for_the_whole_run_and_is_spent_breadth_first() {
    for (era, transport) in [(Era::Both, Transport::Stdio), (Era::Handshake, Transport::Sse)] {
        let run = probe(&Setup::sound(&TABLE, era).serve(transport), &["--suites", "conformance,fuzz,security"]);
        let (total, account) = (run.total(), &run.report["probe"]["toolCalls"]);
        assert!((160..=200).contains(&total) && account["made"] == total, "{transport:?}: {total}, {account}");
        let own = Vec::from_iter(run.by_tool().into_iter().filter(|(name, _)| name.starts_with("find")));
        assert!(own.len() == TOOLS && own.iter().all(|(_, count)| *count <= 8), "{own:?}");

        let cases = run.report["probe"]["cases"].as_array().unwrap();
        let left_out = BTreeSet::from_iter(cases.iter().filter(|case| case["reason"] == NO_ROOM).map(bare));
        assert!(left_out.contains("invalid-arguments"));
        assert_eq!(Vec::from_iter(left_out.difference(&run.kinds_that_ran())), [""; 0], "{transport:?}");
        assert!(!each(&run.report["probe"]["cases"], "status").contains(&"out of time"));
    }
}

#[test]
fn the_seed_alone_decides_what_the_budget_pays_for() {
    let served = Setup::sound(&TABLE, Era::Both).serve(Transport::Stdio);
    let sent = |seed| {
        let run = probe(&served, &["--suites", "conformance,fuzz", "--max-calls", "70", "--seed", seed]);
        let calls = run.calls.iter().flatten().map(|(_, params)| format!("{} {}", params["name"], params["arguments"]));
        let mut calls = Vec::from_iter(calls);
        calls.sort();
        (calls, run.report)
    };
    let first = sent("1");
    assert_eq!(first, sent("1"));
    assert_ne!(first.0, sent("2").0);
}

#[test]
fn the_run_says_what_was_left_out_and_the_flag_brings_it_back() {
    let served = Setup::sound(&TABLE, Era::Stateless).serve(Transport::Http);
    let said = |budget: &str, flags: &[&str]| {
        let output = served.run(&[&["probe", "--case", "fuzz/*:find1", "--max-calls", budget], flags].concat());
        assert_eq!(output.status.code(), Some(0), "{output:?}");
        Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_whitespace()).join(" ")
    };
    assert!(said("5", &[]).contains("5 calls reached 1 of 46 allowed tools, and 3 cases ran only in part"));
    let starved = said("2", &[]);
    assert!(starved.contains("Skipped fuzz/") && starved.contains(&format!(":find1: {NO_ROOM}.")), "{starved}");
    assert!(said("0", &[]).contains("No tool was called: the budget is 0 calls"));
    assert!(said("5", &["--dry-run"]).contains("only 5 will be made"));
    assert!(!said("100", &[]).contains("budget"));
}

#[test]
fn searching_for_a_tool_and_shrinking_stay_within_the_budget() {
    let served = Setup::sound(&TABLE, Era::Handshake).serve(Transport::Http);
    let run = probe(&served, &["--case", "conformance/input-refused", "--skip-tool", "ask*", "--max-calls", "9"]);
    assert!(run.total() <= 9 && run.report["probe"]["cases"][0]["reason"] == NO_ROOM, "{}", run.report);

    let served = Setup::with(&super::fuzz::TABLE, "boundary-arguments", "tool-internal-error").serve(Transport::Http);
    let flags = ["--case", "fuzz/boundary-arguments:forecast", "--max-calls"];
    let planned = served.report(&[&flags[..], &["0"]].concat())["probe"]["toolCalls"]["planned"].to_string();
    let run = probe(&served, &[&flags[..], &[&planned]].concat());
    assert_eq!(
        (run.total().to_string(), each(&run.report["findings"], "rule")),
        (planned, vec!["tool-internal-error"])
    );
}

#[test]
fn a_burst_is_sent_whole_or_not_at_all() {
    let served = Setup::sound(&TABLE, Era::Stateless).serve(Transport::Http);
    let calls = |budget| probe(&served, &["--case", "security/burst", "-H", "X-Key: k", "--max-calls", budget]).total();
    assert_eq!([calls("100"), calls("200")], [0, 120]);
}

#[test]
fn a_run_over_budget_drops_nothing_from_the_baseline() {
    let served = Setup::with(&super::fuzz::TABLE, "boundary-arguments", "tool-internal-error").serve(Transport::Http);
    let update = |budget| {
        served.run(&["probe", "--baseline", "known.json", "--update-baseline", "--max-calls", budget]);
        fs::read_to_string(served.home.path().join("known.json")).unwrap()
    };
    let whole = update("1000");
    assert!(whole.contains("tool-internal-error"));
    assert_eq!(update("60"), whole);
}

/// A busy machine can only make the calls slower, so this holds there too.
#[test]
fn calls_keep_to_the_rate_on_every_transport() {
    for transport in [Transport::Stdio, Transport::Http] {
        let served = Setup::sound(&TABLE, Era::Stateless).serve(transport);
        let mut command = isolated(served.home.path());
        command.env("PATH", "/usr/bin:/bin").args(["probe", "--suites", "fuzz", "--max-calls", "10", "--save", "out"]);
        report_of(&command.args(["--format", "json"]).args(&served.words).output().unwrap());
        let last = calls_saved(&served).into_iter().flatten().map(|(at, _)| at).max().unwrap();
        assert!(last >= 9 * 50_000, "{transport:?}: {last}");
    }
}

#[test]
fn one_line_says_that_no_tool_was_called_and_one_flag_allows_the_read_only() {
    let lines = |served: &Served, flags: &[&str]| {
        let output = served.run(&[&["probe", "--case", "conformance/tool-call"], flags].concat());
        Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_whitespace()).join(" ")
    };
    let served = Setup::with(&TABLE, "open-world", "").serve(Transport::Http);
    let hint = "called: none is marked both read-only and closed-world; --allow-read-only would call 45 of 47";
    assert!(lines(&served, &[]).contains(&format!("No tool was {hint}")));
    assert!(lines(&served, &["--dry-run"]).contains(&format!("No tool will be {hint}")));
    let no_cases = served.run(&["probe", "--suites", "fuzz"]);
    let said = String::from_utf8(no_cases.stderr).unwrap();
    assert!(no_cases.status.code() == Some(2) && said.contains(hint) && !said.contains("such a name"), "{said}");
    assert!(!lines(&served, &["--allow-read-only"]).contains("No tool was called"));
    let run = probe(&served, &["--case", "conformance/tool-call", "--allow-read-only", "--skip-tool", "echo"]);
    assert_eq!(each(&run.report["probe"]["skippedTools"], "name"), ["add", "echo", "erase"]);
    assert_eq!(run.by_tool().len(), 44);

    let unmarked = Setup::with(&TABLE, "unmarked", "").serve(Transport::Http);
    assert!(lines(&unmarked, &["--allow-read-only"]).contains("No tool was called: none is marked as safe to call"));
}
