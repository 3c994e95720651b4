//! `export --format otlp`, held to OpenTelemetry's conventions for MCP.

use super::*;

/// Each span with its attributes as members of its own.
fn spans(content: impl AsRef<[u8]>) -> Vec<Value> {
    let run = run(&["export", "-", "--format", "otlp"], content);
    let otlp: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let flattened = |span: &Value| {
        let mut flat = span.clone();
        for attribute in span["attributes"].as_array().unwrap() {
            let value = attribute["value"].as_object().unwrap().values().next().unwrap();
            flat[attribute["key"].as_str().unwrap()] = value.clone();
        }
        flat
    };
    otlp["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().iter().map(flattened).collect()
}

fn pick(span: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| span[name].clone()).collect()
}

fn body(from: &str, exchange: u64, mut message: Value) -> Value {
    message["jsonrpc"] = json!("2.0");
    json!({"type": "frame", "from": from, "kind": "body", "text": message.to_string(), "exchange": exchange})
}

/// A capture of one POST of `message`, in which `rest` follows.
fn posted(message: Value, rest: &[Value]) -> String {
    let preamble = sample("capture-v1.jsonl").lines().next().unwrap().to_owned();
    let head = json!({"type": "request", "method": "POST", "url": "https://[::1]/mcp", "exchange": 1});
    format!("{preamble}\n{}{}", lines(&[head, body("client", 1, message)]), lines(rest))
}

#[test]
fn a_span_lasts_until_its_response_and_names_its_revision_and_transport() {
    let over_http = spans(sample("capture-v1.jsonl"));
    let named = |name: &str| over_http.iter().find(|span| span["name"] == name).unwrap();
    let (call, times) = (named("tools/call bake"), ["startTimeUnixNano", "endTimeUnixNano"]);
    assert_eq!(over_http.len(), 5);
    assert_eq!(pick(call, &times), json!(["1772355600201000000", "1772355600207000000"]));
    assert_eq!(pick(named("notifications/initialized"), &times), json!(["1772355600101000000", "1772355600108000000"]));
    assert_eq!(
        pick(call, &["gen_ai.operation.name", "network.protocol.version", "server.address", "server.port", "status"]),
        json!(["execute_tool", "1.1", "localhost", "3000", null])
    );
    assert!(call["mcp.session.id"].is_string() && call["mcp.session.id"] == named("initialize")["mcp.session.id"]);
    for (name, transport, protocol) in [
        ("capture-v1.jsonl", json!("tcp"), json!("http")),
        ("transcript.txt", json!("pipe"), json!(null)),
        ("inspector-protocol.json", json!(null), json!(null)),
    ] {
        for span in spans(sample(name)) {
            let found = pick(&span, &["mcp.protocol.version", "network.transport", "network.protocol.name"]);
            assert_eq!(found, json!(["2025-06-18", transport, protocol]), "{name}: {span}");
        }
    }
}

#[test]
fn a_span_joins_the_callers_trace_and_shows_its_error() {
    let (trace, parent) = ("12".repeat(16), "ab".repeat(8));
    let meta = json!({"traceparent": format!("00-{trace}-{parent}-01"), "tracestate": "a=b"});
    let asked = json!({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"_meta": meta}});
    let refused = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "no"}});
    let span = &spans(format!("--> {asked}\n<-- {refused}"))[0];
    assert_eq!(
        pick(span, &["traceId", "parentSpanId", "traceState", "status", "error.type", "rpc.response.status_code"]),
        json!([trace, parent, "a=b", {"code": 2, "message": "no"}, "-32601", "-32601"])
    );
}

#[test]
fn a_span_fails_just_when_its_operation_does() {
    let (ping, told) = (json!({"id": 1, "method": "ping"}), json!({"method": "notifications/initialized"}));
    let head = |status: u16| json!({"type": "response", "status": status, "exchange": 1});
    let end = |reason: &str| json!({"type": "end", "reason": reason, "exchange": 1});
    let refusal = body("server", 1, json!({"id": null, "error": {"code": -32000, "message": "no session"}}));
    let resumed = body("server", 2, json!({"id": 1, "result": {}}));
    let cancel = body("client", 2, json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    for (message, rest, error) in [
        (&ping, vec![head(503), end("complete")], Some("503")),
        (&told, vec![head(401), end("complete")], Some("401")),
        (&ping, vec![head(400), refusal, end("complete")], Some("-32000")),
        (&ping, vec![end("undelivered")], Some("connection_error")),
        (&ping, vec![head(200), end("aborted")], Some("connection_closed")),
        (&ping, vec![head(200), cancel], Some("cancelled")),
        (&ping, vec![head(200), end("aborted"), resumed], None),
        (&ping, vec![head(307), end("complete")], None),
        (&ping, vec![head(200)], None),
        (&told, vec![head(202), end("complete")], None),
    ] {
        let span = &spans(posted(message.clone(), &rest))[0];
        assert_eq!(json!([span["error.type"], span["status"]["code"]]), json!([error, error.map(|_| 2)]), "{rest:?}");
        assert_eq!(pick(span, &["server.address", "server.port"]), json!(["::1", "443"]));
    }
}
