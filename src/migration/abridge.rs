//! Messages cut down to what fits in a checklist.

use serde_json::{Value as Json, json};

use crate::protocol::names::TASKS_EXTENSION;
use crate::syntax::json::{Kind, Value, merge_patch};
use crate::syntax::text::shorten;

const DEEPEST: usize = 4;
const MOST_MEMBERS: usize = 6;
const LONGEST_TEXT: usize = 48;

pub fn of(value: Value) -> Json {
    cut(value, 0)
}

pub fn of_optional(value: Option<Value>) -> Json {
    value.map_or(json!({}), of)
}

/// With tasks declared as the extension that they became.
pub fn capabilities(declared: Option<Value>) -> Json {
    let mut capabilities = of_optional(declared);
    if declared.and_then(|declared| declared.get("tasks")).is_some() {
        merge_patch(&mut capabilities, &json!({"tasks": null, "extensions": {TASKS_EXTENSION: {}}}));
    }
    capabilities
}

fn cut(value: Value, depth: usize) -> Json {
    match value.kind() {
        Kind::Array | Kind::Object if depth >= DEEPEST && value.descendants().nth(1).is_some() => json!("…"),
        Kind::Array => {
            let first = value.items().take(1).map(|item| cut(item, depth + 1));
            first.chain(value.items().nth(1).map(|_| json!("…"))).collect()
        }
        Kind::Object => {
            let kept = value
                .members()
                .take(MOST_MEMBERS)
                .map(|(name, member)| (shorten(name, LONGEST_TEXT), cut(member, depth + 1)));
            kept.chain(value.members().nth(MOST_MEMBERS).map(|_| ("…".into(), json!("…")))).collect()
        }
        Kind::String => json!(shorten(value.as_str().unwrap_or_default(), LONGEST_TEXT)),
        _ => value.to_serde().unwrap_or_default(),
    }
}

/// `message` with `additions` merged in; a null removes a member.
pub fn with(mut message: Json, additions: Json) -> String {
    merge_patch(&mut message, &additions);
    message.to_string()
}
