//! Redacts records, writes them, and hands them on to the engine.

use std::fs::File;
use std::sync::{Arc, mpsc};

use anyhow::bail;

use super::feed::{Feeder, FileRange};
use crate::capture::file::CaptureFile;
use crate::capture::record::{Entry, Event, Gap, Launch, Position, Record};
use crate::capture::redact::Redactor;
use crate::capture::trim::Trimmer;
use crate::capture::{codec, retention};

/// A batch is written in parts of about this size.
const WRITE_BYTES: usize = 256 * 1024;

struct Output {
    /// Kept open after a failure, so that its lock still says that the recording goes on.
    file: CaptureFile,
    failure: Option<String>,
}

pub struct RecordWriter {
    redactor: Redactor,
    /// Each gets every record. The first is the one that is read back, and trimmed.
    outputs: Vec<Output>,
    reader: Option<Arc<File>>,
    trimmer: Option<Trimmer>,
    is_trimmed: bool,
    launch: Option<Launch>,
    feeder: Feeder,
    notices: mpsc::Sender<String>,
    /// Not yet written or fed, as text and as entries.
    text: Vec<u8>,
    entries: Vec<Entry>,
    lines: u64,
    at: u64,
    /// Where `text` will start in the file.
    offset: u64,
}

impl RecordWriter {
    pub fn new(
        files: Vec<CaptureFile>,
        redactor: Redactor,
        feeder: Feeder,
        notices: mpsc::Sender<String>,
    ) -> RecordWriter {
        let first = files.first();
        RecordWriter {
            redactor,
            reader: first.and_then(CaptureFile::reopen).map(Arc::new),
            trimmer: first.filter(|file| file.is_default()).and_then(|_| retention::limit_in_bytes()).map(Trimmer::new),
            is_trimmed: false,
            launch: files.iter().find_map(CaptureFile::launch),
            outputs: files.into_iter().map(|file| Output { file, failure: None }).collect(),
            feeder,
            notices,
            text: Vec::new(),
            entries: Vec::new(),
            lines: 0,
            at: 0,
            offset: 0,
        }
    }

    pub fn append(&mut self, mut record: Record) {
        self.redactor.redact(&mut record);
        (record.launch, self.at) = (self.launch, record.at);
        let start = self.text.len();
        if let Err(error) = codec::write(&record, &mut self.text) {
            let error = error.into();
            (0..self.outputs.len()).for_each(|index| self.fail(index, &error));
        }
        self.text.push(b'\n');
        self.lines += 1;
        if let Some(trimmer) = &mut self.trimmer {
            trimmer.note(&record, &self.text[start..]);
        }
        let offset = Some(self.offset + start as u64);
        self.entries.push(Entry { position: Position::Line(self.lines), offset, record });
        if self.text.len() >= WRITE_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.entries.is_empty() {
            return;
        }
        (0..self.outputs.len()).for_each(|index| self.write(index));
        let is_written = self.outputs.first().is_some_and(|output| output.failure.is_none());
        let room = Vec::with_capacity(self.entries.len());
        let mut entries = std::mem::replace(&mut self.entries, room);
        // A view holds the first file open, and keeps its own copy of the records that come after it.
        let has_offsets = is_written && !self.is_trimmed;
        if !has_offsets {
            entries.iter_mut().for_each(|entry| entry.offset = None);
        }
        let start = self.offset;
        self.offset += self.text.len() as u64;
        let lines = self.lines + 1 - entries.len() as u64..self.lines + 1;
        let file = self.reader.clone().filter(|_| is_written);
        self.feeder.send(entries, FileRange { file, lines, bytes: start..self.offset, has_offsets });
        self.text.clear();
        self.text.shrink_to(4 * WRITE_BYTES);
        self.trim();
    }

    pub fn close(mut self) -> anyhow::Result<()> {
        self.flush();
        match self.outputs.iter().find_map(|output| output.failure.as_ref()) {
            Some(failure) => {
                bail!("{failure}, so it is incomplete; free some space, or name another file with --capture")
            }
            None => Ok(()),
        }
    }

    fn write(&mut self, index: usize) {
        let Output { file, failure } = &mut self.outputs[index];
        if failure.is_none()
            && let Err(error) = file.append(&self.text)
        {
            self.fail(index, &error);
        }
    }

    fn trim(&mut self) {
        let (Some(trimmer), Some(Output { file, .. })) = (&mut self.trimmer, self.outputs.first_mut()) else { return };
        match trimmer.enforce(file) {
            Ok(None) => {}
            Ok(Some(length)) => {
                (self.offset, self.reader) = (length, file.reopen().map(Arc::new));
                if !std::mem::replace(&mut self.is_trimmed, true) {
                    let _ = self.notices.send(format!(
                        "the capture {} has reached its share of `retention.megabytes`, and now keeps only its opening \
                         and the latest traffic; to keep all of a run, name a file with --capture",
                        file.path().display()
                    ));
                }
            }
            Err(error) => self.fail(0, &error),
        }
    }

    fn fail(&mut self, index: usize, error: &std::io::Error) {
        let Output { file, failure } = &mut self.outputs[index];
        let failure = failure.insert(format!("cannot write the capture {}: {error}", file.path().display()));
        let gap = Record { launch: self.launch, ..Record::new(self.at, None, Event::Gap(Gap::UNSAVED)) };
        file.mark_cut((serde_json::to_string(&gap).unwrap_or_default() + "\n").as_bytes(), failure);
        let _ = self.notices.send(format!("{failure}; traffic is still relayed and judged, but no longer saved"));
        self.trimmer.take_if(|_| index == 0);
    }
}
