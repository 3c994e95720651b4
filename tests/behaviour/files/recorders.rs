//! What mcpsnoop and the Inspector change, or log beside MCP, is held against nobody.

use super::*;

fn rpc(mut message: Value) -> Value {
    message["jsonrpc"] = json!("2.0");
    message
}

/// `initialize`, its result and `notifications/initialized`.
fn handshake() -> [Value; 3] {
    let info = json!({"name": "peer", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
    let welcome = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info});
    [
        json!({"id": 0, "method": "initialize", "params": hello}),
        json!({"id": 0, "result": welcome}),
        json!({"method": "notifications/initialized"}),
    ]
    .map(rpc)
}

/// Each frame is a connection, a status unless it is a request, and a body.
fn mcpsnoop(frames: &[(&str, Option<u16>, Value)]) -> Value {
    let envelope = |(seq, (connection, status, body)): (u64, &(&str, Option<u16>, Value))| {
        let mut envelope = json!({
            "session_id": "s", "server_label": "s", "seq": seq, "ts": "2026-03-01T09:00:00Z", "transport": "http",
            "direction": if status.is_some() { "s2c" } else { "c2s" }, "conn_id": connection, "status": status,
        });
        envelope[if body.is_string() { "text" } else { "raw" }] = body.clone();
        envelope
    };
    lint(lines(&(1..).zip(frames).map(envelope).collect::<Vec<_>>()))
}

#[test]
fn http_sse_through_mcpsnoop_is_not_held_to_streamable_http() {
    let [hello, welcome, initialized] = handshake();
    let frames = [
        ("stream", Some(200), json!("/in?s=1")),
        ("a", None, hello),
        ("a", Some(202), json!("Accepted")),
        ("stream", Some(200), welcome),
        ("a", None, initialized),
        ("a", Some(200), json!("ok")),
        ("stream", Some(200), rpc(json!({"id": "p", "method": "ping"}))),
        ("stream", Some(200), json!("keep-alive")),
        ("a", None, rpc(json!({"id": 1, "method": "tools/list"}))),
        ("a", Some(202), json!("Accepted")),
        ("stream", Some(200), rpc(json!({"id": 1, "result": {}}))),
    ];
    for from in [0, 1] {
        assert_eq!(errors(&mcpsnoop(&frames[from..])), ["required-member-missing"]);
    }
}

#[test]
fn a_login_through_mcpsnoop_is_skipped_but_a_broken_message_is_not() {
    let report = mcpsnoop(&[
        ("a", None, json!({"redirect_uris": ["http://127.0.0.1/back"]})),
        ("a", Some(201), json!({"client_id": "c"})),
        ("a", None, json!("grant_type=client_credentials")),
        ("a", Some(400), json!({"error": "invalid_client"})),
        ("a", None, json!(r#"{"jsonrpc":"2.0","id":1,"#)),
        ("a", Some(400), json!("")),
    ]);
    assert_eq!((errors(&report), &report["summary"]["exchanges"]), (vec!["invalid-json"], &json!(1)));
    assert!(report["notes"].to_string().contains("a POST without JSON-RPC"));
}

#[test]
fn a_schema_is_not_held_against_what_the_inspector_replaced() {
    let errors_for = |rows: Value| {
        let [hello, welcome, _] = handshake();
        let row = json!({"properties": {"code": {"maxLength": 3}, "n": {"type": "integer"}}});
        let schema = json!({"type": "object", "properties": {"rows": {"items": row, "uniqueItems": true}}});
        let tools = json!([{"name": "t", "inputSchema": {"type": "object"}, "outputSchema": schema}]);
        let result = json!({"content": [], "structuredContent": {"rows": rows}});
        let exchanges = [
            (hello, welcome),
            (json!({"id": 1, "method": "tools/list"}), json!({"id": 1, "result": {"tools": tools}})),
            (json!({"id": 2, "method": "tools/call", "params": {"name": "t"}}), json!({"id": 2, "result": result})),
        ];
        let item = |(second, (request, response))| {
            json!({
                "id": "i", "timestamp": format!("2026-03-01T09:00:0{second}.001Z"), "duration": 5,
                "method": "POST", "url": "http://localhost/mcp", "responseStatus": 200,
                "requestBody": rpc(request).to_string(), "responseBody": rpc(response).to_string(),
                "responseHeaders": {"content-type": "application/json"},
            })
        };
        let report = lint(format!("{:#}", Value::from_iter((0..).zip(exchanges).map(item))));
        errors(&report).contains(&"structured-content-mismatch")
    };
    assert!(!errors_for(json!([{"code": "[REDACTED]"}, {"code": "[REDACTED]"}])));
    assert!(errors_for(json!([{"code": "[REDACTED]", "n": "one"}])));
}
