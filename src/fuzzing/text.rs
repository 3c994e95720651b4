//! The importer for logs and pasted text, by itself and in front of the engine.

use std::collections::BTreeSet;

use crate::capture::import::text;
use crate::capture::record::{Entry, Event, Position};
use crate::engine::{Engine, Launches};

/// The engine is far slower than the importer, and has targets of its own.
const JUDGED_ONE_IN: usize = 32;

/// Each record has its line in the file and follows its header, and CRLF changes nothing.
pub fn text(file: &[u8]) {
    let (entries, note) = read(file);
    let (lines, mut begun) = (file.split(|byte| *byte == b'\n').count() as u64, BTreeSet::new());
    for Entry { position, record, .. } in &entries {
        assert!(matches!(position, Position::Line(line) if (1..=lines).contains(line)), "{position:?} of {lines}");
        let is_header = matches!(record.event, Event::Capture(_));
        assert!(!begun.insert(record.launch) || is_header, "a record comes before its header");
    }
    if !file.contains(&b'\r') {
        let windows = Vec::from_iter(file.split(|byte| *byte == b'\n')).join(&b"\r\n"[..]);
        assert_eq!(read(&windows), (entries.clone(), note));
    }
    if file.len().is_multiple_of(JUDGED_ONE_IN) {
        let mut launches = Launches::new(|| Engine::new("input".into()));
        entries.into_iter().for_each(|entry| launches.feed(entry));
        launches.finish();
    }
}

fn read(file: &[u8]) -> (Vec<Entry>, Option<String>) {
    let mut entries = Vec::new();
    let note = text::read(file, &mut |entry| entries.push(entry)).unwrap_or_else(|error| Some(error.to_string()));
    (entries, note)
}
