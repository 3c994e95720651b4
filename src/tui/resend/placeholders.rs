//! What stands in a secret's place, and what the user has put there instead.

use serde_json::Value;

use crate::capture::redact::is_placeholder;
use crate::syntax::json::unquoted;
use crate::syntax::pseudonym;

/// The bare word may well be meant, unlike `[REDACTED]`.
pub fn is_in(text: &str) -> bool {
    pseudonym::is_in(text) || is_placeholder(text) && !text.eq_ignore_ascii_case("redacted")
}

/// The path to the first one in `value`, such as `login.password`. It is empty if that is `value` itself.
pub fn first_in(value: &Value) -> Option<String> {
    let inside = |name: String, inner: &Value| match first_in(inner) {
        Some(rest) if !rest.is_empty() => Some(format!("{name}.{rest}")),
        found => (found.is_some() || pseudonym::is_in(&name)).then_some(name),
    };
    match value {
        Value::Object(members) => members.iter().find_map(|(name, member)| inside(name.clone(), member)),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| inside(index.to_string(), item)),
        scalar => is_in(&unquoted(scalar)).then(String::new),
    }
}

/// The texts that `edited` has where `original` had placeholders. They are secrets, whatever they look like.
pub fn filled_in(original: &Value, edited: &Value) -> Vec<String> {
    match (original, edited) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().filter_map(|(name, old)| Some(filled_in(old, new.get(name)?))).flatten().collect()
        }
        // Items may have moved, so each new one is held against each old one that had a placeholder.
        (Value::Array(old), Value::Array(new)) => {
            let redacted = Vec::from_iter(old.iter().filter(|item| first_in(item).is_some()).take(16));
            let changed = new.iter().filter(|item| !redacted.is_empty() && !old.contains(item));
            changed.flat_map(|new| redacted.iter().flat_map(move |old| filled_in(old, new))).collect()
        }
        (Value::String(_) | Value::Number(_), _) if is_in(&unquoted(original)) => {
            let (old, new) = (unquoted(original), unquoted(edited));
            let around = old.find(pseudonym::PREFIX).and_then(|at| Some((&old[..at], pseudonym::split(&old[at..])?.1)));
            let (before, after) = around.unwrap_or_default();
            let secret = new.strip_prefix(before).unwrap_or(&new);
            let secret = secret.strip_suffix(after).unwrap_or(secret);
            Vec::from_iter((!secret.is_empty() && !is_in(secret)).then(|| secret.to_owned()))
        }
        _ => Vec::new(),
    }
}
