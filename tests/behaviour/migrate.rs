use serde_json::{Value, json};

const SESSION: &str = r#"
--> {"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{"roots":{}},"clientInfo":{"name":"editor","version":"3"}}}
<-- {"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"resources":{}},"serverInfo":{"name":"notes","version":"1"}}}
--> {"jsonrpc":"2.0","method":"notifications/initialized"}
--> {"jsonrpc":"2.0","id":2,"method":"resources/list"}
<-- {"jsonrpc":"2.0","id":2,"result":{"resources":[]}}
"#;

const MORE: &str = r#"--> {"jsonrpc":"2.0","id":3,"method":"resources/read","params":{"uri":"note:gone"}}
<-- {"jsonrpc":"2.0","id":0,"method":"roots/list"}
--> {"jsonrpc":"2.0","id":0,"result":{"roots":[]}}
<-- {"jsonrpc":"2.0","id":3,"error":{"code":-32002,"message":"Gone\n```\u001b[2J"}}
--> {"jsonrpc":"2.0","id":4,"method":"ping"}
<-- {"jsonrpc":"2.0","id":4,"result":{}}
"#;

fn mcplint(subcommand: &str, content: &str, format: &str) -> (i32, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let output = crate::support::mcplint().args([subcommand, "--format", format]).arg(file.path()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn steps(content: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(&mcplint("migrate", content, "json").1).unwrap()["steps"].as_array().unwrap().clone()
}

fn names(steps: &[Value], side: &str) -> Vec<String> {
    steps.iter().filter(|step| step["side"] == side).map(|step| step["step"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_what_the_traffic_shows_is_listed() {
    let few = steps(SESSION);
    assert_eq!(names(&few, "client"), ["no-handshake", "request-meta"]);
    assert_eq!(names(&few, "server"), ["discover", "result-type", "cache-hints"]);
    let more = steps(&format!("{SESSION}{MORE}"));
    assert_eq!(names(&more, "client")[2..], ["answer-by-retry", "roots", "no-ping"]);
    assert_eq!(names(&more, "server")[3..], ["roots", "input-required", "not-found-code"]);
}

#[test]
fn the_after_is_the_users_own_message_made_right() {
    let steps = steps(SESSION);
    let after =
        |name: &str| steps.iter().find(|step| step["step"] == name).unwrap()["after"].as_str().unwrap().to_owned();
    let request: Value = serde_json::from_str(&after("request-meta")).unwrap();
    assert_eq!(request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"], json!({"roots": {}}));
    let discover = after("request-meta").replace("resources/list", "server/discover").replace("\"id\":2", "\"id\":1");
    let migrated = format!("--> {discover}\n<-- {}\n--> {request}\n<-- {}\n", after("discover"), after("cache-hints"));
    let (status, report) = mcplint("lint", &migrated, "text");
    assert_eq!(status, 0, "{report}");
    assert!(mcplint("migrate", &migrated, "text").1.contains("nothing to change"));
}

#[test]
fn http_steps_come_only_from_http() {
    let (request, response) = (SESSION.lines().nth(4).unwrap(), SESSION.lines().nth(5).unwrap());
    let headers =
        json!([{"name": "Mcp-Session-Id", "value": "s"}, {"name": "Content-Type", "value": "application/json"}]);
    let records = [
        json!({"type": "capture", "version": 1, "creator": {"name": "test", "version": "1"}, "source": "proxy"}),
        json!({"type": "request", "exchange": 1, "method": "POST", "url": "http://localhost/mcp", "headers": headers}),
        json!({"type": "frame", "exchange": 1, "from": "client", "kind": "body", "text": request[4..]}),
        json!({"type": "response", "exchange": 1, "status": 200, "headers": headers}),
        json!({"type": "frame", "exchange": 1, "from": "server", "kind": "body", "text": response[4..]}),
    ];
    let steps = steps(&records.map(|record| format!("{record}\n")).concat());
    assert_eq!(names(&steps, "client"), ["request-meta", "routing-headers", "no-session"]);
    assert_eq!(names(&steps, "server"), ["no-session", "check-headers", "result-type", "cache-hints"]);
}

#[test]
fn wire_text_stays_text() {
    for format in ["text", "markdown"] {
        let (status, text) = mcplint("migrate", &format!("{SESSION}{MORE}"), format);
        assert!(status == 0 && text.contains("Gone\\n```\\u001b[2J") && !text.contains('\u{1b}'), "{text}");
    }
}

/// A request of 2026-07-28 by the client of that name, and its answer.
fn stateless(client: &str, method: &str, answer: Value) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": client, "version": "3"},
    });
    let mut response = answer;
    (response["jsonrpc"], response["id"]) = (json!("2.0"), json!(method));
    format!(
        "--> {}\n<-- {response}\n",
        json!({"jsonrpc": "2.0", "id": method, "method": method, "params": {"_meta": meta}})
    )
}

#[test]
fn what_the_same_peer_is_seen_to_do_already_is_not_asked_for() {
    let refused = stateless("editor", "server/discover", json!({"error": {"code": -32601, "message": "No"}}));
    let fell_back = steps(&format!("{refused}{SESSION}{MORE}"));
    assert_eq!(names(&fell_back, "client"), ["answer-by-retry", "roots"]);
    assert_eq!(names(&fell_back, "server")[..3], ["discover", "result-type", "cache-hints"]);

    let result = |mut result: Value| {
        (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
        json!({"result": result})
    };
    let served = |client| {
        stateless(client, "server/discover", result(json!({"supportedVersions": ["2026-07-28"], "capabilities": {}})))
            + &stateless(client, "resources/list", result(json!({"resources": []})))
    };
    let other_client = steps(&format!("{}{SESSION}{MORE}", served("newer")));
    assert_eq!(names(&other_client, "client")[..2], ["no-handshake", "request-meta"]);
    assert_eq!(names(&other_client, "server"), ["roots", "input-required", "not-found-code"]);
    let text = mcplint("migrate", &format!("{}{SESSION}", served("editor")), "text").1;
    assert!(text.contains("done: discover, result-type, cache-hints.") && text.contains("nothing to change"), "{text}");
}
