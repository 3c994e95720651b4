//! The headers that repeat a request's body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::exam::{has_fault, text};

pub fn headers(message: &Value, tool: &Value) -> Vec<(String, String)> {
    let params = &message["params"];
    let method = Some(&message["method"]).filter(|_| !has_fault("no-method-header"));
    let name =
        ["name", "uri", "taskId"].iter().find_map(|member| params.get(member)).filter(|_| !has_fault("no-name-header"));
    let mut headers = Vec::from_iter(method.map(|method| ("Mcp-Method".to_owned(), encode(method))));
    headers.extend(name.map(|name| ("Mcp-Name".to_owned(), encode(name))));
    if params["name"] == tool["name"] && !has_fault("no-param-headers") {
        let mirrored = annotations(&tool["inputSchema"], &params["arguments"]);
        let present = mirrored.into_iter().filter(|(_, argument)| !argument.is_null());
        headers.extend(
            present
                .map(|(schema, argument)| (format!("Mcp-Param-{}", text(&schema["x-mcp-header"])), encode(argument))),
        );
    }
    headers
}

pub fn is_valid(tool: &Value) -> bool {
    let annotated = annotations(&tool["inputSchema"], &Value::Null);
    annotated.iter().all(|(schema, _)| schema["type"] != "number" && !text(&schema["x-mcp-header"]).contains(' '))
}

/// Each annotated schema, and its argument.
fn annotations<'a>(schema: &'a Value, argument: &'a Value) -> Vec<(&'a Value, &'a Value)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let inner = properties.flat_map(|(name, property)| annotations(property, &argument[name]));
    schema.get("x-mcp-header").map(|_| (schema, argument)).into_iter().chain(inner).collect()
}

fn encode(value: &Value) -> String {
    let spelled = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_plain = spelled.is_ascii() && spelled.trim() == spelled && !spelled.starts_with("=?base64?");
    if is_plain || has_fault("no-base64") { spelled } else { format!("=?base64?{}?=", BASE64.encode(spelled)) }
}
