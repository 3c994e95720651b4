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
    for format in ["text", "github", "markdown", "html", "junit", "json", "sarif"] {
        let text = linted.text(&["--format", format]);
        let text = text.split_once("</style>").map_or(&*text, |(_, page)| page);
        let text = text.split_once("\"invocations\"").map_or(text, |(_, results)| results);
        let [cause, other, finding] =
            ["x is not a function", "shop", "server-exited"].map(|words| text.find(words).unwrap());
        assert!(cause < finding && other < finding, "{format}: {text}");
    }
}
