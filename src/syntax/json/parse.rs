//! Turns JSON text into an index of nodes, or a syntax error.

use super::{Index, Kind, MAX_NODES, Node, names, strings};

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
    /// The document exceeds our limit, which is not the sender's fault.
    #[error("it holds more than {MAX_NODES} keys and values")]
    TooLarge,
}

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub text: String,
    /// The offset in bytes, on a character boundary.
    pub offset: usize,
    pub problem: Problem,
}

/// An offset, and what is wrong there.
type Failure = (usize, Problem);

pub(super) fn index(bytes: &[u8]) -> Result<Index, Failure> {
    const BYTES_PER_NODE: usize = 10;
    const MOST_RESERVED: usize = 16 * 1024;
    if u32::try_from(bytes.len()).is_err() {
        return Err((0, Problem::TooLarge));
    }
    if bytes.starts_with("\u{feff}".as_bytes()) {
        return Err((0, Problem::ByteOrderMark));
    }
    let nodes = Vec::with_capacity((bytes.len() / BYTES_PER_NODE).min(MOST_RESERVED) + 4);
    let mut index = Index { nodes, depth: 0, may_repeat_names: false };
    let mut parser = Parser { bytes, at: 0, index: &mut index, inner: 0, closer: OUTSIDE, seen: 0, depth: 0 };
    match parser.document() {
        Ok(()) => Ok(index),
        Err((at, _)) if at >= bytes.len() => Err((at, Problem::Truncated)),
        Err(failure) => Err(failure),
    }
}

/// Stands for the byte after the last, since JSON allows it nowhere.
const END: u8 = 0;
/// Stands for the closing bracket outside the root, since no UTF-8 text holds this byte.
const OUTSIDE: u8 = 0xff;

/// Its methods are inlined, so that it can live in registers.
///
/// It has no stack: until a container is closed, its node's `after` and `end` hold the `inner` and
/// `seen` of the one around it.
struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    index: &'a mut Index,
    /// The node of the innermost open container.
    inner: u32,
    closer: u8,
    /// The [`names::fine_bit`] of each of its keys so far.
    seen: u32,
    depth: u32,
}

impl Parser<'_> {
    #[inline(always)]
    fn document(&mut self) -> Result<(), Failure> {
        while !self.value()? || self.advance_to_next_value()? {
            if self.index.nodes.len() >= MAX_NODES {
                return self.fail(Problem::TooLarge);
            }
            if self.closer == b'}' {
                self.key()?;
            }
        }
        self.token();
        if self.at < self.bytes.len() { self.fail(Problem::TrailingText) } else { Ok(()) }
    }

    /// Parses a value. Returns false if it only opened a container, whose contents come next.
    #[inline(always)]
    fn value(&mut self) -> Result<bool, Failure> {
        if self.is_at(b'"') {
            let (start, has_escapes) = (self.at, self.string()?);
            self.push(Kind::String, start, has_escapes, 0);
            return Ok(true);
        }
        let (start, rest) = (self.at, &self.bytes[self.at..]);
        let (kind, length) = match self.peek() {
            b'{' => return Ok(self.open_container(Kind::Object, b'}')),
            b'[' => return Ok(self.open_container(Kind::Array, b']')),
            b'-' | b'0'..=b'9' => (Kind::Number, number_end(self.bytes, start)? - start),
            _ if rest.starts_with(b"true") => (Kind::Bool, 4),
            _ if rest.starts_with(b"false") => (Kind::Bool, 5),
            _ if rest.starts_with(b"null") => (Kind::Null, 4),
            _ => return self.fail(no_value(rest, self.depth > 0)),
        };
        self.at += length;
        self.push(kind, start, false, 0);
        Ok(true)
    }

    /// Closes the containers that end here. Returns false once the root is complete.
    #[inline(always)]
    fn advance_to_next_value(&mut self) -> Result<bool, Failure> {
        while self.closer != OUTSIDE {
            match self.token() {
                b',' => {
                    self.at += 1;
                    return Ok(true);
                }
                token if token == self.closer => self.close_container(),
                _ if self.closer == b'}' => return self.fail(Problem::Expected("`,` or `}`")),
                _ => return self.fail(Problem::Expected("`,` or `]`")),
            }
        }
        Ok(false)
    }

    /// Returns true if the container is empty. It is then closed like any other.
    #[inline(always)]
    fn open_container(&mut self, kind: Kind, closer: u8) -> bool {
        let node = Node { kind, is_irregular: false, tag: 0, start: self.at as u32, end: self.seen, after: self.inner };
        (self.inner, self.closer, self.seen) = (self.index.nodes.len() as u32, closer, 0);
        self.index.nodes.push(node);
        self.depth += 1;
        self.index.depth = self.index.depth.max(self.depth);
        self.at += 1;
        self.token() == closer
    }

    #[inline(always)]
    fn close_container(&mut self) {
        self.at += 1;
        self.depth -= 1;
        let (after, nodes) = (self.index.nodes.len() as u32, &mut self.index.nodes);
        let node = &mut nodes[self.inner as usize];
        node.tag = names::folded(self.seen);
        self.seen = std::mem::replace(&mut node.end, self.at as u32);
        self.inner = std::mem::replace(&mut node.after, after);
        self.closer = match nodes[self.inner as usize].kind {
            _ if self.depth == 0 => OUTSIDE,
            Kind::Object => b'}',
            _ => b']',
        };
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(), Failure> {
        if !self.is_at(b'"') {
            return self.fail(Problem::Expected("a member name in double quotes"));
        }
        let (start, has_escapes) = (self.at, self.string()?);
        let tag = match has_escapes {
            false => names::tag(&self.bytes[start + 1..self.at - 1]),
            true => escaped_tag(&self.bytes[start + 1..self.at]),
        };
        self.push(Kind::String, start, has_escapes, tag);
        if has_escapes
            || self.seen & names::fine_bit(tag) != 0
                && names::may_repeat(&self.index.nodes, self.inner as usize, self.bytes)
        {
            self.index.nodes[self.inner as usize].is_irregular = true;
            self.index.may_repeat_names = true;
        }
        self.seen |= names::fine_bit(tag);
        if !self.is_at(b':') {
            return self.fail(Problem::Expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    /// Skips a string, and returns true if it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, Failure> {
        self.at = strings::next_special(self.bytes, self.at + 1);
        let has_escapes = self.peek() != b'"';
        if has_escapes {
            self.at = closing_quote(self.bytes, self.at).map_err(|at| string_failure(self.bytes, at))?;
        }
        self.at += 1;
        Ok(has_escapes)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, is_irregular: bool, tag: u16) {
        let after = self.index.nodes.len() as u32 + 1;
        self.index.nodes.push(Node { kind, is_irregular, tag, start: start as u32, end: self.at as u32, after });
    }

    #[inline(always)]
    fn fail<T>(&self, problem: Problem) -> Result<T, Failure> {
        Err((self.at, problem))
    }

    #[inline(always)]
    fn peek(&self) -> u8 {
        byte_at(self.bytes, self.at)
    }

    /// Skips white space, and returns the next byte.
    #[inline(always)]
    fn token(&mut self) -> u8 {
        if self.peek() <= b' ' {
            self.at = past_space(self.bytes, self.at);
        }
        self.peek()
    }

    #[inline(always)]
    fn is_at(&mut self, token: u8) -> bool {
        self.peek() == token || self.token() == token
    }
}

#[inline(always)]
fn byte_at(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(END)
}

#[cold]
fn past_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(bytes, at), b' ' | b'\t' | b'\n' | b'\r') {
        at += 1;
    }
    at
}

