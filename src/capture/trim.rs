//! Keeps a running capture in the per-user folder within its share of the retention limit.
//!
//! A capture that outgrows its share is replaced by a file that holds its opening, gaps for what is
//! dropped, and its latest records. The old file is never changed, so whoever has it open reads on
//! to its end and loses nothing. Offsets here count every byte ever written, as if nothing were dropped.

pub mod followers;
mod opening;

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::file::{CaptureFile, is_at};
use super::record::{Event, FORMAT_VERSION, FrameKind, Record, Trimmed};
use super::retention;
use opening::Opening;

/// Of the file that is being written to replace a capture.
pub const SUFFIX: &str = ".trimming";
/// However small the limit is, a capture has room for its opening.
const MIN_SHARE_BYTES: u64 = 256 * 1024;
/// The recorder stands still while it copies the latest records. Records before this many bytes are dropped.
const MAX_TAIL_BYTES: u64 = 64 * 1024 * 1024;

/// A place between two records.
#[derive(Clone, Copy, Default)]
struct Place {
    offset: u64,
    /// How many frames come before it, apart from stderr.
    frames: u64,
    /// The time of the latest record before it.
    at: u64,
}

#[derive(Default)]
pub struct Trimmer {
    /// For the running captures together. The other half of the limit is left to the finished ones.
    budget: u64,
    share: u64,
    next_review: u64,
    header: Option<Record>,
    opening: Opening,
    /// Where the latest records may begin after the next trim.
    cuts: VecDeque<Place>,
    end: Place,
    /// The length of the file, as far as records have been noted.
    length: u64,
    /// After a refusal to replace the file, the length that it must pass before the next try.
    postponed_to: u64,
}

impl Trimmer {
    /// `limit` is that of the whole folder, in bytes.
    pub fn new(limit: u64) -> Trimmer {
        let budget = (limit / 2).max(MIN_SHARE_BYTES);
        Trimmer { budget, share: budget, next_review: budget / 16, opening: Opening::new(budget), ..Trimmer::default() }
    }

    /// `line` is the record as it is written, with its line feed.
    pub fn note(&mut self, record: &Record, line: &[u8]) {
        let (start, size) = (self.end, line.len() as u64);
        let frames = start.frames.saturating_add(match &record.event {
            Event::Frame(frame) => u64::from(frame.kind != FrameKind::Stderr),
            Event::Gap(gap) => gap.frames,
            _ => 0,
        });
        (self.end, self.length) = (Place { offset: start.offset + size, frames, at: record.at }, self.length + size);
        if self.header.is_none() {
            self.header = Some(record.clone());
            return self.opening.begin(self.end);
        }
        self.opening.note(record, line, start..self.end);
        if self.cuts.back().is_none_or(|cut| start.offset - cut.offset >= self.tail_bytes() / 16) {
            self.cuts.push_back(start);
            self.forget_old_cuts();
        }
    }

    /// Call it when every noted record is written. Returns the new length of a file that it has replaced.
    pub fn enforce(&mut self, file: &mut CaptureFile) -> io::Result<Option<u64>> {
        if self.end.offset >= self.next_review {
            self.review(file.path());
        }
        if self.length <= self.share.max(self.postponed_to) {
            return Ok(None);
        }
        // A capture that the user has renamed is theirs to keep whole.
        if !is_at(file.handle(), file.path()) && (file.path().exists() || has_name(file)) {
            return Ok(None);
        }
        let mut staged = file.path().to_owned().into_os_string();
        staged.push(SUFFIX);
        let staged = PathBuf::from(staged);
        match self.trim(file, &staged).inspect_err(|_| drop(fs::remove_file(&staged))) {
            Err(error) if is_held_open(&error) => {
                self.postponed_to = self.length + self.share / 4;
                Ok(None)
            }
            trimmed => trimmed.map(|()| Some(self.length)),
        }
    }

