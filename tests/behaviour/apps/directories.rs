//! `--host claude-directory` and `--host chatgpt-directory`.

use serde_json::{Value, json};

use super::{findings, item, lint, report};
use crate::support::{isolated, mcplint};

const CLAUDE: [&str; 2] = ["--host", "claude-directory"];
const CHATGPT: [&str; 2] = ["--host", "chatgpt-directory"];
const PAGE: &str = "<!doctype html><p>Cart";

fn ready_for_claude() -> Value {
    json!({"title": "Cart", "description": "Shows the cart.", "annotations": {"readOnlyHint": true}})
}

fn items(report: &Value) -> Vec<&Value> {
    report["checklists"].as_array().unwrap().iter().flat_map(|list| list["items"].as_array().unwrap()).collect()
}

fn status_of<'a>(report: &'a Value, rule: &str) -> &'a Value {
    &items(report).into_iter().find(|item| item["rules"][0] == rule).unwrap()["status"]
}

#[test]
fn nothing_of_a_checklist_shows_or_fails_unless_it_is_asked_for() {
    let view = item(PAGE, json!({}));
    let unasked = report(json!({}), &view, &["--strict"]);
    assert_eq!((findings(&unasked), &unasked["checklists"]), (vec![], &Value::Null));
    assert_eq!(lint(json!({}), &view, &CLAUDE).0, 1);
    assert_eq!(lint(ready_for_claude(), &view, &CLAUDE).0, 0);
    assert_eq!(lint(ready_for_claude(), &view, &CHATGPT).0, 1);
}

#[test]
fn an_item_is_failed_met_not_seen_or_beyond_the_wire() {
    let report = report(ready_for_claude(), &item(PAGE, json!({"ui": {"csp": {}}})), &CHATGPT);
    assert_eq!(status_of(&report, "chatgpt-hints-missing"), "failed");
    assert_eq!(status_of(&report, "chatgpt-view-csp-inexact"), "met");
    assert_eq!(status_of(&report, "directory-url-not-https"), "not seen");
    assert!(items(&report).iter().any(|item| item["status"] == "cannot judge"));
    assert!(items(&report).iter().any(|item| item["source"]["secondHand"] == true));
}

#[test]
fn a_warning_on_a_checklist_becomes_an_error_but_lowered_advice_does_not() {
    let code = |body: &str, flags| lint(ready_for_claude(), &item(&format!("{PAGE}{body}"), json!({})), flags).0;
    let (image, font) = ("<img src=https://a.example/a.png>", "<style>@font-face{src:url(data:,a)}</style>");
    assert_eq!([code(image, &[]), code(image, &CLAUDE), code(font, &CLAUDE)], [0, 1, 0]);
}

#[test]
fn a_domain_is_not_met_while_its_hash_cannot_be_checked() {
    let view = item(PAGE, json!({"ui": {"domain": format!("{}.claudemcpcontent.com", "0".repeat(32))}}));
    assert_eq!(status_of(&report(ready_for_claude(), &view, &CLAUDE), "claude-view-domain-wrong"), "not seen");
}

#[test]
fn every_format_says_that_a_review_may_still_fail() {
    for format in ["text", "concise", "json", "markdown", "html", "sarif", "junit", "github"] {
        let (_, text) =
            lint(ready_for_claude(), &item(PAGE, json!({})), &[&CLAUDE[..], &["--format", format]].concat());
        assert!(text.contains("does not say that a review will pass"), "{format}: {text}");
    }
}

#[test]
fn the_checklists_and_the_manual_name_real_rules_and_every_source() {
    let rules = mcplint().args(["rules", "--format", "json"]).output().unwrap().stdout;
    let rules: Value = serde_json::from_slice(&rules).unwrap();
    let (rules, manual) = (rules["rules"].as_array().unwrap(), include_str!("../../../docs/apps.md"));
    let report = report(json!({}), &item(PAGE, json!({})), &[CLAUDE, CHATGPT].concat());
    let named = Vec::from_iter(items(&report).into_iter().flat_map(|item| item["rules"].as_array().unwrap()));
    for name in &named {
        assert!(rules.iter().any(|rule| rule["name"] == **name), "{name} is no rule");
    }
    for rule in rules.iter().filter(|rule| rule["area"] == "directories") {
        assert!(named.contains(&&rule["name"]), "{} is on no checklist", rule["name"]);
    }
    for item in items(&report) {
        assert!(manual.contains(item["source"]["url"].as_str().unwrap()), "the manual lacks {}", item["source"]);
    }
}

#[test]
fn an_item_is_not_met_by_a_part_of_the_server_or_by_a_guess() {
    let status = |text: String, rule| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.txt"), text).unwrap();
        let run = isolated(folder.path()).args(["lint", "a.txt", "--format", "json"]).args(CLAUDE).output().unwrap();
        status_of(&serde_json::from_slice(&run.stdout).unwrap(), rule).clone()
    };
    let tool = |name: &str| {
        let meta = json!({"ui": {"resourceUri": format!("ui://shop/{name}")}});
        json!({"name": name, "title": "A", "inputSchema": {"type": "object"}, "_meta": meta})
    };
    let first = json!({"tools": [tool("cart")], "nextCursor": "2"});
    assert_eq!(status(first.to_string(), "directory-title-missing"), "not seen");
    assert_eq!(status(format!("{first}\n{}", json!({"tools": [tool("till")]})), "directory-title-missing"), "met");
    let read = json!({"jsonrpc": "2.0", "id": 2, "result": {"contents": [item(PAGE, json!({}))]}});
    let with = |tools: Value| format!("{}\n{read}", json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}));
    assert_eq!(status(with(json!([tool("cart")])), "view-load-blocked"), "met");
    assert_eq!(status(with(json!([tool("cart"), tool("till")])), "view-load-blocked"), "not seen");
    let heads = "> POST /mcp HTTP/1.1\n> Host: mcp.acme.com\n>\n< HTTP/1.1 200 OK\n< Content-Type: application/json\n<";
    assert_eq!(status(format!("{heads}\n{read}"), "directory-url-not-https"), "not seen");
}
