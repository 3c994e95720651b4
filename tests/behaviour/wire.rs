//! Verdicts on the wire rules that a page's example cannot show: their words, their number, and files without times.

use serde_json::{Value, json};

use crate::support::isolated;

/// Returns the messages of the rule's findings.
fn lint(name: &str, text: &str, rule: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let output = isolated(folder.path()).args(["lint", "--format", "json"]).arg(folder.path().join(name)).output();
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let own = report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule);
    own.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

/// A handshake, and then `lines`, each of which lacks only its `jsonrpc` member.
fn transcript(lines: &[&str]) -> String {
    let opening = [
        r#"--> {"id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{}}}"#,
        r#"<-- {"id":0,"result":{"protocolVersion":"2025-06-18","capabilities":{"prompts":{}}}}"#,
        r#"--> {"method":"notifications/initialized"}"#,
    ];
    opening.iter().chain(lines).map(|line| line.replacen('{', r#"{"jsonrpc":"2.0","#, 1) + "\n").collect()
}

/// One stateless `prompts/list` from a page at `site` to that site, whose name leads to `address`.
fn har(site: &str, address: &str, result: &Value) -> String {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "prompts/list", "params": {"_meta": meta}});
    let sent = [("Origin", site), ("MCP-Protocol-Version", "2026-07-28"), ("Mcp-Method", "prompts/list")];
    let entry = json!({
        "startedDateTime": "2026-01-01T00:00:00.125Z",
        "time": 20,
        "serverIPAddress": address,
        "request": {
            "method": "POST", "url": format!("{site}/mcp"), "postData": {"text": request.to_string()},
            "headers": sent.map(|(name, value)| json!({"name": name, "value": value})),
        },
        "response": {
            "status": 200, "headers": [{"name": "Content-Type", "value": "application/json"}],
            "content": {"text": json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()},
        },
    });
    json!({"log": {"entries": [entry]}}).to_string()
}

#[test]
fn without_times_an_open_list_is_not_unanswered_but_an_open_ping_is() {
    for (method, findings) in [("prompts/list", 0), ("ping", 1)] {
        let text = transcript(&[
            &format!(r#"--> {{"id":1,"method":"{method}"}}"#),
            r#"--> {"id":2,"method":"ping"}"#,
            r#"<-- {"id":2,"result":{}}"#,
            r#"--> {"id":3,"method":"ping"}"#,
            r#"<-- {"id":3,"result":{}}"#,
        ]);
        assert_eq!(lint("open.txt", &text, "request-unanswered").len(), findings, "{method}");
    }
}

#[test]
fn one_wrong_code_is_one_finding_whatever_was_malformed() {
    for (code, findings) in [(-32603, 1), (-32000, 2)] {
        let text = transcript(&[
            r#"--> {"id":1,"method":"ping","params":[]}"#,
            r#"<-- {"id":1,"error":{"code":-32603,"message":"No"}}"#,
            r#"--> {"id":1.5,"method":"ping"}"#,
            &format!(r#"<-- {{"id":1.5,"error":{{"code":{code},"message":"No"}}}}"#),
        ]);
        assert_eq!(lint("codes.txt", &text, "malformed-request-wrong-code").len(), findings, "{code}");
    }
}

#[test]
fn a_server_that_has_not_shown_its_era_gets_both_readings() {
    for (result, names_both) in [(json!({"prompts": []}), true), (json!({"prompts": [], "ttlMs": 0}), false)] {
        let text = har("https://mcp.example.com", "192.0.2.1", &result);
        for rule in ["result-type-missing", "cache-hints-missing"] {
            let message = &lint("era.har", &text, rule)[0];
            assert_eq!(message.contains("2025-03-26") && message.contains("2026-07-28"), names_both, "{message}");
        }
    }
}

#[test]
fn the_address_in_a_har_file_shows_a_rebound_name() {
    let cases = [("http", "[::1]", 1), ("http", "192.0.2.1", 0), ("https", "127.0.0.1", 0)];
    for (scheme, address, findings) in cases {
        let text = har(&format!("{scheme}://pages.example:8000"), address, &json!({"prompts": []}));
        assert_eq!(lint("page.har", &text, "origin-not-validated").len(), findings, "{scheme} {address}");
    }
}
