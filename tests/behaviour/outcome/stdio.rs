use serde_json::{Value, json};

use super::{Linted, initialize};
use crate::support::traffic::{answer, call, frame, message, opening, preamble};

/// One launch of the same command.
pub fn launch(parts: &[String]) -> String {
    preamble("notes.js", "2026-01-02T03:04:05Z") + &parts.concat()
}

pub fn end(millis: u64, mut members: Value) -> String {
    (members["type"], members["at"]) = (json!("end"), json!(millis * 1000));
    format!("{members}\n")
}

pub fn exits(millis: u64, code: i32) -> String {
    end(millis, json!({"reason": "exited", "by": "server", "code": code}))
}

fn closes(millis: u64) -> String {
    end(millis, json!({"reason": "closed", "by": "client"}))
}

fn asks() -> String {
    frame(10, "client", "line", &initialize())
}

pub fn working() -> String {
    launch(&[opening(), call(100, 3, "search", "a"), answer(110, 3, "b", false), closes(200), exits(210, 0)])
}

pub fn crashing() -> String {
    let stack = ["TypeError: x is not a function", "    at search (notes.js:9:3)", "", "Node.js v20.1.0"];
    launch(&[
        opening(),
        call(100, 3, "search", "a"),
        stack.map(|line| frame(105, "server", "stderr", line)).concat(),
        exits(110, 1),
    ])
}

#[test]
fn a_server_that_worked_says_how_far_it_got() {
    let linted = Linted::of(&[working()]);
    linted.assert_worked();
    let head = "Server notes 1.0 (node notes.js) worked\n  \
                opened 2025-11-25 in 4 ms; listed 2 tools; calls: 1 succeeded; the client closed it\n";
    assert!(linted.text(&[]).starts_with(head), "{}", linted.text(&[]));
    assert_eq!(linted.report()["outcomes"][0]["server"], "notes");
}

#[test]
fn a_crash_names_the_call_and_the_line_of_the_error() {
    let words = ["exited with code 1 with tools/call of search pending: TypeError: x is not a function"];
    Linted::of(&[crashing()]).assert_failed("call", &words);
    let piped = launch(&[opening(), call(100, 3, "search", "a"), closes(100), exits(3000, 1)]);
    Linted::of(&[piped]).assert_failed("call", &["pending"]);
    Linted::of(&[launch(&[opening(), exits(900, 1)])]).assert_failed("call", &["still connected"]);
    Linted::of(&[launch(&[opening(), call(100, 3, "search", "a"), exits(900, 137)])])
        .assert_failed("call", &["memory"]);
}

#[test]
fn a_death_at_start_up_gets_the_cure_that_fits() {
    let died = |stderr, code| Linted::of(&[launch(&[asks(), frame(20, "server", "stderr", stderr), exits(30, code)])]);
    died("KeyError: 'NOTES_API_KEY'", 1)
        .assert_failed("open", &["at start-up", "`NOTES_API_KEY` is an environment variable"]);
    died("sh: uvx: not found", 127).assert_failed("open", &["uvx: not found", "full path"]);
    died("Ready", 0).assert_failed("open", &["exited with code 0", "docker run"]);
    let missing = launch(&[end(1, json!({"reason": "undelivered", "detail": "node: No such file"}))]);
    Linted::of(&[missing]).assert_failed("reach", &["cannot start node: No such file"]);
}

#[test]
fn a_host_may_end_a_healthy_server_as_it_likes() {
    let signalled = end(200, json!({"reason": "signalled", "by": "client", "signal": 2}));
    let killed = end(200, json!({"reason": "exited", "by": "server", "signal": 15}));
    let served = opening() + &call(100, 3, "search", "a") + &answer(110, 3, "b", true);
    for ending in [signalled + &exits(210, 1), killed, closes(200) + &exits(210, 0), String::new()] {
        let linted = Linted::of(&[launch(&[served.clone(), call(190, 4, "search", "a"), ending])]);
        linted.assert_worked();
        assert_eq!(linted.failures(), [""; 0]);
    }
}

