//! The user and the model behind the client.

use serde_json::{Map, Value, json};

use crate::exam::http::Request;
use crate::exam::{has_fault, items, text, variable};

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

/// Where the server asks for what was not declared, there has to be something of the kind.
fn is_modest() -> bool {
    variable("MCP_CONFORMANCE_SCENARIO") == "input-undeclared"
}

pub fn capabilities(is_stateless: bool) -> Value {
    let mut declared = match is_modest() {
        true => json!({"elicitation": {"form": {}}, "sampling": {}}),
        false => json!({"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}),
    };
    if is_stateless {
        declared["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    }
    declared
}

/// The result, or the code of the error.
pub fn answer(request: &Value) -> Result<Value, i64> {
    let (params, refuses) = (&request["params"], is_modest() && !has_fault("serve-undeclared"));
    let mut result = match text(&request["method"]) {
        "ping" => json!({}),
        "roots/list" if refuses => return Err(METHOD_NOT_FOUND),
        "roots/list" => json!({"roots": [{"uri": "file:///work"}]}),
        "sampling/createMessage" if refuses && params.get("tools").is_some() => return Err(INVALID_PARAMS),
        "sampling/createMessage" if !is_sound_history(items(&params["messages"])) => return Err(INVALID_PARAMS),
        "sampling/createMessage" => {
            json!({"role": "assistant", "model": "none", "content": {"type": "text", "text": "Hello."}})
        }
        "elicitation/create" if params["mode"] == "url" && refuses => return Err(INVALID_PARAMS),
        "elicitation/create" if params["mode"] == "url" => agree_to_open(text(&params["url"])),
        "elicitation/create" if has_fault("demand-mode") => return Err(INVALID_PARAMS),
        "elicitation/create" => json!({"action": "accept", "content": fill_in(&params["requestedSchema"])}),
        _ if has_fault("unknown-is-success") => json!({}),
        _ => return Err(METHOD_NOT_FOUND),
    };
    if let Some(meta) = params.get("_meta") {
        result["_meta"] = meta.clone();
    }
    Ok(result)
}

/// A use of a tool has to be followed by results alone.
fn is_sound_history(messages: &[Value]) -> bool {
    let is_answered = |pair: &[Value]| {
        let results = items(&pair[1]["content"]);
        pair[0]["content"]["type"] != "tool_use"
            || !results.is_empty() && results.iter().all(|block| block["type"] == "tool_result")
    };
    !messages.is_empty() && (messages.windows(2).all(is_answered) || has_fault("serve-any-history"))
}

fn agree_to_open(url: &str) -> Value {
    if has_fault("prefetch") {
        Request::new("GET", url).send();
    }
    json!({"action": "accept"})
}

fn fill_in(schema: &Value) -> Map<String, Value> {
    let value = |field: &Value| match field.get("default") {
        Some(default) => Some(default.clone()).filter(|_| !has_fault("no-defaults")),
        None => Some(if field["type"] == "boolean" { true.into() } else { "Oslo".into() }),
    };
    schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .filter_map(|(name, field)| Some((name.clone(), value(field)?)))
        .collect()
}
