//! Server-sent events, after the WHATWG HTML standard.

use nom::bytes::complete::{tag, take_till};
use nom::combinator::{opt, rest};
use nom::sequence::preceded;
use nom::{IResult, Parser};

/// What a [`Splitter`] cuts from a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    /// The raw bytes of one event with its blank line, or of one comment line between events.
    Event(Vec<u8>),
    /// An event longer than the limit, of which nothing was kept.
    Oversized { size: u64 },
}

/// Cuts a byte stream into events, wherever its chunks happen to end.
#[derive(Debug)]
pub struct Splitter {
    limit: usize,
    kept: Vec<u8>,
    size: u64,
    in_line: bool,
    is_comment: bool,
    after_carriage_return: bool,
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Splitter { limit, kept: Vec::new(), size: 0, in_line: false, is_comment: false, after_carriage_return: false }
    }

    pub fn push(&mut self, mut chunk: &[u8], mut emit: impl FnMut(Piece)) {
        while let Some(&first) = chunk.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                if self.size > 0 {
                    self.keep(b"\n");
                }
                chunk = &chunk[1..];
                continue;
            }
            if self.size == 0 {
                self.is_comment = first == b':';
            }
            let Some(line_end) = memchr::memchr2(b'\n', b'\r', chunk) else {
                self.in_line = true;
                return self.keep(chunk);
            };
            let is_blank = line_end == 0 && !self.in_line;
            let length = line_end + if chunk[line_end..].starts_with(b"\r\n") { 2 } else { 1 };
            let (line, rest) = chunk.split_at(length);
            chunk = rest;
            self.in_line = false;
            self.after_carriage_return = line.ends_with(b"\r");
            if is_blank && self.size == 0 {
                continue;
            }
            self.keep(line);
            // A heartbeat needs no blank line, and must not wait for the next event to be seen.
            if is_blank || self.is_comment {
                emit(self.take());
            }
        }
    }

    /// The event that the stream ended in the middle of, if any.
    pub fn finish(&mut self) -> Option<Piece> {
        (self.size > 0).then(|| self.take())
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        if self.size <= self.limit as u64 {
            self.kept.extend_from_slice(bytes);
        } else {
            self.kept = Vec::new();
        }
    }

    fn take(&mut self) -> Piece {
        match std::mem::take(&mut self.size) {
            size if size > self.limit as u64 => Piece::Oversized { size },
            _ => Piece::Event(std::mem::take(&mut self.kept)),
        }
    }
}

/// The fields of one raw event. Unlike a browser's, `id` is not carried over from earlier events.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event<'a> {
    pub name: Option<&'a str>,
    pub id: Option<&'a str>,
    /// As sent; a receiver ignores it unless it is all digits.
    pub retry: Option<&'a str>,
    /// The `data` lines, joined by line feeds.
    pub data: Option<String>,
    /// The first line that is neither a known field nor a comment, which a receiver drops.
    pub stray_line: Option<&'a str>,
}

impl<'a> Event<'a> {
    pub fn parse(raw: &'a str) -> Self {
        let mut event = Event::default();
        for line in lines(raw.trim_start_matches('\u{feff}')) {
            let Ok((_, (name, value))) = field(line) else { continue };
            let value = value.unwrap_or_default();
            match (name, &mut event.data) {
                ("", _) => {}
                ("event", _) => event.name = Some(value),
                ("id", _) if value.contains('\0') => {}
                ("id", _) => event.id = Some(value),
                ("retry", _) => event.retry = Some(value),
                ("data", Some(data)) => data.extend(["\n", value]),
                ("data", None) => event.data = Some(value.to_owned()),
                _ => event.stray_line = event.stray_line.or(Some(line)),
            }
        }
        event
    }

    /// The stray line, if it looks like JSON that lacks its `data:`.
    pub fn stray_json(&self) -> Option<&'a str> {
        self.stray_line.filter(|line| line.trim_start().starts_with(['{', '}', '[', ']', '"']))
    }

    /// Returns true if a receiver delivers it as a `message` event, the default type.
    pub fn is_message(&self) -> bool {
        matches!(self.name, None | Some("" | "message"))
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| text.get(std::mem::replace(start, end + 1)..end))
}

fn field(line: &str) -> IResult<&str, (&str, Option<&str>)> {
    (take_till(|c| c == ':'), opt(preceded((tag(":"), opt(tag(" "))), rest))).parse(line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn split<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Vec<Piece> {
        let (mut splitter, mut pieces) = (Splitter::new(limit), Vec::new());
        for chunk in chunks {
            splitter.push(chunk, |piece| pieces.push(piece));
        }
        pieces.extend(splitter.finish());
        pieces
    }

    fn meaning(pieces: Vec<Piece>) -> Vec<String> {
        let describe = |piece| match piece {
            Piece::Event(raw) => format!("{:?}", Event::parse(&String::from_utf8(raw).unwrap())),
            Piece::Oversized { .. } => unreachable!(),
        };
        pieces.into_iter().map(describe).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn chunk_boundaries_do_not_matter(stream in "((data: ?é|id:1|:c|x)?(\r|\n|\r\n)){0,12}(data)?", size in 1..9usize) {
            let whole = split([stream.as_bytes()], 999);
            prop_assert_eq!(meaning(split(stream.as_bytes().chunks(size), 999)), meaning(whole));
        }
    }

    #[test]
    fn heartbeats_stand_alone_and_oversized_events_are_skipped() {
        let pieces = split([&b":hi\r\n\r\ndata: 0123456789\n\ndata: a\r\n\r\ndata"[..]], 12);
        let event = |raw: &str| Piece::Event(raw.into());
        assert_eq!(pieces, [event(":hi\r\n"), Piece::Oversized { size: 18 }, event("data: a\r\n\r\n"), event("data")]);
    }

    #[test]
    fn fields_follow_the_standard() {
        let event = Event::parse("\u{feff}id\ndata:  a\r\n:note\ndata:b\rData: c\nretry: 5\nid: \0\n\n");
        let expected = Event {
            name: None,
            id: Some(""),
            retry: Some("5"),
            data: Some(" a\nb".into()),
            stray_line: Some("Data: c"),
        };
        assert_eq!(event, expected);
    }
}
