//! Loads records again when they are shown, so that none has to stay in memory.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use crate::capture::record::{Entry, MAX_FRAME_BYTES, Record};

/// Past this, the bodies of further records without a capture file cannot be shown.
const MAX_SPOOL_BYTES: u64 = 4 << 30;
/// JSON may spell a byte with six.
const LONGEST_LINE: u64 = 7 * MAX_FRAME_BYTES as u64;
/// A process may have as few as 256 files open, so those of earlier sources are opened by name.
const MAX_HELD_AFTER_END: usize = 32;
const OFFSET_BITS: u32 = 48;
const SPOOL: u32 = 0xFFFF;

/// The number of a source or of the spool, and where a record's line starts in it.
#[derive(Clone, Copy)]
pub struct Address(u64);

impl Address {
    fn new(file: u32, offset: u64) -> Address {
        Address(u64::from(file) << OFFSET_BITS | offset)
    }
}

#[derive(Default)]
pub struct Archive {
    /// By source. The file is held open, so that it outlives its name.
    captures: BTreeMap<u32, (PathBuf, Option<File>)>,
    ended: VecDeque<u32>,
    /// A private file without a name, for records that no capture holds as they are.
    spool: Option<File>,
    spooled: u64,
}

impl Archive {
    pub fn open(&mut self, source: u32, path: PathBuf, file: File) {
        self.captures.insert(source, (path, Some(file)));
    }

    pub fn end(&mut self, source: u32) {
        self.ended.push_back(source);
        let oldest = (self.ended.len() > MAX_HELD_AFTER_END).then(|| self.ended.pop_front()).flatten();
        if let Some((_, file)) = oldest.and_then(|oldest| self.captures.get_mut(&oldest)) {
            *file = None;
        }
    }

    pub fn keep(&mut self, source: u32, entry: &Entry) -> Address {
        let offset = entry.offset.filter(|_| self.captures.contains_key(&source));
        let in_capture = offset.map(|offset| Address::new(source, offset));
        in_capture.or_else(|| self.spool(&entry.record)).unwrap_or(Address(u64::MAX))
    }

    fn spool(&mut self, record: &Record) -> Option<Address> {
        let start = Some(self.spooled).filter(|start| *start < MAX_SPOOL_BYTES)?;
        if self.spool.is_none() {
            self.spool = tempfile::tempfile().ok();
        }
        let (mut spool, mut line) = (self.spool.as_ref()?, serde_json::to_vec(record).ok()?);
        line.push(b'\n');
        spool.seek(SeekFrom::Start(start)).and_then(|_| spool.write_all(&line)).ok()?;
        self.spooled += line.len() as u64;
        Some(Address::new(SPOOL, start))
    }

    /// `None` if it has not been written yet, or is no longer there.
    pub fn load(&self, Address(address): Address) -> Option<Record> {
        let offset = address & ((1 << OFFSET_BITS) - 1);
        match self.captures.get(&((address >> OFFSET_BITS) as u32)) {
            Some((_, Some(file))) => record_at(file, offset),
            Some((path, None)) => record_at(&File::open(path).ok()?, offset),
            None => record_at(self.spool.as_ref()?, offset),
        }
    }
}

fn record_at(mut file: &File, offset: u64) -> Option<Record> {
    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut line = String::new();
    BufReader::new(file.take(LONGEST_LINE)).read_line(&mut line).ok()?;
    serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()
}
