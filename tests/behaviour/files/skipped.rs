//! No importer drops an entry without a note.

use super::*;

fn edited_har(edit: impl FnOnce(&mut Value)) -> Value {
    let mut har: Value = serde_json::from_str(&sample("session.har")).unwrap();
    edit(&mut har["log"]["entries"][2]);
    lint(har.to_string())
}

fn with_line(name: &str, line: Value) -> Value {
    lint(format!("{}{line}\n", sample(name)))
}

#[track_caller]
fn assert_noted(report: &Value, note: &str, unchecked: u64) {
    assert!(report["notes"].to_string().contains(note), "{note}: {}", report["notes"]);
    assert_eq!(report["summary"]["unchecked"], unchecked, "{note}");
}

#[test]
fn a_method_is_read_in_any_case_and_with_any_padding() {
    let exported = run(&["export", "-", "--format", "har"], sample("capture-v1.jsonl")).stdout;
    let trace =
        sample("trace.jsonl").replace(r#""kind":"http","headers""#, r#""kind":"http","method":"POST","headers""#);
    for text in [sample("session.har"), sample("inspector-network.json"), exported, trace] {
        assert!(text.contains(r#""POST""#));
        for method in [r#""post""#, r#"" Post\t""#] {
            assert_eq!(lint(text.replace(r#""POST""#, method)), lint(&text), "{method}");
        }
    }
}

#[test]
fn a_har_entry_is_judged_despite_a_missing_scheme_or_padded_names() {
    let without_scheme = edited_har(|entry| entry["request"]["url"] = json!(" localhost:3000/mcp"));
    let padded = edited_har(|entry| {
        for side in ["request", "response"] {
            for header in entry[side]["headers"].as_array_mut().unwrap() {
                header["name"] = json!(format!(" {} ", header["name"].as_str().unwrap()));
            }
        }
    });
    for report in [without_scheme, padded] {
        assert_eq!((errors(&report), &report["summary"]["messages"]), (vec!["progress-not-increasing"], &json!(7)));
    }
}

#[test]
fn a_har_entry_that_holds_mcp_but_cannot_be_judged_is_noted() {
    for method in ["", "PSOT"] {
        let report = edited_har(|entry| entry["request"]["method"] = json!(method));
        assert_noted(&report, "whose HTTP method is missing or unusual (entry 2)", 1);
    }
    assert_noted(&edited_har(|entry| entry["request"]["url"] = json!("app://host/mcp")), "URL is not http", 0);
    assert_noted(&edited_har(|entry| entry["response"]["status"] = json!(0)), "leaves out some bodies", 1);
    let socket = |data: &str| {
        edited_har(|entry| {
            entry["request"] = json!({"method": "GET", "url": "ws://localhost/mcp"});
            entry["_webSocketMessages"] = json!([{"type": "send", "opcode": 1, "data": data}]);
        })
    };
    assert_noted(&socket(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#), "MCP over a WebSocket", 0);
    assert!(!socket(r#"{"type":"reload"}"#)["notes"].to_string().contains("skipped"));
    let sanitized = edited_har(|entry| {
        entry["response"]["content"] = json!({"size": 0});
        entry["_eventSourceMessages"] = json!([{"eventName": "message"}, {"eventName": "message"}]);
    });
    assert_noted(&sanitized, "leaves out some bodies", 2);
}

#[test]
fn a_trace_event_that_cannot_be_used_is_noted() {
    for (mut event, note, unchecked) in [
        (json!({"kind": "http", "headers": {}}), "a response head without a status (line 14)", 0),
        (json!({"kind": "http", "status": 200, "transport": "stdio"}), "an HTTP head on the stdio transport", 0),
        (json!({"kind": "message"}), "a message without a payload", 1),
        (json!({"kind": "lifecycle", "event": "transport-pause"}), "a lifecycle event of an unknown kind", 0),
    ] {
        event["direction"] = json!("server-to-client");
        let report = with_line("trace.jsonl", event);
        assert_noted(&report, note, unchecked);
        assert_eq!(errors(&report), ["progress-not-increasing"]);
    }
}

#[test]
fn an_mcpsnoop_reply_without_a_request_is_noted() {
    for (mut frame, unchecked) in
        [(json!({"status": 200, "raw": {"jsonrpc": "2.0", "id": 2, "result": {}}}), 1), (json!({"status": 401}), 0)]
    {
        let about =
            json!({"session_id": "s", "seq": 9, "ts": "2026-03-01T09:00:01Z", "direction": "s2c", "transport": "http"});
        frame.as_object_mut().unwrap().extend(about.as_object().unwrap().clone());
        assert_noted(&with_line("mcpsnoop.jsonl", frame), "or was already answered (line 9)", unchecked);
    }
}

#[test]
fn what_a_partial_inspector_export_leaves_out_is_not_taken_as_never_sent() {
    let whole: Vec<Value> = serde_json::from_str(&sample("inspector-protocol.json")).unwrap();
    let mut unpinned = whole.clone();
    unpinned.retain(|item| item["message"]["method"] != "notifications/initialized");
    let later = Value::from(whole).to_string().replace(r#""id":2"#, r#""id":5"#);
    for export in [Value::from(unpinned).to_string(), later] {
        let report = lint(export);
        assert_noted(&report, "leaves out some bodies", 0);
        assert!(report["findings"].as_array().unwrap().iter().all(|found| found["side"] != "client"), "{report}");
    }
}
