//! `replay` says "Fixed" for a real fix of every kind of rule, and for nothing else.

use std::fs;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::fixture::{Era, Fixture, Hook, Listening, Then, Turn};
use super::{Fault, Served, Setup, Table, Transport, conformance, fuzz, robustness, security};

/// Probes the server, and returns the case file of `rule`.
fn save(served: &Served, flags: &[&str], rule: &str) -> Value {
    let output = served.run(&[&["probe", "--save", "out"], flags].concat());
    let saved = fs::read(served.home.path().join(format!("out/{rule}.json")));
    serde_json::from_slice(&saved.unwrap_or_else(|_| panic!("no {rule} for {flags:?}: {output:?}"))).unwrap()
}

/// Returns the exit code and the last line.
fn replay(served: &Served, case: &Value, flags: &[&str]) -> (i32, String) {
    fs::write(served.home.path().join("case.json"), case.to_string()).unwrap();
    let output = served.run(&[&["replay", "case.json"], flags].concat());
    let said = String::from_utf8(output.stderr).unwrap();
    (output.status.code().unwrap(), said.lines().last().unwrap_or_default().to_owned())
}

/// As the first release saved it.
fn without_observed(case: &Value) -> Value {
    let mut case = case.clone();
    case.as_object_mut().unwrap().remove("observed").unwrap();
    case
}

