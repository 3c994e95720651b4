use std::cell::OnceCell;

use super::names::{self, Seen};
use super::{Document, Kind, MAX_NODES, Node, strings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the text ends before the JSON does")]
    Truncated,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("a string holds an unescaped control character")]
    ControlCharacter,
    #[error("a string holds an invalid escape")]
    BadEscape,
    #[error("more text follows the JSON value")]
    TrailingText,
    #[error("it starts with a byte order mark")]
    ByteOrderMark,
    /// Our limit rather than the sender's fault.
    #[error("it holds more than {MAX_NODES} keys and values")]
    TooLarge,
}

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub text: String,
    /// In bytes, on a character boundary.
    pub offset: usize,
    pub problem: Problem,
}

pub(super) fn parse(text: String) -> Result<Document, SyntaxError> {
    const BYTES_PER_NODE: usize = 10;
    const MOST_RESERVED: usize = 16 * 1024;
    let mut nodes = Vec::with_capacity((text.len() / BYTES_PER_NODE).min(MOST_RESERVED) + 4);
    let mut unescaped = Vec::new();
    let mut parser = Parser {
        bytes: text.as_bytes(),
        at: 0,
        nodes: &mut nodes,
        unescaped: &mut unescaped,
        inner: Open { node: 0, closer: None, seen: Seen::default() },
        outer: &mut Vec::with_capacity(8),
        depth: 0,
        may_repeat_names: false,
    };
    let outcome = parser.document();
    let Parser { at, depth, may_repeat_names, .. } = parser;
    match outcome {
        Ok(()) => Ok(Document { text, nodes, unescaped, depth, may_repeat_names }),
        Err(problem) => Err(SyntaxError { offset: text.floor_char_boundary(at), text, problem }),
    }
}

/// A container that is not yet closed.
#[derive(Clone, Copy)]
struct Open {
    node: u32,
    /// `None` outside the root.
    closer: Option<u8>,
    seen: Seen,
}

/// Its vectors are borrowed and its methods inlined, so that the rest of it can live in registers.
struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: &'a mut Vec<Node>,
    unescaped: &'a mut Vec<(u32, OnceCell<Box<str>>)>,
    inner: Open,
    /// What encloses `inner`, outermost first.
    outer: &'a mut Vec<Open>,
    depth: usize,
    may_repeat_names: bool,
}

