//! A small stdio capture whose only fault is a progress value that repeats.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub const RULE: &str = "progress-not-increasing";

pub fn preamble(server: &str, started: &str) -> String {
    let creator = json!({"name": "mcplint", "version": "0"});
    let header = json!({
        "type": "capture", "version": 1, "creator": creator, "source": "wrap",
        "startedDateTime": started, "fromStart": true, "command": ["node", server],
    });
    format!("{header}\n")
}

pub fn frame(millis: u64, from: &str, kind: &str, text: &str) -> String {
    format!("{}\n", json!({"type": "frame", "from": from, "kind": kind, "text": text, "at": millis * 1000}))
}

pub fn message(millis: u64, from: &str, members: Value) -> String {
    let mut message = json!({"jsonrpc": "2.0"});
    message.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    frame(millis, from, "line", &message.to_string())
}

pub fn opening() -> String {
    let info = |name: &str| json!({"name": name, "version": "1.0"});
    let asked = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info("editor")});
    let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info("notes")});
    let tool = |name: &str, description: &str| {
        let query = json!({"type": "string", "description": "The words to look for"});
        let schema = json!({"type": "object", "properties": {"query": query}, "additionalProperties": false});
        json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
    };
    let tools = [tool("search", "Finds the notes that hold some words."), tool("count", "Counts matching notes.")];
    [
        frame(2, "server", "stderr", "notes server is ready"),
        message(10, "client", json!({"id": 1, "method": "initialize", "params": asked})),
        message(14, "server", json!({"id": 1, "result": agreed})),
        message(15, "client", json!({"method": "notifications/initialized"})),
        message(20, "client", json!({"id": 2, "method": "tools/list"})),
        message(32, "server", json!({"id": 2, "result": {"tools": tools}})),
    ]
    .concat()
}

pub fn call(millis: u64, id: u64, tool: &str, query: &str) -> String {
    let params = json!({"name": tool, "arguments": {"query": query}, "_meta": {"progressToken": id}});
    message(millis, "client", json!({"id": id, "method": "tools/call", "params": params}))
}

pub fn progress(millis: u64, id: u64, progress: u64) -> String {
    let params = json!({"progressToken": id, "progress": progress, "total": 4});
    message(millis, "server", json!({"method": "notifications/progress", "params": params}))
}

pub fn answer(millis: u64, id: u64, text: &str, is_error: bool) -> String {
    let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
    message(millis, "server", json!({"id": id, "result": result}))
}

/// A call that reports these `steps`, and one that fails.
pub fn calls(steps: &[u64]) -> String {
    let updates: String = steps.iter().zip(1..).map(|(step, at)| progress(100 + at * 100, 3, *step)).collect();
    let failing = call(1000, 4, "count", "milk") + &answer(1008, 4, "the index is locked", true);
    call(100, 3, "search", "shopping") + &updates + &answer(950, 3, "eggs and flour", false) + &failing
}

/// Writes `notes.jsonl`.
pub fn capture(folder: &Path, steps: &[u64]) -> PathBuf {
    let path = folder.join("notes.jsonl");
    std::fs::write(&path, preamble("notes.js", "2026-01-02T03:04:05Z") + &opening() + &calls(steps)).unwrap();
    path
}
