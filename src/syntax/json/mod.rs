//! The wire's JSON parser.
//!
//! `serde_json` refuses lone surrogates and deep nesting, which real peers send, and drops
//! duplicate keys. This one accepts all of RFC 8259, never recurses, and keeps every position.

mod compare;
mod parse;
#[cfg(test)]
mod tests;
mod value;

use std::cell::OnceCell;

pub use parse::{Problem, SyntaxError};
pub use value::Value;

/// Keys and values in one document. At 16 bytes each, this bounds a document's index to 32 MiB.
pub const MAX_NODES: usize = 2 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    /// With its article, as in "the id is a boolean".
    pub fn described(self) -> &'static str {
        match self {
            Kind::Null => "null",
            Kind::Bool => "a boolean",
            Kind::Number => "a number",
            Kind::String => "a string",
            Kind::Array => "an array",
            Kind::Object => "an object",
        }
    }
}

/// Names a value of a document without borrowing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(u32);

/// Nodes lie in document order; an object's children alternate between key and value.
#[derive(Clone, Copy, Debug)]
struct Node {
    kind: Kind,
    start: u32,
    end: u32,
    /// For a container, the node after its last descendant. For a string with escapes, one more
    /// than its slot in `unescaped`.
    link: u32,
}

/// A JSON text and the index of its values.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    nodes: Vec<Node>,
    unescaped: Vec<OnceCell<Box<str>>>,
    depth: usize,
}

impl Document {
    /// On failure the error hands the text back.
    pub fn parse(text: String) -> Result<Document, SyntaxError> {
        parse::parse(text)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn root(&self) -> Value<'_> {
        self.value(NodeId(0))
    }

    /// `id` must come from this document.
    pub fn value(&self, id: NodeId) -> Value<'_> {
        Value::new(self, id.0)
    }

    /// How many containers enclose the most deeply nested value.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Bytes held, for tables that are bounded by size.
    pub fn weight(&self) -> usize {
        self.text.len() + self.nodes.len() * size_of::<Node>()
    }
}
