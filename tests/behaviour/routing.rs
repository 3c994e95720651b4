//! Which transport, era and session the exchanges of a HAR file are taken to be in.

use serde_json::{Value, json};

const BOTH: (&str, &str) = ("Accept", "application/json, text/event-stream");
const SESSION: (&str, &str) = ("Mcp-Session-Id", "6f1d2c9a-83b7-4e55-a0c4-92de7b31f608");
const VERSION: (&str, &str) = ("MCP-Protocol-Version", "2025-11-25");
const JSON: (&str, &str) = ("Content-Type", "application/json");
const STREAM: (&str, &str) = ("Content-Type", "text/event-stream");

type Headers<'a> = &'a [(&'a str, &'a str)];

/// Entries one second apart, with no record of when events came or of who closed a stream.
#[derive(Default)]
struct Har(Vec<Value>);

impl Har {
    fn add(&mut self, (line, sent, body): (&str, Headers, &str), (status, received, reply): (u16, Headers, &str)) {
        let list = |headers: Headers| -> Value {
            headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
        };
        let (method, path) = line.split_once(' ').unwrap();
        self.0.push(json!({
            "startedDateTime": format!("2026-01-01T00:00:{:02}.125Z", self.0.len()),
            "time": 20,
            "request": {
                "method": method, "url": format!("https://mcp.example.com{path}"),
                "headers": list(sent), "postData": {"text": body},
            },
            "response": {"status": status, "headers": list(received), "content": {"size": reply.len(), "text": reply}},
        }));
    }

