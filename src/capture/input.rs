//! Reads a file of any supported format as redacted capture records.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::bail;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::import::{har, inspector, mcpsnoop, trace, transcript};
use super::lines::Lines;
use super::reader;
use super::record::Entry;
use super::redact::Redactor;

/// How much of the first line is looked at to tell the format.
const SNIFFED_BYTES: u64 = 1024 * 1024;
const BUFFER_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Capture,
    Har,
    Inspector,
    Mcpsnoop,
    Trace,
    Transcript,
}

/// Hands each record to `sink`, and returns notes on what was passed over.
pub fn read(file: impl Read, sink: &mut dyn FnMut(Entry)) -> anyhow::Result<Vec<String>> {
    read_without_offsets(file, Redactor::new(), sink)
}

pub fn read_with(file: impl Read, redactor: Redactor, sink: &mut dyn FnMut(Entry)) -> anyhow::Result<Vec<String>> {
    read_entries(file, redactor, true, sink)
}

/// Faster, for a reader that never goes back to the file.
pub fn read_without_offsets(
    file: impl Read,
    redactor: Redactor,
    sink: &mut dyn FnMut(Entry),
) -> anyhow::Result<Vec<String>> {
    read_entries(file, redactor, false, sink)
}

fn read_entries(
    mut file: impl Read,
    mut redactor: Redactor,
    wants_offsets: bool,
    sink: &mut dyn FnMut(Entry),
) -> anyhow::Result<Vec<String>> {
    let mut file = BufReader::new(&mut file as &mut dyn Read);
    // After a byte order mark, offsets in the text are not offsets in the file.
    let offsets_hold = file.fill_buf()?.first().is_some_and(u8::is_ascii) && wants_offsets;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, text);
    let start = first_line(&mut text)?;
    let format = Format::of(start.trim_ascii())?;
    let text: &mut dyn BufRead = &mut Cursor::new(start).chain(text);
    let sink = &mut |mut entry: Entry| {
        // A view must not load from the file what was redacted here.
        let on_disk = entry.offset.filter(|_| offsets_hold).map(|_| entry.record.event.clone());
        redactor.redact(&mut entry.record);
        sink(Entry { offset: entry.offset.filter(|_| on_disk.as_ref() == Some(&entry.record.event)), ..entry });
    };
    let note = match format {
        Format::Capture => reader::read(Lines::new(text), sink)?,
        Format::Har => har::read(text, sink)?,
        Format::Inspector => inspector::read(text, sink)?,
        Format::Mcpsnoop => mcpsnoop::read(Lines::new(text), sink)?,
        Format::Trace => trace::read(Lines::new(text), sink)?,
        Format::Transcript => transcript::read(Lines::new(text), sink)?,
    };
    Ok(Vec::from_iter(note))
}

/// With the blank lines before it. Reads no further, since the rest may not be written yet.
fn first_line(text: &mut impl BufRead) -> std::io::Result<Vec<u8>> {
    let (mut start, mut text) = (Vec::new(), text.take(SNIFFED_BYTES));
    loop {
        let blank = start.len();
        if text.read_until(b'\n', &mut start)? == 0 || !start[blank..].trim_ascii().is_empty() {
            return Ok(start);
        }
    }
}

impl Format {
    fn of(line: &[u8]) -> anyhow::Result<Format> {
        let mut names = Names::default();
        // The line may be only the start of a document, so an error is expected.
        let _ = serde_json::Deserializer::from_slice(line).deserialize_map(&mut names);
        let has = |name: &str| names.0.iter().any(|seen| seen == name);
        Ok(match line {
            [] => bail!("it is empty; record some traffic with `mcplint proxy` or `mcplint wrap`"),
            [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => bail!("it is compressed; unpack it first"),
            [_, 0, ..] | [0, ..] => bail!("it is binary, or UTF-16 without a byte order mark; save it as UTF-8"),
            _ if !line.starts_with(b"[") && !has("log") && ends_lines_with_cr(line) => {
                bail!("its lines end in a carriage return alone; save it with LF or CRLF line endings")
            }
            _ if transcript::begins_with(line) => Format::Transcript,
            _ if has("direction") && has("kind") => Format::Trace,
            _ if has("direction") && has("session_id") => Format::Mcpsnoop,
            [b'[', ..] => Format::Inspector,
            _ if has("type") => Format::Capture,
            _ if has("log") || line == b"{" => Format::Har,
            _ if has("jsonrpc") => {
                bail!(
                    "its messages do not say who sent them; put `--> ` before the client's and `<-- ` before the server's"
                )
            }
            _ => bail!(
                "its first line is not that of any recording that mcplint reads; `mcplint lint --help` lists the formats"
            ),
        })
    }
}

fn ends_lines_with_cr(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'\r').skip(1).any(|next| next.starts_with(b"{") || transcript::begins_with(next))
}

/// The member names of an object, as far as it can be read.
#[derive(Default)]
struct Names(Vec<String>);

impl<'de> Visitor<'de> for &mut Names {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key()? {
            self.0.push(name);
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
