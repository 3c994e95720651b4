//! The heads of HTTP requests and responses, bare or after the `> ` and `< ` of `curl -v`.

use super::message;
use super::source::{Line, Source};
use crate::capture::record::{Header, HeadersKnown, value_of};
use crate::capture::redact;

/// Past this many, any other header counts as unknown.
const MAX_HEADERS: usize = 256;
/// A longer line is not taken for part of a head.
const LONGEST_LINE: usize = 64 * 1024;
const METHODS: [&str; 8] = ["GET", "POST", "DELETE", "PUT", "PATCH", "HEAD", "OPTIONS", "CONNECT"];
/// A response that a person wrote out or picked lines from seldom has any of these.
const ROUTINE_HEADERS: [&str; 3] = ["date", "content-length", "transfer-encoding"];

/// Headers, some of which a person or a program may have masked.
#[derive(Clone, Default)]
pub struct Fields {
    pub headers: Vec<Header>,
    pub unknown: Vec<String>,
}

impl Fields {
    pub fn add(&mut self, name: &str, value: &str) {
        let is_masked = value.split(' ').any(redact::is_placeholder) || value.ends_with('\\');
        if self.headers.len() + self.unknown.len() >= MAX_HEADERS {
            self.unknown = vec!["*".to_owned()];
        } else if is_masked || message::is_placeholder(value) {
            self.unknown.push(name.to_owned());
        } else {
            self.headers.push(Header::new(name, value));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        value_of(&self.headers, name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some() || self.unknown.iter().any(|masked| masked.eq_ignore_ascii_case(name))
    }

    /// `is_whole` means that no header was left out.
    pub fn finish(self, is_whole: bool) -> (Vec<Header>, HeadersKnown) {
        let known = match (is_whole, self.unknown.is_empty()) {
            (false, _) => HeadersKnown::Only(Vec::new()),
            (true, true) => HeadersKnown::All,
            (true, false) => HeadersKnown::Except(self.unknown),
        };
        (self.headers, known)
    }
}

pub enum Start {
    Request { method: String, target: String },
    Response { status: u16, reason: String },
}

pub struct Head {
    pub line: u64,
    pub start: Start,
    /// Empty unless each header is on the line after the one before, as the engine then counts on.
    pub version: String,
    pub fields: Fields,
    pub is_whole: bool,
}

/// Splits off the `> ` or `< ` of `curl -v`.
fn split_arrow(text: &str) -> (Option<char>, &str) {
    let text = text.trim();
    match text.strip_prefix(['>', '<']).filter(|rest| rest.is_empty() || rest.starts_with(' ')) {
        Some(rest) => (text.chars().next(), rest.trim_start()),
        None => (None, text),
    }
}

fn start_of(text: &str) -> Option<(Start, &str)> {
    let (first, rest) = text.split_once(' ').filter(|_| text.len() <= LONGEST_LINE)?;
    let (second, third) = rest.split_once(' ').unwrap_or((rest, ""));
    if first.starts_with("HTTP/") {
        let status = second.parse().ok().filter(|status| (100..600).contains(status))?;
        return Some((Start::Response { status, reason: third.to_owned() }, first));
    }
    let is_request = METHODS.contains(&first) && third.starts_with("HTTP/") && !third.contains(' ');
    is_request.then(|| (Start::Request { method: first.to_owned(), target: second.to_owned() }, third))
}

pub fn begins_at(line: &Line) -> bool {
    start_of(split_arrow(&line.text).1).is_some()
}

fn header_in(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(':').filter(|_| text.len() <= LONGEST_LINE)?;
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    // A paste may lose the blank line before a stream.
    (is_name && !["event", "data", "id"].contains(&name)).then_some((name, value.trim()))
}

impl Head {
    pub fn read(first: &Line, source: &mut Source) -> Option<Head> {
        let (arrow, text) = split_arrow(&first.text);
        let (start, version) = start_of(text)?;
        let (mut fields, mut is_elided, mut is_aligned, mut is_ended) = (Fields::default(), false, true, false);
        let mut latest = text.to_owned();
        while let Some(line) = source.next() {
            let (own_arrow, text) = split_arrow(&line.text);
            match header_in(text) {
                // With both -v and -i, curl prints each line twice.
                _ if arrow.is_some() && own_arrow.is_none() && text == latest => {}
                _ if own_arrow == arrow && text.is_empty() => {
                    is_ended = true;
                    break;
                }
                _ if !line.follows_blank && line.is_elision() => is_elided = true,
                Some((name, value)) if own_arrow == arrow && (arrow.is_some() || !line.follows_blank) => {
                    let (due, count) = (first.number + 1 + fields.headers.len() as u64, fields.headers.len());
                    fields.add(name, value);
                    is_aligned &= line.number == due || fields.headers.len() == count;
                    text.clone_into(&mut latest);
                }
                // The rest of a header that was folded to fit a page.
                _ if latest.ends_with('\\') && !line.follows_blank => text.clone_into(&mut latest),
                _ => {
                    is_ended = arrow.is_none();
                    source.put_back(line);
                    break;
                }
            }
        }
        // With -i too, the head may follow once more as a whole.
        if arrow == Some('<')
            && let Some(copy) = source.next_if(|next| next.text.trim() == text && !next.follows_blank)
        {
            Head::read(&copy, source);
        }
        // A file's last blank line leaves no trace.
        is_ended |= arrow.is_none();
        let is_natural = match start {
            Start::Request { .. } => fields.has("host") && fields.has("user-agent"),
            Start::Response { .. } => ROUTINE_HEADERS.iter().any(|name| fields.has(name)),
        };
        let version = if is_aligned { version.to_owned() } else { String::new() };
        Some(Head { line: first.number, start, version, fields, is_whole: is_ended && is_natural && !is_elided })
    }
}
