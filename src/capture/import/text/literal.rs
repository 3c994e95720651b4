//! Reads an object or an array as people paste it: JSON on any number of lines, with comments or elisions, or as
//! Python and JavaScript print it. The result is JSON with the same line breaks.

use super::source::{Line, Source};
use crate::capture::record::MAX_FRAME_BYTES;

/// In a comment, these say that something was left out.
const ELISIONS: [&str; 11] =
    ["...", "…", "more", "omit", "other", "etc", "trunc", "snip", "rest of", "elided", "brevity"];
/// Their `None` is a value, and does not stand for an absent member.
const NULLABLE: [&str; 3] = ["\"id\"", "\"default\"", "\"const\""];
/// A value goes on past this many blank lines at most.
const MAX_BLANK_LINES: u64 = 64;

pub struct Literal {
    pub text: String,
    pub line: u64,
    /// It ended, and held nothing but values. It may still not be JSON.
    pub is_whole: bool,
    /// It was written with what JSON does not have, such as single quotes or a trailing comma.
    pub is_rewritten: bool,
}

/// Returns true if an object, or an array of objects, may begin here.
pub fn opens(text: &str) -> bool {
    let inside = text.get(1..).unwrap_or_default().trim_start();
    match text.as_bytes().first() {
        Some(b'{') => inside.is_empty() || inside.starts_with(['"', '\'', '/', '#', '.', '…']) || has_bare_key(inside),
        Some(b'[') => inside.is_empty() || inside.starts_with('{'),
        _ => false,
    }
}

/// Reads the value that begins at `start` in `first`, and returns where it ends if that is in the same line.
/// Otherwise, what follows it on its last line is the next line of `source`.
pub fn read(first: &Line, start: usize, source: &mut Source) -> (Literal, Option<usize>) {
    let mut lexer = Lexer::default();
    if let Some(end) = lexer.feed(&first.text[start..]) {
        return (lexer.finish(first.number), Some(start + end));
    }
    let (prefix, mut latest) = (&first.text[..start], first.number);
    let own = |line: &Line| shared_prefix(prefix, &line.text);
    while let Some(line) = source.next_if(|line| {
        line.container == first.container
            && line.number.saturating_sub(latest) <= MAX_BLANK_LINES
            && lexer.may_go_on_with(&line.text[own(line)..])
    }) {
        (latest..line.number).for_each(|_| lexer.text.push('\n'));
        latest = line.number;
        if let Some(end) = lexer.feed(&line.text[own(&line)..]) {
            source.put_back(line.rest(own(&line) + end));
            break;
        }
    }
    (lexer.finish(first.number), None)
}

/// Reads the value with which `text` begins, on however many lines. Returns it and its length.
pub fn of_text(text: &str, line: u64) -> (Literal, usize) {
    Lexer::default().read_all(text, line)
}

/// Python's models dump the members that they do not send as `null`.
pub fn without_nulls(json: &str, line: u64) -> Literal {
    Lexer { drops_nulls: true, ..Lexer::default() }.read_all(json, line).0
}

/// Takes one level of escapes off JSON that a log or a shell quoted, up to the quote that ends it.
pub fn unescaped(text: &str) -> (String, usize) {
    let (mut plain, mut chars) = (String::new(), text.char_indices());
    while let Some((at, c)) = chars.next() {
        match c {
            '"' => return (plain, at),
            '\\' => match chars.next() {
                Some((_, escaped @ ('"' | '\\' | '/'))) => plain.push(escaped),
                Some((_, 'n' | 'r' | 't')) => plain.push(' '),
                Some((_, other)) => plain.extend(['\\', other]),
                None => {}
            },
            _ => plain.push(c),
        }
    }
    (plain, text.len())
}

