//! MCP Apps and the directories' checklists, as `lint` shows them. The rules' pages have each rule's own examples.

mod directories;
mod loads;

use serde_json::{Value, json};

use crate::support::isolated;

const URI: &str = "ui://shop/cart";

fn item(html: &str, meta: Value) -> Value {
    json!({"uri": URI, "mimeType": "text/html;profile=mcp-app", "text": html, "_meta": meta})
}

/// Lints a host that lists `tool`, with the view added, and reads `item`. Gives the exit code and stdout.
fn lint(mut tool: Value, item: &Value, flags: &[&str]) -> (i32, String) {
    (tool["name"], tool["inputSchema"]) = (json!("cart"), json!({"type": "object"}));
    tool["_meta"]["ui"]["resourceUri"] = json!(URI);
    let info = json!({"name": "peer", "version": "1"});
    let apps = json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}});
    let offer = json!({"protocolVersion": "2025-11-25", "capabilities": apps, "clientInfo": info});
    let offered = json!({"tools": {}, "resources": {}});
    let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": offered, "serverInfo": info});
    let lines = [
        ("-->", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": offer})),
        ("<--", json!({"jsonrpc": "2.0", "id": 1, "result": agreed})),
        ("-->", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})),
        ("-->", json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})),
        ("<--", json!({"jsonrpc": "2.0", "id": 2, "result": {"tools": [tool]}})),
        ("-->", json!({"jsonrpc": "2.0", "id": 3, "method": "resources/read", "params": {"uri": URI}})),
        ("<--", json!({"jsonrpc": "2.0", "id": 3, "result": {"contents": [item]}})),
    ];
    let folder = tempfile::tempdir().unwrap();
    let text = lines.map(|(arrow, message)| format!("{arrow} {message}\n")).concat();
    std::fs::write(folder.path().join("run.txt"), text).unwrap();
    let run = isolated(folder.path()).args(["lint", "run.txt"]).args(flags).output().unwrap();
    (run.status.code().unwrap(), String::from_utf8(run.stdout).unwrap())
}

fn report(tool: Value, item: &Value, flags: &[&str]) -> Value {
    serde_json::from_str(&lint(tool, item, &[flags, &["--format", "json"]].concat()).1).unwrap()
}

/// Each as "SEVERITY RULE: MESSAGE".
fn findings(report: &Value) -> Vec<String> {
    let text = |found: &Value, member: &str| found[member].as_str().unwrap().to_owned();
    let all = report["findings"].as_array().unwrap().iter();
    all.map(|it| format!("{} {}: {}", text(it, "severity"), text(it, "rule"), text(it, "message"))).collect()
}

#[test]
fn a_csp_in_the_wrong_place_is_one_finding_that_names_what_it_blocks() {
    let csp = json!({"resourceDomains": ["https://cdn.example.com"]});
    let view = item("<!doctype html><script src=https://cdn.example.com/app.js></script>", json!({}));
    let found = findings(&report(json!({"_meta": {"ui": {"csp": csp}}}), &view, &[]));
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].starts_with("warning view-policy-on-tool"), "{found:?}");
    assert!(found[0].ends_with("so a host blocks the script `https://cdn.example.com/app.js`"), "{found:?}");
}

#[test]
fn a_view_of_megabytes_is_read_to_its_end_and_draws_no_advice_on_size() {
    let html =
        format!("<!doctype html><script>{}</script><img src=https://a.example/z.png>", "void 0;".repeat(300_000));
    let found = findings(&report(json!({}), &item(&html, json!({})), &[]));
    assert!(matches!(&found[..], [only] if only.contains("the image `https://a.example/z.png`")), "{found:?}");
}

#[test]
fn a_secret_in_the_url_of_an_encoded_view_is_not_repeated() {
    use base64::Engine;
    let html = "<!doctype html><script src='https://me:k7Qw9@maps.example/api.js?key=k7Qw9'></script>";
    let mut view = item("", json!({}));
    view.as_object_mut().unwrap().remove("text");
    view["blob"] = json!(base64::engine::general_purpose::STANDARD.encode(html));
    let (_, text) = lint(json!({}), &view, &[]);
    assert!(text.contains("`https://maps.example/api.js`") && !text.contains("k7Qw9"), "{text}");
}