#[cold]
fn escaped_tag(spelled: &[u8]) -> u16 {
    names::tag(strings::unescape(spelled).as_bytes())
}

/// Finds the end of a string from a special byte in it. Fails at a special byte outside a valid escape.
#[inline(never)]
fn closing_quote(bytes: &[u8], mut at: usize) -> Result<usize, usize> {
    loop {
        at = strings::next_special(bytes, strings::past_usual_escapes(bytes, at));
        let length = match bytes[at..] {
            [b'\\', b'"', ..] => 2,
            [b'"', ..] => return Ok(at),
            [b'\\', b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return Err(at),
        };
        at += length;
    }
}

#[cold]
fn string_failure(bytes: &[u8], at: usize) -> Failure {
    match &bytes[at..] {
        [b'\\', b'u', digits @ ..] => {
            (at + 2 + digits.iter().take_while(|digit| digit.is_ascii_hexdigit()).count(), Problem::BadEscape)
        }
        [b'\\', ..] => (at + 1, Problem::BadEscape),
        _ => (at, Problem::ControlCharacter),
    }
}

#[inline(always)]
fn number_end(bytes: &[u8], mut at: usize) -> Result<usize, Failure> {
    at += usize::from(byte_at(bytes, at) == b'-');
    at = if byte_at(bytes, at) == b'0' { at + 1 } else { digits_end(bytes, at)? };
    if byte_at(bytes, at) == b'.' {
        at = digits_end(bytes, at + 1)?;
    }
    if matches!(byte_at(bytes, at), b'e' | b'E') {
        at = digits_end(bytes, at + 1 + usize::from(matches!(byte_at(bytes, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits_end(bytes: &[u8], start: usize) -> Result<usize, Failure> {
    let mut at = start;
    while byte_at(bytes, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Err((at, Problem::Expected("a digit"))) }
}

#[cold]
fn no_value(rest: &[u8], is_inside: bool) -> Problem {
    let is_cut_short = is_inside && ["true", "false", "null"].iter().any(|word| word.as_bytes().starts_with(rest));
    if is_cut_short { Problem::Truncated } else { Problem::Expected("a JSON value") }
}