impl Parser<'_> {
    #[inline(always)]
    fn document(&mut self) -> Result<(), Problem> {
        if u32::try_from(self.bytes.len()).is_err() {
            return Err(Problem::TooLarge);
        }
        if self.bytes.starts_with("\u{feff}".as_bytes()) {
            return Err(Problem::ByteOrderMark);
        }
        while !self.value()? || self.advance_to_next_value()? {
            if self.inner.closer == Some(b'}') {
                self.key()?;
            }
        }
        match self.peek_token() {
            Ok(_) => Err(Problem::TrailingText),
            Err(_) => Ok(()),
        }
    }

    /// False if it only opened a container, whose contents come next.
    #[inline(always)]
    fn value(&mut self) -> Result<bool, Problem> {
        match self.peek_token()? {
            b'"' => self.string(false)?,
            b'{' => return self.open_container(Kind::Object, b'}'),
            b'[' => return self.open_container(Kind::Array, b']'),
            b'-' | b'0'..=b'9' => self.number()?,
            b't' => self.literal("true", Kind::Bool)?,
            b'f' => self.literal("false", Kind::Bool)?,
            b'n' => self.literal("null", Kind::Null)?,
            _ => return Err(Problem::Expected("a JSON value")),
        }
        Ok(true)
    }

    /// Closes what ends here; false once the root is complete.
    #[inline(always)]
    fn advance_to_next_value(&mut self) -> Result<bool, Problem> {
        while let Some(closer) = self.inner.closer {
            match self.peek_token()? {
                b',' => {
                    self.at += 1;
                    return Ok(true);
                }
                token if token == closer => self.close_container(),
                _ if closer == b'}' => return Err(Problem::Expected("`,` or `}`")),
                _ => return Err(Problem::Expected("`,` or `]`")),
            }
        }
        Ok(false)
    }

    /// True if it is empty, and so is left to be closed like any other.
    #[inline(always)]
    fn open_container(&mut self, kind: Kind, closer: u8) -> Result<bool, Problem> {
        self.outer.push(self.inner);
        self.inner = Open { node: self.nodes.len() as u32, closer: Some(closer), seen: Seen::default() };
        self.depth = self.depth.max(self.outer.len());
        self.push(kind, self.at, false, 0)?;
        self.at += 1;
        Ok(self.peek_token()? == closer)
    }

    #[inline(always)]
    fn close_container(&mut self) {
        self.at += 1;
        let (index, seen) = (self.inner.node as usize, self.inner.seen);
        let is_irregular = seen.clashed && names::may_repeat(self.nodes, index + 1, self.bytes);
        self.may_repeat_names |= is_irregular;
        let after = self.nodes.len() as u32;
        let node = &mut self.nodes[index];
        *node = Node { is_irregular, tag: seen.bits, end: self.at as u32, after, ..*node };
        self.inner = self.outer.pop().unwrap_or(self.inner);
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(), Problem> {
        if self.peek_token()? != b'"' {
            return Err(Problem::Expected("a member name in double quotes"));
        }
        self.string(true)?;
        if self.peek_token()? != b':' {
            return Err(Problem::Expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, is_key: bool) -> Result<(), Problem> {
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            self.at = strings::next_special(self.bytes, self.at);
            match self.peek()? {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err(Problem::ControlCharacter),
            }
            has_escapes = true;
        }
        let tag = match (is_key, has_escapes) {
            (false, _) => 0,
            (true, false) => names::tag(&self.bytes[start + 1..self.at]),
            (true, true) => names::tag(strings::unescape(&self.bytes[start + 1..=self.at]).as_bytes()),
        };
        self.at += 1;
        if is_key {
            self.inner.seen.add(tag);
        }
        if has_escapes {
            self.unescaped.push((self.nodes.len() as u32, OnceCell::new()));
        }
        self.push(Kind::String, start, has_escapes, tag)
    }

    #[inline(always)]
    fn escape(&mut self) -> Result<(), Problem> {
        self.at += 1;
        match self.peek()? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => {}
            b'u' => {
                for _ in 0..4 {
                    self.at += 1;
                    if !self.peek()?.is_ascii_hexdigit() {
                        return Err(Problem::BadEscape);
                    }
                }
            }
            _ => return Err(Problem::BadEscape),
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), Problem> {
        let start = self.at;
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        self.push(Kind::Number, start, false, 0)
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), Problem> {
        if !self.peek()?.is_ascii_digit() {
            return Err(Problem::Expected("a digit"));
        }
        while self.peek().is_ok_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn literal(&mut self, word: &str, kind: Kind) -> Result<(), Problem> {
        let start = self.at;
        if !self.bytes[start..].starts_with(word.as_bytes()) {
            let cut_short = self.inner.closer.is_some() && word.as_bytes().starts_with(&self.bytes[start..]);
            return Err(if cut_short { Problem::Truncated } else { Problem::Expected("a JSON value") });
        }
        self.at += word.len();
        self.push(kind, start, false, 0)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, is_irregular: bool, tag: u16) -> Result<(), Problem> {
        if self.nodes.len() == MAX_NODES {
            return Err(Problem::TooLarge);
        }
        let after = self.nodes.len() as u32 + 1;
        self.nodes.push(Node { kind, is_irregular, tag, start: start as u32, end: self.at as u32, after });
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, any_of: &[u8]) -> bool {
        let found = self.peek().is_ok_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn peek(&self) -> Result<u8, Problem> {
        self.bytes.get(self.at).copied().ok_or(Problem::Truncated)
    }

    #[inline(always)]
    fn peek_token(&mut self) -> Result<u8, Problem> {
        loop {
            match self.peek()? {
                byte if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') => return Ok(byte),
                _ => self.at += 1,
            }
        }
    }
}
