//! Brings records to the engine: from memory while it keeps up, and from the file when it lags.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::capture::record::{Entry, Event, Gap, GapReason, Position, Record};
use crate::capture::{codec, lines};
use crate::sync::lock;

/// Records wait in memory up to this size, measured as they are written. Later ones are read back from the capture;
/// without one, the recorder waits.
pub const MAX_HELD_BYTES: u64 = 1024 * 1024;
const READ_BUFFER: usize = 256 * 1024;
/// Files that trimming has replaced are held open for an engine that lags, up to this many and this size. Past that,
/// the recorder waits.
const MAX_WAITING_PARTS: usize = 4096;
const MAX_REPLACED_BYTES: u64 = 4 << 30;

/// Where consecutive records are in the file.
#[derive(Default)]
pub struct FileRange {
    /// `None` if they cannot be read back.
    pub file: Option<Arc<File>>,
    /// Whether a view can load them from their offsets, which holds only for the capture's first file.
    pub has_offsets: bool,
    pub lines: Range<u64>,
    pub bytes: Range<u64>,
}

enum Part {
    Held { entries: Vec<Entry>, size: u64 },
    Written(FileRange),
}

impl FileRange {
    fn is_followed_by(&self, next: &FileRange) -> bool {
        self.file.as_ref().map(Arc::as_ptr) == next.file.as_ref().map(Arc::as_ptr)
    }

    fn replaced_bytes(&self) -> u64 {
        if self.has_offsets { 0 } else { self.bytes.end - self.bytes.start }
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    parts: VecDeque<Part>,
    held: u64,
    /// The bytes that wait in later files than the first.
    replaced: u64,
    /// One of the two ends was dropped.
    hung_up: bool,
}

impl Shared {
    fn wait_while(&self, condition: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = lock(&self.state);
        self.changed
            .wait_while(state, |state| !state.hung_up && condition(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn hang_up(&self) {
        self.wait_while(|_| false).hung_up = true;
        self.changed.notify_all();
    }
}

pub fn channel(limit: u64) -> (Feeder, Feed) {
    let shared = Arc::new(Shared::default());
    let feeder = Feeder { shared: Arc::clone(&shared), limit };
    let held = Vec::new().into_iter();
    (feeder, Feed { shared, file: None, held, unread: FileRange::default(), line: Vec::new(), at: 0 })
}

pub struct Feeder {
    shared: Arc<Shared>,
    limit: u64,
}

impl Feeder {
    /// With no file to leave them in, this waits for the engine, and the wire's queue takes the strain.
    pub fn send(&self, entries: Vec<Entry>, range: FileRange) {
        let can_leave = |state: &State| {
            let has_room = state.parts.len() < MAX_WAITING_PARTS && state.replaced < MAX_REPLACED_BYTES;
            range.file.is_some() && (range.has_offsets || has_room)
        };
        let mut state = self.shared.wait_while(|state| state.held >= self.limit && !can_leave(state));
        if state.hung_up {
            return;
        }
        if state.held < self.limit {
            let size = range.bytes.end - range.bytes.start;
            state.held += size;
            state.parts.push_back(Part::Held { entries, size });
        } else {
            state.replaced += range.replaced_bytes();
            match state.parts.back_mut() {
                Some(Part::Written(last)) if last.is_followed_by(&range) => {
                    (last.lines.end, last.bytes.end) = (range.lines.end, range.bytes.end);
                }
                _ => state.parts.push_back(Part::Written(range)),
            }
        }
        drop(state);
        self.shared.changed.notify_all();
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.shared.hang_up();
    }
}

/// Every record of the capture, in order. It blocks for the next, and ends with the recording.
pub struct Feed {
    shared: Arc<Shared>,
    file: Option<BufReader<Arc<File>>>,
    held: std::vec::IntoIter<Entry>,
    unread: FileRange,
    line: Vec<u8>,
    at: u64,
}

impl Iterator for Feed {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            if let Some(entry) = self.held.next().or_else(|| self.reread()) {
                self.at = entry.record.at;
                return Some(entry);
            }
            self.file = None;
            match self.next_part()? {
                Part::Held { entries, .. } => self.held = entries.into_iter(),
                Part::Written(mut range) => {
                    lower_priority();
                    self.file = range.file.take().map(|file| BufReader::with_capacity(READ_BUFFER, file));
                    self.file.take_if(|file| file.seek(SeekFrom::Start(range.bytes.start)).is_err());
                    self.unread = range;
                }
            }
        }
    }
}

impl Feed {
    fn next_part(&self) -> Option<Part> {
        let mut state = self.shared.wait_while(|state| state.parts.is_empty());
        let part = state.parts.pop_front()?;
        match &part {
            Part::Held { size, .. } => state.held -= size,
            Part::Written(range) => state.replaced -= range.replaced_bytes(),
        }
        self.shared.changed.notify_all();
        Some(part)
    }

