use std::fs;

use serde_json::{Value, json};

/// A handshake, a listing and one call, with ids counted from `first_id`.
fn transcript(first_id: u64, capabilities: &Value, listing: &Value, answer: &Value) -> String {
    let info = json!({"name": "peer", "version": "1"});
    let calls = [
        (
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
            json!({"result": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}}),
        ),
        ("tools/list", json!({}), json!({"result": listing})),
        ("ping", json!({}), answer.clone()),
    ];
    let mut text = String::new();
    for (id, (method, params, mut response)) in (first_id..).zip(calls) {
        (response["jsonrpc"], response["id"]) = (json!("2.0"), json!(id));
        text += &format!(
            "--> {}\n<-- {response}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        );
        if method == "initialize" {
            text += "--> {\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";
        }
    }
    text
}

fn listing(first_id: u64, listing: Value) -> String {
    transcript(first_id, &json!({"tools": {}}), &listing, &json!({"result": {}}))
}

fn diff(before: &str, after: &str, format: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), before).unwrap();
    fs::write(folder.path().join("b"), after).unwrap();
    let output =
        crate::support::mcplint().args(["diff", "a", "b", "--format", format]).current_dir(&folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

/// The subject of each difference in a section, and whether it breaks.
fn differences(before: &str, after: &str, section: &str) -> Vec<(String, bool)> {
    let report: Value = serde_json::from_str(&diff(before, after, "json").1).unwrap();
    let found = report["differences"].as_array().unwrap().iter().filter(|difference| difference["section"] == section);
    found
        .map(|difference| (difference["subject"].as_str().unwrap().to_owned(), difference["breaking"] == true))
        .collect()
}

fn tool(member: &str, property: Value) -> Value {
    let mut tool = json!({"name": "t", "description": "A tool.", "inputSchema": {"type": "object"}});
    tool[member] = json!({"type": "object", "properties": {"p": property}});
    json!({"tools": [tool]})
}

#[test]
fn ids_and_order_are_not_differences() {
    let before = listing(1, tool("inputSchema", json!({"type": "string", "enum": ["a", "b"]})));
    let after = listing(70, tool("inputSchema", json!({"enum": ["b", "a"], "type": "string"})));
    assert_eq!(diff(&before, &after, "text"), (0, "No differences.\n".to_owned()));
}

#[test]
fn a_change_breaks_when_it_lets_less_in_or_more_out() {
    for (wide, narrow, keyword) in [
        (json!({"type": "number"}), json!({"type": "integer"}), "type"),
        (json!({"type": ["string", "null"]}), json!({"type": "string"}), "type"),
        (json!({"enum": [1, 2]}), json!({"enum": [1]}), "enum"),
        (json!({"maxLength": 9}), json!({"maxLength": 5}), "maxLength"),
        (json!({"minimum": 0}), json!({"minimum": 1}), "minimum"),
        (json!({"type": "string"}), json!({"type": "string", "pattern": "^a"}), "pattern"),
        (json!({"required": []}), json!({"required": ["q"]}), "required"),
        (json!({"type": "object"}), json!({"type": "object", "additionalProperties": false}), "additionalProperties"),
        (json!({"items": {"maximum": 9}}), json!({"items": {"maximum": 5}}), "items.maximum"),
    ] {
        for (member, narrowing_breaks) in [("inputSchema", true), ("outputSchema", false)] {
            let (wide, narrow) = (listing(1, tool(member, wide.clone())), listing(1, tool(member, narrow.clone())));
            let subject = format!("t {member}.properties.p.{keyword}");
            assert_eq!(differences(&wide, &narrow, "tools"), [(subject.clone(), narrowing_breaks)]);
            assert_eq!(differences(&narrow, &wide, "tools"), [(subject, !narrowing_breaks)]);
        }
    }
}

#[test]
fn a_tool_is_removed_only_if_the_whole_list_was_seen() {
    let before = listing(1, tool("inputSchema", json!({})));
    let gone = listing(1, json!({"tools": []}));
    assert_eq!(differences(&before, &gone, "tools"), [("t".to_owned(), true)]);
    assert_eq!((diff(&before, &gone, "text").0, diff(&gone, &before, "text").0), (1, 0));
    let (status, text) = diff(&before, &listing(1, json!({"tools": [], "nextCursor": "more"})), "text");
    assert!(status == 0 && text.contains("not every page of tools/list"), "{text}");
}

#[test]
fn capabilities_outcomes_and_findings_are_compared() {
    let tools = json!({"tools": []});
    let before =
        transcript(1, &json!({"tools": {"listChanged": false}, "prompts": {}}), &tools, &json!({"result": {}}));
    let after = transcript(1, &json!({"tools": {}}), &tools, &json!({"error": {"code": -32603, "message": "No"}}))
        + "<-- Listening\n";
    assert_eq!(differences(&before, &after, "capabilities"), [("server prompts".to_owned(), true)]);
    assert_eq!(differences(&before, &after, "calls"), [("client ping".to_owned(), false)]);
    assert!(
        differences(&before, &after, "findings")
            .iter()
            .any(|(subject, breaking)| subject.starts_with("server ") && *breaking)
    );
}

#[test]
fn headers_are_compared_without_their_ids() {
    let capture = |accept: &str, trace: &str| {
        let headers = json!([{"name": "Accept", "value": accept}, {"name": "Mcp-Session-Id", "value": trace}]);
        let request = json!({"type": "request", "exchange": 1, "method": "GET", "url": format!("http://localhost:{trace}/mcp"), "headers": headers});
        let preamble =
            json!({"type": "capture", "version": 1, "creator": {"name": "test", "version": "1"}, "source": "proxy"});
        format!("{preamble}\n{request}\n{}\n", json!({"type": "response", "exchange": 1, "status": 405}))
    };
    let (before, after) = (capture("text/event-stream", "1111"), capture("text/event-stream, */*", "2222"));
    assert_eq!(differences(&before, &after, "headers"), [("client accept".to_owned(), false)]);
}

#[test]
fn wire_text_stays_text() {
    let hostile = json!({"tools": [{"name": "\n```\n<img>\u{1b}[2J", "inputSchema": {"type": "object"}}]});
    for format in ["text", "markdown"] {
        let (_, text) = diff(&listing(1, json!({"tools": []})), &listing(1, hostile.clone()), format);
        assert!(text.contains("\\n```\\n<img>\\u{1b}[2J") && !text.contains('\u{1b}'), "{text}");
    }
}

#[test]
fn wire_text_is_no_command_to_a_runner() {
    let hostile = json!({"tools": [{"name": "##[error]a\u{202e}", "inputSchema": {"type": "object"}}]});
    for format in ["text", "markdown", "json"] {
        let (_, text) = diff(&listing(1, json!({"tools": []})), &listing(1, hostile.clone()), format);
        assert!(text.contains("[error]a") && !text.contains("##[") && !text.contains('\u{202e}'), "{text}");
    }
}
