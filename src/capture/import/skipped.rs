//! Counts what an importer cannot use, so that nothing vanishes without a note.

use indexmap::IndexMap;

use crate::capture::record::Position;

/// By the reason, how many were skipped and where the first is.
#[derive(Default)]
pub struct Skipped(IndexMap<&'static str, (u64, Position)>);

impl Skipped {
    /// `what` is a noun phrase, such as "a response without a status".
    pub fn add(&mut self, position: Position, what: &'static str) {
        self.0.entry(what).or_insert((0, position)).0 += 1;
    }

    /// One note for all that was skipped, followed by the importer's `other` note.
    pub fn note(self, other: Option<String>) -> Option<String> {
        let describe = |(what, (count, first))| {
            let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            format!("skipped {what} ({first}{more})")
        };
        let parts: Vec<_> = self.0.into_iter().map(describe).chain(other).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}
