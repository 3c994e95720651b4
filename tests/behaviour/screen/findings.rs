//! Findings that clear, and those that must not; and showing why.

use serde_json::json;

use super::*;
use crate::support::traffic::{RULE, answer, call, message, progress};

/// A call of `search` at `id` seconds, which reports these steps.
fn search(id: u64, query: &str, steps: &[u64]) -> String {
    let updates: String = steps.iter().map(|step| progress(id * 1000 + 1, id, *step)).collect();
    call(id * 1000, id, "search", query) + &updates
}

fn answered(id: u64, query: &str, steps: &[u64]) -> String {
    search(id, query, steps) + &answer(id * 1000 + 2, id, "eggs", false)
}

/// The finding's line, after a call that breaks the rule and then `later`.
fn finding_after(later: &str) -> String {
    let (_folder, mut terminal) = showing(&[opened(), answered(3, "milk", &[1, 1]), later.to_owned()]);
    line_with(&terminal.press("2").shows("last seen"), &format!("server  {RULE}"))
}

#[test]
fn a_finding_clears_when_the_same_call_passes_its_rule() {
    let (_folder, mut terminal) = showing(&[opened(), answered(3, "milk", &[1, 1]), answered(4, "milk", &[1, 2])]);
    let screen = terminal.press("2").shows("last seen");
    assert!(line_with(&screen, &format!("server  {RULE}")).ends_with("cleared 1 0:03.001"), "{screen}");
    assert!(screen.contains("1 cleared") && line_with(&screen, "← server").ends_with("1.0 ✓"), "{screen}");
    let (_, left) = terminal.press("q").end();
    assert!(left.contains(&format!("error   {RULE}")), "{left}");
}

#[test]
fn nothing_less_than_that_clears_it() {
    let cases = [
        ("other arguments", answered(4, "bread", &[1, 2])),
        ("a rule that had nothing to judge", answered(4, "milk", &[])),
        ("a call that has no answer", search(4, "milk", &[1, 2])),
        ("a call that now fails", search(4, "milk", &[1, 2]) + &answer(4002, 4, "no key", true)),
        ("a pass before the fault", answered(4, "milk", &[1, 2, 2])),
        ("a second call at fault", answered(4, "bread", &[1, 1]) + &answered(5, "bread", &[1, 2])),
    ];
    for (what, later) in cases {
        let line = finding_after(&later);
        assert!(line.starts_with('✗') && !line.contains("cleared"), "{what}: {line}");
    }
    let line = finding_after(&(answered(4, "milk", &[1, 2]) + &answered(5, "milk", &[1, 1])));
    assert!(line.starts_with('✗') && line.ends_with(" 2 0:05.001"), "{line}");
}

#[test]
fn a_key_clears_the_view_but_not_the_report() {
    let home = tempfile::tempdir().unwrap();
    let mut notes = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
    write!(notes, "{}{}", traffic::opening(), answered(3, "milk", &[1, 1])).unwrap();
    let mut terminal = Terminal::launch(home.path(), SMALL, &["watch"], &[]);
    terminal.shows("9 messages");
    let screen = terminal.press("1x").shows("Nothing since the view was cleared");
    assert!(!screen.contains('✗') && !screen.contains(RULE), "{screen}");
    write!(notes, "{}", answered(4, "bread", &[1, 1])).unwrap();
    assert!(!terminal.shows(&format!("✗ {RULE}")).contains("milk"));
    terminal.press("Xg").shows("milk");
    assert!(terminal.press("xq").end().1.contains(&format!("error   {RULE}")));
}

#[test]
fn the_newest_finding_is_told_without_a_key() {
    let odd =
        call(4000, 4, "count", "milk") + &message(4001, "server", json!({"id": 4, "result": {"content": "four"}}));
    let screen = showing(&[opened(), answered(3, "milk", &[1, 1])]).1.shows(RULE);
    assert!(screen.contains(&format!("✗ {RULE}: progress went from 1 to 1")), "{screen}");
    let screen = showing(&[opened(), answered(3, "milk", &[1, 1]), odd]).1.shows("✗ member-wrong-type: ");
    assert!(!screen.contains(RULE) && screen.contains("array"), "{screen}");
}

#[test]
fn a_failed_call_opens_at_its_error() {
    let refusal = message(4001, "server", json!({"id": 4, "error": {"code": -32603, "message": "the disk is full"}}));
    let records = [
        opened(),
        call(3000, 3, "count", "a"),
        answer(3001, 3, "it is locked", true),
        call(4000, 4, "count", "b"),
        refusal,
    ];
    let (_folder, mut terminal) = showing(&records);
    terminal.press("jjj").shows(r#""text": "it is locked""#);
    terminal.press("j").shows(r#""message": "the disk is full""#);
}

#[test]
fn pedantic_findings_are_folded_and_a_known_behaviour_is_named() {
    let read = message(3000, "client", json!({"id": 3, "method": "resources/read", "params": {"uri": "notes://gone"}}));
    let refusal = json!({"id": 3, "error": {"code": 0, "message": "Unknown resource: notes://gone"}});
    let opening = opened().replace(r#"{\"tools\":{}}"#, r#"{\"tools\":{},\"resources\":{}}"#);
    let (_folder, mut terminal) = showing(&[
        opening + &traffic::call(100, 9, "count", "a") + &answer(101, 9, "one", false),
        read,
        message(3001, "server", refusal),
    ]);
    let screen = terminal.shows("resources/read");
    assert!(!screen.contains('•') && !screen.contains("Findings("), "{screen}");
    assert!(!terminal.press("2").shows("▸ 1 pedantic").contains("server  resource-not-found-code"));
    terminal.press(" ").shows("server  resource-not-found-code");
    terminal.press("jl\x04\x04").shows("note: known behaviour of the Python SDK 1");
}
