//! Credentials that a message names: `"password": "…"`, also in JSON or a Python dictionary inside a string, and
//! `?api_key=…`, `API_KEY=…`, `--password=…` or `Authorization: Bearer …` inside a string.
//!
//! The search starts from the ends of names and parses nothing, so it is quick and works on a message that is cut short.
//! An object under such a name, as in a schema that describes the member, is never replaced.

use std::ops::Range;

use super::escapes::{self, Unescaped};
use super::headers::after_scheme;
use super::names::{self, Credential};
use super::places::json_string;
use super::store::is_no_secret;
use super::{prefilter, values};
use crate::syntax::pseudonym;

const LONGEST_NAME: usize = 96;
/// A shorter number is a count or a flag.
const FEWEST_DIGITS: usize = 4;

pub struct Found<'a> {
    pub span: Range<usize>,
    /// With its escapes undone.
    pub value: &'a str,
    pub credential: Credential,
    pub is_number: bool,
}

pub fn find(text: &[u8], found: &mut dyn FnMut(Found)) {
    find_escaped(text, escapes::LAYERS, found);
}

fn find_escaped(text: &[u8], layers: usize, found: &mut dyn FnMut(Found)) {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let mut done = 0;
    while let Some(end) = prefilter::next_name(text, done) {
        let start = end - text[done..end].iter().rev().take(LONGEST_NAME).take_while(is_in_name).count();
        let member = Member { text, name: start..end };
        let from = std::mem::replace(&mut done, end);
        if layers > 0 && member.is_escaped() {
            let start = member.with_escape_before(from);
            done = string_end(text, end, b'"');
            let plain = Unescaped::of(&text[start..done], b'\\');
            find_escaped(&plain.bytes, layers - 1, &mut |inner| {
                let span = plain.source_of(inner.span);
                found(Found { span: start + span.start..start + span.end, ..inner });
            });
        } else if let Some(value_end) = member.read(found) {
            done = value_end;
        }
    }
}

/// A name that may be a credential's, and the text around it.
struct Member<'a> {
    text: &'a [u8],
    name: Range<usize>,
}

