//! Puts what several captures already hold into the order of its time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use crate::capture::record::{Entry, Event, Position};

/// A running capture whose last lines are no records holds the others up for this long.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Backlog {
    pub source: u32,
    pub entries: Receiver<Entry>,
    /// The file, if it is still being written.
    running: Option<PathBuf>,
    /// How many lines it had, and how many have been taken.
    lines: Option<u64>,
    taken: u64,
    /// When its latest launch began, in microseconds.
    start: i64,
}

impl Backlog {
    pub fn new(source: u32, entries: Receiver<Entry>, running: Option<PathBuf>) -> Backlog {
        Backlog { source, entries, running, lines: None, taken: 0, start: 0 }
    }

    /// The next entry that was there at the start, and its time.
    fn next(&mut self) -> Option<(i64, Entry)> {
        let entry = match &self.running {
            Some(path) if self.taken >= *self.lines.get_or_insert_with(|| lines_in(path).unwrap_or(0)) => return None,
            Some(_) => self.entries.recv_timeout(PATIENCE).ok()?,
            None => self.entries.recv().ok()?,
        };
        let (Position::Line(taken) | Position::Entry(taken)) = entry.position;
        self.taken = taken;
        if let Event::Capture(header) = &entry.record.event {
            self.start = header.started_date_time.map_or(self.start, |began| began.as_microsecond());
        }
        Some((self.start.saturating_add_unsigned(entry.record.at), entry))
    }
}

pub fn merge(backlogs: &mut [Backlog], mut take: impl FnMut(u32, Entry)) {
    let mut heads = Vec::from_iter(backlogs.iter_mut().map(Backlog::next));
    let earliest = |heads: &[Option<(i64, Entry)>]| {
        heads.iter().enumerate().filter_map(|(index, head)| Some((head.as_ref()?.0, index))).min()
    };
    while let Some((_, index)) = earliest(&heads) {
        heads[index].take().into_iter().for_each(|(_, entry)| take(backlogs[index].source, entry));
        heads[index] = backlogs[index].next();
    }
}

fn lines_in(path: &Path) -> Option<u64> {
    let file = File::open(path).ok()?;
    let (mut reader, mut lines) = (BufReader::new((&file).take(file.metadata().ok()?.len())), 0);
    while let block @ [_, ..] = reader.fill_buf().ok()? {
        let length = block.len();
        lines += memchr::memchr_iter(b'\n', block).count() as u64;
        reader.consume(length);
    }
    Some(lines)
}
