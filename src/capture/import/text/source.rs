//! The lines of a text, without what a terminal, a container runtime or curl put around them.

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::LazyLock;

use regex::Regex;

use crate::capture::lines::Lines;
use crate::capture::record::MAX_FRAME_BYTES;
use crate::syntax::pattern::compile;

/// Leaves room for a prefix, and shows that a longer message is too large.
const KEPT_BYTES: usize = MAX_FRAME_BYTES + 64 * 1024;

/// The prefixes of `docker compose logs` and `kubectl logs --prefix`.
static CONTAINER: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^(?:[[:word:].-]+(?:[-_][0-9]+ +|  +)\| |\[pod/[^\] ]+\] )"));
/// One state of curl's progress meter, which runs into whatever is printed next.
static METER: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?:^|\r) *[0-9]{1,3}(?: +[0-9.]+[kMG]?){7}(?: +[-0-9]+:[-:0-9]+){0,3} +[0-9.]+[kMG]?"));

pub struct Line {
    pub number: u64,
    pub text: String,
    pub follows_blank: bool,
    /// The container that printed it, or nothing.
    pub container: String,
}

impl Line {
    /// What is left of it from `offset` on.
    pub fn rest(&self, offset: usize) -> Line {
        let text = self.text.get(offset..).unwrap_or_default().to_owned();
        Line { number: self.number, text, follows_blank: false, container: self.container.clone() }
    }

    /// Returns true if a person put it in place of some lines.
    pub fn is_elision(&self) -> bool {
        let text = self.text.trim_start_matches(['<', '>', '[', '(', ' ']);
        text.starts_with("...") || text.starts_with('…')
    }

    pub fn is_fence(&self) -> bool {
        ["```", "~~~"].iter().any(|fence| self.text.trim_start().starts_with(fence))
    }
}

pub struct Source<'a> {
    lines: Lines<&'a mut dyn BufRead>,
    ahead: VecDeque<Line>,
    latest: u64,
    has_meter: bool,
    is_over: bool,
    error: Option<anyhow::Error>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a mut dyn BufRead) -> Source<'a> {
        let (lines, ahead) = (Lines::new(text), VecDeque::new());
        Source { lines, ahead, latest: 0, has_meter: false, is_over: false, error: None }
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> Option<Line> {
        self.ahead.pop_front().or_else(|| self.read())
    }

    pub fn next_if(&mut self, is_wanted: impl FnOnce(&Line) -> bool) -> Option<Line> {
        if is_wanted(self.peek(0)?) { self.next() } else { None }
    }

    pub fn peek(&mut self, skipped: usize) -> Option<&Line> {
        while self.ahead.len() <= skipped {
            let line = self.read()?;
            self.ahead.push_back(line);
        }
        self.ahead.get(skipped)
    }

    pub fn put_back(&mut self, line: Line) {
        if !line.text.trim().is_empty() {
            self.ahead.push_front(line);
        }
    }

    /// Returns the error that ended the text, if one did.
    pub fn finish(self) -> anyhow::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    fn read(&mut self) -> Option<Line> {
        let mut follows_blank = false;
        while !self.is_over {
            let (number, text) = match self.lines.next() {
                Ok(Some(line)) => {
                    (line.number, String::from_utf8_lossy(&line.bytes[..line.bytes.len().min(KEPT_BYTES)]).into_owned())
                }
                end => {
                    (self.is_over, self.error) = (true, end.err());
                    break;
                }
            };
            follows_blank |= number > std::mem::replace(&mut self.latest, number) + 1;
            let (container, text) = split_container(without_colours(text));
            follows_blank |= text.trim().is_empty();
            let text = self.without_meter(text);
            if !text.trim().is_empty() && !is_curl_note(&text) {
                return Some(Line { number, text, follows_blank, container });
            }
        }
        None
    }

    fn without_meter(&mut self, text: String) -> String {
        let start = text.trim_start();
        if start.starts_with("% Total ") || start.starts_with("Dload ") {
            self.has_meter = true;
            return String::new();
        }
        let may_hold_meter =
            self.has_meter || start.starts_with(|c: char| c.is_ascii_digit()) && text.contains("--:--");
        let text = if may_hold_meter { METER.replace_all(&text, "").into_owned() } else { text };
        if text.starts_with('\r') || text.ends_with('\r') { text.trim_matches('\r').to_owned() } else { text }
    }
}

fn without_colours(text: String) -> String {
    if text.contains('\x1b') { anstream::adapter::strip_str(&text).to_string() } else { text }
}

fn split_container(text: String) -> (String, String) {
    let start = &text[..text.floor_char_boundary(128)];
    let prefix = (start.contains(" | ") || start.starts_with("[pod/")).then(|| CONTAINER.find(&text)).flatten();
    match prefix.map(|prefix| text.split_at(prefix.end())) {
        Some((prefix, rest)) => (prefix.trim_matches(['[', ']', '|', ' ']).to_owned(), rest.to_owned()),
        None => (String::new(), text),
    }
}

/// curl writes these to stderr at any moment, even between the lines of a body.
fn is_curl_note(text: &str) -> bool {
    let text = text.trim();
    text.starts_with("* ") && !text.contains("jsonrpc") && !text.ends_with("*/")
        || (text.starts_with("{ [") || text.starts_with("} [")) && text.ends_with(" bytes data]")
}
