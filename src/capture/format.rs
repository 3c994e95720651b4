//! Tells a file's format from how it begins.

use std::io::{self, BufRead};

use anyhow::bail;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::import::transcript;

/// How much is looked at to tell the format.
const SNIFFED_BYTES: u64 = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Capture,
    Har,
    Inspector,
    Mcpsnoop,
    Trace,
    Transcript,
    Text,
}

impl Format {
    /// Also returns what it had to read. That is no more than it needs, since the rest may not be written yet.
    pub fn of(text: impl BufRead) -> anyhow::Result<(Format, Vec<u8>)> {
        let (mut start, mut text) = (Vec::new(), text.take(SNIFFED_BYTES));
        let line = next_line(&mut text, &mut start)?;
        let Names { names, .. } = Names::of(&line);
        let has = |name: &str| names.iter().any(|seen| seen == name);
        let format = match &line[..] {
            [] => bail!("it is empty; record some traffic with `mcplint proxy` or `mcplint wrap`"),
            [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => bail!("it is compressed; unpack it first"),
            [_, 0, ..] | [0, ..] => bail!("it is binary, or UTF-16 without a byte order mark; save it as UTF-8"),
            _ if is_mitmproxy_flow(&line) => {
                bail!("it is a flow file of mitmproxy's; convert it with `mitmdump -nr FILE --set hardump=flows.har`")
            }
            _ if !line.starts_with(b"[") && !has("log") && ends_lines_with_cr(&line, &start) => {
                bail!("its lines end in a carriage return alone; save it with LF or CRLF line endings")
            }
            // Markdown begins as a transcript's comments do.
            [b'#', ..] => loop {
                match &next_line(&mut text, &mut start)?[..] {
                    [b'#', ..] => {}
                    line if line.is_empty() || transcript::begins_with(line) => break Format::Transcript,
                    _ => break Format::Text,
                }
            },
            _ if transcript::begins_with(&line) => Format::Transcript,
            _ if has("direction") && has("kind") => Format::Trace,
            _ if has("direction") && has("session_id") => Format::Mcpsnoop,
            _ if has("type") && (["at", "exchange", "from", "creator"].into_iter().any(has) || says_capture(&line)) => {
                Format::Capture
            }
            [b'{' | b'[', ..] => Format::of_document(&mut text, &mut start)?,
            _ => Format::Text,
        };
        Ok((format, start))
    }

    /// Goes by the members of the object, or of the array's first one. It reads twice as many lines each time.
    fn of_document(text: &mut impl BufRead, start: &mut Vec<u8>) -> io::Result<Format> {
        let (mut lines, mut has_more) = (1, true);
        loop {
            let first_item = start.trim_ascii().strip_prefix(b"[").map(<[u8]>::trim_ascii);
            let Names { names, is_cut } = Names::of(first_item.unwrap_or(start));
            let has = |name: &str| names.iter().any(|seen| seen == name);
            let is_exported =
                has("timestamp") && ["direction", "origin", "url"].into_iter().any(has) && !has("jsonrpc");
            match first_item {
                Some(item) if is_exported || item == b"]" => return Ok(Format::Inspector),
                // Docker's records have a `log` too.
                None if has("log") && !has("stream") && !has("time") => return Ok(Format::Har),
                _ if !is_cut || !has_more => return Ok(Format::Text),
                _ => {}
            }
            for _ in 0..lines {
                has_more = has_more && !next_line(text, start)?.is_empty();
            }
            lines *= 2;
        }
    }
}

/// Adds the next line that is not blank to `start`, with the blank ones before it. Returns it trimmed.
fn next_line(text: &mut impl BufRead, start: &mut Vec<u8>) -> io::Result<Vec<u8>> {
    loop {
        let blank = start.len();
        if text.read_until(b'\n', start)? == 0 || !start[blank..].trim_ascii().is_empty() {
            return Ok(start[blank..].trim_ascii().to_vec());
        }
    }
}

/// `start` is all that was read. A line of JSON may hold carriage returns, and so does curl's progress meter.
fn ends_lines_with_cr(line: &[u8], start: &[u8]) -> bool {
    let is_message = |next: &[u8]| next.starts_with(b"{\"") || transcript::begins_with(next);
    let is_all = !start.ends_with(b"\n") && !line.starts_with(b"{");
    line.split(|byte| *byte == b'\r').skip(1).any(|next| is_all || is_message(next))
}

fn says_capture(line: &[u8]) -> bool {
    memchr::memmem::find(line, b"\"capture\"").is_some()
}

/// It is a netstring of a dictionary, such as `2307:4:type;4:http;…`.
fn is_mitmproxy_flow(line: &[u8]) -> bool {
    let mut parts = line.splitn(3, |byte| *byte == b':');
    let mut length = || str::from_utf8(parts.next()?).ok()?.parse::<usize>().ok();
    let key_length = length().and(length());
    key_length.zip(parts.next()).is_some_and(|(length, rest)| {
        rest.first().is_some_and(u8::is_ascii_lowercase) && matches!(rest.get(length), Some(b';' | b','))
    })
}

/// The member names of an object, as far as it can be read.
#[derive(Default)]
struct Names {
    names: Vec<String>,
    /// The text ends before the object does.
    is_cut: bool,
}

impl Names {
    fn of(text: &[u8]) -> Names {
        let mut names = Names::default();
        let read = serde_json::Deserializer::from_slice(text).deserialize_map(&mut names);
        Names { is_cut: read.is_err_and(|error| error.is_eof()), ..names }
    }
}

impl<'de> Visitor<'de> for &mut Names {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key()? {
            self.names.push(name);
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
