//! Short hashes of member names, with which most lookups end without comparing any text.

use super::Node;

/// A larger object is taken to repeat a name, since finding out would cost too much here.
const MOST_COMPARED: usize = 32;

/// Costs nothing when `name` is a constant.
#[inline]
pub(super) fn tag(name: &[u8]) -> u16 {
    let Some((&first, &last)) = name.first().zip(name.last()) else { return 0 };
    let sample = u32::from_le_bytes([name.len() as u8, first, name[name.len() / 2], last]);
    (sample.wrapping_mul(0x9e37_79b1) >> 16) as u16
}

#[inline]
pub(super) fn bit(tag: u16) -> u16 {
    1 << (tag >> 12)
}

/// The tags of one object's keys so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub bits: u16,
    finer_bits: u64,
    /// Two of the keys may be equal.
    pub clashed: bool,
}

impl Seen {
    #[inline]
    pub fn add(&mut self, tag: u16) {
        let finer_bit = 1 << (tag >> 10);
        self.clashed |= self.finer_bits & finer_bit != 0;
        self.finer_bits |= finer_bit;
        self.bits |= bit(tag);
    }
}

/// For the object whose first key is `nodes[first]`, and which ends with `nodes`.
pub(super) fn may_repeat(nodes: &[Node], first: usize, text: &[u8]) -> bool {
    let spelling = |key: &Node| &text[key.start as usize..key.end as usize];
    let (mut earlier, mut count, mut at) = ([&nodes[first]; MOST_COMPARED], 0, first);
    while let Some([key, value]) = nodes[at..].first_chunk() {
        let is_twin = |other: &&Node| {
            other.tag == key.tag && (other.is_irregular || key.is_irregular || spelling(other) == spelling(key))
        };
        if count == MOST_COMPARED || earlier[..count].iter().any(is_twin) {
            return true;
        }
        earlier[count] = key;
        (count, at) = (count + 1, value.after as usize);
    }
    false
}
