//! Finds any of thousands of strings in one pass, and takes a new one without being rebuilt.
//!
//! A string is filed under the overlapping windows of one segment of it. A search then looks only
//! at every fourth window of the text, since one of those lies within the segment.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem::{self, Finder};

const WINDOW: usize = 5;
const STRIDE: usize = 4;
/// The length of a segment, and so of the shortest string.
pub const SHORTEST: usize = WINDOW + STRIDE - 1;
/// So few strings are found sooner one by one.
const FEW: usize = 4;
const FILTER_BITS: u32 = 19;
const FILTER_WORDS: usize = 1 << (FILTER_BITS - 6);

type Window = [u8; WINDOW];

#[derive(Default)]
pub struct Index {
    /// Each string, and what replaces it.
    entries: Vec<(Box<[u8]>, String)>,
    /// For the first few of them.
    finders: Vec<Finder<'static>>,
    /// To an entry, and the window's offset in it.
    windows: HashMap<Window, Vec<(usize, usize)>>,
    /// A bit for each hash of a filed window, to avoid most lookups.
    filter: Vec<u64>,
}

impl Index {
    pub fn insert(&mut self, string: &[u8], replacement: String) {
        let windows_at =
            |start: usize| (start..start + STRIDE).filter_map(|at| Some((at, *string[at..].first_chunk()?)));
        let crowding = |start: &usize| -> usize {
            windows_at(*start).filter_map(|(_, window)| self.windows.get(&window)).map(Vec::len).sum()
        };
        // Tokens share prefixes and suffixes, so take the segment that the fewest others have.
        let Some(last) = string.len().checked_sub(SHORTEST) else { return };
        let starts = (0..=last).rev().step_by(SHORTEST.max(last / 16)).chain([0]);
        let start = starts.min_by_key(crowding).unwrap_or(0);
        self.filter.resize(FILTER_WORDS, 0);
        for (offset, window) in windows_at(start) {
            let (word, bit) = slot(window);
            self.filter[word] |= bit;
            self.windows.entry(window).or_default().push((self.entries.len(), offset));
        }
        self.entries.push((string.into(), replacement));
        self.finders.extend((self.entries.len() <= FEW).then(|| Finder::new(string).into_owned()));
    }

    pub fn find(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, &str)) {
        let Some(filter) = self.filter.first_chunk().filter(|_| self.entries.len() > FEW) else {
            return self.find_each(text, found);
        };
        let mut from = 0;
        while let Some((at, window)) = next_candidate(filter, text, from) {
            from = at + STRIDE;
            for &(entry, offset) in self.windows.get(&window).into_iter().flatten() {
                let (string, replacement) = &self.entries[entry];
                if let Some(start) = at.checked_sub(offset).filter(|&start| text[start..].starts_with(string)) {
                    found(start..start + string.len(), replacement);
                }
            }
        }
    }

    fn find_each(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, &str)) {
        for (finder, (string, replacement)) in self.finders.iter().zip(&self.entries) {
            let mut from = 0;
            while let Some(start) = finder.find(&text[from..]).map(|offset| from + offset) {
                found(start..start + string.len(), replacement);
                // A string that overlaps itself must not be found at every byte. Of the places that this
                // passes over, the last covers all that the others do.
                from = start + string.len() / 2;
                let passed = &text[start + 1..text.len().min(from - 1 + string.len())];
                if let Some(last) = memmem::rfind(passed, string).map(|offset| start + 1 + offset) {
                    found(last..last + string.len(), replacement);
                }
            }
        }
    }
}

/// The next window that the filter lets through.
#[inline(never)]
fn next_candidate(filter: &[u64; FILTER_WORDS], text: &[u8], from: usize) -> Option<(usize, Window)> {
    let mut rest = text.get(from..)?;
    loop {
        let window = *rest.first_chunk()?;
        let (word, bit) = slot(window);
        if filter[word] & bit != 0 {
            return Some((text.len() - rest.len(), window));
        }
        rest = &rest[STRIDE..];
    }
}

fn slot([a, b, c, d, e]: Window) -> (usize, u64) {
    let window = u64::from(u32::from_le_bytes([a, b, c, d])) | u64::from(e) << 32;
    let hash = window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}