fn each_real_fix_is_called_fixed(table: &'static Table) {
    let (queue, problems) = (Mutex::new(table.faults.iter().enumerate()), Mutex::new(Vec::new()));
    let check = |(index, fault): (usize, &Fault)| {
        let serve = |is_planted| Setup { table, fault: Some((index, is_planted)), era: fault.era }.serve(fault.on[0]);
        let name = format!("{}/{}", table.suite, fault.case);
        let case = save(&serve(true), &[&["--case", &name], fault.args].concat(), fault.rule);
        // A short timeout is only for the fault, and a busy machine could exceed it.
        let flags = if fault.args.first() == Some(&"--timeout") { &[] } else { fault.args };
        // Without its fault the fixture resumes no stream, which is not the fix.
        let expected = if fault.case == "resumption" { (2, "Cannot tell: ") } else { (0, "Fixed: ") };
        let older = (index % 4 == 0).then(|| without_observed(&case));
        for case in older.into_iter().chain([case]) {
            let (code, said) = replay(&serve(false), &case, flags);
            if code != expected.0 || !said.starts_with(expected.1) {
                problems.lock().unwrap().push(format!("{said}\n  {}", case["observed"]));
            }
        }
    };
    let work = || std::iter::from_fn(|| queue.lock().unwrap().next()).for_each(check);
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let problems = problems.into_inner().unwrap();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn each_fix_of_conformance_is_called_fixed() {
    each_real_fix_is_called_fixed(&conformance::TABLE);
}

#[test]
fn each_fix_of_the_other_suites_is_called_fixed() {
    [&robustness::TABLE, &fuzz::TABLE, &security::TABLE].into_iter().for_each(each_real_fix_is_called_fixed);
}

fn serve(table: &Table, hooks: &[Hook]) -> Served {
    let hooks = [&[table.sound], hooks].concat();
    let listening = Listening::start(Fixture::new(Era::Handshake, (table.tools)(), hooks));
    Served { words: vec![listening.url("/mcp")], home: tempfile::tempdir().unwrap(), _listening: Some(listening) }
}

fn planted(table: &'static Table, case: &str, rule: &str) -> Hook {
    table.faults[Setup::with(table, case, rule).fault.unwrap().0].plant
}

fn on_call(turn: &mut Turn, change: impl FnOnce(&mut Turn)) {
    if turn.method() == "tools/call" {
        change(turn);
    }
}

const TOOL_ERROR: Hook = |turn| on_call(turn, |turn| turn.say("The database is down", true));
const REFUSAL: Hook = |turn| on_call(turn, |turn| turn.fail(-32602, "No"));
const INTERNAL_ERROR: Hook = |turn| on_call(turn, |turn| turn.fail(-32603, "Internal error"));
const BAD_GATEWAY: Hook = |turn| on_call(turn, |turn| turn.refuse(502));
const CRASH: Hook = |turn| on_call(turn, |turn| turn.then = Then::Exit);
const MISTYPED: Hook = |turn| on_call(turn, |turn| turn.result().into_iter().for_each(|it| it["content"] = json!(7)));

#[track_caller]
fn assert_verdict((code, said): (i32, String), expected: i32, why: &str) {
    let verdict = ["Fixed: ", "Not fixed: ", "Cannot tell: "][expected as usize];
    assert!(code == expected && said.starts_with(verdict) && said.contains(why), "{code}: {said}");
}

#[test]
fn a_call_that_now_fails_is_not_fixed() {
    let table = &conformance::TABLE;
    let case = save(&serve(table, &[MISTYPED]), &["--case", "*/tool-call:add"], "member-wrong-type");
    for (hook, why) in [
        (TOOL_ERROR, "`tools/call` now gets an error"),
        (REFUSAL, "`tools/call` now gets an error"),
        (INTERNAL_ERROR, "now gets an internal error"),
        (BAD_GATEWAY, "now gets an internal error"),
        (CRASH, "now exits or stops answering"),
    ] {
        assert_verdict(replay(&serve(table, &[hook]), &case, &["--select", "member-wrong-type"]), 1, why);
        assert_ne!(replay(&serve(table, &[hook]), &without_observed(&case), &[]).0, 0, "{why}");
    }
    assert_verdict(replay(&serve(table, &[MISTYPED]), &case, &[]), 1, "");
    assert_verdict(replay(&serve(table, &[]), &case, &[]), 0, "");
}

#[test]
fn a_crash_is_fixed_by_an_error_but_not_by_a_hang() {
    let table = &conformance::TABLE;
    let case = save(&serve(table, &[CRASH]), &["--case", "*/tool-call:add"], "server-crashed");
    assert_verdict(replay(&serve(table, &[TOOL_ERROR]), &case, &[]), 0, "");
    let hang: Hook = |turn| on_call(turn, |turn| turn.then = Then::Ignore);
    assert_ne!(replay(&serve(table, &[hang]), &case, &["--timeout", "1"]).0, 0);
}

#[test]
fn a_list_that_now_fails_is_not_fixed() {
    let table = &conformance::TABLE;
    let mistyped: Hook = |turn| {
        if turn.method() == "tools/list" {
            turn.result().into_iter().for_each(|list| list["tools"][0]["description"] = json!(7));
        }
    };
    let failing: Hook = |turn| {
        if turn.method() == "tools/list" {
            turn.fail(-32603, "Internal error");
        }
    };
    let case = save(&serve(table, &[mistyped]), &["--case", "*/opening"], "member-wrong-type");
    assert_verdict(replay(&serve(table, &[failing]), &case, &[]), 1, "`tools/list` now gets an internal error");
}

#[test]
fn a_rule_with_nothing_to_judge_is_not_called_fixed() {
    let (table, rule) = (&conformance::TABLE, "progress-not-increasing");
    let case = save(&serve(table, &[planted(table, "tool-call", rule)]), &["--case", "*/tool-call:slow"], rule);
    let silent: Hook = |turn| turn.out.retain(|message| message["method"] != "notifications/progress");
    for case in [without_observed(&case), case] {
        assert_verdict(replay(&serve(table, &[silent]), &case, &[]), 2, "nothing that the rule judges");
    }
}

#[test]
fn a_fault_of_one_transport_is_not_fixed_by_replaying_on_another() {
    let table = &super::running::TABLE;
    let stray = Setup::with(table, "restless", "").serve(Transport::Stdio);
    let case = save(&stray, &["--case", "conformance/opening"], "stray-output");
    let sound = |transport| Setup::sound(table, Era::Both).serve(transport);
    assert_verdict(replay(&sound(Transport::Http), &case, &[]), 2, "saved over `stdio`");
    assert_verdict(replay(&sound(Transport::Stdio), &case, &[]), 0, "");
}

#[test]
fn a_refusal_is_a_fix_only_if_the_tool_still_works() {
    for (table, name, rule, tool) in [
        (&fuzz::TABLE, "invalid-arguments", "tool-arguments-unchecked", "forecast"),
        (&security::TABLE, "shell-marker", "shell-injection", "find_user"),
    ] {
        let (own, plain) = (format!("*/{name}:{tool}"), format!("*/tool-call:{tool}"));
        let broken = || serve(table, &[planted(table, name, rule)]);
        let (alone, both) = (["--case", &own], ["--case", &own, "--case", &plain]);
        let (alone, both) = (save(&broken(), &alone, rule), save(&broken(), &both, rule));
        assert_verdict(replay(&serve(table, &[TOOL_ERROR]), &both, &[]), 1, "a plain call of the tool now gets");
        assert_verdict(replay(&serve(table, &[TOOL_ERROR]), &alone, &[]), 2, "the same error for plain arguments");
        assert_verdict(replay(&serve(table, &[INTERNAL_ERROR]), &alone, &[]), 1, "internal error");
        let validating: Hook = |turn| {
            if turn.holds("$((") || turn.holds("\"days\":15") {
                turn.fail(-32602, "Not allowed");
            }
        };
        assert_verdict(replay(&serve(table, &[validating]), &both, &[]), 0, "");
    }
}

#[test]
fn an_unknown_tool_is_fixed_by_a_protocol_error() {
    let (table, rule) = (&conformance::TABLE, "unknown-tool-as-result");
    let case = save(&serve(table, &[TOOL_ERROR]), &["--case", "*/unknown-tool"], rule);
    assert_verdict(replay(&serve(table, &[]), &case, &[]), 0, "");
    assert_verdict(replay(&serve(table, &[INTERNAL_ERROR]), &case, &[]), 1, "now gets an internal error");
}

#[test]
fn a_leak_in_an_error_is_fixed_by_a_clean_error_or_by_success() {
    let table = &conformance::TABLE;
    let leaking: Hook = |turn| on_call(turn, |turn| turn.say("Error: no\n    at add (src/tools.js:41:17)", true));
    let case = save(&serve(table, &[leaking]), &["--case", "*/tool-call:add"], "stack-trace-exposed");
    for case in [without_observed(&case), case] {
        assert_verdict(replay(&serve(table, &[TOOL_ERROR]), &case, &[]), 0, "");
        assert_verdict(replay(&serve(table, &[]), &case, &[]), 0, "");
    }
}

#[test]
fn a_rule_that_is_now_broken_in_another_way_is_not_fixed() {
    let table = &conformance::TABLE;
    let other: Hook = |turn| on_call(turn, |turn| turn.result().into_iter().for_each(|it| it["isError"] = json!("no")));
    let flags = ["--case", "*/tool-call:add"];
    let case = save(&serve(table, &[MISTYPED]), &flags, "member-wrong-type");
    assert_verdict(replay(&serve(table, &[other]), &case, &[]), 1, "broken in another way");

    // A finding that was there all along has a case file of its own.
    let case = save(&serve(table, &[MISTYPED, other]), &flags, "member-wrong-type");
    let left = if case["topic"].as_str().unwrap().contains("isError") { MISTYPED } else { other };
    assert_verdict(replay(&serve(table, &[left]), &case, &[]), 0, "");
}

#[test]
fn a_fault_in_the_opening_of_an_older_revision_is_replayed_in_that_revision() {
    let table = &conformance::TABLE;
    let older: Hook = |turn| {
        if turn.method() == "tools/list" && turn.header("MCP-Protocol-Version") == Some("2025-06-18") {
            turn.result().into_iter().for_each(|list| list["tools"][0]["description"] = json!(7));
        }
    };
    let case = save(&serve(table, &[older]), &["--case", "*/older-revision"], "member-wrong-type");
    assert_verdict(replay(&serve(table, &[older]), &case, &[]), 1, "");
    assert_verdict(replay(&serve(table, &[]), &case, &[]), 0, "");
}
