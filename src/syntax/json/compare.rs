//! Meaning rather than spelling: equality, and conversion for libraries that take `serde_json`.

use std::collections::BTreeMap;

use super::{Kind, Value};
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
