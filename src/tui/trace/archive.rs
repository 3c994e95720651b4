//! Loads records again when they are shown, so that none has to stay in memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};

use crate::capture::record::{Entry, MAX_FRAME_BYTES, Record};

/// Past this, the bodies of further records without a capture file cannot be shown.
const MAX_SPOOL_BYTES: u64 = 4 << 30;
/// JSON may spell a byte with six.
const LONGEST_LINE: u64 = 7 * MAX_FRAME_BYTES as u64;
const IN_SPOOL: u64 = 1 << 63;

/// Where a record's line starts, in the capture or in the spool.
#[derive(Clone, Copy)]
pub struct Address(u64);

#[derive(Default)]
pub struct Archive {
    /// Held open, so that it outlives its name.
    capture: Option<File>,
    /// A private file without a name, for records that the capture does not hold as they are.
    spool: Option<File>,
    spooled: u64,
}

impl Archive {
    pub fn new(capture: Option<File>) -> Archive {
        Archive { capture, ..Archive::default() }
    }

    pub fn keep(&mut self, entry: &Entry) -> Address {
        let in_capture = entry.offset.filter(|_| self.capture.is_some());
        Address(in_capture.or_else(|| self.spool(&entry.record)).unwrap_or(u64::MAX))
    }

    fn spool(&mut self, record: &Record) -> Option<u64> {
        let start = Some(self.spooled).filter(|start| *start < MAX_SPOOL_BYTES)?;
        if self.spool.is_none() {
            self.spool = tempfile::tempfile().ok();
        }
        let (mut spool, mut line) = (self.spool.as_ref()?, serde_json::to_vec(record).ok()?);
        line.push(b'\n');
        spool.seek(SeekFrom::Start(start)).and_then(|_| spool.write_all(&line)).ok()?;
        self.spooled += line.len() as u64;
        Some(start | IN_SPOOL)
    }

    /// `None` if it has not been written yet, or is no longer there.
    pub fn load(&self, Address(address): Address) -> Option<Record> {
        let mut file = if address & IN_SPOOL == 0 { self.capture.as_ref() } else { self.spool.as_ref() }?;
        file.seek(SeekFrom::Start(address & !IN_SPOOL)).ok()?;
        let mut line = String::new();
        BufReader::new(file.take(LONGEST_LINE)).read_line(&mut line).ok()?;
        serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()
    }
}
