//! How the stateless era copies parts of a request's body into HTTP headers.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::json_schema::subschemas;
use super::names::header;
use crate::syntax::json::Value;
use crate::syntax::token::is_token;

const KEYWORD: &str = "x-mcp-header";
const OPENING: &str = "=?base64?";
const CLOSING: &str = "?=";
/// The most annotations that are read from one tool. Further ones are not judged.
const MAX_ANNOTATIONS: usize = 256;

/// The member of `params` that `Mcp-Name` repeats for this method.
pub fn name_member(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// Returns true if a header can carry `text` unchanged.
pub fn is_header_safe(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t')) && text.trim_matches([' ', '\t']).len() == text.len()
}

/// The header value that stands for `text`.
pub fn encode(text: &str) -> Cow<'_, str> {
    if is_header_safe(text) && payload(text).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{OPENING}{}{CLOSING}", BASE64.encode(text)))
}

/// The text that a header value stands for; `None` if it is wrapped but is not Base64 of UTF-8.
pub fn decode(value: &str) -> Option<Cow<'_, str>> {
    let Some(payload) = payload(value) else { return Some(Cow::Borrowed(value)) };
    String::from_utf8(BASE64.decode(payload).ok()?).ok().map(Cow::Owned)
}

fn payload(value: &str) -> Option<&str> {
    value.strip_prefix(OPENING)?.strip_suffix(CLOSING)
}

/// An argument as a header spells it, before encoding; `None` for a type that has no spelling.
pub fn spell(argument: Value<'_>) -> Option<Cow<'_, str>> {
    let boolean = argument.as_bool().map(|_| argument.raw());
    argument.as_str().or(boolean).map(Cow::Borrowed).or_else(|| Some(argument.as_i64()?.to_string().into()))
}

/// One `x-mcp-header` in a tool's input schema.
pub struct Annotation<'a> {
    pub value: Value<'a>,
    /// The property names that lead to its argument.
    path: Vec<&'a str>,
    pub flaw: Option<Flaw>,
}

/// Why an annotation makes its tool invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NotToken,
    Repeated,
    NotPrimitive,
    Unreachable,
}

impl<'a> Annotation<'a> {
    /// Returns the annotations of a tool definition, in the order written.
    pub fn all_of(tool: Value<'a>) -> Vec<Annotation<'a>> {
        let schema = tool.get("inputSchema").filter(|schema| schema.raw().contains(KEYWORD));
        let Some(schema) = schema else { return Vec::new() };
        let mut names = BTreeSet::new();
        let annotated = subschemas(schema).filter_map(|holder| Some((holder, holder.get(KEYWORD)?)));
        let read = |(holder, value): (Value<'a>, Value<'a>)| {
            let path = property_path(schema, holder).unwrap_or_default();
            let flaw = match value.as_str().filter(|name| is_token(name)) {
                None => Some(Flaw::NotToken),
                Some(_) if path.is_empty() => Some(Flaw::Unreachable),
                Some(name) if !names.insert(name.to_ascii_lowercase()) => Some(Flaw::Repeated),
                Some(_) => holder.get("type").is_some_and(is_unfit_type).then_some(Flaw::NotPrimitive),
            };
            Annotation { value, path, flaw }
        };
        annotated.take(MAX_ANNOTATIONS).map(read).collect()
    }

    pub fn header_name(&self) -> String {
        format!("{}{}", header::PARAM_PREFIX, self.value.as_str().unwrap_or_default())
    }

    /// The name of the argument that it mirrors.
    pub fn property(&self) -> Option<&'a str> {
        self.path.last().copied()
    }

    /// The argument to mirror, unless it is absent or null.
    pub fn argument<'b>(&self, arguments: Option<Value<'b>>) -> Option<Value<'b>> {
        arguments?.path(&self.path).filter(|argument| !argument.is_null())
    }
}

/// The property names that lead from `schema` to `inner`, if `properties` alone leads there.
fn property_path<'a>(mut schema: Value<'a>, inner: Value<'a>) -> Option<Vec<&'a str>> {
    let mut path = Vec::new();
    while schema.id() != inner.id() {
        let mut properties = schema.get("properties")?.members();
        let (name, property) = properties.find(|(_, property)| property.span().contains(&inner.span().start))?;
        path.push(name);
        schema = property;
    }
    Some(path)
}

/// The specification does not say if `null` may stand beside a primitive type, so that passes.
fn is_unfit_type(declared: Value) -> bool {
    let is_banned = |name: Value| matches!(name.as_str(), Some("number" | "object" | "array"));
    declared.as_str() == Some("null") || is_banned(declared) || declared.items().any(is_banned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{decode, encode, is_header_safe};

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_text_survives_a_header(text in r"(=\?base64\?)?[a= \t\né]{0,6}(\?=)?") {
            let value = encode(&text);
            prop_assert!(is_header_safe(&value));
            let decoded = decode(&value);
            prop_assert_eq!(decoded.as_deref(), Some(text.as_str()));
        }
    }

    #[test]
    fn only_exact_markers_and_padding_decode() {
        assert_eq!(decode("=?BASE64?YQ==?=").as_deref(), Some("=?BASE64?YQ==?="));
        assert_eq!(decode("=?base64?YQ==?=").as_deref(), Some("a"));
        assert_eq!(decode("=?base64?YQ?="), None);
    }
}
