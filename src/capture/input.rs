//! Reads a file of any supported format as redacted capture records.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::format::Format;
use super::import::{har, inspector, mcpsnoop, text, trace, transcript};
use super::lines::Lines;
use super::origin::{self, Origin};
use super::reader;
use super::record::{Entry, Event};
use super::redact::Redactor;

const BUFFER_BYTES: usize = 64 * 1024;
const GZIP: [u8; 2] = [0x1f, 0x8b];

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
    // After a byte order mark and in gzip, offsets in the text are not offsets in the file.
    let offsets_hold =
        file.fill_buf()?.first().is_some_and(|byte| byte.is_ascii() && *byte != GZIP[0]) && wants_offsets;
    let mut text = BufReader::with_capacity(BUFFER_BYTES, decoded(file)?);
    let (format, start) = Format::of(&mut text)?;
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
        Format::Text => text::read(text, sink)?,
    };
    Ok(Vec::from_iter(note))
}

/// The text of a file as UTF-8, without gzip and without a byte order mark.
pub fn decoded<'a>(mut file: impl BufRead + 'a) -> io::Result<impl Read + 'a> {
    let is_packed = file.fill_buf()?.starts_with(&GZIP);
    let plain: Box<dyn Read + 'a> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain))
}

/// Reads the file up to the first sure sign of MCP, if it has any.
pub fn holds_mcp(file: impl Read) -> bool {
    let (is_found, mut source) = (Cell::new(false), String::new());
    // A file that cannot be read up to such a sign is something else.
    let _ = read(Until { file, is_over: &is_found }, &mut |entry| {
        let is_sign = match (entry.record.event, Origin::of(&source)) {
            (Event::Capture(header), _) => {
                source = header.source;
                source == origin::HOST_LOG
            }
            (Event::Frame(frame), Origin::Document) => frame.text.contains("\"inputSchema\""),
            (Event::Frame(frame), Origin::Text) => text::is_mcp(&frame.text),
            (event, _) => matches!(event, Event::Frame(_) | Event::Request(_)),
        };
        is_found.set(is_found.get() || is_sign);
    });
    is_found.get()
}

struct Until<'a, R> {
    file: R,
    is_over: &'a Cell<bool>,
}

impl<R: Read> Read for Until<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_over.get() { Ok(0) } else { self.file.read(buffer) }
    }
}