impl Member<'_> {
    /// Returns true if a layer of escapes has to be undone before it can be read.
    fn is_escaped(&self) -> bool {
        let (text, end) = (self.text, self.name.end);
        let stops_at_escape = |at: usize| text.get(at) == Some(&b'\\');
        match text.get(end) {
            Some(b'\\') => true,
            Some(b'=') => text[..self.name.start].ends_with(b"\\") || stops_at_escape(self.assigned().end),
            Some(b':') => self.header_value().is_some_and(|span| stops_at_escape(span.end)),
            Some(b'\'') => self.value_start().is_some_and(|start| {
                text[start + 1..].iter().find(|byte| b"'\"\\\n".contains(byte)).is_some_and(|stop| *stop == b'\\')
            }),
            _ => false,
        }
    }

    /// Where the name starts, with the character or the escape before it and the earlier words of a label.
    fn with_escape_before(&self, earliest: usize) -> usize {
        let before = self.text[earliest..self.name.start].iter().rev();
        let label = before
            .clone()
            .take(LONGEST_NAME)
            .take_while(|byte| byte.is_ascii_alphanumeric() || b" ?&#;".contains(byte));
        let label = label.count();
        self.name.start - label - before.skip(label).take_while(|byte| **byte == b'\\').count()
    }

    /// Passes on its value if that is a credential, and then says where the value ends.
    fn read(&self, found: &mut dyn FnMut(Found)) -> Option<usize> {
        match *self.text.get(self.name.end)? {
            b'=' => self.read_assignment(found),
            b':' => self.read_header(found),
            quote @ (b'"' | b'\'') => self.read_member(quote, found),
            _ => None,
        }
    }

    /// A parameter of a URL or a connection string, or a variable. Source code has `password=password` elsewhere.
    fn read_assignment(&self, found: &mut dyn FnMut(Found)) -> Option<usize> {
        let (text, name) = (self.text, str::from_utf8(&self.text[self.name.clone()]).ok()?);
        let credential = match text[..self.name.start].last() {
            Some(b'?' | b'&' | b'#' | b';') => names::of_member(name)?,
            _ if name.contains(|c: char| c.is_ascii_lowercase()) && !name.starts_with("--") => return None,
            _ => names::of_setting(name).filter(|kind| *kind != Credential::Possible).map(|kind| match kind {
                Credential::Password => kind,
                _ => names::of_member(name).unwrap_or(Credential::Possible),
            })?,
        };
        let span = self.assigned();
        let value = str::from_utf8(&text[span.clone()]).ok()?;
        // None of these can follow the quote that ends a string of JSON.
        if value.starts_with(|c: char| c.is_ascii_alphanumeric() || "%-_!@#+".contains(c))
            && is_secret(value, credential)
        {
            found(Found { span: span.clone(), value, credential, is_number: false });
        }
        // A quote that ended a string may have been taken for the start of one.
        Some(if value.starts_with(char::is_alphanumeric) { span.end } else { self.name.end + 1 })
    }

    /// What follows the equals sign, without its quotes.
    fn assigned(&self) -> Range<usize> {
        let (text, start) = (self.text, self.name.end + 1);
        match text.get(start) {
            Some(&quote @ (b'"' | b'\'')) => {
                let inside =
                    text[start + 1..].iter().take_while(|byte| **byte >= b' ' && ![quote, b'"', b'\\'].contains(byte));
                start + 1..start + 1 + inside.count()
            }
            _ => start..word_end(text, start),
        }
    }

    fn read_header(&self, found: &mut dyn FnMut(Found)) -> Option<usize> {
        let span = self.header_value()?;
        let value = str::from_utf8(&self.text[span.clone()]).ok()?.trim_end_matches('.');
        // Documentation writes `Bearer YOUR_TOKEN`.
        let is_sample = value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        if !is_sample && is_secret(value, Credential::Possible) {
            let span = span.start..span.start + value.len();
            found(Found { span, value, credential: Credential::Key, is_number: false });
        }
        Some(span.end)
    }

    /// The token after the colon and the scheme.
    fn header_value(&self) -> Option<Range<usize>> {
        let (text, scheme) = (self.text, past_space(self.text, self.name.end + 1));
        let is_next = |word: &&str| {
            text.get(scheme..scheme + word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
        };
        let start = scheme + ["bearer ", "basic ", "token ", "dpop "].into_iter().find(is_next)?.len();
        let token = text[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(byte));
        Some(start..start + token.count())
    }

    fn read_member(&self, quote: u8, found: &mut dyn FnMut(Found)) -> Option<usize> {
        let (text, start) = (self.text, self.value_start()?);
        // A form's field may be called `API key`.
        let label = text[..self.name.end].iter().rev().take(LONGEST_NAME);
        let length = label.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-. ".contains(byte)).count();
        let name = str::from_utf8(&text[self.name.end - length..self.name.end]).ok()?;
        let credential = names::of_member(name)?;
        match text[start] {
            // `dependentRequired` lists names under `password`, so only a plural has a list of credentials.
            b'[' if credential != Credential::Possible && name.ends_with(['s', 'S']) => {
                let mut at = start;
                while matches!(text.get(at), Some(b'[' | b',')) && text.get(past_space(text, at + 1)) == Some(&quote) {
                    at = past_space(text, read_string(text, past_space(text, at + 1), credential, found)?);
                }
                Some(at)
            }
            b'0'..=b'9' if credential == Credential::Password => {
                let end = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                if end - start >= FEWEST_DIGITS && !matches!(text.get(end), Some(b'.' | b'e' | b'E')) {
                    let value = str::from_utf8(&text[start..end]).ok()?;
                    found(Found { span: start..end, value, credential, is_number: true });
                }
                Some(end)
            }
            opening if opening == quote => read_string(text, start, credential, found),
            _ => None,
        }
    }

    /// Past the name's closing quote and the colon, which in a pair of name and value comes after `, "value"`.
    fn value_start(&self) -> Option<usize> {
        let mut colon = past_space(self.text, self.name.end + 1);
        if self.text.get(colon) == Some(&b',') {
            let next = past_space(self.text, colon + 1);
            let is_pair = matches!(self.text.get(next..next + 7), Some(b"\"value\"" | b"'value'"));
            colon = is_pair.then(|| past_space(self.text, next + 7))?;
        }
        (self.text.get(colon) == Some(&b':'))
            .then(|| past_space(self.text, colon + 1))
            .filter(|at| *at < self.text.len())
    }
}

