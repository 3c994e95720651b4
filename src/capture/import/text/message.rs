//! A JSON-RPC message that was found in text, whole or shortened.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::literal::Literal;
use crate::capture::correlation::Correlation;
use crate::capture::record::MAX_FRAME_BYTES;
use crate::protocol::methods::Method;
use crate::protocol::results;
use crate::syntax::json::{Document, Value};
use crate::syntax::pattern::compile;

/// What logs put in place of the middle or the end of a long text.
const CUTS: [&str; 3] = [" chars truncated]", "[truncated]", " more characters"];
/// The members whose strings have a form that rules judge.
const FORMAL: [&str; 13] = [
    "blob",
    "uri",
    "uriTemplate",
    "src",
    "url",
    "mimeType",
    "protocolVersion",
    "method",
    "id",
    "issuer",
    "resource",
    "authorization_servers",
    "jwks_uri",
];
/// The members in which dots may be just what was sent.
const FREE: [&str; 7] = ["description", "text", "message", "title", "instructions", "reason", "pattern"];
const SAMPLES: [&str; 5] = ["default", "example", "examples", "enum", "const"];
/// Parameters of `initialize` in other protocols.
const FOREIGN_OPENING: [&str; 4] = ["processId", "rootUri", "rootPath", "clientCapabilities"];

static ID: LazyLock<Regex> = LazyLock::new(|| compile(r#""id" *: *(-?[0-9]{1,18}|"[[:word:]:-]{1,64}")"#));
static METHOD: LazyLock<Regex> = LazyLock::new(|| compile(r#""method" *: *"([[:word:]/]{1,64})""#));

#[derive(Clone, Default)]
pub struct Message {
    pub line: u64,
    /// `None` if it was shortened.
    pub text: Option<String>,
    pub size: usize,
    pub method: Option<String>,
    /// As [`Correlation`] spells it.
    pub id: Option<String>,
    /// The request that it cancels.
    pub cancelled: Option<String>,
    /// The progress token that it offers or uses.
    pub token: Option<String>,
    /// The method that a result's members suggest.
    pub shape: Option<&'static str>,
    pub is_error: bool,
    /// It calls a method that MCP does not have.
    pub is_foreign: bool,
}

/// Returns the value if nothing was left out of it, and otherwise what there is of its text.
pub fn parse(literal: Literal) -> Result<Document, String> {
    if !literal.is_whole || literal.text.len() > MAX_FRAME_BYTES {
        return Err(literal.text);
    }
    let document = Document::parse(literal.text).map_err(|error| error.text)?;
    let may_have_placeholder = ["...", "…", "\"<", "\"$"].iter().any(|sign| document.text().contains(sign));
    if is_cut(&document) || may_have_placeholder && has_placeholder(document.root()) {
        Err(document.text().to_owned())
    } else {
        Ok(document)
    }
}

pub fn has_cut(text: &str) -> bool {
    count_cuts(text) > 0
}

fn count_cuts(text: &str) -> usize {
    let is_mark = |at: usize, cut: &str| {
        let before = text[..at].trim_end_matches(|c: char| c.is_ascii_digit());
        match cut {
            " chars truncated]" => before.len() < at,
            _ => before.trim_end().ends_with("..."),
        }
    };
    let marks = |cut: &str| memchr::memmem::find_iter(text.as_bytes(), cut).filter(|at| is_mark(*at, cut)).count();
    CUTS.into_iter().map(marks).sum()
}

/// A description may quote the mark with which its tool shortens output. Only a mark with dots on both sides may have
/// joined two strings into one.
fn is_cut(document: &Document) -> bool {
    let cuts = count_cuts(document.text());
    let quoted = || {
        let descriptions = document.root().descendants().filter_map(|object| object.get_str("description"));
        descriptions.filter(|text| !text.contains("truncated]...")).map(count_cuts).sum::<usize>()
    };
    cuts > 0 && cuts > quoted()
}

/// Returns true if a person, or a shell variable, stands in for part of `text`.
pub fn is_placeholder(text: &str) -> bool {
    let is_bracketed = text.split_once('<').is_some_and(|(_, rest)| rest.contains('>'));
    let is_variable = text.split(' ').any(|word| word.starts_with('$')) || text.contains("${");
    text.contains("...") || text.contains('…') || is_bracketed || is_variable
}

fn has_placeholder(root: Value) -> bool {
    let is_dots = |text: &str| text.starts_with("...") && text.trim_matches('.').is_empty() || text == "…";
    // A sample value in a schema is the server's own, whatever its members are called.
    let mut sample_end = 0;
    let mut samples = BTreeMap::new();
    root.descendants().any(|object| {
        sample_end = samples.remove(&object.span().start).map_or(sample_end, |end: usize| end.max(sample_end));
        if object.span().start < sample_end {
            return false;
        }
        let own = object
            .members()
            .filter(|(name, member)| SAMPLES.contains(name) && (member.is_object() || member.is_array()));
        samples.extend(own.map(|(_, sample)| (sample.span().start, sample.span().end)));
        object.members().any(|(name, member)| {
            let mut texts = member.items().chain([member]).filter_map(Value::as_str);
            let is_formal = FORMAL.contains(&name)
                || name.ends_with("_endpoint")
                || name == "data" && object.get("mimeType").is_some();
            let is_elided = |text: &str| is_dots(text) || member.is_array() && text.starts_with("...");
            name.starts_with("...")
                || name == "…"
                || !FREE.contains(&name)
                    && !SAMPLES.contains(&name)
                    && texts.any(|text| is_elided(text) || is_formal && is_placeholder(text))
        })
    })
}

impl Message {
    pub fn of(literal: Literal) -> Message {
        let line = literal.line;
        match parse(literal) {
            Ok(document) => Message::whole(document.root(), line),
            Err(text) => Message::shortened(&text, line),
        }
    }

    pub fn whole(value: Value, line: u64) -> Message {
        let Correlation { method, id, token, .. } = Correlation::of(value);
        let has_parameter = |name: &&str| value.path(&["params", name]).is_some();
        let is_foreign = method.as_deref().is_some_and(|name| {
            Method::named(name).is_none() || name == "initialize" && FOREIGN_OPENING.iter().any(has_parameter)
        });
        Message {
            line,
            text: Some(value.raw().to_owned()),
            size: value.raw().len(),
            method,
            id,
            cancelled: Correlation::normalized(value, &["params", "requestId"]),
            token,
            shape: value.get("result").and_then(results::method_of),
            is_error: value.get("error").is_some(),
            is_foreign,
        }
    }

    /// The id and the method may be left before the first nested value, or after the last.
    pub fn shortened(text: &str, line: u64) -> Message {
        let inside = text.trim().strip_prefix('{').unwrap_or_default();
        let before = inside.split(['{', '[']).next().unwrap_or_default();
        let after = inside.rsplit_once('}').and_then(|(inside, _)| inside.rsplit(['}', ']', '{']).next());
        let find = |wanted: &Regex| {
            let found = wanted.captures(before).or_else(|| wanted.captures(after?))?;
            Some(found.get(1)?.as_str().trim_end_matches('"').to_owned())
        };
        let method = find(&METHOD);
        let is_foreign = method.as_deref().is_some_and(|name| Method::named(name).is_none());
        Message { line, size: text.len(), method, id: find(&ID), is_foreign, ..Message::default() }
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub fn is_request(&self) -> bool {
        self.method.is_some() && self.id.is_some()
    }

    /// Returns true if it has a method or a result of MCP's.
    pub fn is_mcp(&self) -> bool {
        self.method.is_some() && !self.is_foreign || self.shape.is_some()
    }
}
