//! Finds any of thousands of strings in one pass, and takes a new one without being rebuilt.
//!
//! A string is filed under the overlapping windows of one stretch of it. A search then looks only
//! at every fourth window of the text, since one of those lies within the stretch.

use std::collections::HashMap;
use std::ops::Range;

const WINDOW: usize = 5;
const STRIDE: usize = 4;
/// The length of a stretch, and so of the shortest string.
pub const SHORTEST: usize = WINDOW + STRIDE - 1;
const FILTER_BITS: u32 = 19;

type Window = [u8; WINDOW];

#[derive(Default)]
pub struct Index {
    /// Each string, and what replaces it.
    entries: Vec<(Box<[u8]>, String)>,
    /// To an entry, and the window's offset in it.
    windows: HashMap<Window, Vec<(usize, usize)>>,
    /// A bit for each hash of a filed window, to spare most lookups.
    filter: Vec<u64>,
}

impl Index {
    pub fn insert(&mut self, string: &[u8], replacement: String) {
        let windows_at =
            |start: usize| (start..start + STRIDE).filter_map(|at| Some((at, *string[at..].first_chunk()?)));
        let crowding = |start: &usize| -> usize {
            windows_at(*start).filter_map(|(_, window)| self.windows.get(&window)).map(Vec::len).sum()
        };
        // Tokens share prefixes and suffixes, so take the stretch that the fewest others have.
        let Some(last) = string.len().checked_sub(SHORTEST) else { return };
        let starts = (0..=last).rev().step_by(SHORTEST.max(last / 16)).chain([0]);
        let start = starts.min_by_key(crowding).unwrap_or(0);
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        for (offset, window) in windows_at(start) {
            let (word, bit) = slot(window);
            self.filter[word] |= bit;
            self.windows.entry(window).or_default().push((self.entries.len(), offset));
        }
        self.entries.push((string.into(), replacement));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn find(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, &str)) {
        if self.is_empty() {
            return;
        }
        for (at, &window) in text.array_windows::<WINDOW>().enumerate().step_by(STRIDE) {
            let (word, bit) = slot(window);
            if self.filter[word] & bit == 0 {
                continue;
            }
            for &(entry, offset) in self.windows.get(&window).into_iter().flatten() {
                let (string, replacement) = &self.entries[entry];
                if let Some(start) = at.checked_sub(offset).filter(|&start| text[start..].starts_with(string)) {
                    found(start..start + string.len(), replacement);
                }
            }
        }
    }
}

fn slot([a, b, c, d, e]: Window) -> (usize, u64) {
    let hash = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}