    /// Makes room among the finished captures, and shares the budget with the other running ones.
    fn review(&mut self, own: &Path) {
        let others = retention::running_sizes(own);
        let left_over = self.budget.saturating_sub(others.iter().sum());
        self.share = left_over.max(self.budget / (others.len() as u64 + 1)).max(MIN_SHARE_BYTES);
        self.next_review = self.end.offset + self.share / 16;
        self.opening.resize(self.share);
        // Unreadable settings were reported at the launch.
        let _ = retention::prune();
    }

    fn trim(&mut self, file: &mut CaptureFile, staged: &Path) -> io::Result<()> {
        self.forget_old_cuts();
        let source = file.reopen().filter(|_| is_at(file.handle(), file.path()));
        let cut = self.cuts.front().copied().filter(|_| source.is_some()).unwrap_or(self.end);
        self.cuts.retain(|later| later.offset > cut.offset);
        let (head, tail_bytes) = (self.head_for(cut)?, self.end.offset - cut.offset);
        file.path().parent().map(super::folder::create_private).transpose()?;
        let successor = CaptureFile::create(staged, true).map_err(io::Error::other)?;
        let mut out = successor.handle();
        out.write_all(&head)?;
        if let Some(mut source) = source {
            source.seek(SeekFrom::Start(self.length - tail_bytes))?;
            io::copy(&mut source.take(tail_bytes), &mut out)?;
        }
        followers::hand_over(file.path(), staged, cut.offset);
        file.replace_with(successor).inspect_err(|_| followers::take_back(file.path(), cut.offset))?;
        (self.length, self.postponed_to) = (head.len() as u64 + tail_bytes, 0);
        Ok(())
    }

    /// The lines that go before the records from `cut` on.
    fn head_for(&self, cut: Place) -> io::Result<Vec<u8>> {
        let (mut header, opening) = (self.header.clone().ok_or(io::ErrorKind::NotFound)?, self.opening.lines(cut)?);
        if let Event::Capture(preamble) = &mut header.event {
            preamble.version = FORMAT_VERSION;
            preamble.trimmed = Some(Trimmed { opening: opening.len() as u64, offset: cut.offset });
        }
        Ok([&serde_json::to_vec(&header)?[..], b"\n", &opening].concat())
    }

    fn tail_bytes(&self) -> u64 {
        (self.share / 4).min(MAX_TAIL_BYTES)
    }

    fn forget_old_cuts(&mut self) {
        let earliest = self.end.offset.saturating_sub(self.tail_bytes()).max(self.opening.start_end());
        while self.cuts.pop_front_if(|cut| cut.offset < earliest).is_some() {}
    }
}

/// Windows refuses to replace a file that an editor or a virus scanner has open, and outside NTFS any open file.
fn is_held_open(error: &io::Error) -> bool {
    const ERROR_ACCESS_DENIED: i32 = 5;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    cfg!(windows) && matches!(error.raw_os_error(), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION))
}

#[cfg(unix)]
fn has_name(file: &CaptureFile) -> bool {
    file.handle().metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::nlink(&found) > 0)
}

#[cfg(not(unix))]
fn has_name(_: &CaptureFile) -> bool {
    true
}

/// What is left of `records` if a capture with this share keeps the latest from the index `cut` on.
#[cfg(test)]
pub fn trimmed(records: &[Record], share: u64, cut: usize) -> Vec<Record> {
    let mut trimmer = Trimmer { opening: Opening::new(share), ..Trimmer::new(share) };
    let mut places = Vec::new();
    for record in records {
        places.push(trimmer.end);
        trimmer.note(record, (serde_json::to_string(record).unwrap() + "\n").as_bytes());
    }
    let cut =
        (cut..records.len()).find(|cut| places[*cut].offset >= trimmer.opening.start_end()).unwrap_or(records.len());
    let head = trimmer.head_for(places.get(cut).copied().unwrap_or(trimmer.end)).unwrap();
    serde_json::Deserializer::from_slice(&head).into_iter().map(Result::unwrap).chain(records[cut..].to_vec()).collect()
}
