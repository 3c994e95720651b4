//! Finds a fault within one record of any format. A record holds a message as JSON of its own, or in a string.

use std::ops::Range;

use crate::protocol::Side;
use crate::state::{Evidence, Excerpt};
use crate::syntax::json::{Document, Value};

/// How many of a record's strings and events are tried as messages.
const MAX_QUOTED: usize = 4096;

/// A line of JSON, or an entry of a HAR file.
pub struct Record<'a> {
    root: Value<'a>,
    /// Each JSON document in a string, with that string and where in its text the document begins.
    quoted: Vec<(Document, Value<'a>, usize)>,
}

impl<'a> Record<'a> {
    pub fn new(root: Value<'a>) -> Record<'a> {
        let documents = root.descendants().flat_map(|string| {
            let texts = json_texts(string.as_str().unwrap_or_default());
            texts.filter_map(move |(start, text)| Some((Document::parse(text.to_owned()).ok()?, string, start)))
        });
        Record { root, quoted: documents.take(MAX_QUOTED).collect() }
    }

    /// Returns the bytes of the fault in the record's document, or else those of what holds it.
    pub fn find(&self, place: &Evidence) -> Range<usize> {
        let found = match &place.header {
            Some(name) => self.header(name, place.location.from),
            None => self.by_pointer(place).or_else(|| self.in_string(place)),
        };
        found.unwrap_or_else(|| self.half(place.location.from).unwrap_or(self.root).span())
    }

    /// The `request` or the `response` of a HAR entry.
    fn half(&self, from: Side) -> Option<Value<'a>> {
        let (request, response) = (self.root.get("request")?, self.root.get("response"));
        if from == Side::Client { Some(request) } else { response }
    }

    /// Formats list headers as `name` and `value`, or as the members of an object.
    fn header(&self, name: &str, from: Side) -> Option<Range<usize>> {
        let record = self.half(from).unwrap_or(self.root);
        let own = if from == Side::Client { "requestHeaders" } else { "responseHeaders" };
        let headers = record.get("headers").or_else(|| record.get(own))?;
        let listed = headers.items().filter_map(|header| Some((header.get_str("name")?, header.get("value")?)));
        listed.chain(headers.members()).find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value.span())
    }

    /// The pointer may lead somewhere in several messages, and the excerpt tells which is meant. Redaction or the rule
    /// may have changed the excerpt, so a looser match will do if no other message matches as well.
    fn by_pointer(&self, place: &Evidence) -> Option<Range<usize>> {
        let inline = std::iter::once(self.root).chain(self.root.members().map(|(_, member)| member));
        let quoted = self.quoted.iter().map(|(document, string, start)| (document.root(), Some((*string, *start))));
        let (mut same, mut alike, mut resolved) = (None, Vec::new(), Vec::new());
        for (message, holder) in inline.map(|message| (message, None)).chain(quoted) {
            let Some(span) = message.resolve(&place.pointer).map(Value::span) else { continue };
            let origin = message.span().start;
            let excerpt = Excerpt::new(message.raw(), span.start - origin..span.end - origin);
            if excerpt == place.excerpt {
                same = Some((span, holder));
                break;
            } else if marked(&excerpt) == marked(&place.excerpt) {
                alike.push((span, holder));
            } else if !place.pointer.is_empty() {
                resolved.push((span, holder));
            }
        }
        let mut loose = if alike.is_empty() { resolved } else { alike };
        Some(match same.or_else(|| loose.pop().filter(|_| loose.is_empty()))? {
            (span, None) => span,
            (span, Some((string, start))) => as_spelled(string, start + span.start..start + span.end),
        })
    }

    /// For text that is no message, such as a line of stderr.
    fn in_string(&self, place: &Evidence) -> Option<Range<usize>> {
        let mut texts = self.root.descendants().filter_map(|holder| holder.get("text"));
        texts.find_map(|string| Some(as_spelled(string, by_excerpt(string.as_str()?, place)?)))
    }
}

fn marked(excerpt: &Excerpt) -> &str {
    excerpt.text.get(excerpt.marked.clone()).unwrap_or_default()
}

/// Finds the marked part of the excerpt in `text`, unless the excerpt had to spell something out.
pub fn by_excerpt(text: &str, Evidence { excerpt, .. }: &Evidence) -> Option<Range<usize>> {
    let before = excerpt.text.get(..excerpt.marked.start)?.trim_start_matches('…');
    let fault = Some(marked(excerpt)).filter(|fault| !fault.is_empty())?;
    // An excerpt joins the lines of indented JSON, so `text` may hold only the end of what comes before.
    let is_preceded = |at: &usize| *at > 0 && before.ends_with(&text[..*at]);
    let found = text.find(&format!("{before}{fault}")).map(|at| at + before.len());
    let start = found.or_else(|| text.match_indices(fault).map(|(at, _)| at).take(MAX_QUOTED).find(is_preceded))?;
    Some(start..start + fault.len())
}

/// The whole of a body and the data of each event, where they look like JSON, each with its offset.
fn json_texts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let events = text.split_inclusive(['\n', '\r']).scan(0, |end, line| {
        *end += line.len();
        Some(line.strip_prefix("data:").map(|data| (*end - data.len(), data)))
    });
    std::iter::once((0, text)).chain(events.flatten()).filter(|(_, text)| text.trim_start().starts_with(['{', '[']))
}

/// Maps a range of a string's text to the range of the document that spells it, escapes and all.
fn as_spelled(string: Value, meant: Range<usize>) -> Range<usize> {
    let raw = string.raw();
    let unit = |at: usize| u16::from_str_radix(raw.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut spelled, mut decoded) = (1, 0);
    let mut advance_to = |offset: usize| {
        while decoded < offset && spelled + 1 < raw.len() {
            let (spelling, meaning) = match unit(spelled) {
                Some(first) => match char::decode_utf16([first].into_iter().chain(unit(spelled + 6))).next() {
                    Some(Ok(c)) => (6 * c.len_utf16(), c.len_utf8()),
                    _ => (6, char::REPLACEMENT_CHARACTER.len_utf8()),
                },
                None => (if raw.as_bytes()[spelled] == b'\\' { 2 } else { 1 }, 1),
            };
            (spelled, decoded) = (spelled + spelling, decoded + meaning);
        }
        string.span().start + spelled
    };
    advance_to(meant.start)..advance_to(meant.end)
}
