//! Advice on hosts and security, as the user sees it.

use std::fs;

use serde_json::{Value, json};

/// Lints a handshake and one request that gets `result`. Gives the exit code and all that was printed.
fn lint(method: &str, result: &Value, flags: &[&str]) -> (i32, String) {
    let info = json!({"name": "peer", "version": "1"});
    let offer = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info});
    let lines = [
        ("-->", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": offer})),
        ("<--", json!({"jsonrpc": "2.0", "id": 1, "result": agreed})),
        ("-->", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})),
        ("-->", json!({"jsonrpc": "2.0", "id": 2, "method": method, "params": {"name": "query"}})),
        ("<--", json!({"jsonrpc": "2.0", "id": 2, "result": result})),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.txt");
    fs::write(&path, lines.map(|(arrow, message)| format!("{arrow} {message}\n")).concat()).unwrap();
    let run = crate::support::mcplint().arg("lint").arg(path).args(flags).output().unwrap();
    (run.status.code().unwrap(), String::from_utf8([run.stdout, run.stderr].concat()).unwrap())
}

fn dotted_tool() -> Value {
    json!({"tools": [{"name": "graph.list", "inputSchema": {"type": "object"}}]})
}

#[test]
fn a_limit_fails_the_run_only_for_its_own_host() {
    let outcome = |flags: &[&str]| {
        let (code, text) = lint("tools/list", &dotted_tool(), &[flags, &["--format", "json"]].concat());
        let report: Value = serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap();
        let found =
            report["findings"].as_array().unwrap().iter().find(|it| it["rule"] == "host-refuses-tool-name").unwrap();
        assert_eq!(found["level"], "advice");
        assert!(found["message"].as_str().unwrap().starts_with("Claude Desktop"));
        (code, found["severity"].clone())
    };
    assert_eq!(outcome(&[]), (0, json!("advice")));
    assert_eq!(outcome(&["--host", "cursor"]), (0, json!("advice")));
    assert_eq!(outcome(&["--host", "cursor", "--host", "Claude-Desktop"]), (1, json!("error")));
}

#[test]
fn an_unknown_host_is_refused_with_the_known_ones() {
    let (code, text) = lint("tools/list", &dotted_tool(), &["--host", "emacs"]);
    assert_eq!(code, 2);
    assert!(text.contains("claude-desktop") && text.contains("vscode"), "{text}");
}

#[test]
fn a_finding_about_a_secret_does_not_print_it() {
    let secret = "k7Qw".repeat(9);
    let result = json!({"content": [{"type": "text", "text": format!("Signed in with ghp_{secret}")}]});
    for format in ["text", "json"] {
        let (_, text) = lint("tools/call", &result, &["--format", format]);
        assert!(text.contains("secret-in-reply") && !text.contains("k7Qw"), "{text}");
    }
}