#[test]
fn a_client_that_leaves_during_a_slow_call_is_a_warning() {
    let linted = Linted::of(&[launch(&[opening(), call(100, 3, "search", "a"), closes(9100), exits(9200, 0)])]);
    assert_eq!((linted.failures(), linted.exit(&[])), (vec!["warning call-timed-out".to_owned()], 0));
    assert!(linted.text(&[]).starts_with(
        "Server notes 1.0 (node notes.js) is not known to work: no answer to `tools/call` of `search` in 9 s"
    ));
}

#[test]
fn a_later_launch_excuses_a_failed_opening_but_an_earlier_one_does_not() {
    let silent = launch(&[asks(), closes(30_010), exits(30_020, 0)]);
    Linted::of(&[silent.clone(), working()]).assert_worked();
    Linted::of(&[working(), silent]).assert_failed("open", &["no answer to initialize in 30 s"]);
    Linted::of(&[crashing(), working()]).assert_failed("call", &["TypeError"]);
}

#[test]
fn a_launch_that_only_asks_for_the_revision_is_excused_by_any_other() {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let asked = message(10, "client", json!({"id": 0, "method": "server/discover", "params": {"_meta": meta}}));
    let refused = message(20, "server", json!({"id": 0, "error": {"code": -32601, "message": "No"}}));
    let discovery = launch(&[asked.clone(), refused, closes(30), exits(40, 0)]);
    Linted::of(std::slice::from_ref(&discovery)).assert_failed("open", &["predate 2026-07-28"]);
    let linted = Linted::of(&[discovery.clone(), working(), discovery, launch(&[asked, exits(40, 1)]), working()]);
    linted.assert_worked();
    assert_eq!(linted.report()["scores"][1]["grade"], "A");
}

#[test]
fn no_baseline_accepts_a_failure() {
    let linted = Linted::of(&[crashing()]);
    assert_eq!(linted.exit(&["--baseline", "b.json", "--update-baseline"]), 1);
    assert_eq!(linted.exit(&["--baseline", "b.json"]), 1);
}

#[test]
fn every_format_leads_with_each_servers_outcome() {
    let linted = Linted::of(&[working().replace("notes", "shop"), crashing()]);
    for format in ["text", "concise", "github", "markdown", "html", "junit", "json", "sarif"] {
        let text = linted.text(&["--format", format]);
        let text = text.split_once("</style>").map_or(&*text, |(_, page)| page);
        let text = text.split_once("\"invocations\"").map_or(text, |(_, results)| results);
        let [cause, other, finding] =
            ["x is not a function", "shop", "server-exited"].map(|words| text.find(words).unwrap());
        assert!(cause < finding && other < finding, "{format}: {text}");
    }
}

fn accepts(millis: u64) -> String {
    let info = json!({"name": "notes", "version": "1"});
    let result = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info});
    message(millis, "server", json!({"id": 1, "result": result}))
}

fn cancels(millis: u64, id: u64) -> String {
    message(millis, "client", json!({"method": "notifications/cancelled", "params": {"requestId": id}}))
}

fn refuses(id: Value, code: i32) -> String {
    message(120, "server", json!({"id": id, "error": {"code": code, "message": "No"}}))
}

fn lists(millis: u64, id: u64, params: Value) -> String {
    message(millis, "client", json!({"id": id, "method": "tools/list", "params": params}))
}

fn opened() -> String {
    asks() + &accepts(20) + &message(30, "client", json!({"method": "notifications/initialized"}))
}

