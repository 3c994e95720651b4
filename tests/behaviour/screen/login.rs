use serde_json::json;

use super::LARGE;
use super::terminal::Terminal;

#[test]
fn the_login_is_a_sequence_with_its_failed_step_marked() {
    let metadata = "https://mcp.example.com/.well-known/oauth-protected-resource/mcp";
    let challenge = format!(r#"Bearer resource_metadata="{metadata}""#);
    let opening = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "app", "version": "1"},
    }});
    let described =
        json!({"resource": "https://other.example.com", "authorization_servers": ["https://as.example.com"]});
    let is_json = json!({"name": "Content-Type", "value": "application/json"});
    let accept = json!({"name": "Accept", "value": "application/json, text/event-stream"});
    let entries = json!([{
        "startedDateTime": "2026-01-01T00:00:00Z", "time": 1,
        "request": {"method": "POST", "url": "https://mcp.example.com/mcp", "headers": [is_json, accept], "postData": {"text": opening.to_string()}},
        "response": {"status": 401, "headers": [{"name": "WWW-Authenticate", "value": challenge}], "content": {"size": 0, "text": ""}},
    }, {
        "startedDateTime": "2026-01-01T00:00:01Z", "time": 1,
        "request": {"method": "GET", "url": metadata, "headers": []},
        "response": {"status": 200, "headers": [is_json], "content": {"text": described.to_string()}},
    }]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("login.har"), json!({"log": {"entries": entries}}).to_string()).unwrap();

    let mut terminal = Terminal::launch(folder.path(), LARGE, &["watch", "login.har"], &[]);
    terminal.shows("ended");
    terminal.press("3").shows("failed at resource metadata");
    let screen = terminal.press("j").shows("[resource-metadata-mismatch]");
    assert!(screen.contains("   1 challenge         401 initialize"), "{screen}");
    assert!(screen.contains("✗  2 resource metadata 200"), "{screen}");
}
