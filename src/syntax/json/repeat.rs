//! A large list comes back again and again with nothing new but its id, and need not be parsed each time.

use std::ops::Range;

use super::{Document, Index, Kind, Node};

/// The sizes at which a message is worth comparing with the one before.
pub const REPEATED_BYTES: Range<usize> = 16 * 1024..2 * 1024 * 1024;
const LONGEST_ID: usize = 128;

fn is_container(kind: Kind) -> bool {
    matches!(kind, Kind::Array | Kind::Object)
}

impl Document {
    /// The index of `text`, if that is this message again under another `id`.
    pub fn index_of_repeat(&self, text: &str) -> Option<Index> {
        let id = self.root().get("id").filter(|id| !is_container(id.kind()))?;
        let (before, after) = (&self.text[..id.span().start], &self.text[id.span().end..]);
        let spelled = text.strip_prefix(before)?.strip_suffix(after).filter(|id| id.len() <= LONGEST_ID)?;
        let is_whole = |id: &&Node| !is_container(id.kind) && (id.start, id.end) == (0, spelled.len() as u32);
        let new = *Index::of(spelled)?.nodes.first().filter(is_whole)?;
        let (at, growth) = (id.id().0 as usize, (text.len() as u32).wrapping_sub(self.text.len() as u32));
        let mut index = self.index.clone();
        for later in index.nodes[at + 1..].iter_mut().filter(|_| growth != 0) {
            (later.start, later.end) = (later.start.wrapping_add(growth), later.end.wrapping_add(growth));
        }
        index.nodes[0].end = index.nodes[0].end.wrapping_add(growth);
        let Node { start, after, .. } = index.nodes[at];
        index.nodes[at] = Node { start, end: start + new.end, after, ..new };
        Some(index)
    }
}