#[test]
fn an_answer_that_comes_after_the_client_gave_up_is_no_success() {
    let unflushed = launch(&[asks(), closes(30_010), accepts(30_020), exits(30_030, 0)]);
    Linted::of(&[unflushed]).assert_failed("open", &["no answer to initialize in 30 s", "flushes"]);
    Linted::of(&[launch(&[asks(), cancels(2010, 1), accepts(5000)])]).assert_failed("open", &["in 2 s"]);
    let late = message(9000, "server", json!({"id": 2, "result": {"tools": []}}));
    Linted::of(&[launch(&[opened(), lists(40, 2, json!({})), cancels(5040, 2), late])])
        .assert_failed("list", &["in 5 s"]);
    let piped = launch(&[asks(), closes(1010), accepts(3000), exits(3010, 0)]);
    Linted::of(&[piped]).assert_worked();
}

#[test]
fn an_opening_fails_on_an_error_without_an_id_and_on_a_deadlock() {
    Linted::of(&[launch(&[asks(), refuses(Value::Null, -32700)])]).assert_failed("open", &["error -32700"]);
    let question = message(20, "server", json!({"id": 9, "method": "roots/list"}));
    Linted::of(&[launch(&[asks(), question, closes(60_010), exits(60_020, 0)])]).assert_failed("open", &["no answer"]);
}

#[test]
fn a_launch_that_tries_another_revision_is_excused_by_any_other() {
    let tried =
        launch(&[asks().replace("2025-11-25", "1999-01-01"), refuses(json!(1), -32602), closes(130), exits(140, 0)]);
    Linted::of(std::slice::from_ref(&tried)).assert_failed("open", &["revision"]);
    Linted::of(&[working(), tried]).assert_worked();
}

#[test]
fn a_list_fails_on_the_page_that_the_server_pointed_to() {
    let first =
        lists(40, 2, json!({})) + &message(50, "server", json!({"id": 2, "result": {"tools": [], "nextCursor": "2"}}));
    let next = |cursor| {
        Linted::of(&[launch(&[
            opened(),
            first.clone(),
            lists(60, 3, json!({"cursor": cursor})),
            refuses(json!(3), -32603),
        ])])
    };
    next("2").assert_failed("list", &["a later page"]);
    assert!(!next("made up").failures().contains(&"error list-failed".to_owned()));
}

#[test]
fn a_listed_tool_that_is_refused_as_unknown_is_a_warning() {
    let called =
        |tool| Linted::of(&[launch(&[opening(), call(100, 3, tool, "a"), refuses(json!(3), -32601)])]).failures();
    assert_eq!(called("search"), ["warning calls-failed"]);
    assert_eq!(called("absent"), [""; 0]);
}

#[test]
fn what_is_invalid_or_unseen_does_not_show_a_server_working() {
    let invalid = |id| message(120, "server", json!({"id": id, "result": {}}));
    let doubts = [
        (asks() + &invalid(1), "its first answer is invalid"),
        (opening() + &call(100, 3, "search", "a") + &invalid(3), "calls: 1 gave an invalid result"),
        (opened() + &lists(40, 2, json!({})), "no successful list request was seen"),
    ];
    for (traffic, words) in doubts {
        let text = Linted::of(&[launch(&[traffic])]).text(&[]);
        assert!(text.contains("is not known to work") && text.contains(words), "{text}");
    }
    let refusal = super::rpc(json!({"id": 3, "error": {"code": -32603, "message": "No"}}));
    let excerpt = Linted::of(&[format!("--> {}\n<-- {refusal}\n", super::call(3))]);
    assert_eq!(excerpt.failures(), ["warning calls-failed"]);
}

#[test]
fn a_large_reply_that_breaks_off_leaves_the_run_incomplete() {
    let cut = |bytes| {
        let text = format!("{{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{{\"text\":\"{}", "x".repeat(bytes));
        let line =
            json!({"type": "frame", "from": "server", "kind": "line", "partial": true, "text": text, "at": 150_000});
        Linted::of(&[launch(&[opening(), call(100, 3, "search", "a"), format!("{line}\n"), closes(160)])]).exit(&[])
    };
    assert_eq!((cut(2 << 20), cut(20)), (2, 0));
}
