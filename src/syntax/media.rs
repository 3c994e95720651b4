//! Media types, as `Content-Type` and `Accept` list them.

use super::equal::same_in_any_case;

/// The type and subtype, without parameters.
pub fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// Returns true if a header's value has `wanted` by name, in any letter case. Repeated headers are joined by commas.
pub fn lists(value: &str, wanted: &str) -> bool {
    let is_wanted = |item: &str| same_in_any_case(item, wanted);
    match value {
        // What nearly every MCP peer sends.
        "application/json" | "text/event-stream" => is_wanted(value),
        "application/json, text/event-stream" => is_wanted("text/event-stream") || is_wanted("application/json"),
        _ => value.split(',').map(essence).any(is_wanted),
    }
}
