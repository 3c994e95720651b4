//! Reads mcplint's own captures.

use std::io::BufRead;

use anyhow::bail;
use serde::Deserialize;

use super::lines::{Line, Lines};
use super::record::{Entry, Event, FORMAT_VERSION, Position, Record};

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
    let record: Record = line.json("a capture record")?;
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

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{BufReader, Seek, SeekFrom, Write};

    use super::*;
    use crate::capture::record::Preamble;

    #[test]
    fn a_growing_file_is_followed_and_can_be_resumed_at_an_offset() {
        let header =
            serde_json::to_string(&Record::new(0, None, Event::Capture(Preamble::new("wrap").into()))).unwrap();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut reader = Reader::new(BufReader::new(file.reopen().unwrap()));
        write!(file, "{header}\n\n{{\"type\":\"ti").unwrap();
        assert_eq!(reader.next_entry().unwrap().unwrap().offset, Some(0));
        assert_eq!(reader.next_entry().unwrap(), None);

        writeln!(file, "ck\",\"at\":7}}").unwrap();
        let offset = header.len() as u64 + 2;
        let tick =
            Entry { position: Position::Line(3), offset: Some(offset), record: Record::new(7, None, Event::Tick) };
        assert_eq!(reader.next_entry().unwrap().as_ref(), Some(&tick));

        let mut again = File::open(file.path()).unwrap();
        again.seek(SeekFrom::Start(offset)).unwrap();
        assert_eq!(Reader::resume(BufReader::new(again), offset, 3).next_entry().unwrap(), Some(tick));
    }
}
