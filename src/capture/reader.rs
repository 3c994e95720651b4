//! Reads mcplint's own captures.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::bail;
use memchr::memmem;
use serde::Deserialize;

use super::codec;
use super::lines::{Line, Lines};
use super::record::{Entry, Event, FORMAT_VERSION, Position, Preamble, Record};

const MAX_HEADER_BYTES: u64 = 4 * 1024 * 1024;
/// No string in a record holds this, as its quotes would be escaped.
const RECORD_START: &[u8] = br#"{"type":""#;

/// Gives each record as soon as its line is complete, so it can follow a file that is growing. Returns a note
/// if a line was torn.
pub fn read(mut lines: Lines<impl BufRead>, sink: &mut dyn FnMut(Entry)) -> anyhow::Result<Option<String>> {
    let (mut headers, mut note) = (Headers::default(), None);
    while let Some(line) = lines.next()? {
        match headers.entry_of(&line) {
            Ok(entry) => sink(entry),
            Err(_) if headers.is_run_together(&line) => {
                for piece in pieces_of(&line) {
                    match piece.is_torn() {
                        true => note = note.or(Some(piece.torn_note())),
                        false => sink(Entry { offset: None, ..headers.entry_of(&piece)? }),
                    }
                }
            }
            Err(_) if line.is_torn() => return Ok(Some(line.torn_note())),
            Err(error) => return Err(error),
        }
    }
    Ok(note)
}

/// Which kinds of capture header have been read so far.
#[derive(Default)]
struct Headers {
    has_unnumbered: bool,
    has_numbered: bool,
}

impl Headers {
    fn entry_of(&mut self, line: &Line) -> anyhow::Result<Entry> {
        if !self.has_unnumbered && !self.has_numbered {
            check_version(line)?;
        }
        let record: Record = codec::parse_fast(line.bytes).map_or_else(|| line.json("a capture record"), Ok)?;
        if matches!(record.event, Event::Capture(_)) {
            check_version(line)?;
            self.has_numbered |= record.launch.is_some();
            if record.launch.is_none() && std::mem::replace(&mut self.has_unnumbered, true) {
                bail!("line {} begins a second capture; keep each capture in a file of its own", line.number);
            }
        }
        Ok(Entry { position: Position::Line(line.number), offset: Some(line.offset), record })
    }

    /// Whether a launch was killed in the middle of this line, and another launch wrote on from there.
    fn is_run_together(&self, line: &Line) -> bool {
        let is_numbered = |piece: Line| piece.json("").is_ok_and(|record: Record| record.launch.is_some());
        pieces_of(line).nth(1).is_some()
            && (self.has_numbered || self.has_unnumbered && pieces_of(line).any(is_numbered))
    }
}

fn pieces_of<'a>(line: &Line<'a>) -> impl Iterator<Item = Line<'a>> {
    let Line { number, offset, bytes, .. } = *line;
    let ends = memmem::find_iter(bytes, RECORD_START).chain([bytes.len()]);
    let pieces = ends.scan(0, move |start, end| bytes.get(std::mem::replace(start, end)..end));
    pieces.filter(|piece| !piece.trim_ascii().is_empty()).map(move |bytes| Line {
        number,
        offset,
        bytes,
        unfinished: true,
    })
}

/// The header of a capture in a version that this mcplint knows, and the length of its line.
pub fn header_of(mut file: &File) -> Option<(Preamble, u64)> {
    let mut line = String::new();
    file.rewind().ok()?;
    BufReader::new(file.take(MAX_HEADER_BYTES)).read_line(&mut line).ok()?;
    match serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()? {
        Record { event: Event::Capture(header), .. } if header.version <= FORMAT_VERSION => {
            Some((*header, line.len() as u64))
        }
        _ => None,
    }
}

/// Looks at nothing else, since a later version may have changed everything else.
fn check_version(line: &Line) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Header {
        r#type: String,
        version: Option<u32>,
    }
    let header: Header = line.json("a capture's header")?;
    match header.version.filter(|_| header.r#type == "capture") {
        Some(..=FORMAT_VERSION) => Ok(()),
        Some(version) => bail!(
            "the capture is in format version {version}, and this mcplint reads up to {FORMAT_VERSION}; upgrade mcplint"
        ),
        None => bail!("line {} is not a capture's header; keep the first line when you cut a capture", line.number),
    }
}
