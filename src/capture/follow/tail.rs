//! The bytes of a file that may still be growing, as one stream even when trimming replaces the file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::is_running;
use crate::capture::reader::header_of;
use crate::capture::record::{Event, Gap, GapReason, Record};
use crate::capture::trim::followers::Follower;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SEARCH_BYTES: u64 = 64 * 1024;

pub struct Tail {
    pub file: File,
    path: PathBuf,
    follower: Option<Follower>,
    is_regular: bool,
    is_known_deleted: bool,
    position: u64,
    /// Up to here the file holds whole lines. A recorder that runs out of room overwrites its unfinished one.
    lines_end: u64,
    /// A gap record that is read before the file.
    gap: VecDeque<u8>,
    stop: Arc<AtomicBool>,
    pub notify: Sender<String>,
    /// Why reading ended before the file did.
    pub cut: Option<&'static str>,
    /// The length of the first file, once reading has left it.
    pub first_end: Arc<OnceLock<u64>>,
}

impl Tail {
    pub fn open(path: &Path, stop: Arc<AtomicBool>, notify: Sender<String>) -> io::Result<Tail> {
        // It registers first, so that no file can come between the one it opens and those it is handed.
        let may_be_trimmed = path.is_file() && File::open(path).is_ok_and(|file| is_running(&file));
        let follower = may_be_trimmed.then(|| Follower::register(path)).flatten();
        let file = File::open(path)?;
        Ok(Tail {
            is_regular: file.metadata()?.is_file(),
            file,
            path: path.to_owned(),
            follower,
            is_known_deleted: false,
            position: 0,
            lines_end: 0,
            gap: VecDeque::new(),
            stop,
            notify,
            cut: None,
            first_end: Arc::default(),
        })
    }

    fn wait(&mut self) {
        if !self.path.exists() && !std::mem::replace(&mut self.is_known_deleted, true) {
            let _ = self.notify.send("the capture was deleted; it can be watched for as long as it stays open".into());
        }
        std::thread::sleep(POLL_INTERVAL);
    }

    fn find_lines_end(&mut self, length: u64) -> io::Result<u64> {
        let (mut end, mut block) = (length, Vec::new());
        while self.lines_end <= self.position && end > self.position {
            let start = end.saturating_sub(SEARCH_BYTES).max(self.position);
            block.clear();
            self.file.seek(SeekFrom::Start(start))?;
            (&self.file).take(end - start).read_to_end(&mut block)?;
            self.lines_end = memchr::memrchr(b'\n', &block).map_or(0, |feed| start + feed as u64 + 1);
            end = start;
        }
        Ok(self.lines_end.min(length))
    }

    /// Returns true if trimming has replaced the file, and then goes on where the old one ended.
    fn move_to_successor(&mut self) -> io::Result<bool> {
        let Some(current) = self.is_regular.then(|| Layout::of(&self.file)).flatten() else { return Ok(false) };
        let handed = std::iter::from_fn(|| self.follower.as_ref()?.take());
        let mut candidates = handed.chain(std::iter::once_with(|| File::open(&self.path).ok()).flatten());
        let is_later = |next: &Layout| next.started == current.started && next.offset > current.offset;
        let Some((next, file)) = candidates.find_map(|file| Some((Layout::of(&file).filter(is_later)?, file))) else {
            return Ok(false);
        };
        drop(candidates);
        let reached = current.offset.saturating_add(self.position).saturating_sub(current.position);
        if reached < next.offset {
            let gap = Gap { reason: GapReason::Overload, from: None, frames: 1, size: Some(next.offset - reached) };
            serde_json::to_writer(&mut self.gap, &Record::new(0, None, Event::Gap(gap)))?;
            self.gap.push_back(b'\n');
        }
        (self.file, self.lines_end) = (file, 0);
        self.position = next.position.saturating_add(reached.saturating_sub(next.offset));
        Ok(true)
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.cut.is_none() && !buffer.is_empty() {
            // Asked first, so that nothing written between the last read and the writer's end is lost.
            let is_running = is_running(&self.file);
            let length = if self.is_regular { self.file.metadata()?.len() } else { self.position };
            if self.stop.load(Ordering::Relaxed) {
                let is_behind = length > self.position || !is_running && self.move_to_successor()?;
                self.cut = is_behind.then_some("watching stopped before the end of the file");
                break;
            }
            if !self.is_regular {
                return self.file.read(buffer);
            }
            if length < self.position {
                self.cut = Some("the capture was truncated while it was watched; what had been read is kept");
                break;
            }
            if !self.gap.is_empty() {
                return self.gap.read(buffer);
            }
            let end = if is_running { self.find_lines_end(length)? } else { length };
            if end > self.position {
                self.file.seek(SeekFrom::Start(self.position))?;
                let count = (&self.file).take(end - self.position).read(buffer)?;
                self.position += count as u64;
                return Ok(count);
            }
            if is_running {
                self.wait();
            } else if self.move_to_successor()? {
                self.first_end.get_or_init(|| length);
            } else {
                break;
            }
        }
        Ok(0)
    }
}

/// From `position` on, the file holds what was recorded from `offset` on.
struct Layout {
    started: Option<jiff::Timestamp>,
    position: u64,
    offset: u64,
}

impl Layout {
    fn of(file: &File) -> Option<Layout> {
        let (header, length) = header_of(file)?;
        let (position, offset) =
            header.trimmed.map_or((0, 0), |kept| (length.saturating_add(kept.opening), kept.offset));
        Some(Layout { started: header.started_date_time, position, offset })
    }
}