/// The length of what a later line repeats of the text before the value, such as `data: ` or a log's time.
fn shared_prefix(prefix: &str, line: &str) -> usize {
    let is_alike = |(a, b): &(u8, u8)| a == b || a.is_ascii_digit() && b.is_ascii_digit();
    let length = prefix.bytes().zip(line.bytes()).take_while(is_alike).count();
    let shared = &line[..line.floor_char_boundary(length)];
    if shared.len() == prefix.len() { shared.len() } else { shared.rfind(' ').map_or(0, |space| space + 1) }
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"_$+-.".contains(byte)).count()
}

fn has_bare_key(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$')
        && text[word_length(text)..].starts_with(':')
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Token {
    #[default]
    Opener,
    Comma,
    Key,
    Colon,
    Value,
}

#[derive(Default)]
struct Lexer {
    text: String,
    /// For each open container, whether it is an object.
    open: Vec<bool>,
    latest: Token,
    /// Where the latest comma is in `text`, and the latest key with the token before it.
    comma: usize,
    key: (usize, Token),
    /// A member was just left out, and its comma has to go too.
    skips_comma: bool,
    in_comment: bool,
    /// A comment stands where members may have been.
    has_open_comment: bool,
    has_holes: bool,
    is_rewritten: bool,
    drops_nulls: bool,
}

impl Lexer {
    fn read_all(mut self, text: &str, line: u64) -> (Literal, usize) {
        let mut start = 0;
        for part in text.split('\n') {
            if let Some(end) = self.feed(part) {
                return (self.finish(line), start + end);
            }
            self.text.push('\n');
            start += part.len() + 1;
        }
        (self.finish(line), text.len())
    }

    fn finish(self, line: u64) -> Literal {
        let is_whole = self.open.is_empty() && !self.has_holes;
        Literal { is_whole, is_rewritten: self.is_rewritten, text: self.text, line }
    }

    fn wants_key(&self) -> bool {
        self.open.last() == Some(&true) && matches!(self.latest, Token::Opener | Token::Comma)
    }

    /// A value that was cut short must not swallow the lines after it.
    fn may_go_on_with(&self, line: &str) -> bool {
        let line = line.trim();
        let wants_value = !self.wants_key() && !matches!(self.latest, Token::Key | Token::Value);
        let is_lone_word = || matches!(line[word_length(line)..].trim_start(), "" | ",");
        match line.chars().next() {
            _ if line.starts_with("```") => false,
            _ if self.in_comment => true,
            Some('{') => wants_value || self.has_holes && self.open.last() == Some(&false) && line.len() == 1,
            Some('[') => wants_value && !line[1..].starts_with(char::is_alphanumeric) || line.starts_with("[..."),
            Some('"' | '\'' | '}' | ']' | ',' | ':' | '.' | '…' | '/' | '#') | None => true,
            Some('<' | '(') => line.contains("...") || line.ends_with(['>', ')']),
            Some(_) if self.wants_key() => has_bare_key(line),
            Some(_) => wants_value && is_lone_word(),
        }
    }

    /// Returns where in `line` the value ended, or where nothing more could be made of it.
    fn feed(&mut self, line: &str) -> Option<usize> {
        let mut at = 0;
        while let Some(c) = line[at..].chars().next() {
            let (rest, is_alone) = (&line[at..], || line[..at].trim().is_empty());
            at += match c {
                _ if self.in_comment || c == '#' || rest.starts_with("//") || rest.starts_with("/*") => {
                    self.comment(rest, is_alone())
                }
                ' ' | '\t' | '\r' | '\u{a0}' => {
                    self.text.push(' ');
                    c.len_utf8()
                }
                '"' | '\'' => match self.string(rest, c) {
                    Some(length) => length,
                    None => return Some(line.len()),
                },
                '{' | '[' | '}' | ']' | ',' | ':' => self.punctuation(c),
                _ => self.word(&rest[..word_length(rest).max(c.len_utf8())], rest),
            };
            if self.open.is_empty() {
                return Some(at);
            }
        }
        (self.text.len() > MAX_FRAME_BYTES).then_some(line.len())
    }

    fn comment(&mut self, rest: &str, is_alone: bool) -> usize {
        let is_block = self.in_comment || rest.starts_with("/*");
        let end = is_block.then(|| rest.find("*/")).flatten().map(|end| end + 2);
        let words = rest[..end.unwrap_or(rest.len())].to_lowercase();
        (self.in_comment, self.is_rewritten) = (is_block && end.is_none(), true);
        self.has_holes |= ELISIONS.iter().any(|word| words.contains(word));
        self.has_open_comment |= is_alone || self.latest == Token::Opener;
        end.unwrap_or(rest.len())
    }

    fn punctuation(&mut self, c: char) -> usize {
        let token = match c {
            ',' if std::mem::take(&mut self.skips_comma) => return 1,
            ',' => {
                self.comma = self.text.len();
                Token::Comma
            }
            ':' => Token::Colon,
            '{' | '[' => {
                self.open.push(c == '{');
                Token::Opener
            }
            _ => {
                if self.latest == Token::Comma && self.text.get(self.comma..=self.comma) == Some(",") {
                    self.text.replace_range(self.comma..=self.comma, " ");
                    self.is_rewritten = true;
                }
                self.has_holes |= self.has_open_comment;
                self.open.pop();
                Token::Value
            }
        };
        self.text.push(c);
        self.note(token);
        1
    }

    fn note(&mut self, token: Token) {
        (self.latest, self.skips_comma, self.has_open_comment) = (token, false, false);
    }

    /// Notes a key or a value that is about to be written.
    fn begin_scalar(&mut self) {
        let is_key = self.wants_key();
        if is_key {
            self.key = (self.text.len(), self.latest);
        }
        self.note(if is_key { Token::Key } else { Token::Value });
    }

    /// Returns its length, or `None` if the line ends first.
    fn string(&mut self, rest: &str, quote: char) -> Option<usize> {
        self.is_rewritten |= quote != '"';
        self.begin_scalar();
        self.text.push('"');
        let mut at = 1;
        loop {
            let stop = at + memchr::memchr3(quote as u8, b'"', b'\\', &rest.as_bytes()[at..])?;
            self.text.push_str(&rest[at..stop]);
            let (spelling, length) = match rest.as_bytes()[stop..] {
                [end, ..] if end == quote as u8 => {
                    self.text.push('"');
                    return Some(stop + 1);
                }
                [b'"', ..] => ("\\\"", 1),
                [_, b'\'', ..] if quote == '\'' => ("'", 2),
                [_, b'x', ..] if quote == '\'' => ("\\u00", 2),
                [_, b'"' | b'\\', ..] => (&rest[stop..stop + 2], 2),
                _ => ("\\", 1),
            };
            self.text.push_str(spelling);
            at = stop + length;
        }
    }

    fn word(&mut self, word: &str, rest: &str) -> usize {
        let is_absent = matches!(word, "None" | "undefined") || word == "null" && self.drops_nulls;
        let (key, before) = self.key;
        let member = self.text.get(key..).filter(|_| is_absent && self.latest == Token::Colon);
        if let Some(member) = member.filter(|member| !NULLABLE.iter().any(|name| member.starts_with(name))) {
            let breaks = "\n".repeat(member.matches('\n').count());
            self.text.replace_range(key.., &breaks);
            (self.latest, self.skips_comma, self.is_rewritten) = (before, true, true);
            return word.len();
        }
        let is_key = self.wants_key() && has_bare_key(rest);
        let spelling = match word {
            _ if is_key => &format!("\"{word}\""),
            "true" | "True" => "true",
            "false" | "False" => "false",
            "null" | "None" | "undefined" => "null",
            _ if word.starts_with(|c: char| c.is_ascii_digit() || c == '-') && word.parse::<f64>().is_ok() => word,
            _ => {
                self.has_holes = true;
                return word.len();
            }
        };
        self.is_rewritten |= spelling != word;
        self.begin_scalar();
        self.text.push_str(spelling);
        word.len()
    }
}
