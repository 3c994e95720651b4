use serde_json::json;

use super::{Folder, assert_holds};
use crate::support::traffic;

#[test]
fn shows_the_fault_in_its_message_and_the_rest_on_a_timeline() {
    let page = Folder::faulty().lint("--format html").stdout;
    assert_holds(&page, &["&#34;progress&#34;: <mark>2</mark>", "result of tools/call search", "850.0 ms"]);
    assert_holds(&page, &["stderr: notes server is ready", "eggs and flour", "failed (must)", "not exercised"]);
    assert!(!["<script", " src=", "url(", "@import"].iter().any(|load| page.contains(load)));
}

#[test]
fn a_long_run_keeps_its_start_and_what_findings_cite() {
    let chatter: String = (0..2100).map(|n| traffic::frame(50, "server", "stderr", &format!("tick {n}."))).collect();
    let folder = Folder::with(&(chatter + &traffic::calls(&[2, 2])));
    let page = folder.lint("--format html").stdout;
    assert_holds(&page, &["2002 of 2112 steps", "tick 0.", "&#34;progress&#34;: <mark>2</mark>"]);
    assert!(!page.contains("tick 2099."));
    folder.write("again.jsonl", &folder.read("notes.jsonl"));
    assert_holds(&folder.lint("again.jsonl --format html").stdout, &["2004 of 4224 steps", ">again.jsonl:2110</a>"]);
}

#[test]
fn a_huge_message_is_shown_by_its_excerpt() {
    let result = json!({"content": [{"type": "text", "text": "x".repeat(300_000)}], "isError": "no"});
    let answer = traffic::message(200, "server", json!({"id": 3, "result": result}));
    let page = Folder::with(&(traffic::call(100, 3, "search", "x") + &answer)).lint("--format html").stdout;
    assert_holds(&page, &["<mark>&#34;no&#34;</mark>", "no room for its text"]);
    assert!(page.len() < 200_000);
}

#[test]
fn what_a_server_leaks_is_withheld_even_if_its_rule_is_ignored() {
    let (key, address) = (format!("ghp_{}", "a1B2".repeat(9)), "ada@lovelace.org");
    let log = json!({"method": "notifications/message", "params": {"level": "info", "data": address}});
    let records = traffic::call(100, 3, "search", "x")
        + &traffic::message(101, "server", log)
        + &traffic::answer(102, 3, &key, false)
        + &traffic::frame(103, "server", "stderr", &key);
    for flags in ["", "--ignore security,logging"] {
        let page = Folder::with(&records).lint(&format!("--format html {flags}")).stdout;
        assert_holds(&page, &["withheld"]);
        assert!(!page.contains(&key[..12]) && !page.contains(address), "{flags}");
    }
}

#[test]
fn an_index_leads_to_each_finding_and_notes_come_after_them() {
    let folder = Folder::faulty();
    folder.write("empty.jsonl", &super::preamble());
    let page = folder.lint("empty.jsonl --format html").stdout;
    let parts = ["Server notes", "<table class=index>", "<a href=#f0>progress-not", "<article id=f0", "holds no MCP"];
    assert!(parts.map(|part| page.find(part).unwrap_or_else(|| panic!("{part}"))).is_sorted(), "{page}");
}

/// The class, the title and the ending of each row of the timeline.
fn rows(page: &str) -> Vec<String> {
    let row = regex::Regex::new(r#"(?s)class="row (\w+)".*?class=what>([^<]*).*?class=ending>([^<]*)"#).unwrap();
    row.captures_iter(page).map(|row| format!("{}: {}: {}", &row[1], row[2].trim(), &row[3])).collect()
}

#[test]
fn the_timeline_has_one_row_for_each_call_and_marks_those_that_failed() {
    let refusal = traffic::message(1101, "server", json!({"id": 5, "error": {"code": -32602, "message": "no"}}));
    let last = traffic::call(1100, 5, "search", "x") + &refusal + &traffic::call(1200, 6, "count", "x");
    let page = Folder::with(&(traffic::calls(&[1, 2]) + &last)).lint("--format html").stdout;
    let expected = [
        "passed: tools/call search: ok",
        "aside: notifications/progress: 2 lines",
        "failed: tools/call count: tool error",
        "failed: tools/call search: error -32602",
        "unanswered: tools/call count: no answer",
    ];
    assert_eq!(rows(&page)[4..], expected);
    assert_holds(&page, &["6 calls, 2 failed, 1 unanswered"]);
}

#[test]
fn an_http_exchange_shares_the_row_of_its_call() {
    let folder = Folder::with("");
    folder.write("notes.jsonl", &include_str!("../../samples/capture-v1.jsonl").replace(":202,", ":500,"));
    let expected =
        ["passed: initialize: ok", "failed: notifications/initialized: HTTP 500", "passed: tools/call bake: ok"];
    assert_eq!(rows(&folder.lint("--format html").stdout), expected);
}
