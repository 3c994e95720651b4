//! Collects replacements for spans of a text, and applies them at once.

use std::cmp::Reverse;
use std::ops::Range;

/// A string that can be replaced.
pub trait Text: AsRef<str> + From<String> {}

impl<T: AsRef<str> + From<String>> Text for T {}

/// Replacements for parts of one text. Of two that overlap, the earlier and then the longer is
/// written, and nothing that either covers survives.
#[derive(Default)]
pub struct Edits(pub Vec<(Range<usize>, String)>);

impl Edits {
    /// Applies the edits that `find` gives.
    pub fn make(text: &mut impl Text, find: impl FnOnce(&[u8], &mut Edits)) {
        let mut edits = Edits::default();
        find(text.as_ref().as_bytes(), &mut edits);
        edits.apply(text);
    }

    pub fn push(&mut self, span: Range<usize>, replacement: String) {
        self.0.push((span, replacement));
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Range<usize>) -> bool) {
        self.0.retain(|(span, _)| is_kept(span));
    }

    pub fn append(&mut self, mut other: Edits) {
        self.0.append(&mut other.0);
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(span, _)| span.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(self, text: &mut impl Text) {
        if let Some(edited) = self.edited(text.as_ref()) {
            *text = edited.into();
        }
    }

    /// Returns the edited text, or `None` if there are no edits.
    pub fn edited(self, text: &str) -> Option<String> {
        (!self.is_empty()).then(|| String::from_utf8_lossy(&self.applied_to(text.as_bytes())).into_owned())
    }

    pub fn applied_to(mut self, bytes: &[u8]) -> Vec<u8> {
        self.0.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let (mut edited, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for (span, replacement) in self.0 {
            if let Some(kept) = bytes.get(done..span.start) {
                edited.extend_from_slice(kept);
                edited.extend_from_slice(replacement.as_bytes());
            }
            done = done.max(span.end);
        }
        edited.extend_from_slice(bytes.get(done..).unwrap_or_default());
        edited
    }
}
