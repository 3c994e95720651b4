use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::Range;

use super::{Document, Kind, Node, NodeId, parse};

/// One value of a [`Document`]. Accessors of the wrong kind give `None` or nothing.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a Document,
    index: u32,
}

impl<'a> Value<'a> {
    pub(super) fn new(document: &'a Document, index: u32) -> Self {
        Value { document, index }
    }

    fn node(self) -> Node {
        self.document.nodes[self.index as usize]
    }

    /// The index just past this value's descendants.
    fn after(self) -> u32 {
        let node = self.node();
        match node.kind {
            Kind::Array | Kind::Object => node.link,
            _ => self.index + 1,
        }
    }

    pub fn id(self) -> NodeId {
        NodeId(self.index)
    }

    pub fn document(self) -> &'a Document {
        self.document
    }

    pub fn kind(self) -> Kind {
        self.node().kind
    }

    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    pub fn is_array(self) -> bool {
        self.kind() == Kind::Array
    }

    /// Where the value lies in the document's text.
    pub fn span(self) -> Range<usize> {
        let node = self.node();
        node.start as usize..node.end as usize
    }

    /// The value exactly as it was sent.
    pub fn raw(self) -> &'a str {
        &self.document.text[self.span()]
    }

    pub fn as_str(self) -> Option<&'a str> {
        let node = self.node();
        if node.kind != Kind::String {
            return None;
        }
        let inside = &self.document.text[node.start as usize + 1..node.end as usize - 1];
        Some(match node.link.checked_sub(1) {
            Some(slot) => self.document.unescaped[slot as usize].get_or_init(|| parse::unescape(inside).into()),
            None => inside,
        })
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.raw() == "true")
    }

    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.raw().parse().ok())?
    }

    /// Whole in value, as JSON Schema has it: `42.0` and `4.2e1` count, and so does any length.
    pub fn is_integer(self) -> bool {
        self.kind() == Kind::Number
            && (!self.raw().contains(['.', 'e', 'E']) || self.as_f64().is_some_and(|n| n.fract() == 0.0))
    }

    /// The exact value of a whole number that fits.
    pub fn as_i64(self) -> Option<i64> {
        const EXACT_IN_A_FLOAT: f64 = (1u64 << 53) as f64;
        if self.kind() != Kind::Number {
            return None;
        }
        let spelled_as_float = || self.as_f64().filter(|n| n.fract() == 0.0 && n.abs() <= EXACT_IN_A_FLOAT);
        self.raw().parse().ok().or_else(|| spelled_as_float().map(|n| n as i64))
    }

    fn children(self, of: Kind) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        let end = if self.kind() == of { self.after() } else { 0 };
        let at = move |index: u32| (index < end).then(|| Value::new(self.document, index));
        std::iter::successors(at(self.index + 1), move |child| at(child.after()))
    }

    pub fn items(self) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        self.children(Kind::Array)
    }

    /// In the order sent, duplicates included.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone + use<'a> {
        self.children(Kind::Object)
            .step_by(2)
            .map(|key| (key.as_str().unwrap_or_default(), Value::new(key.document, key.index + 1)))
    }

    /// Of duplicates the last wins, as in JavaScript and Python.
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.members().filter(|(key, _)| *key == name).last().map(|(_, value)| value)
    }

    pub fn get_str(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str()
    }

    pub fn path(self, names: &[&str]) -> Option<Value<'a>> {
        names.iter().try_fold(self, |value, name| value.get(name))
    }

    /// The name of a value that came from [`Value::get`] or [`Value::members`].
    pub fn key(self) -> Value<'a> {
        Value::new(self.document, self.index.saturating_sub(1))
    }

    /// This value and every key and value inside it, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        (self.index..self.after()).map(move |index| Value::new(self.document, index))
    }

    /// The second and later uses of a name in this object.
    pub fn repeated_members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let mut seen = BTreeSet::new();
        self.members().filter(move |(name, _)| !seen.insert(*name))
    }

    /// The RFC 6901 pointer from the document's root; a key gets its member's. Past 1 KiB it
    /// names an ancestor.
    pub fn pointer(self) -> String {
        const LONGEST: usize = 1024;
        let holds = |value: &Value| self.index < value.after();
        let mut pointer = String::new();
        let mut at = self.document.root();
        while at.index < self.index && pointer.len() < LONGEST {
            if let Some((name, member)) = at.members().find(|(_, value)| holds(value)) {
                if name.len() > LONGEST {
                    break;
                }
                let _ = write!(pointer, "/{}", name.replace('~', "~0").replace('/', "~1"));
                at = member;
            } else if let Some((ordinal, item)) = at.items().enumerate().find(|(_, value)| holds(value)) {
                let _ = write!(pointer, "/{ordinal}");
                at = item;
            } else {
                break;
            }
        }
        pointer
    }

    /// Follows an RFC 6901 pointer from this value.
    pub fn resolve(self, pointer: &str) -> Option<Value<'a>> {
        pointer.split('/').skip(1).try_fold(self, |value, step| match value.kind() {
            Kind::Array => value.items().nth(step.parse().ok()?),
            _ => value.get(&step.replace("~1", "/").replace("~0", "~")),
        })
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}
