//! The view of the tools.

use serde_json::json;

use super::*;
use crate::support::traffic::{call, message};

#[test]
fn a_cancelled_call_counts() {
    let cancelled = message(200, "client", json!({"method": "notifications/cancelled", "params": {"requestId": 3}}));
    let (_folder, mut terminal) = showing(&[opened(), call(100, 3, "search", "milk"), cancelled]);
    let line = line_with(&terminal.press("3").shows("2 tools listed"), "│  search");
    assert!(line.ends_with(" 1 0"), "{line}");
}

#[test]
fn a_tool_shows_its_view_and_the_policy_of_that() {
    const URI: &str = "ui://notes/map.html";
    let exchange = |id: u64, method: &str, params, result| {
        message(id * 100, "client", json!({"id": id, "method": method, "params": params}))
            + &message(id * 100, "server", json!({"id": id, "result": result}))
    };
    let ui = |domain: &str| json!({"ui": {"csp": {"connectDomains": [domain]}, "permissions": {"camera": {}}}});
    let tool = json!({"name": "map", "inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": URI, "visibility": ["app"]}}});
    let listed = json!({"uri": URI, "name": "map", "_meta": ui("https://listed.example")});
    let item = json!({"uri": URI, "mimeType": "text/html;profile=mcp-app", "text": "<p>", "_meta": ui("https://read.example")});
    let records = [
        opened(),
        exchange(3, "tools/list", json!({}), json!({"tools": [tool]})),
        exchange(4, "resources/list", json!({}), json!({"resources": [listed]})),
        exchange(5, "resources/read", json!({"uri": URI}), json!({"contents": [item]})),
    ];
    let screen = |count: usize| showing(&records[..count]).1.press("3G").shows("Called by  views only");
    assert!(screen(2).contains("Policy     not known until it is read"));
    assert!(screen(3).contains("connectDomains: https://listed.example"));
    let read = screen(4);
    for text in [
        "map view",
        URI,
        "text/html;profile=mcp-app, 3 B",
        "connectDomains: https://read.example",
        "permissions: camera",
    ] {
        assert!(read.contains(text), "no {text} in\n{read}");
    }
}

#[test]
fn a_call_that_the_server_died_of_is_an_error() {
    let exit = r#"{"type":"end","reason":"exited","by":"server","code":1,"at":150000}"#.to_owned() + "\n";
    let (_folder, mut terminal) = showing(&[opened(), call(100, 3, "search", "milk"), exit]);
    let line = line_with(&terminal.press("3").shows("2 tools listed"), "│  search");
    assert!(line.ends_with(" 1 1 50 ms 50 ms"), "{line}");
}
