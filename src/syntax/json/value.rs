//! Read access to the values of a parsed document.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::Range;

use super::{Document, Escaped, Kind, Name, NameFilter, Node, NodeId, names, strings};
use crate::syntax::equal::same_bytes;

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

    #[inline]
    fn node(self) -> &'a Node {
        &self.document.index.nodes[self.index as usize]
    }

    /// The index just past this value's descendants.
    fn after(self) -> u32 {
        self.node().after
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
    #[inline]
    pub fn raw(self) -> &'a str {
        &self.document.text[self.span()]
    }

    /// [`Value::raw`], for what need not be cut at a character.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.document.text.as_bytes()[self.span()]
    }

    #[inline(never)]
    pub fn as_str(self) -> Option<&'a str> {
        match *self.node() {
            Node { kind: Kind::String, is_irregular: false, start, end, .. } => {
                self.document.text.get(start as usize + 1..end as usize - 1)
            }
            Node { kind: Kind::String, .. } => self.unescaped(),
            _ => None,
        }
    }

    #[inline(never)]
    fn unescaped(self) -> Option<&'a str> {
        let escaped = escaped_strings(self.document);
        let (_, meaning) = escaped.get(escaped.partition_point(|(index, _)| *index < self.index))?;
        Some(meaning.get_or_init(|| strings::unescape(&self.raw().as_bytes()[1..])))
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.span().len() == "true".len())
    }

    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.raw().parse().ok())?
    }

    /// Whole in value, as JSON Schema has it: `42.0` and `4.2e1` count, and so does any length.
    pub fn is_integer(self) -> bool {
        self.kind() == Kind::Number
            && (!self.bytes().iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
                || self.as_f64().is_some_and(|n| n.fract() == 0.0))
    }

    /// The exact value of a whole number that fits.
    pub fn as_i64(self) -> Option<i64> {
        const EXACT_IN_A_FLOAT: f64 = (1u64 << 53) as f64;
        if self.kind() != Kind::Number {
            return None;
        }
        // Ids are read from every message, and this few digits cannot overflow.
        let (digits, add) =
            (self.bytes(), |sum: i64, byte: &u8| byte.is_ascii_digit().then(|| 10 * sum + i64::from(byte & 15)));
        if let Some(small) = (digits.len() <= 18).then(|| digits.iter().try_fold(0, add)).flatten() {
            return Some(small);
        }
        let spelled_as_float = || self.as_f64().filter(|n| n.fract() == 0.0 && n.abs() <= EXACT_IN_A_FLOAT);
        self.raw().parse().ok().or_else(|| spelled_as_float().map(|n| n as i64))
    }

    /// Yields an array's items or an object's keys, but nothing unless the value is of the kind `of`.
    #[inline]
    fn children(self, of: Kind) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        let (mut next, end) = (self.index + 1, if self.kind() == of { self.after() } else { 0 });
        std::iter::from_fn(move || {
            let child = (next < end).then(|| Value::new(self.document, next))?;
            next = if of == Kind::Object { child.named() } else { child }.after();
            Some(child)
        })
    }

    /// Yields an object's keys in the order sent, duplicates included.
    #[inline]
    pub fn keys(self) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        self.children(Kind::Object)
    }

    pub fn names(self) -> NameFilter {
        NameFilter::of(self.keys().map(|key| key.node().tag))
    }

    #[inline(never)]
    pub fn has_only(self, names: &[&str]) -> bool {
        self.keys().all(|key| names.iter().any(|name| key.is_plainly(key.node(), name)))
    }

    /// Returns true if this key is `name`.
    #[inline]
    pub fn is(self, name: &Name) -> bool {
        let node = self.node();
        node.tag == name.tag
            && if node.is_irregular { self.spells(&name.text) } else { self.is_plainly(node, &name.text) }
    }

    /// Returns true if the value is a string equal to `text`.
    #[inline]
    pub fn spells(self, text: &str) -> bool {
        match self.node() {
            node @ Node { kind: Kind::String, is_irregular: false, .. } => self.is_plainly(node, text),
            _ => self.as_str() == Some(text),
        }
    }

    /// The value that this key names.
    pub fn named(self) -> Value<'a> {
        Value::new(self.document, self.index + 1)
    }

    #[inline]
    pub fn items(self) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        self.children(Kind::Array)
    }

    /// Yields an object's members in the order sent, duplicates included.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone + use<'a> {
        self.children(Kind::Object).map(|key| (key.as_str().unwrap_or_default(), key.named()))
    }

    /// Returns the member `name`. Of duplicates the last wins, as in JavaScript and Python.
    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let (node, tag) = (self.node(), names::tag(name.as_bytes()));
        if node.kind == Kind::Object && node.tag & names::bit(tag) != 0 { self.find(name, tag) } else { None }
    }

    #[inline(never)]
    fn find(self, name: &str, tag: u16) -> Option<Value<'a>> {
        let (object, mut at) = (self.node(), self.index as usize + 1);
        if object.is_irregular {
            return self.find_last(name);
        }
        let nodes = self.document.index.nodes.get(..object.after as usize)?;
        while let Some([key, value]) = nodes.get(at..at + 2) {
            if key.tag == tag && self.is_plainly(key, name) {
                return Some(Value::new(self.document, at as u32 + 1));
            }
            at = value.after as usize;
        }
        None
    }

    #[cold]
    fn find_last(self, name: &str) -> Option<Value<'a>> {
        let tag = names::tag(name.as_bytes());
        self.keys().filter(|key| key.node().tag == tag && key.spells(name)).last().map(Value::named)
    }

    #[inline(always)]
    fn is_plainly(self, string: &Node, text: &str) -> bool {
        let inside = self.document.text.as_bytes().get(string.start as usize + 1..string.end as usize - 1);
        inside.is_some_and(|inside| same_bytes(inside, text.as_bytes()))
    }

    #[inline]
    pub fn get_str(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str()
    }

    #[inline]
    pub fn path(self, names: &[&str]) -> Option<Value<'a>> {
        names.iter().try_fold(self, |value, name| value.get(name))
    }

    /// The name of a value that came from [`Value::get`] or [`Value::members`].
    pub fn key(self) -> Value<'a> {
        Value::new(self.document, self.index.saturating_sub(1))
    }

    /// This value and every key and value inside it, in document order.
    #[inline]
    pub fn descendants(self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        (self.index..self.after()).map(move |index| Value::new(self.document, index))
    }

    /// The second and later uses of a name in this object.
    pub fn repeated_members(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let mut seen = BTreeSet::new();
        let may_repeat = self.node().is_irregular;
        self.members().take_while(move |_| may_repeat).filter(move |(name, _)| !seen.insert(*name))
    }

    /// How many keys and values it is made of.
    pub(super) fn size(self) -> u32 {
        self.after() - self.index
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
                pointer.push('/');
                match name.contains(['~', '/']) {
                    true => pointer += &name.replace('~', "~0").replace('/', "~1"),
                    false => pointer += name,
                }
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

fn escaped_strings(document: &Document) -> &[Escaped] {
    let escaped = (0..).zip(&document.index.nodes).filter(|(_, node)| node.is_irregular && node.kind == Kind::String);
    document.escaped.get_or_init(|| escaped.map(|(index, _)| (index, OnceCell::new())).collect())
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}
