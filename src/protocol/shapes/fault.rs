//! What a walk finds, and the words for it.

use std::fmt;

use super::table::{Field, Presence, Shape};
use crate::protocol::Revisions;
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::{nearest, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    Missing,
    Misspelled,
    Null,
    Type,
    Value,
    Range,
    TooMany,
    ContentType,
    InputRequest,
    InputKeyRepeated,
    InputSchema,
    OutputSchema,
    FormNotFlat,
    Base64,
    Uri,
    UriTemplate,
    IconSource,
    MimeType,
    Timestamp,
    TraceContext,
    MetaKey,
    MetaPrefixOrder,
    ExtensionId,
}

#[derive(Clone, Copy, Default)]
pub struct Mistakes(u32);

impl Mistakes {
    pub fn add(&mut self, mistake: Mistake) {
        self.0 |= 1 << mistake as u32;
    }

    pub fn contains(self, mistake: Mistake) -> bool {
        self.0 & 1 << mistake as u32 != 0
    }
}

/// How firmly the specification stands behind a fault, firmest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    Firm,
    /// The specification forbids it, but peers commonly accept it.
    Doubtful,
    /// The specification describes it, but does not require it.
    Informal,
}

pub struct Fault<'a> {
    pub mistake: Mistake,
    pub confidence: Confidence,
    pub at: Value<'a>,
    /// The revisions, among those of the message, in which this member exists.
    pub revisions: Revisions,
    /// The member of the tables that is at fault; it holds no wire text.
    pub topic: String,
    pub message: String,
}

/// Where in the tables a value stands.
#[derive(Clone, Copy)]
pub struct Place {
    pub owner: &'static str,
    pub field: &'static Field,
    /// An item or entry of the member, rather than the member itself.
    pub is_inside: bool,
    pub revisions: Revisions,
}

impl Place {
    pub fn inside(self) -> Place {
        Place { is_inside: true, ..self }
    }

    pub fn narrowed(self, revisions: Revisions) -> Place {
        Place { revisions: self.revisions.and(revisions), ..self }
    }

    pub fn may_be_absent(self) -> bool {
        !self.is_inside && self.field.presence == Presence::Optional
    }

    pub fn blame(self, general: Mistake) -> Mistake {
        self.field.blame.unwrap_or(general)
    }

    pub fn topic(self) -> String {
        format!("{}: {}", self.owner, self.field.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = if self.is_inside { "each value of " } else { "" };
        write!(f, "{each}`{}` in {}", self.field.name, self.owner)
    }
}

/// Describes a shape, as in "must be a string or an integer".
pub fn expected(shape: &Shape, revisions: Revisions) -> String {
    match shape {
        Shape::Any => "any value".into(),
        Shape::Null => "null".into(),
        Shape::Bool => "a boolean".into(),
        Shape::Number | Shape::Fraction => "a number".into(),
        Shape::Integer | Shape::Count => "an integer".into(),
        Shape::Text | Shape::Formatted(_) => "a string".into(),
        Shape::Word(words) => one_of(words.iter().copied()),
        Shape::List(_) | Shape::Suggestions(_) => "an array".into(),
        Shape::Either(shapes) => listed(shapes.iter().map(|shape| expected(shape, revisions)).collect()),
        Shape::ChangesAfter(last, before, _) if revisions.within(Revisions::until(*last)) => {
            expected(before, revisions)
        }
        Shape::ChangesAfter(_, _, after) => expected(after, revisions),
        Shape::Object | Shape::Map(..) | Shape::Record(_) | Shape::Meta(_) | Shape::Tagged(_) | Shape::Forms(..) => {
            "an object".into()
        }
    }
}

/// Describes a value, as in "not the number `1.5`".
pub fn found(value: Value) -> String {
    match (value.kind(), value.as_str()) {
        (_, Some("")) => "an empty string".into(),
        (_, Some(text)) => format!("the string {}", quote(text)),
        (Kind::Number, _) => format!("the number {}", quote(value.raw())),
        (kind, _) => kind.described().into(),
    }
}

pub fn one_of<'a>(words: impl Iterator<Item = &'a str>) -> String {
    listed(words.map(|word| format!("`{word}`")).collect())
}

fn listed(mut phrases: Vec<String>) -> String {
    let last = phrases.pop().unwrap_or_default();
    if phrases.is_empty() { last } else { format!("{} or {last}", phrases.join(", ")) }
}

/// The end of a message about `value`, which is none of `words`.
pub fn suggestion<'a>(value: Value, words: impl Iterator<Item = &'a str> + Clone) -> String {
    const SHORTEST_STEM: usize = 4;
    let Some(sent) = value.as_str() else { return String::new() };
    let cut_short = || words.clone().find(|word| sent.len() >= SHORTEST_STEM && word.starts_with(sent));
    nearest(sent, words.clone()).or_else(cut_short).map_or_else(String::new, |word| format!("; did you mean `{word}`?"))
}

/// Returns true if two names differ at most in case and separators.
#[inline]
pub fn same_letters(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
    }
    let differ = |(a, b): (u8, u8)| a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && !a.eq_ignore_ascii_case(&b);
    !one.bytes().next().zip(other.bytes().next()).is_some_and(differ) && letters(one).eq(letters(other))
}

/// Returns true if a member called `sent` was probably meant to be `wanted`.
pub fn resembles(sent: &str, wanted: &'static str) -> bool {
    /// What neighbouring APIs and other revisions call the same thing.
    const MIX_UPS: &[(&str, &str)] = &[
        ("url", "uri"),
        ("uri", "url"),
        ("url", "src"),
        ("uri", "uriTemplate"),
        ("parameters", "inputSchema"),
        ("schema", "inputSchema"),
        ("schema", "requestedSchema"),
        ("mediaType", "mimeType"),
        ("ttl", "ttlMs"),
        ("ttlMs", "ttl"),
        ("id", "requestId"),
        ("id", "taskId"),
        ("message", "data"),
        ("data", "blob"),
    ];
    MIX_UPS.contains(&(sent, wanted)) || nearest(sent, [wanted]).is_some()
}
