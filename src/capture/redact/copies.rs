//! Finds the copies of known secrets in a message, but not where a change would alter what the message means.

use std::ops::Range;

use super::custom::json_of;
use super::edits::Edits;
use super::store::SecretStore;
use super::values;
use crate::capture::record::{FrameKind, Header};
use crate::protocol::names::header;
use crate::syntax::json::{Document, Value};

/// Rules compare these with earlier messages, which were recorded before the value was known to be a secret.
const COMPARED: [&[&str]; 18] = [
    &["id"],
    &["method"],
    &["params", "name"],
    &["params", "uri"],
    &["params", "cursor"],
    &["params", "taskId"],
    &["params", "requestId"],
    &["params", "requestState"],
    &["params", "progressToken"],
    &["params", "_meta", "progressToken"],
    &["result", "tools"],
    &["result", "prompts"],
    &["result", "resources"],
    &["result", "resourceTemplates"],
    &["result", "nextCursor"],
    &["result", "requestState"],
    &["result", "taskId"],
    &["result", "task", "taskId"],
];
/// What has a `name` that rules read, or lists such things.
const NAMED: [&[&str]; 8] = [
    &["params"],
    &["params", "ref"],
    &["params", "argument"],
    &["params", "clientInfo"],
    &["params", "tools"],
    &["result", "serverInfo"],
    &["result", "tools"],
    &["result", "prompts"],
];
/// Members that define the conversation's own words, at any depth.
const DEFINITIONS: [&str; 5] = ["inputSchema", "outputSchema", "requestedSchema", "method", "taskId"];
const LONGEST_NAME: usize = 256;

/// The secrets from settings, headers and URLs.
pub fn of_learned(bytes: &[u8], kind: FrameKind, store: &SecretStore, edits: &mut Edits) {
    let mut copies = Edits::default();
    store.find_learned(bytes, &mut copies);
    keep_words(bytes, kind, &mut copies);
    edits.append(copies);
}

/// The values that earlier members held.
pub fn of_members(bytes: &[u8], kind: FrameKind, store: &SecretStore, edits: &mut Edits) {
    let mut copies = Edits::default();
    store.member_values.find(bytes, &mut copies);
    if copies.is_empty() {
        return;
    }
    let compared = spans_in(bytes, kind, |message| COMPARED.iter().filter_map(|path| message.path(path)).collect());
    copies.retain(|copy| !covers(&compared, copy));
    keep_words(bytes, kind, &mut copies);
    edits.append(copies);
}

/// Returns true if the header repeats a name, which keeps its words in the message too.
pub fn mirrors_name(Header { name, value }: &Header) -> bool {
    name.eq_ignore_ascii_case(header::METHOD) || name.eq_ignore_ascii_case(header::NAME) && !value.contains(':')
}

/// In a name or a schema, a secret that reads like a word is just that word.
fn keep_words(bytes: &[u8], kind: FrameKind, copies: &mut Edits) {
    let is_word = |copy: &Range<usize>| values::is_wordlike(&bytes[copy.clone()]);
    if copies.spans().any(|copy| is_word(&copy)) {
        let kept = spans_in(bytes, kind, names_and_schemas);
        copies.retain(|copy| !(is_word(copy) && (covers(&kept, copy) || is_in_member_name(&bytes[copy.end..]))));
    }
}

fn names_and_schemas(message: Value<'_>) -> Vec<Value<'_>> {
    let named = NAMED.iter().filter_map(|path| message.path(path)).flat_map(|one| one.items().chain([one]));
    let named = named.flat_map(|one| one.get("arguments").into_iter().flat_map(Value::items).chain([one]));
    let members = message.descendants().flat_map(Value::members);
    let definitions = members.filter(|(name, _)| DEFINITIONS.contains(name)).map(|(_, value)| value);
    named.filter_map(|one| one.get("name")).chain(definitions).collect()
}

/// The outermost spans of what `select` gives for each message, in order.
fn spans_in(bytes: &[u8], kind: FrameKind, select: fn(Value<'_>) -> Vec<Value<'_>>) -> Vec<Range<usize>> {
    let Ok(document) = Document::parse(json_of(bytes, kind)) else { return Vec::new() };
    let messages = std::iter::once(document.root()).chain(document.root().items());
    let mut spans = Vec::from_iter(messages.flat_map(select).map(|value| value.span()));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| later.end <= earlier.end);
    spans
}

fn covers(spans: &[Range<usize>], copy: &Range<usize>) -> bool {
    spans[..spans.partition_point(|span| span.start <= copy.start)].last().is_some_and(|span| copy.start < span.end)
}

/// Returns true if a colon follows the end of the string, at any depth of escapes.
fn is_in_member_name(after: &[u8]) -> bool {
    let Some(stop) = after.iter().take(LONGEST_NAME).position(|byte| b"\"\\".contains(byte)) else { return false };
    let after = &after[stop..];
    let after = &after[after.iter().take_while(|byte| **byte == b'\\').count()..];
    let rest = after.strip_prefix(b"\"").or(after.strip_prefix(b"u0022"));
    rest.is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"))
}
