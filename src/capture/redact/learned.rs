//! A bounded set of secrets, and the search for their copies.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem::Finder;

use super::edits::Edits;
use super::escapes::{self, Unescaped};
use super::index::{Index, SHORTEST};
use super::values;
use crate::syntax::pseudonym;

/// When a generation is full, the secrets of the one before it are no longer looked for, unless they were used again.
const GENERATION_BYTES: usize = 8 * 1024 * 1024;
/// A longer one is replaced where it stands, but not looked for.
const LONGEST: usize = 64 * 1024;
/// Each of those that are too short for the index costs a pass of its own.
const MAX_SHORT: usize = 8;

#[derive(Default)]
struct Generation {
    replacements: HashMap<String, String>,
    index: Index,
    bytes: usize,
}

/// Two generations are remembered; a secret that is inserted again moves to the newer.
pub struct Learned {
    generations: [Generation; 2],
    generation_size: usize,
    /// The secrets that are too short for the index.
    short: Vec<(Finder<'static>, String)>,
    /// The bytes that occur in any secret that is searched for.
    alphabet: [bool; 256],
    /// The length of the shortest. No encoding of a secret is shorter than itself.
    shortest: usize,
}

impl Learned {
    pub fn new(generation_size: usize) -> Learned {
        let (generations, short) = Default::default();
        Learned { generations, generation_size, short, alphabet: [false; 256], shortest: usize::MAX }
    }

    pub fn recent(&self, secret: &str) -> Option<&String> {
        self.generations[0].replacements.get(secret)
    }

    pub fn get(&self, secret: &str) -> Option<&String> {
        self.generations.iter().find_map(|known| known.replacements.get(secret))
    }

    pub fn insert(&mut self, secret: &str, replacement: &str, is_searched: bool) {
        if secret.len() > LONGEST || self.recent(secret).is_some() {
            return;
        }
        let newest = &self.generations[0];
        if newest.replacements.len() >= self.generation_size || newest.bytes >= GENERATION_BYTES {
            self.generations.swap(0, 1);
            self.generations[0] = Generation::default();
        }
        let newest = &mut self.generations[0];
        newest.bytes += secret.len();
        newest.replacements.insert(secret.to_owned(), replacement.to_owned());
        if !is_searched {
            return;
        }
        secret.bytes().for_each(|byte| self.alphabet[usize::from(byte)] = true);
        self.shortest = self.shortest.min(secret.len());
        if secret.len() < SHORTEST && self.short.len() < MAX_SHORT {
            self.short.push((Finder::new(secret).into_owned(), replacement.to_owned()));
        }
        newest.index.insert(secret.as_bytes(), replacement.to_owned());
        if secret.contains(' ') {
            self.alphabet[usize::from(b'+')] = true;
            newest.index.insert(secret.replace(' ', "+").as_bytes(), replacement.to_owned());
        }
    }

    /// Returns true if there is room in `bytes` for a secret.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        bytes.len() >= self.shortest
    }

    pub fn find(&self, bytes: &[u8], edits: &mut Edits) {
        if !self.may_be_in(bytes) {
            return;
        }
        let find = |bytes: &[u8], edits: &mut Edits| {
            self.find_escaped(bytes, escapes::LAYERS, &mut |span, replacement| {
                edits.push(span, replacement.to_owned())
            });
        };
        find(bytes, edits);
        escapes::within_wrappers(bytes, edits, find);
    }

    fn find_escaped(&self, bytes: &[u8], layers: usize, found: &mut dyn FnMut(Range<usize>, &str)) {
        let mut found_unless_in_word = |span: Range<usize>, replacement: &str| {
            if !values::is_wordlike(&bytes[span.clone()]) || is_whole_word(bytes, &span, replacement) {
                found(span, replacement);
            }
        };
        self.generations.iter().for_each(|known| known.index.find(bytes, &mut found_unless_in_word));
        for (finder, replacement) in &self.short {
            let spans = finder.find_iter(bytes).map(|start| start..start + finder.needle().len());
            spans.for_each(|span| found_unless_in_word(span, replacement));
        }
        for &sign in b"\\%".iter().filter(|&&sign| layers > 0 && escapes::may_hide(bytes, sign, &self.alphabet)) {
            let plain = Unescaped::of(bytes, sign);
            self.find_escaped(&plain.bytes, layers - 1, &mut |span, replacement| {
                found(plain.source_of(span), replacement)
            });
        }
    }
}

fn is_whole_word(bytes: &[u8], span: &Range<usize>, replacement: &str) -> bool {
    let (before, after) = (&bytes[..span.start], &bytes[span.end..]);
    // A negative number in place of part of a number would not be JSON.
    let is_in_number = matches!(before, [.., b'.' | b'-' | b'+']) || matches!(after, [b'.', b'0'..=b'9', ..]);
    let begins = escapes::begins_word(bytes, span.start) && !before.ends_with(b"_");
    let ends = after.first().is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    begins && ends && !(is_in_number && pseudonym::is_number(replacement))
}
