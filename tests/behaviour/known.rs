//! Findings that an SDK or a host is known to cause.

use std::fs;

use serde_json::{Value, json};

/// A stdio transcript: the handshake of these peers, then each request with the rest of its response.
fn transcript(client: &str, server: &str, calls: &[(Value, Value)]) -> String {
    let line = |arrow: &str, id: usize, members: &Value| {
        let mut message = members.clone();
        (message["jsonrpc"], message["id"]) = (json!("2.0"), json!(id));
        format!("{arrow} {message}\n")
    };
    let info = |name: &str| json!({"name": name, "version": "1"});
    let offer = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info(client)});
    let declared = json!({"resources": {}, "tools": {}});
    let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": declared, "serverInfo": info(server)});
    let mut text = line("-->", 0, &json!({"method": "initialize", "params": offer}));
    text += &line("<--", 0, &json!({"result": agreed}));
    text += "--> {\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";
    for (id, (request, response)) in (1..).zip(calls) {
        text += &(line("-->", id, request) + &line("<--", id, response));
    }
    text
}

fn refused(method: &str, code: i64, message: &str) -> (Value, Value) {
    let request = json!({"method": method, "params": {"uri": "notes://gone", "name": "gone"}});
    (request, json!({"error": {"code": code, "message": message}}))
}

fn lint(recordings: &[String], format: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = crate::support::mcplint();
    command.args(["lint", "--strict", "--format", format]);
    for (number, text) in recordings.iter().enumerate() {
        let path = folder.path().join(format!("{number}.txt"));
        fs::write(&path, text).unwrap();
        command.arg(path);
    }
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

fn finding(recordings: &[String], rule: &str) -> Value {
    let report: Value = serde_json::from_str(&lint(recordings, "json")).unwrap();
    let found = report["findings"].as_array().unwrap().iter().find(|it| it["rule"] == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {:#}", report["findings"])).clone()
}

fn owners(recordings: &[String], rule: &str) -> Vec<String> {
    let known = finding(recordings, rule)["known"].clone();
    known.as_array().unwrap().iter().map(|owner| owner["name"].as_str().unwrap().to_owned()).collect()
}

const NOT_FOUND: &str = "resource-not-found-code";
const NOBODY: [&str; 0] = [];

fn missing_resource(server: &str, code: i64, message: &str) -> String {
    transcript("editor", server, &[refused("resources/read", code, message)])
}

#[test]
fn an_sdk_is_told_by_its_exact_error_and_the_severity_stays() {
    let known = finding(&[missing_resource("notes", 0, "Unknown resource: notes://gone")], NOT_FOUND);
    let unknown = finding(&[missing_resource("notes", 0, "Unknown resource notes://gone")], NOT_FOUND);
    assert_eq!(known["known"][0]["name"], "python-1");
    assert_eq!(known["known"][0]["method"], "probe");
    assert_eq!(unknown["known"], json!([]));
    assert_eq!(known["severity"], unknown["severity"]);
    assert_eq!(owners(&[missing_resource("notes", 1, "Unknown resource: notes://gone")], NOT_FOUND), NOBODY);
}

#[test]
fn a_fault_of_the_author_is_not_blamed_on_the_sdk() {
    let sign = refused("tools/call", -32602, "Invalid tools/call request: [\n]");
    let with_code = |code| {
        [transcript(
            "editor",
            "notes",
            &[sign.clone(), refused("resources/read", code, "Resource not found: notes://gone")],
        )]
    };
    assert_eq!(owners(&with_code(-32602), NOT_FOUND), ["typescript-2"]);
    assert_eq!(owners(&with_code(-32603), NOT_FOUND), NOBODY);
}

#[test]
fn a_shared_sign_names_every_sdk_until_another_tells_them_apart() {
    let shared = refused("tools/call", -32602, "params._meta is missing the required envelope key(s): version");
    let mut calls = vec![shared, refused("resources/read", -32602, "Resource not found")];
    let both = [transcript("editor", "notes", &calls)];
    assert_eq!(owners(&both, NOT_FOUND), ["fastmcp", "python-2"]);
    let text = lint(&both, "text");
    assert!(text.contains("known behaviour of FastMCP (") && text.contains(") and the Python SDK 2 ("), "{text}");
    calls.push(refused("prompts/get", -32602, "Unknown prompt: 'gone'"));
    assert_eq!(owners(&[transcript("editor", "notes", &calls)], NOT_FOUND), ["fastmcp"]);
}

#[test]
fn one_server_does_not_speak_for_another() {
    let python = missing_resource("notes", 0, "Unknown resource: notes://gone");
    assert_eq!(owners(&[python, missing_resource("files", 0, "Not found")], NOT_FOUND), NOBODY);
}

#[test]
fn the_cure_is_given_with_the_finding() {
    let sign = refused("resources/read", 0, "Unknown resource: notes://gone");
    let dropped =
        r#"--> {"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"say","arguments":{"text":"\ud83d"}}}"#;
    let opened = format!("initialized\"}}\n{dropped}");
    let recording = [transcript("editor", "notes", &vec![sign; 3]).replace("initialized\"}", &opened)];
    let found = finding(&recording, "request-unanswered");
    assert_eq!(found["severity"], "error");
    let cure = found["known"][0]["cure"].as_str().unwrap();
    assert!(cure.starts_with("move to the Python SDK 2"), "{cure}");
    for format in ["text", "concise", "github", "html", "junit", "markdown", "sarif"] {
        let text = lint(&recording, format);
        assert!(text.contains("known behaviour of the Python SDK 1") && text.contains("to cure it, move to"), "{text}");
    }
}

#[test]
fn a_host_is_told_by_its_name_unless_another_client_shares_the_report() {
    let calls =
        [(json!({"method": "prompts/list"}), json!({"error": {"code": -32601, "message": "Method not found"}}))];
    let [qwen, other] = ["qwen-cli-mcp-client-notes", "editor"].map(|client| transcript(client, "notes", &calls));
    let both = [qwen, other];
    let rule = "undeclared-capability-used";
    assert_eq!(finding(&both[..1], rule)["known"][0]["method"], "recording");
    assert_eq!(owners(&both[..1], rule), ["qwen"]);
    assert_eq!(owners(&both[1..], rule), NOBODY);
    assert_eq!(owners(&both, rule), NOBODY);
}
