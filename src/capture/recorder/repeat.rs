//! A large list comes back again and again with nothing new but its id. Loopback can bring it faster than a
//! disk takes it, so while it waits for the recorder it is kept as its difference from an earlier one.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

/// The sizes at which a body is worth comparing later ones with.
pub const BASE_BYTES: Range<usize> = 16 * 1024..2 * 1024 * 1024;
/// A smaller chunk is simply copied.
pub const SMALLEST_BYTES: usize = 4 * 1024;
/// At each end of a chunk, where it may differ.
const EDGE_BYTES: usize = 256;
/// How far it may lie from its place in the base.
const SHIFT_BYTES: usize = 1024;
/// How many bytes are searched for to find that place.
const NEEDLE_BYTES: usize = 64;
const PLACES_TRIED: usize = 4;
/// A repeat weighs this share of what it stands for, which bounds the work that can be waiting.
const WEIGHED_SHARE: usize = 64;

pub struct Repeat {
    base: Arc<[u8]>,
    shared: Range<usize>,
    /// What comes before that, and what after it.
    edges: Box<[u8]>,
    before: usize,
}

impl Repeat {
    /// `offset` is that of `chunk` in its body.
    pub fn of(chunk: &[u8], offset: usize, base: Arc<[u8]>) -> Option<Repeat> {
        let middle = chunk.get(EDGE_BYTES..chunk.len().checked_sub(EDGE_BYTES)?)?;
        let earliest = offset.saturating_sub(SHIFT_BYTES);
        let nearby = base.get(earliest..base.len().min(earliest.saturating_add(2 * SHIFT_BYTES + EDGE_BYTES)))?;
        let mut places =
            memmem::find_iter(nearby, middle.get(..NEEDLE_BYTES)?).take(PLACES_TRIED).map(|place| earliest + place);
        let start = places.find(|start| base[*start..].starts_with(middle))?;
        let (head, tail, end) = (&chunk[..EDGE_BYTES], &chunk[EDGE_BYTES + middle.len()..], start + middle.len());
        let earlier = head.iter().rev().zip(base[..start].iter().rev()).take_while(|(a, b)| a == b).count();
        let later = tail.iter().zip(&base[end..]).take_while(|(a, b)| a == b).count();
        let before = EDGE_BYTES - earlier;
        let edges = [&head[..before], &tail[later..]].concat().into();
        Some(Repeat { base, shared: start - earlier..end + later, edges, before })
    }

    pub fn weight(&self) -> usize {
        self.edges.len() + self.shared.len() / WEIGHED_SHARE
    }

    pub fn into_chunk(self) -> Vec<u8> {
        let (head, tail) = self.edges.split_at(self.before);
        [head, &self.base[self.shared], tail].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_chunk_comes_back_as_it_was(
            ends in ["[a1]{0,200}"; 4], offset in 0..9000usize, size in 600..20_000usize, change in 0..40_000usize,
        ) {
            let list: String = (0..3000).map(|number| format!("tool {number},")).collect();
            let [base, mut body] = [0, 2].map(|at| format!("{}{list}{}", ends[at], ends[at + 1]).into_bytes());
            let is_changed = body.get_mut(change).map(|byte| *byte = b'?').is_some();
            let chunk = &body[offset..body.len().min(offset + size)];
            match Repeat::of(chunk, offset, base.into()) {
                Some(repeat) => prop_assert_eq!(repeat.into_chunk(), chunk),
                None => prop_assert!(is_changed && chunk.contains(&b'?')),
            }
        }
    }
}
