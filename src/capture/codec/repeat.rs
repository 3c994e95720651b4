//! A large list comes back again and again with nothing new but its id, which is near one of its ends.
//! Escaping it each time would leave the recorder slower than the wire.

use memchr::memmem;

use crate::syntax::json::{REPEATED_BYTES, strings};

/// At each end, where the text may differ.
const EDGE_BYTES: usize = 256;
/// By which the middle is found again.
const OPENING_BYTES: usize = 32;

/// The latest large text without its edges, and how that is spelled.
#[derive(Default)]
pub(super) struct Latest {
    middle: String,
    spelled: Vec<u8>,
}

impl Latest {
    /// As [`strings::write`] does.
    pub fn write(&mut self, text: &str, out: &mut Vec<u8>) {
        if !REPEATED_BYTES.contains(&text.len()) {
            return strings::write(text, out);
        }
        let (head, tail) = self.edges_of(text).unwrap_or_else(|| self.remember(text));
        out.push(b'"');
        strings::write_inside(head, out);
        out.extend_from_slice(&self.spelled);
        strings::write_inside(tail, out);
        out.push(b'"');
    }

    fn edges_of<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let opening = self.middle.as_bytes().get(..OPENING_BYTES)?;
        let (head, rest) = text.split_at_checked(memmem::find(&text.as_bytes()[..3 * EDGE_BYTES], opening)?)?;
        Some((head, rest.strip_prefix(&self.middle)?))
    }

    fn remember<'a>(&mut self, text: &'a str) -> (&'a str, &'a str) {
        let (head, rest) = text.split_at(text.floor_char_boundary(EDGE_BYTES));
        let (middle, tail) = rest.split_at(rest.floor_char_boundary(rest.len() - EDGE_BYTES));
        middle.clone_into(&mut self.middle);
        self.spelled.clear();
        strings::write_inside(middle, &mut self.spelled);
        (head, tail)
    }
}
