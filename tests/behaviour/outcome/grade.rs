use serde_json::json;

use super::Linted;
use super::stdio::{crashing, exits, launch, working};
use crate::support::traffic::{answer, call, calls, message, opening};

fn server_grade(linted: &Linted) -> String {
    let report = linted.report();
    let score = report["scores"].as_array().unwrap().iter().find(|score| score["side"] == "server").unwrap();
    format!("{} {} {}", score["grade"], score["score"], score["cap"]).replace('"', "")
}

#[test]
fn an_error_allows_at_most_a_c_even_when_a_baseline_accepts_it() {
    let linted = Linted::of(&[launch(&[opening(), calls(&[1, 1])])]);
    assert_eq!(server_grade(&linted), "C 74 error");
    assert!(linted.report()["scores"][1]["base"].as_u64().unwrap() >= 90);
    assert_eq!(linted.exit(&["--baseline", "b.json", "--update-baseline"]), 0);
    let at_least = |score| linted.exit(&["--baseline", "b.json", "--min-score", score, "--badge", "b.svg"]);
    assert_eq!([at_least("74"), at_least("75")], [0, 1]);
    assert!(std::fs::read_to_string(linted.folder.path().join("b.svg")).unwrap().contains(">C 74<"));
}

#[test]
fn a_failure_or_a_security_error_gives_an_f() {
    assert_eq!(server_grade(&Linted::of(&[crashing()])), "F 39 failure");
    assert_eq!(server_grade(&Linted::of(&[launch(&[exits(5, 1)])])), "F 0 failure");
    let key = format!("ghp_{}", "Zq81LmW4xT0cPd36JsC8w13Hs71QaUd52KpB");
    let log =
        message(120, "server", json!({"method": "notifications/message", "params": {"level": "info", "data": key}}));
    let linted = Linted::of(&[launch(&[opening(), call(100, 3, "search", "a"), answer(110, 3, "b", false), log])]);
    std::fs::write(linted.folder.path().join("m.toml"), "[severity]\nlog-holds-secret = \"error\"").unwrap();
    assert!(linted.text(&["--config", "m.toml"]).contains("F 39; a security error gives an F"));
}

#[test]
fn the_text_has_one_figure_and_says_when_no_tool_was_called() {
    let (called, uncalled) = (Linted::of(&[working()]).text(&[]), Linted::of(&[launch(&[opening()])]).text(&[]));
    assert!(uncalled.contains("  score   A 100; no tool was called; "), "{uncalled}");
    assert!(!called.contains("no tool was called") && !called.contains("strict"), "{called}");
}
