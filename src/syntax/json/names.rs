//! Short hashes of member names, with which most lookups end without comparing any text.

use super::Node;
use crate::syntax::equal::same_bytes;

/// A larger object is taken to repeat a name, since finding out would cost too much here.
const MOST_COMPARED: usize = 32;

/// A member's name that is looked for again and again.
pub struct Name {
    pub(super) tag: u16,
    pub(super) text: Box<str>,
}

impl Name {
    pub fn new(text: &str) -> Name {
        Name { tag: tag(text.as_bytes()), text: text.into() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// A Bloom filter of an object's names, which rules out most absent names without a search.
#[derive(Clone, Copy, Debug, Default)]
pub struct NameFilter(u64);

impl NameFilter {
    pub(super) fn of(tags: impl Iterator<Item = u16>) -> NameFilter {
        NameFilter(tags.fold(0, |bits, tag| bits | 1 << (tag >> 10)))
    }

    #[inline(always)]
    pub fn may_hold(self, name: &str) -> bool {
        self.0 >> (tag(name.as_bytes()) >> 10) & 1 != 0
    }
}

/// Hashes a name, at compile time if the name is a constant.
#[inline(always)]
pub(super) fn tag(name: &[u8]) -> u16 {
    let Some((&first, &last)) = name.first().zip(name.last()) else { return 0 };
    let sample = u32::from_le_bytes([name.len() as u8, first, name[name.len() / 2], last]);
    (sample.wrapping_mul(0x9e37_79b1) >> 16) as u16
}

/// Returns a name's bit in the 32-bit filter that is used during parsing, and that [`folded`] then halves.
#[inline(always)]
pub(super) fn fine_bit(tag: u16) -> u32 {
    1 << (tag >> 11)
}

#[inline(always)]
pub(super) fn folded(fine_bits: u32) -> u16 {
    (fine_bits | fine_bits >> 16) as u16
}

#[inline(always)]
pub(super) fn bit(tag: u16) -> u16 {
    1 << (tag >> 11 & 15)
}

/// Returns true if the key that ends `nodes` may be equal to an earlier one of the object at `object`.
#[inline(never)]
pub(super) fn may_repeat(nodes: &[Node], object: usize, text: &[u8]) -> bool {
    let spelling = |key: &Node| &text[key.start as usize..key.end as usize];
    let (last, mut at) = (&nodes[nodes.len() - 1], object + 1);
    for _ in 0..MOST_COMPARED {
        let Some([key, value]) = nodes[at..].first_chunk() else { return false };
        if key.tag == last.tag && same_bytes(spelling(key), spelling(last)) {
            return true;
        }
        at = value.after as usize;
    }
    true
}
