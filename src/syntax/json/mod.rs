//! The wire's JSON parser.
//!
//! `serde_json` refuses lone surrogates and deep nesting, which real peers send, and drops
//! duplicate keys. This one accepts all of RFC 8259, never recurses, and keeps every position.

mod compare;
mod names;
mod parse;
mod patch;
mod read;
pub mod strings;
#[cfg(test)]
mod tests;
mod value;

use std::cell::OnceCell;

pub use names::{Name, NameFilter};
pub use parse::{Problem, SyntaxError};
pub use patch::merge_patch;
pub use read::{Json, unquoted};
pub use value::Value;

/// Keys and values in one document. At 16 bytes each, this bounds a document's index to 32 MiB. A message with more
/// counts as unchecked.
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
    /// Returns the name with its article, as in "the id is a boolean".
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

impl NodeId {
    pub const ROOT: NodeId = NodeId(0);
}

/// Nodes lie in document order; an object's children alternate between key and value.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Node {
    kind: Kind,
    /// A string that has escapes, or an object that may repeat a name or has escapes in one.
    is_irregular: bool,
    /// For a key, its [`names::tag`]. For an object, the [`names::bit`] of each of its keys.
    tag: u16,
    start: u32,
    end: u32,
    /// The node that follows its last descendant.
    after: u32,
}

/// Where the values of one JSON text lie.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    nodes: Vec<Node>,
    depth: u32,
    may_repeat_names: bool,
}

impl Index {
    /// `None` unless `text` is JSON.
    pub fn of(text: &str) -> Option<Index> {
        parse::index(text.as_bytes()).ok()
    }
}

/// The node of a string that has escapes, and its meaning once that is asked for.
type Escaped = (u32, OnceCell<Box<str>>);

/// A JSON text and the index of its values.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    index: Index,
    /// The strings that have escapes, in document order.
    escaped: OnceCell<Vec<Escaped>>,
}

impl Document {
    /// On failure the error hands the text back.
    pub fn parse(text: String) -> Result<Document, SyntaxError> {
        match parse::index(text.as_bytes()) {
            Ok(index) => Ok(Document::indexed(text, index)),
            Err((at, problem)) => Err(SyntaxError { offset: text.floor_char_boundary(at), text, problem }),
        }
    }

    /// `index` must be that of `text`.
    pub fn indexed(text: String, index: Index) -> Document {
        Document { text, index, escaped: OnceCell::new() }
    }

    pub fn into_parts(self) -> (String, Index) {
        (self.text, self.index)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn root(&self) -> Value<'_> {
        self.value(NodeId::ROOT)
    }

    /// `id` must come from this document.
    pub fn value(&self, id: NodeId) -> Value<'_> {
        Value::new(self, id.0)
    }

    /// How many containers enclose the most deeply nested value.
    pub fn depth(&self) -> usize {
        self.index.depth as usize
    }

    /// Returns false only if no object in the document repeats a name.
    pub fn may_repeat_names(&self) -> bool {
        self.index.may_repeat_names
    }

    /// Bytes held, for tables that are bounded by size.
    pub fn weight(&self) -> usize {
        self.text.len() + self.index.nodes.len() * size_of::<Node>()
    }
}
