//! Reads mcplint's own captures.

use std::io::BufRead;

use anyhow::bail;
use serde::Deserialize;

use super::lines::{Line, Lines};
use super::record::{Entry, Event, FORMAT_VERSION, Position, Record};
use super::spelling;

/// Gives each record as soon as its line is complete, so it can follow a file that is growing.
pub struct Reader<R> {
    lines: Lines<R>,
    began: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Reader<R> {
        Reader { lines: Lines::new(input), began: false }
    }

    /// Reads to the end of a file that is no longer written, and returns a note if it was torn.
    pub fn read_all(mut self, sink: &mut dyn FnMut(Entry)) -> anyhow::Result<Option<String>> {
        while let Some(line) = self.lines.next()? {
            if line.is_torn() {
                return Ok(Some(line.torn_note()));
            }
            sink(entry_of(&line, &mut self.began)?);
        }
        Ok(None)
    }
}

fn entry_of(line: &Line, began: &mut bool) -> anyhow::Result<Entry> {
    let is_first = !std::mem::replace(began, true);
    if is_first {
        check_version(line)?;
    }
    let record: Record = spelling::usual(line.bytes).map_or_else(|| line.json("a capture record"), Ok)?;
    if !is_first && matches!(record.event, Event::Capture(_)) {
        bail!("line {} begins a second capture; keep each capture in a file of its own", line.number);
    }
    Ok(Entry { position: Position::Line(line.number), offset: Some(line.offset), record })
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
