//! A small MCP server, and tests that lint what it says. Run them with `cargo test --example rust`.

use serde_json::{Value, json};

/// Stands for your server: the answer to one message, unless it is a notification.
pub fn answer(message: &Value) -> Option<Value> {
    let id = message.get("id")?;
    let result = match message["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "words", "version": "1.0.0"},
        }),
        "tools/list" => json!({"tools": [{
            "name": "count_words",
            "description": "Counts the words in a text.",
            "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
        }]}),
        "tools/call" if message["params"]["name"] == "count_words" => {
            let words = message["params"]["arguments"]["text"].as_str().unwrap_or_default().split_whitespace().count();
            json!({"content": [{"type": "text", "text": words.to_string()}]})
        }
        method => {
            let (code, text) =
                if method == "tools/call" { (-32602, "Unknown tool") } else { (-32601, "Unknown method") };
            return Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}));
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    /// A transcript has `--> ` before what the client wrote, and `<-- ` before the server's lines.
    fn converse() -> String {
        let client = json!({"name": "test", "version": "1.0.0"});
        let messages = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize",
                   "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
            json!({"jsonrpc": "2.0", "id": 3, "method": "tools/call",
                   "params": {"name": "count_words", "arguments": {"text": "one two three"}}}),
        ];
        let mut transcript = String::new();
        for message in &messages {
            transcript += &format!("--> {message}\n");
            transcript.extend(answer(message).map(|reply| format!("<-- {reply}\n")));
        }
        transcript
    }

    #[test]
    fn the_server_follows_the_specification() {
        let report = mcp_wirelint::lint(converse().as_bytes()).unwrap();
        assert!(report.passed(), "{report}");
    }

    #[test]
    fn a_failure_says_what_is_wrong_and_where() {
        let flawed = converse().replace(r#""text":"3""#, r#""text":3"#);
        let report = mcp_wirelint::lint(flawed.as_bytes()).unwrap();
        println!("{report}");
        assert!(!report.passed());
        assert!(report.to_string().contains("--> recording:7"));
    }

    /// This one is what `mcplint wrap --capture FILE -- SERVER` writes.
    #[test]
    fn a_capture_is_linted_in_the_same_way() {
        let capture = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rust/capture.jsonl")).unwrap();
        let report = mcp_wirelint::lint(capture).unwrap();
        assert!(report.passed(), "{report}");
    }

    #[test]
    fn silence_does_not_pass() {
        let report = mcp_wirelint::lint("# The server never started.\n".as_bytes()).unwrap();
        assert!(!report.passed() && report.to_string().contains("no MCP traffic"), "{report}");
    }
}