    /// If someone has emptied or changed the file, a gap stands for the rest of the run.
    fn reread(&mut self) -> Option<Entry> {
        let position = Position::Line(self.unread.lines.next()?);
        let offset = self.unread.has_offsets.then_some(self.unread.bytes.start);
        Some(match self.read_record() {
            Some(record) => Entry { position, offset, record },
            None => {
                self.unread = FileRange::default();
                let gap = Gap { reason: GapReason::Overload, from: None, frames: 1, size: None };
                Entry { position, offset: None, record: Record::new(self.at, None, Event::Gap(gap)) }
            }
        })
    }

    fn read_record(&mut self) -> Option<Record> {
        self.line.clear();
        self.line.shrink_to(READ_BUFFER);
        lines::finish_line(self.file.as_mut()?, &mut self.line).ok()?;
        self.unread.bytes.start += self.line.len() as u64;
        codec::parse_fast(self.line.trim_ascii_end()).or_else(|| serde_json::from_slice(&self.line).ok())
    }
}

/// An engine that lags is short of CPU, and so are the wire and the recorder. It can catch up later, and they cannot.
fn lower_priority() {
    // Elsewhere this would lower the whole process, and not this thread alone.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.shared.hang_up();
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::mpsc;

    use super::super::writer::RecordWriter;
    use super::*;
    use crate::capture::file::CaptureFile;
    use crate::capture::record::{Frame, FrameKind};
    use crate::capture::redact::Redactor;
    use crate::protocol::Side;

    fn writer_and_feed(path: Option<&Path>, limit: u64) -> (RecordWriter, Feed) {
        let file = path.map(|path| CaptureFile::create(path, false).unwrap());
        let (feeder, feed) = channel(limit);
        (RecordWriter::new(Vec::from_iter(file), Redactor::new(), feeder, mpsc::channel().0), feed)
    }

    fn write(writer: &mut RecordWriter, times: Range<u64>) {
        for at in times {
            let frame = Frame::new(Side::Server, FrameKind::Line, format!("\"é\" {at}").into_bytes());
            writer.append(Record::new(at, None, Event::Frame(frame)));
            writer.flush();
        }
    }

    #[test]
    fn a_lagging_engine_gets_what_a_prompt_one_does() {
        let folder = tempfile::tempdir().unwrap();
        let [lagging, prompt] = [200, u64::MAX].map(|limit| {
            let path = folder.path().join(limit.to_string());
            let (mut writer, mut feed) = writer_and_feed(Some(&path), limit);
            write(&mut writer, 0..20);
            let mut entries: Vec<Entry> = feed.by_ref().take(9).collect();
            write(&mut writer, 20..40);
            drop(writer);
            entries.extend(feed);
            entries
        });
        assert_eq!(lagging.len(), 40);
        assert_eq!(lagging, prompt);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn only_an_engine_that_lags_is_deprioritized() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let after_feeding = |limit| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let (mut writer, feed) = writer_and_feed(Some(file.path()), limit);
            write(&mut writer, 0..5);
            drop(writer);
            std::thread::spawn(move || feed.last().map(|_| niceness())).join().unwrap().unwrap()
        };
        let before = niceness();
        assert_eq!([after_feeding(u64::MAX), after_feeding(1), niceness()], [before, before.max(10), before]);
    }

    #[test]
    fn records_that_vanish_from_the_file_become_a_gap() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut writer, feed) = writer_and_feed(Some(file.path()), 1);
        write(&mut writer, 0..5);
        drop(writer);
        file.as_file().set_len(0).unwrap();
        let events: Vec<Event> = feed.map(|entry| entry.record.event).collect();
        assert!(matches!(events[..], [Event::Frame(_), Event::Gap(_)]), "{events:?}");
    }

    #[test]
    fn without_a_file_nothing_is_dropped() {
        let (mut writer, feed) = writer_and_feed(None, 1);
        std::thread::spawn(move || write(&mut writer, 0..50));
        let seen: Vec<_> = feed.map(|entry| (entry.record.at, entry.offset)).collect();
        assert_eq!(seen, (0..50).map(|at| (at, None)).collect::<Vec<_>>());
    }
}
