use std::cell::OnceCell;

use super::{Document, Kind, MAX_NODES, Node};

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
    let mut parser = Parser {
        bytes: text.as_bytes(),
        at: 0,
        nodes: Vec::with_capacity((text.len() / 10).min(4096) + 4),
        open: Vec::with_capacity(8),
        escaped_strings: 0,
        depth: 0,
    };
    let outcome = parser.document();
    let Parser { at, nodes, escaped_strings, depth, .. } = parser;
    match outcome {
        Ok(()) => Ok(Document { text, nodes, unescaped: vec![OnceCell::new(); escaped_strings as usize], depth }),
        Err(problem) => Err(SyntaxError { offset: text.floor_char_boundary(at), text, problem }),
    }
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: Vec<Node>,
    /// The containers not yet closed, outermost first.
    open: Vec<usize>,
    escaped_strings: u32,
    depth: usize,
}

impl Parser<'_> {
    fn document(&mut self) -> Result<(), Problem> {
        if u32::try_from(self.bytes.len()).is_err() {
            return Err(Problem::TooLarge);
        }
        if self.bytes.starts_with("\u{feff}".as_bytes()) {
            return Err(Problem::ByteOrderMark);
        }
        loop {
            if self.value()? && !self.advance_to_next_value()? {
                break;
            }
        }
        match self.peek_token() {
            Ok(_) => Err(Problem::TrailingText),
            Err(_) => Ok(()),
        }
    }

    /// False if it only opened a container, whose first value comes next.
    fn value(&mut self) -> Result<bool, Problem> {
        match self.peek_token()? {
            b'{' => return self.open_container(Kind::Object, b'}'),
            b'[' => return self.open_container(Kind::Array, b']'),
            b'"' => self.string()?,
            b'-' | b'0'..=b'9' => self.number()?,
            b't' => self.literal("true", Kind::Bool)?,
            b'f' => self.literal("false", Kind::Bool)?,
            b'n' => self.literal("null", Kind::Null)?,
            _ => return Err(Problem::Expected("a JSON value")),
        }
        Ok(true)
    }

    /// Closes what ends here; false once the root is complete.
    fn advance_to_next_value(&mut self) -> Result<bool, Problem> {
        while let Some(&container) = self.open.last() {
            let in_object = self.nodes[container].kind == Kind::Object;
            match (self.peek_token()?, in_object) {
                (b',', _) => {
                    self.at += 1;
                    if in_object {
                        self.key()?;
                    }
                    return Ok(true);
                }
                (b'}', true) | (b']', false) => self.close_container(),
                (_, true) => return Err(Problem::Expected("`,` or `}`")),
                (_, false) => return Err(Problem::Expected("`,` or `]`")),
            }
        }
        Ok(false)
    }

    fn open_container(&mut self, kind: Kind, closer: u8) -> Result<bool, Problem> {
        self.open.push(self.nodes.len());
        self.depth = self.depth.max(self.open.len());
        self.push(kind, self.at, 0)?;
        self.at += 1;
        if self.peek_token()? == closer {
            self.close_container();
            return Ok(true);
        }
        if kind == Kind::Object {
            self.key()?;
        }
        Ok(false)
    }

    fn close_container(&mut self) {
        self.at += 1;
        let after = self.nodes.len() as u32;
        if let Some(container) = self.open.pop() {
            self.nodes[container].end = self.at as u32;
            self.nodes[container].link = after;
        }
    }

    fn key(&mut self) -> Result<(), Problem> {
        if self.peek_token()? != b'"' {
            return Err(Problem::Expected("a member name in double quotes"));
        }
        self.string()?;
        if self.peek_token()? != b':' {
            return Err(Problem::Expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    fn string(&mut self) -> Result<(), Problem> {
        let start = self.at;
        let mut escaped = false;
        self.at += 1;
        loop {
            self.skip_plain_characters();
            match self.peek()? {
                b'"' => break,
                b'\\' => {
                    escaped = true;
                    self.escape()?;
                }
                _ => return Err(Problem::ControlCharacter),
            }
        }
        self.at += 1;
        self.escaped_strings += u32::from(escaped);
        self.push(Kind::String, start, if escaped { self.escaped_strings } else { 0 })
    }

    /// Stops at a quote, a backslash or a control character, testing eight bytes at a time.
    fn skip_plain_characters(&mut self) {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        while let Some(chunk) = self.bytes[self.at..].first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let hits = (below(word, b' ') | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
            if hits != 0 {
                self.at += hits.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
        while self.peek().is_ok_and(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            self.at += 1;
        }
    }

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
        self.push(Kind::Number, start, 0)
    }

    fn digits(&mut self) -> Result<(), Problem> {
        if !self.peek()?.is_ascii_digit() {
            return Err(Problem::Expected("a digit"));
        }
        while self.peek().is_ok_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        Ok(())
    }

    fn literal(&mut self, word: &str, kind: Kind) -> Result<(), Problem> {
        let start = self.at;
        if !self.bytes[start..].starts_with(word.as_bytes()) {
            let cut_short = !self.open.is_empty() && word.as_bytes().starts_with(&self.bytes[start..]);
            return Err(if cut_short { Problem::Truncated } else { Problem::Expected("a JSON value") });
        }
        self.at += word.len();
        self.push(kind, start, 0)
    }

    fn push(&mut self, kind: Kind, start: usize, link: u32) -> Result<(), Problem> {
        if self.nodes.len() == MAX_NODES {
            return Err(Problem::TooLarge);
        }
        self.nodes.push(Node { kind, start: start as u32, end: self.at as u32, link });
        Ok(())
    }

    fn take(&mut self, any_of: &[u8]) -> bool {
        let found = self.peek().is_ok_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    fn peek(&self) -> Result<u8, Problem> {
        self.bytes.get(self.at).copied().ok_or(Problem::Truncated)
    }

    fn peek_token(&mut self) -> Result<u8, Problem> {
        while matches!(self.peek()?, b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
        }
        self.peek()
    }
}

/// Decodes the inside of a string that the parser accepted. A lone surrogate becomes U+FFFD.
pub(super) fn unescape(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut plain = String::with_capacity(rest.len());
    while let Some(backslash) = rest.find('\\') {
        plain.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let units = std::iter::from_fn(|| unit(rest).inspect(|_| rest = &rest[6..]));
        let length = plain.len();
        plain.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
        if plain.len() == length {
            plain.push(match rest.as_bytes()[1] {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                other => char::from(other),
            });
            rest = &rest[2..];
        }
    }
    plain + rest
}
