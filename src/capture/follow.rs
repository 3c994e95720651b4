//! Reads a file that may still be growing, for as long as its writer runs.

mod tail;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use super::lock::{self, Mode};
use super::record::{Entry, Event, Gap, GapReason, Record};
use super::redact::Redactor;
use super::{input, unrecorded};
use tail::Tail;

const READ_AHEAD: usize = 64;

/// Whether a recorder still writes the capture, which it locks before its first line.
pub fn is_running(file: &File) -> bool {
    // Two threads that looked at once would take each other for a recorder.
    static LOOKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = crate::sync::lock(&LOOKING);
    let has_begun = file.metadata().is_ok_and(|found| found.len() > 0);
    has_begun && lock::is_refused(file, Mode::Exclusive)
}

/// Like [`is_running`], for whichever file has this name, which trimming may replace at any moment.
pub fn is_running_at(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| is_running(&file) || !super::file::is_at(&file, path))
}

pub struct Following {
    pub was_running: bool,
    /// Ends with the file, once it has no writer. Offsets point into the file that had the name at the start.
    pub entries: Receiver<Entry>,
    /// What happened to the file.
    pub notices: Receiver<String>,
    /// Gives the notes that limit the verdict, or the failure.
    pub reader: JoinHandle<anyhow::Result<Vec<String>>>,
}

/// Reads any format that [`input::read`] does, until `stop` is set. What the reader ends with is
/// repeated as notices only `for_screen`, which cannot wait for the report.
pub fn follow(path: &Path, redactor: Redactor, stop: Arc<AtomicBool>, for_screen: bool) -> io::Result<Following> {
    let ((sender, entries), (notify, notices)) = (mpsc::sync_channel(READ_AHEAD), mpsc::channel());
    let (mut tail, path) = (Tail::open(path, stop, notify)?, path.to_owned());
    let was_running = is_running(&tail.file) || path.is_file() && is_running_at(&path);
    let reader = thread::spawn(move || {
        let outcome = read_all(&path, &mut tail, redactor, &mut |entry| drop(sender.send(entry)));
        let said = outcome.as_ref().map_or_else(|error| vec![format!("reading stopped: {error:#}")], Vec::clone);
        said.into_iter().filter(|_| for_screen).for_each(|notice| drop(tail.notify.send(notice)));
        outcome
    });
    Ok(Following { was_running, entries, notices, reader })
}

fn read_all(
    path: &Path,
    tail: &mut Tail,
    redactor: Redactor,
    sink: &mut dyn FnMut(Entry),
) -> anyhow::Result<Vec<String>> {
    let (first_end, mut last, mut is_known_cut) = (Arc::clone(&tail.first_end), None, false);
    let outcome = input::read_with(&mut *tail, redactor, &mut |mut entry| {
        entry.offset.take_if(|offset| first_end.get().is_some_and(|end| *offset >= *end));
        is_known_cut |= matches!(&entry.record.event, Event::Gap(gap) if gap.reason == GapReason::Unsaved);
        last = Some((entry.position, entry.record.at, entry.record.launch));
        sink(entry);
    });
    let mut notes = tail.cut.map_or(outcome, |cut| Ok(vec![cut.to_owned()]))?;
    let marker = unrecorded::note(path);
    if let Some((position, at, launch)) = last.filter(|_| !is_known_cut && (marker.is_some() || ends_cut(&tail.file))) {
        sink(Entry {
            position,
            offset: None,
            record: Record { launch, ..Record::new(at, None, Event::Gap(Gap::UNSAVED)) },
        });
    }
    notes.extend(marker);
    Ok(notes)
}

/// A recorder that runs out of room may put its gap in place of a line that has been read already.
fn ends_cut(mut file: &File) -> bool {
    const SEARCHED_BYTES: u64 = 64 * 1024;
    let (length, mut end) = (file.metadata().map_or(0, |found| found.len()), Vec::new());
    let start = SeekFrom::Start(length.saturating_sub(SEARCHED_BYTES));
    let _ = file.seek(start).and_then(|_| file.take(SEARCHED_BYTES).read_to_end(&mut end));
    memchr::memmem::find(&end, br#"{"type":"gap","reason":"unsaved""#).is_some()
}
