//! Measures text and JSON in the units that hosts count.

use serde::Deserialize;

use crate::syntax::json::Value;

#[derive(Clone, Copy, Debug, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Unit {
    Bytes,
    /// UTF-16 code units, as in JavaScript.
    Characters,
}

impl Unit {
    pub fn of_text(self, text: &str) -> usize {
        match self {
            Unit::Characters if !text.is_ascii() => text.encode_utf16().count(),
            _ => text.len(),
        }
    }

    /// The size that `value` has once a host has written it again, without spaces or needless escapes.
    pub fn of_json(self, value: Value) -> usize {
        let of_node = |node: Value| match node.as_str() {
            Some(text) => self.of_text(text) + 2 + text.bytes().filter(|byte| b"\"\\\n\r\t".contains(byte)).count(),
            None if node.is_object() || node.is_array() => 1 + usize::from(node.descendants().nth(1).is_none()),
            None => node.raw().len(),
        };
        // A comma, a colon or a closing bracket follows every node but the outermost.
        value.descendants().map(|node| of_node(node) + 1).sum::<usize>() - 1
    }
}
