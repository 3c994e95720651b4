//! What the user asks to have redacted as well.

use regex::bytes::Regex;
use serde_json_path::JsonPath;

use super::edits::Edits;
use super::escapes;
use super::store::{SecretStore, Trust};
use crate::capture::record::{FrameKind, Header, HeadersKnown, Request};
use crate::protocol::names::header;
use crate::syntax::json::{Document, Kind, Value};

/// Paths do not reach below this many levels.
const DEEPEST: usize = 128;
const MIRRORS: &str = "mcp-param-";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Names of headers.
    pub headers: Vec<String>,
    /// Applied to each message, and to any other JSON body.
    pub paths: Vec<JsonPath>,
    /// What the first group matches is the secret, or else the whole match.
    pub patterns: Vec<Regex>,
    /// Replace nothing.
    pub keep_secrets: bool,
}

impl Options {
    /// A header that mirrors the body comes before it, too soon to know whether a path selects its
    /// value. So it is left out and marked unknown, and rules do not compare it.
    pub(super) fn withhold_mirrors(&self, request: &mut Request) {
        if self.paths.is_empty() && self.headers.is_empty() {
            return;
        }
        let reaches_name =
            || self.paths.iter().any(|path| ["name", "uri"].iter().any(|name| path.to_string().contains(name)));
        let is_listed = |sent: &Header| self.headers.iter().any(|listed| listed.eq_ignore_ascii_case(&sent.name));
        let is_withheld = |sent: &mut Header| match sent.name.to_ascii_lowercase() {
            name if name.starts_with(MIRRORS) => !self.paths.is_empty() || is_listed(sent),
            name => name.eq_ignore_ascii_case(header::NAME) && (is_listed(sent) || reaches_name()),
        };
        for Header { name, .. } in request.headers.extract_if(.., is_withheld) {
            match &mut request.headers_known {
                HeadersKnown::All => request.headers_known = HeadersKnown::Except(vec![name.into()]),
                HeadersKnown::Except(unknown) => unknown.push(name.into()),
                HeadersKnown::Only(known) => {
                    known.retain(|known| !HeadersKnown::Only(vec![known.clone()]).covers(&name))
                }
            }
        }
    }

    pub(super) fn find_patterns(&self, bytes: &[u8], store: &mut SecretStore, edits: &mut Edits) {
        if self.patterns.is_empty() {
            return;
        }
        let mut find = |bytes: &[u8], edits: &mut Edits| {
            let matches = self.patterns.iter().flat_map(|pattern| pattern.captures_iter(bytes));
            for found in matches.filter_map(|found| found.get(1).or(found.get(0))).filter(|found| !found.is_empty()) {
                edits.push(
                    found.range(),
                    store.hide(&String::from_utf8_lossy(found.as_bytes()), "pattern", Trust::Certain),
                );
            }
        };
        find(bytes, edits);
        escapes::within_wrappers(bytes, edits, find);
    }

    /// In JSON a pattern is matched within each string, so that it cannot eat a quote or a brace.
    pub(super) fn find_in_frame(&self, bytes: &[u8], kind: FrameKind, store: &mut SecretStore, edits: &mut Edits) {
        if self.paths.is_empty() && self.patterns.is_empty() {
            return;
        }
        let Ok(document) = Document::parse(json_of(bytes, kind)) else {
            return self.find_patterns(bytes, store, edits);
        };
        let root = document.root();
        for message in std::iter::once(root).chain(root.items()).filter(|_| !self.paths.is_empty()) {
            let copy = to_serde(message, DEEPEST);
            for found in self.paths.iter().flat_map(|path| path.query_located(&copy)) {
                let selected = message.resolve(&found.location().to_json_pointer());
                selected.into_iter().for_each(|value| hide_within(value, store, edits));
            }
        }
        for (string, text) in root.descendants().filter_map(|value| Some((value, value.as_str()?))) {
            let mut inner = Edits::default();
            self.find_patterns(text.as_bytes(), store, &mut inner);
            if let Some(edited) = inner.edited(text) {
                edits.push(string.span(), serde_json::Value::from(edited).to_string());
            }
        }
    }
}

/// The frame's JSON at the same offsets: an event's other fields and any stray bytes are masked.
pub(super) fn json_of(bytes: &[u8], kind: FrameKind) -> String {
    let mut text = String::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let data = if kind == FrameKind::Event { line.strip_prefix(b"data:").unwrap_or_default() } else { line };
        text.extend(std::iter::repeat_n(' ', line.len() - data.len()));
        for chunk in data.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|_| '?'));
        }
    }
    text
}

fn to_serde(value: Value, depth: usize) -> serde_json::Value {
    match (value.kind(), depth.checked_sub(1)) {
        (Kind::Array, Some(depth)) => value.items().map(|item| to_serde(item, depth)).collect(),
        (Kind::Object, Some(depth)) => value.members().map(|(name, member)| (name, to_serde(member, depth))).collect(),
        (Kind::Array | Kind::Object, None) => serde_json::Value::Null,
        (Kind::String, _) => value.as_str().into(),
        _ => serde_json::from_str(value.raw()).unwrap_or_default(),
    }
}

/// Every string and number in the value. Names and structure stay, for the rules.
fn hide_within(value: Value, store: &mut SecretStore, edits: &mut Edits) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        pending.extend(value.items().chain(value.members().map(|(_, member)| member)));
        if matches!(value.kind(), Kind::String | Kind::Number) {
            let pseudonym = store.hide(value.as_str().unwrap_or(value.raw()), "path", Trust::Certain);
            edits.push(value.span(), serde_json::Value::from(pseudonym).to_string());
        }
    }
}
