//! Meaning rather than spelling: equality, and conversion for libraries that take `serde_json`.

use std::collections::BTreeMap;

use super::{Document, Kind, Value, strings};
use crate::syntax::equal::same_bytes;

impl Value<'_> {
    /// Equal whatever the member order, spacing, escapes and spelling of numbers.
    pub fn same_as(self, other: Value<'_>) -> bool {
        if self.raw() == other.raw() || self.differs_only_in_spacing(other) {
            return true;
        }
        let mut pairs = vec![(self, other)];
        while let Some((a, b)) = pairs.pop() {
            let same = match (a.kind(), b.kind()) {
                (Kind::Array, Kind::Array) => {
                    pairs.extend(a.items().zip(b.items()));
                    a.items().count() == b.items().count()
                }
                (Kind::Object, Kind::Object) => {
                    let a: BTreeMap<_, _> = a.members().collect();
                    let b: BTreeMap<_, _> = b.members().collect();
                    pairs.extend(a.values().copied().zip(b.values().copied()));
                    a.keys().eq(b.keys())
                }
                (Kind::String, Kind::String) => a.as_str() == b.as_str(),
                (Kind::Number, Kind::Number) => match (a.as_i64(), b.as_i64()) {
                    (Some(a), Some(b)) => a == b,
                    _ => a.as_f64() == b.as_f64(),
                },
                _ => a.raw() == b.raw(),
            };
            if !same {
                return false;
            }
        }
        true
    }

    /// Returns true if it is a string that holds JSON which is [the same as](Self::same_as) `value`.
    pub fn holds_json_of(self, value: Value<'_>) -> bool {
        let parsed = || Document::parse(self.as_str()?.to_owned()).ok();
        self.plainly_holds(value) || parsed().is_some_and(|copy| copy.root().same_as(value))
    }

    /// Finds `value` as it is spelled, perhaps indented, without unescaping or parsing anything.
    pub(super) fn plainly_holds(self, value: Value<'_>) -> bool {
        let ([b'"', held @ .., b'"'], wanted) = (self.bytes(), value.bytes()) else { return false };
        let (mut held, mut at, mut is_in_string) = (held, 0, false);
        let is_mark = |at: usize| wanted.get(at).is_none_or(|byte| b"{}[],:".contains(byte));
        loop {
            let (same, quotes) = strings::follow_quoted(&wanted[at..], held);
            (at, is_in_string) = (at + same, is_in_string ^ (quotes % 2 == 1));
            let is_between_tokens = || !is_in_string && (is_mark(at.wrapping_sub(1)) || is_mark(at));
            (held, at) = match (&held[same + quotes..], &wanted[at..]) {
                ([b' ', rest @ ..] | [b'\\', b'n' | b'r' | b't', rest @ ..], _) if is_between_tokens() => {
                    (rest.trim_ascii_start(), at)
                }
                ([b'\\', b'\\', b'\\', sent, rest @ ..], [b'\\', letter @ (b'"' | b'\\'), ..]) if sent == letter => {
                    (rest, at + 2)
                }
                ([b'\\', b'\\', rest @ ..], [b'\\', b'/' | b'a'..=b'z', ..]) => (rest, at + 1),
                (held, wanted) => return held.is_empty() && wanted.is_empty(),
            };
        }
    }

    fn differs_only_in_spacing(self, other: Value<'_>) -> bool {
        self.descendants().zip(other.descendants()).all(|(a, b)| match a.kind() {
            Kind::Array | Kind::Object => a.kind() == b.kind() && a.size() == b.size(),
            _ => same_bytes(a.bytes(), b.bytes()),
        })
    }

    /// `None` where `serde_json` cannot hold the value: past its nesting limit of 128, a lone
    /// surrogate, or a number beyond a float's range.
    pub fn to_serde(self) -> Option<serde_json::Value> {
        serde_json::from_str(self.raw()).ok()
    }
}
