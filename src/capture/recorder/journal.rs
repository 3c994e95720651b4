//! Redacts records, writes them, and hands them on to the engine.

use std::sync::mpsc;

use anyhow::bail;

use super::feed::{Feeder, Run};
use crate::capture::file::CaptureFile;
use crate::capture::record::{Entry, Position, Record};
use crate::capture::redact::Redactor;
use crate::capture::spelling::Speller;

/// A batch is written in parts of about this size.
const WRITE_BYTES: usize = 256 * 1024;

pub struct Journal {
    redactor: Redactor,
    speller: Speller,
    /// Kept open after a failure, so that its lock still says that the recording goes on.
    file: Option<CaptureFile>,
    failure: Option<String>,
    feeder: Feeder,
    notices: mpsc::Sender<String>,
    /// Not yet written or fed, as text and as entries.
    text: Vec<u8>,
    entries: Vec<Entry>,
    lines: u64,
    /// Where `text` will start in the file.
    offset: u64,
}

impl Journal {
    pub fn new(
        file: Option<CaptureFile>,
        redactor: Redactor,
        feeder: Feeder,
        notices: mpsc::Sender<String>,
    ) -> Journal {
        let (text, entries) = (Vec::new(), Vec::new());
        Journal {
            redactor,
            speller: Speller::default(),
            file,
            failure: None,
            feeder,
            notices,
            text,
            entries,
            lines: 0,
            offset: 0,
        }
    }

    pub fn append(&mut self, mut record: Record) {
        self.redactor.redact(&mut record);
        let offset = Some(self.offset + self.text.len() as u64);
        if let Err(error) = self.speller.write(&record, &mut self.text) {
            self.fail(&error.into());
        }
        self.text.push(b'\n');
        self.lines += 1;
        self.entries.push(Entry { position: Position::Line(self.lines), offset, record });
        if self.text.len() >= WRITE_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.entries.is_empty() {
            return;
        }
        let is_written = self.write();
        let room = Vec::with_capacity(self.entries.len());
        let mut entries = std::mem::replace(&mut self.entries, room);
        if !is_written {
            entries.iter_mut().for_each(|entry| entry.offset = None);
        }
        let start = self.offset;
        self.offset += self.text.len() as u64;
        let lines = self.lines + 1 - entries.len() as u64..self.lines + 1;
        self.feeder.send(entries, Run { lines, bytes: start..self.offset }, is_written);
        self.text.clear();
        self.text.shrink_to(4 * WRITE_BYTES);
    }

    pub fn close(mut self) -> anyhow::Result<()> {
        self.flush();
        match self.failure {
            Some(failure) => {
                bail!("{failure}, so it is incomplete; free some space, or name another file with --capture")
            }
            None => Ok(()),
        }
    }

    fn write(&mut self) -> bool {
        let Some(file) = self.file.as_mut().filter(|_| self.failure.is_none()) else { return false };
        file.append(&self.text).inspect_err(|error| self.fail(error)).is_ok()
    }

    fn fail(&mut self, error: &std::io::Error) {
        let Some(file) = &self.file else { return };
        let failure = format!("cannot write the capture {}: {error}", file.path().display());
        let _ = self.notices.send(format!("{failure}; traffic is still relayed and judged, but no longer saved"));
        self.failure = Some(failure);
    }
}