/// Reads the string that opens at `opening`. Returns the offset after it, unless its inside still has to be searched.
fn read_string(text: &[u8], opening: usize, credential: Credential, found: &mut dyn FnMut(Found)) -> Option<usize> {
    let end = string_end(text, opening + 1, text[opening]);
    let mut start = opening + 1;
    // Bytes that are not UTF-8 stay, since they are a fault of the message.
    for chunk in text[start..end].utf8_chunks() {
        let (raw, chunk_end) = (chunk.valid(), start + chunk.valid().len());
        let unschemed = if credential == Credential::Password { raw } else { after_scheme(raw).0 };
        let scheme = raw.trim_end().strip_suffix(unschemed).map_or(0, str::len);
        let value = json_string(&raw.as_bytes()[scheme..]);
        let credential = if scheme > 0 { Credential::Key } else { credential };
        if is_secret(&value, credential) {
            found(Found { span: start + scheme..chunk_end, value: &value, credential, is_number: false });
        } else if chunk.invalid().is_empty() && value.contains(['=', '"', '\'']) {
            return None;
        }
        start = chunk_end + chunk.invalid().len();
    }
    Some(text.len().min(end + 1))
}

pub fn is_secret(value: &str, credential: Credential) -> bool {
    const TYPES: [&str; 7] = ["string", "str", "boolean", "number", "integer", "object", "array"];
    let is_template = |(opening, closing): (&str, char)| value.starts_with(opening) && value.ends_with(closing);
    // A value with a pseudonym in it holds a secret that rules look for by that pseudonym.
    let is_placeholder = is_no_secret(value)
        || pseudonym::is_in(value)
        || [("${", '}'), ("{{", '}'), ("<", '>')].into_iter().any(is_template);
    // A schema may map a member's name to a type or a reference.
    let is_description = TYPES.contains(&value) || value.starts_with("#/") || values::is_switch(value);
    let is_plausible = || {
        let is_address = value.starts_with(['/', '~']) || value.starts_with("0x") || value.contains(":\\");
        let is_sentence = value.contains(' ') && !value.contains('=');
        (values::is_distinctive(value) || value.len() >= 16) && !is_address && !is_sentence
    };
    !is_placeholder && !is_description && (credential != Credential::Possible || is_plausible())
}

/// The offset of the closing quote. A string ends with its line at the latest, and with any JSON string around it.
fn string_end(text: &[u8], mut at: usize, quote: u8) -> usize {
    loop {
        match text.get(at) {
            Some(b'\\') => at += 2,
            Some(&byte) if byte != quote && !b"\"\r\n".contains(&byte) => at += 1,
            _ => return at.min(text.len()),
        }
    }
}

fn word_end(text: &[u8], at: usize) -> usize {
    at + text[at..].iter().take_while(|byte| **byte > b' ' && !b"\"'`\\&;#<>()[]{},".contains(byte)).count()
}

fn past_space(text: &[u8], at: usize) -> usize {
    at + text.get(at..).unwrap_or_default().iter().take_while(|byte| byte.is_ascii_whitespace()).count()
}