    /// `issued` holds the headers of the reply to `initialize`, and `later` those of what follows.
    fn shake_hands(&mut self, issued: Headers, later: Headers) {
        let info = json!({"name": "peer", "version": "1"});
        let params = json!({"protocolVersion": VERSION.1, "capabilities": {}, "clientInfo": info});
        let result = json!({"protocolVersion": VERSION.1, "capabilities": {"tools": {}}, "serverInfo": info});
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let response = json!({"jsonrpc": "2.0", "id": 0, "result": result});
        self.add(("POST /mcp", &[BOTH], &request.to_string()), (200, issued, &response.to_string()));
        self.add(("POST /mcp", later, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#), (202, &[], ""));
    }

    fn in_session() -> Har {
        let mut har = Har::default();
        har.shake_hands(&[JSON, SESSION], &[BOTH, SESSION, VERSION]);
        har
    }

    /// The rules that fired, and how many exchanges were MCP.
    fn lint(&self) -> (Vec<String>, u64) {
        let file = tempfile::Builder::new().suffix(".har").tempfile().unwrap();
        serde_json::to_writer(&file, &json!({"log": {"version": "1.2", "entries": self.0}})).unwrap();
        let mut command = crate::support::mcplint();
        let output = command.args(["lint", "--format", "json"]).arg(file.path()).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let rules = report["findings"].as_array().unwrap().iter().map(|found| found["rule"].as_str().unwrap().into());
        (rules.collect(), report["summary"]["exchanges"].as_u64().unwrap())
    }
}

fn ping(id: u32) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": "ping"}).to_string()
}

#[test]
fn a_browsers_other_traffic_is_not_mcp() {
    let mut har = Har::in_session();
    har.add(("GET /mcp", &[("Accept", "text/html")], ""), (200, &[("Content-Type", "text/html")], "<p>Hello</p>"));
    har.add(("OPTIONS /mcp", &[], ""), (204, &[], ""));
    har.add(("POST /rpc", &[JSON], r#"{"jsonrpc":"2.0","id":1,"method":"eth_chainId"}"#), (200, &[JSON], "{}"));
    har.add(("GET /reload", &[("Accept", STREAM.1)], ""), (200, &[STREAM], "data: changed\n\n"));
    assert_eq!(har.lint(), (vec![], 2));
}

#[test]
fn other_protocols_that_share_a_method_name_are_not_mcp() {
    let calls = [
        ("tasks/get", json!({"id": "t-1"}), JSON.1),
        ("tasks/list", json!({}), JSON.1),
        ("message/stream", json!({"message": {}}), STREAM.1),
        ("SendStreamingMessage", json!({"message": {}}), STREAM.1),
        ("initialize", json!({"processId": null, "capabilities": {}, "clientInfo": {"name": "editor"}}), JSON.1),
        ("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}), BOTH.1),
        ("ping", json!([]), "*/*"),
    ];
    let mut har = Har::in_session();
    for (method, params, accept) in calls {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        har.add(("POST /rpc", &[("Accept", accept)], &body), (200, &[JSON], r#"{"jsonrpc":"2.0","id":1,"result":7}"#));
    }
    assert_eq!(har.lint(), (vec![], 2));
}

#[test]
fn broken_mcp_is_still_mcp() {
    let calls = [
        ("POST /rpc", "initialize", json!({"clientInfo": {"name": "c", "version": "1"}})),
        ("POST /rpc", "tasks/get", json!({"taskId": 7})),
        ("POST /rpc", "tools/call", json!({})),
        ("POST /mcp", "tasks/get", json!({"id": "t-1"})),
    ];
    for (line, method, params) in calls {
        let mut har = Har::default();
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        har.add((line, &[JSON], &body), (200, &[JSON], r#"{"jsonrpc":"2.0","id":1,"result":{}}"#));
        let (rules, exchanges) = har.lint();
        assert!(exchanges == 1 && rules.contains(&"accept-incomplete".into()), "{body}: {rules:?}");
    }
}

#[test]
fn the_first_get_of_http_sse_reaches_the_request_rules() {
    let mut har = Har::default();
    let headers = [("Accept", STREAM.1)];
    let challenge = r#"Bearer resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource""#;
    har.add(("GET /sse", &headers, ""), (401, &[("WWW-Authenticate", challenge)], ""));
    assert_eq!(har.lint().1, 1);

    let mut har = Har::default();
    let open = [STREAM, ("Access-Control-Allow-Origin", "*")];
    har.add(("GET /events", &headers, ""), (200, &open, "event: endpoint\ndata: /in?s=1\n\n"));
    assert!(har.lint().0.contains(&"cors-wildcard".into()));
}

#[test]
fn a_sessionless_client_is_held_to_a_handshake_only_while_its_ids_count_on() {
    let rules_after = |id: Value| {
        let mut har = Har::default();
        har.shake_hands(&[JSON], &[BOTH, VERSION]);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "ping"}).to_string();
        let ask = json!({"jsonrpc": "2.0", "id": "a", "method": "roots/list"});
        let events = format!("data: {ask}\n\ndata: {}\n\n", json!({"jsonrpc": "2.0", "id": id, "result": {}}));
        har.add(("POST /mcp", &[BOTH, VERSION], &request), (200, &[STREAM], &events));
        har.lint().0
    };
    for (id, is_held) in [(json!(1), true), (json!(2), true), (json!(9), false), (json!("e5ab"), false)] {
        assert_eq!(rules_after(id.clone()).contains(&"input-undeclared".into()), is_held, "{id}");
    }
}

#[test]
fn posts_whose_sse_stream_was_missed_are_not_held_to_streamable_http() {
    for (line, headers) in [("POST /messages/4f1c", &[JSON][..]), ("POST /messages?sessionId=4f1c", &[JSON, BOTH])] {
        let mut har = Har::default();
        for id in 1..=3 {
            har.add((line, headers, &ping(id)), (202, &[], "Accepted"));
        }
        assert_eq!(har.lint(), (vec![], 3), "{line}");
    }
}

#[test]
fn a_client_that_fell_back_stays_in_the_handshake_era_whatever_its_header() {
    let mut har = Har::default();
    let stale = [BOTH, (VERSION.0, "2026-07-28")];
    har.shake_hands(&[JSON], &stale);
    har.add(("POST /mcp", &stale, &ping(1)), (200, &[JSON], r#"{"jsonrpc":"2.0","id":1,"result":{}}"#));
    assert_eq!(har.lint().0, ["version-header-not-negotiated"]);
}

#[test]
fn an_untimed_stream_that_ends_early_is_followed_to_what_the_client_does_next() {
    let closed_with = |events: &str| {
        let mut har = Har::in_session();
        har.add(("POST /mcp", &[BOTH, SESSION, VERSION], &ping(1)), (200, &[STREAM], events));
        har
    };
    let answer = "id: a-1\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n";
    let resumed = |mut har: Har| {
        let headers = [("Accept", STREAM.1), SESSION, VERSION, ("Last-Event-ID", "a-0")];
        har.add(("GET /mcp", &headers, ""), (200, &[STREAM], answer));
        har.lint().0
    };
    assert_eq!(resumed(closed_with("id: a-0\ndata:\n\nretry: 200\n\n")), [""; 0]);
    assert_eq!(resumed(closed_with("id: a-0\ndata:\n\nretry: 5000\n\n")), ["retry-ignored"]);

    let mut unprimed = closed_with(": working\n\n");
    assert_eq!(unprimed.lint().0, [""; 0], "the last entry may have been open still");
    unprimed.add(("DELETE /mcp", &[SESSION, VERSION], ""), (204, &[], ""));
    assert_eq!(unprimed.lint().0, ["stream-ended-early"]);

    let mut restarted = closed_with("id: a-0\ndata:\n\nretry: 200\n\n");
    let other = (SESSION.0, "b84e07d3-5a1c-4f92-8d66-c13a09e5f7b2");
    restarted.shake_hands(&[JSON, other], &[BOTH, other, VERSION]);
    assert_eq!(restarted.lint().0, ["stream-not-resumed"]);
}
