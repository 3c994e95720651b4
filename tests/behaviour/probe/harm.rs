//! Severity follows harm, one cause is one finding, and the text leads with what matters.

use std::time::Duration;

use serde_json::{Value, json};

use super::fixture::{Era, STATELESS, Then, Turn, VERSION, serve as answer};
use super::{Fault, Served, Setup, Table, Transport, each, report_of};
use crate::support::isolated;

const fn handshake(name: &'static str, plant: fn(&mut Turn)) -> Fault {
    Fault::new(name, "", plant).era(Era::Handshake)
}

fn is_unreadable(turn: &Turn) -> bool {
    matches!(turn.code(), Some(-32700 | -32600)) || turn.message.is_array()
}

/// Serves a stateless request whose version header names an older revision.
fn serve_with_older_header(turn: &mut Turn, is_stateless: bool) {
    if turn.header("MCP-Protocol-Version") == Some("2025-11-25") && turn.params()["_meta"][VERSION] == STATELESS {
        turn.out.clear();
        turn.stateless = is_stateless;
        turn.succeed(json!({"tools": []}));
    }
}

fn fail_on_older(turn: &mut Turn, then: Then) {
    if turn.method() == "initialize" && turn.params()["protocolVersion"] == "2025-06-18" {
        turn.out.clear();
        turn.then = then;
    }
}

/// Servers for these tests, which no suite is checked against.
pub const TABLE: Table = Table {
    suite: "harm",
    tools: Vec::new,
    sound: |_| {},
    faults: &[
        // Like several SDKs, it drops what it cannot parse, and logs that without having declared logging.
        handshake("dropping", |turn| {
            if turn.method() == "initialize" {
                turn.result().and_then(|result| result["capabilities"].as_object_mut()?.remove("logging"));
            }
            if turn.method() == "logging/setLevel" {
                turn.fail(-32601, "Method not found");
            }
            turn.out.retain(|message| message["method"] != "notifications/message");
            if is_unreadable(turn) {
                turn.out.clear();
                turn.notify("notifications/message", json!({"level": "error", "data": "Cannot parse"}));
            }
        }),
        handshake("brittle", |turn| {
            if turn.holds("\"mcplint/") {
                turn.then = Then::Stall;
            } else if is_unreadable(turn) || turn.calls("echo").is_some() {
                turn.then = Then::Exit;
            }
        }),
        Fault::new("any-version", "", |turn| {
            if turn.params()["_meta"][VERSION] == "1900-01-01" {
                turn.stateless = true;
                answer(turn);
            }
        })
        .era(Era::Stateless),
        Fault::new("era-by-header", "", |turn| serve_with_older_header(turn, false)),
        Fault::new("era-by-body", "", |turn| serve_with_older_header(turn, true)),
        handshake("nameless-prompts", |turn| {
            if turn.method() == "prompts/list" && turn.result().is_some() {
                turn.succeed(json!({"prompts": [{"description": "It has no name."}]}));
            }
        }),
        Fault::new("recent-only", "", |turn| {
            if turn.method() == "server/discover" && turn.result().is_some() {
                turn.result().unwrap()["supportedVersions"] = json!([STATELESS, "2025-11-25", "2025-06-18"]);
            }
        }),
        Fault::new("disowning", "", |turn| {
            if turn.method() == "server/discover" && turn.result().is_some() {
                turn.result().unwrap()["supportedVersions"] = json!(["2025-11-25"]);
            }
        }),
        handshake("lost-page", |turn| {
            if turn.method() == "tools/list" && turn.params()["cursor"].is_null() {
                turn.succeed(json!({"tools": [], "nextCursor": "2"}));
            } else if turn.method() == "tools/list" {
                turn.out.clear();
            }
        }),
        handshake("dying-on-older", |turn| fail_on_older(turn, Then::Exit)),
        handshake("hanging-on-older", |turn| fail_on_older(turn, Then::Stall)),
        handshake("phantoms", |turn| match turn.method() {
            "prompts/get" => turn.fail(-32603, "Unknown prompt"),
            "resources/read" => turn.fail(-32603, "Resource not found"),
            _ => {}
        }),
        handshake("slow-list", |turn| {
            if turn.method() == "tools/list" {
                let (response, sink) = (turn.out.remove(0), turn.sink());
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(1200));
                    sink(response);
                });
            }
        }),
    ],
};

