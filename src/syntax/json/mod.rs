//! The wire's JSON parser.
//!
//! `serde_json` refuses lone surrogates and deep nesting, which real peers send, and drops
//! duplicate keys. This one accepts all of RFC 8259, never recurses, and keeps every position.

mod compare;
mod names;
mod parse;
pub mod strings;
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
    /// A string that has escapes, or an object that may repeat a name.
    is_irregular: bool,
    /// For a key, its [`names::tag`]. For an object, the [`names::bit`] of each of its keys.
    tag: u16,
    start: u32,
    end: u32,
    /// The node that follows its last descendant.
    after: u32,
}

/// A JSON text and the index of its values.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    nodes: Vec<Node>,
    /// The node of each string that has escapes, in order, and its meaning once that is asked for.
    unescaped: Vec<(u32, OnceCell<Box<str>>)>,
    depth: usize,
    may_repeat_names: bool,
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

    /// If not, every object in it is small and has each name once.
    pub fn may_repeat_names(&self) -> bool {
        self.may_repeat_names
    }

    /// Bytes held, for tables that are bounded by size.
    pub fn weight(&self) -> usize {
        self.text.len() + self.nodes.len() * size_of::<Node>()
    }
}
