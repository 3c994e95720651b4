//! Tells whether two requests are the same call.

use std::hash::{DefaultHasher, Hash, Hasher};

use url::{Position, Url};

use crate::state::Message;
use crate::syntax::json::{Kind, Value};
use crate::syntax::pseudonym;

/// Stands for `initialize` and `server/discover`, whose params differ by client, and for what comes before them.
pub const OPENING: u64 = 0;
/// Deeper values count as they are spelled.
const MAX_DEPTH: usize = 64;

pub fn is_opening(method: &str) -> bool {
    matches!(method, "initialize" | "server/discover")
}

pub fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// Equal for the same method and params at the same endpoint. What belongs to the session does not count.
pub fn of_call(request: &Message, endpoint: Option<&Url>) -> u64 {
    if is_opening(request.method()) {
        return OPENING;
    }
    let is_empty = |value: Value| value.is_null() || value.is_object() && value.members().next().is_none();
    let members = request.params().into_iter().flat_map(Value::members);
    let params = members.filter(|(name, value)| !matches!(*name, "_meta" | "task") && !is_empty(*value));
    let endpoint = endpoint.map(|url| url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/'));
    hash((request.method(), endpoint.map(of_text), of_members(params, 0)))
}

/// Equal whatever the order of members, the spelling and the secrets, whose pseudonyms differ by capture.
pub fn of_value(value: Value, depth: usize) -> u64 {
    let raw = value.raw();
    match value.kind() {
        Kind::Object if depth < MAX_DEPTH => hash(('{', of_members(value.members(), depth))),
        Kind::Array if depth < MAX_DEPTH => value.items().fold(1, |sum, item| hash((sum, of_value(item, depth + 1)))),
        Kind::String => hash(('"', of_text(value.as_str().unwrap_or(raw)))),
        Kind::Number if pseudonym::is_number(raw) => hash(pseudonym::PREFIX),
        Kind::Number if raw.contains(['.', 'e', 'E']) => hash(value.as_f64().map(f64::to_bits)),
        _ => hash(raw),
    }
}

fn of_members<'a>(members: impl Iterator<Item = (&'a str, Value<'a>)>, depth: usize) -> u64 {
    members.fold(0, |sum, (name, value)| sum.wrapping_add(hash((name, of_value(value, depth + 1)))))
}

fn of_text(text: &str) -> u64 {
    if text.contains(pseudonym::PREFIX) { hash(pseudonym::blanked(text)) } else { hash(text) }
}
