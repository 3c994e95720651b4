//! One faultless call of the stateless era, as text.

use serde_json::json;

pub const CALL_HEADERS: &str = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
                                MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: search\r\n";
pub const JSON: &str = "Content-Type: application/json\r\n";
pub const EVENT_STREAM: &str = "Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n";

pub fn call(id: u64) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "client", "version": "1.0.0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "search", "arguments": {}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
}

pub fn result(id: u64) -> String {
    let meta = json!({"io.modelcontextprotocol/serverInfo": {"name": "server", "version": "1.0.0"}});
    let result = json!({"resultType": "complete", "content": [{"type": "text", "text": "é"}], "_meta": meta});
    json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()
}

pub fn event(data: &str) -> String {
    format!("data: {data}\n\n")
}