fn serve(name: &str) -> Served {
    Setup::with(&TABLE, name, "").serve(Transport::Stdio)
}

fn probe(served: &Served, args: &str) -> (i32, String) {
    let output = served.run(&Vec::from_iter(["probe"].into_iter().chain(args.split(' '))));
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn report(served: &Served, args: &str) -> (i32, Value) {
    let (code, stdout) = probe(served, &format!("--format json {args}"));
    (code, serde_json::from_str(&stdout).unwrap())
}

/// The rule and severity of each finding that is not pedantic.
fn harmful(report: &Value) -> Vec<String> {
    let shown = report["findings"].as_array().unwrap().iter().filter(|finding| finding["pedantic"] == false);
    shown.map(|finding| format!("{} {}", finding["severity"], finding["rule"]).replace('"', "")).collect()
}

const WRONG: &str = "--case */batch --case */broken-json --case */deep-nesting";

#[test]
fn what_only_wrong_input_shows_is_pedantic_unless_the_run_is_strict() {
    let served = serve("dropping");
    let (code, lenient) = report(&served, &format!("{WRONG} --fail-on advice --min-score 100"));
    assert_eq!((code, harmful(&lenient)), (0, vec![]));
    assert_eq!((&lenient["scores"][0]["score"], &lenient["scores"][0]["cap"]), (&json!(100), &Value::Null));
    assert!(each(&lenient["findings"], "severity").iter().all(|severity| *severity == "advice"));
    assert!(each(&lenient["findings"], "level").contains(&"must"));

    let (code, strict) = report(&served, &format!("{WRONG} --strict"));
    assert_eq!((code, &strict["scores"][0]["cap"], &strict["summary"]["pedantic"]), (1, &json!("error"), &json!(0)));
    assert_eq!(each(&strict["findings"], "rule"), each(&lenient["findings"], "rule"));
    assert!(harmful(&strict).contains(&"error request-unanswered".to_owned()));
    assert!(harmful(&strict).contains(&"warning malformed-request-ignored".to_owned()));
}

#[test]
fn a_dropped_surrogate_is_a_warning_of_a_short_report_and_lint_agrees() {
    let served = serve("dropping");
    let (code, text) = probe(&served, "--suites conformance,robustness --save out");
    assert!(code == 0 && text.lines().count() <= 20 && text.starts_with("Server "), "{text}");
    let starting = |start: &str| Vec::from_iter(text.lines().filter(|line| line.starts_with(start)));
    assert_eq!(starting("warning[request-unanswered]").len(), 1, "{text}");
    assert_eq!(
        starting("pedantic"),
        ["pedantic: capability-not-declared, malformed-request-ignored, request-unanswered; --strict shows them"]
    );
    assert_eq!(starting("note: Skipped").len(), 1, "{text}");

    let files = std::fs::read_dir(served.home.path().join("out")).unwrap().map(|file| file.unwrap().path());
    let captures = files.filter(|path| path.extension().unwrap() == "jsonl");
    let linted = isolated(served.home.path()).args(["lint", "--format", "json"]).args(captures).output().unwrap();
    assert_eq!(harmful(&report_of(&linted)), ["warning request-unanswered"]);

    assert_eq!(probe(&served, "--case */lone-surrogate --strict").0, 1);
}

#[test]
fn a_pedantic_case_is_replayed_in_full() {
    let served = serve("dropping");
    assert_eq!(probe(&served, "--case */broken-json --save out").0, 0);
    let output = served.run(&["replay", "out/malformed-request-ignored.json"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("warning[malformed-request-ignored]"));
}

#[test]
fn an_unsupported_version_is_an_error_only_in_a_first_request() {
    let served = serve("any-version");
    let (code, later) = report(&served, "--case */unsupported-version-later");
    assert_eq!((code, each(&later["findings"], "rule")), (0, vec!["unsupported-version-not-refused"]));
    let (code, both) = report(&served, "--case */unsupported-version-*");
    assert_eq!((code, harmful(&both)), (1, vec!["error unsupported-version-not-refused".to_owned()]));
    assert_eq!(both["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn an_older_version_header_is_harmless_only_if_the_request_is_served_in_that_version() {
    for (name, expected) in [("era-by-header", (0, json!(true))), ("era-by-body", (1, json!(false)))] {
        let served = Setup::with(&TABLE, name, "").serve(Transport::Http);
        let (code, report) = report(&served, "--case */header-mismatch");
        let found = report["findings"].as_array().unwrap().iter().find(|it| it["rule"] == "bad-headers-served");
        assert_eq!((code, found.unwrap()["pedantic"].clone()), expected, "{name}");
    }
}

#[test]
fn crashes_on_unreadable_input_are_one_error_and_a_crashing_tool_another() {
    let cases = "--case */batch --case */broken-json --case */unknown-method --case */tool-call:echo";
    let (code, found) = report(&serve("brittle"), &format!("{cases} --timeout 1"));
    assert_eq!((code, harmful(&found)), (1, vec!["error server-crashed".to_owned(); 2]));
    assert_eq!(
        each(&found["findings"], "message"),
        [
            "the server went down after a batch, and also failed after malformed input, an unknown method",
            "the server went down after `tools/call`"
        ]
    );
    assert!(!each(&found["coverage"], "rule").contains(&"server-stalled"));
}

#[test]
fn one_finding_lists_every_revision_that_shows_it() {
    let (_, found) = report(&serve("nameless-prompts"), "--case */older-revision --case */invalid-cursor");
    assert_eq!(harmful(&found), ["error required-member-missing"]);
    assert_eq!(found["findings"][0]["revisions"], json!(["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]));
}

#[test]
fn a_revision_that_the_server_disowns_is_skipped() {
    let (_, plan) = report(&serve("recent-only"), "--dry-run --case */batch --case */older-revision:2025-03-26");
    let reasons = each(&plan["probe"]["cases"], "reason");
    assert_eq!(reasons, ["the server says that it does not support that revision"; 2]);
    let (_, plan) = report(&serve("disowning"), "--dry-run --case */opening");
    assert_eq!(each(&plan["probe"]["cases"], "revision"), ["2025-11-25"]);
}

#[test]
fn a_slow_list_is_not_taken_for_a_dropped_one() {
    let (code, found) = report(&serve("slow-list"), "--case */unicode --strict");
    assert_eq!((code, &found["findings"]), (0, &json!([])));
}

#[test]
fn a_page_that_never_comes_fails_the_list() {
    let (code, found) = report(&serve("lost-page"), "--case */opening --timeout 1 --ignore hosts");
    assert_eq!((code, harmful(&found)), (1, vec!["error list-failed".to_owned()]));
    assert!(found["outcomes"][0]["cause"].as_str().unwrap().ends_with("before the timeout"), "{found}");
}

#[test]
fn a_server_that_fails_on_an_older_revision_does_not_pass() {
    for (name, error) in [("dying-on-older", "error server-crashed"), ("hanging-on-older", "error server-stalled")] {
        let (code, found) = report(&serve(name), "--case */older-revision:2025-06-18 --timeout 1");
        assert!(code == 1 && harmful(&found).contains(&error.to_owned()), "{found}");
        assert!(found["outcomes"][0]["cause"].as_str().unwrap().ends_with("initialize for 2025-06-18"), "{found}");
    }
}

#[test]
fn what_is_listed_but_not_found_is_not_pedantic() {
    let found = harmful(&report(&serve("phantoms"), "--suites conformance").1);
    for warning in ["warning unknown-prompt-not-refused", "warning resource-not-found-code"] {
        assert!(found.contains(&warning.to_owned()), "{found:?}");
    }
}
