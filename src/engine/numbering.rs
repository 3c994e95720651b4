//! Follows request ids where nothing else tells clients apart.

use crate::syntax::json::Value;

const MAX_EXPECTED: usize = 64;

/// The ids with which the clients whose handshakes were seen may go on. Nearly every client counts its requests.
#[derive(Default)]
pub struct Numbering(Vec<u64>);

impl Numbering {
    /// Expects the request after the one with this id.
    pub fn begin(&mut self, id: Value) {
        if self.0.len() >= MAX_EXPECTED {
            self.0.remove(0);
        }
        self.0.extend(number_in(id).and_then(|number| number.checked_add(1)));
    }

    pub fn take_over(&mut self, earlier: &mut Numbering) {
        self.0 = std::mem::take(&mut earlier.0);
    }

    /// Takes note of a request, and returns true if its id continues a count. It may overtake one other request.
    pub fn continues(&mut self, id: Value) -> bool {
        let Some(number) = number_in(id) else { return false };
        match self.0.iter().position(|expected| *expected == number) {
            Some(index) => _ = self.0.remove(index),
            None if number.checked_sub(1).is_some_and(|overtaken| self.0.contains(&overtaken)) => {}
            None => return false,
        }
        self.begin(id);
        true
    }
}

/// Some clients put a prefix before the number.
fn number_in(id: Value) -> Option<u64> {
    id.as_str().unwrap_or(id.raw()).rsplit(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
