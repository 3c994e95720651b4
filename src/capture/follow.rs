//! Reads a file that may still be growing, for as long as its writer runs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::input;
use super::record::Entry;
use super::redact::Redactor;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const READ_AHEAD: usize = 64;

/// Whether a recorder still writes the capture, which it locks before its first line.
#[cfg(unix)]
pub fn is_running(file: &File) -> bool {
    let has_begun = file.metadata().is_ok_and(|found| found.len() > 0);
    has_begun && matches!(file.try_lock_shared().map(|()| file.unlock()), Err(std::fs::TryLockError::WouldBlock))
}

/// Recorders take no lock here, so a capture counts as running while it keeps changing.
#[cfg(not(unix))]
pub fn is_running(file: &File) -> bool {
    let age = file.metadata().and_then(|found| found.modified()).map(|changed| changed.elapsed().unwrap_or_default());
    age.is_ok_and(|age| age < Duration::from_secs(120))
}

pub struct Following {
    pub was_running: bool,
    /// Ends with the file, once it has no writer.
    pub entries: Receiver<Entry>,
    /// What happened to the file.
    pub notices: Receiver<String>,
    /// Gives the notes that limit the verdict, or the failure.
    pub reader: JoinHandle<anyhow::Result<Vec<String>>>,
}

/// Reads any format that [`input::read`] does, until `stop` is set. What the reader ends with is
/// repeated as notices only `for_screen`, which cannot wait for the report.
pub fn follow(path: &Path, redactor: Redactor, stop: Arc<AtomicBool>, for_screen: bool) -> io::Result<Following> {
    let file = File::open(path)?;
    let was_running = is_running(&file);
    let ((sender, entries), (notify, notices)) = (mpsc::sync_channel(READ_AHEAD), mpsc::channel());
    let mut tail = Tail { file, path: Some(path.to_owned()), read: 0, stop, notify, cut: None };
    let reader = thread::spawn(move || {
        let outcome = match (input::read_with(&mut tail, redactor, &mut |entry| drop(sender.send(entry))), tail.cut) {
            (_, Some(cut)) => Ok(vec![cut.to_owned()]),
            (outcome, None) => outcome,
        };
        let said = outcome.as_ref().map_or_else(|error| vec![format!("reading stopped: {error:#}")], Vec::clone);
        said.into_iter().filter(|_| for_screen).for_each(|notice| drop(tail.notify.send(notice)));
        outcome
    });
    Ok(Following { was_running, entries, notices, reader })
}

struct Tail {
    file: File,
    /// `None` once the file is known to have been deleted.
    path: Option<PathBuf>,
    read: u64,
    stop: Arc<AtomicBool>,
    notify: Sender<String>,
    /// Why reading ended before the file did.
    cut: Option<&'static str>,
}

impl Tail {
    fn length(&self) -> u64 {
        self.file.metadata().ok().filter(|found| found.is_file()).map_or(self.read, |found| found.len())
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.cut.is_none() {
            if self.stop.load(Ordering::Relaxed) {
                self.cut = (self.length() > self.read).then_some("watching stopped before the end of the file");
                break;
            }
            if self.length() < self.read {
                self.cut = Some("the capture was truncated while it was watched; what had been read is kept");
                break;
            }
            // Asked first, so that nothing written between the last read and the writer's end is lost.
            let is_running = is_running(&self.file);
            let count = self.file.read(buffer)?;
            self.read += count as u64;
            if count > 0 || !is_running || buffer.is_empty() {
                return Ok(count);
            }
            if self.path.take_if(|path| !path.exists()).is_some() {
                let _ =
                    self.notify.send("the capture was deleted; it can be watched for as long as it stays open".into());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(0)
    }
}
