//! What makes a session id guessable. Redaction notes it in the id's pseudonym, where the rule reads it.

use crate::syntax::pseudonym;

/// Fewer characters than this cannot hold 64 random bits.
const SHORTEST: usize = 11;
/// A timestamp in microseconds has this many digits.
const LONGEST_COUNTER: usize = 16;
/// Two ids that differ in no more places than this are mostly a fixed pattern.
const FEW_PLACES: usize = 6;
/// A longer id is not compared with the next.
pub const LONGEST_COMPARED: usize = 128;

#[derive(Clone, Copy)]
pub enum Weakness {
    Short,
    Counter,
    Similar,
}

impl Weakness {
    /// `earlier` has the ids that were issued just before this one.
    pub fn of<'a>(id: &str, earlier: impl IntoIterator<Item = &'a str>) -> Option<Weakness> {
        if let Some((_, label)) = pseudonym::split(id) {
            let all = [Weakness::Short, Weakness::Counter, Weakness::Similar];
            all.into_iter().find(|weakness| label.ends_with(weakness.label()))
        } else if id.len() < SHORTEST {
            Some(Weakness::Short)
        } else if is_counter(id) {
            Some(Weakness::Counter)
        } else {
            earlier.into_iter().any(|earlier| is_close(earlier, id)).then_some(Weakness::Similar)
        }
    }

    /// Captures store these labels, so they must not change.
    pub fn label(self) -> &'static str {
        match self {
            Weakness::Short => "-short",
            Weakness::Counter => "-counter",
            Weakness::Similar => "-similar",
        }
    }

    pub fn described(self) -> &'static str {
        match self {
            Weakness::Short => "is too short to be unguessable",
            Weakness::Counter => "is a counter or a timestamp",
            Weakness::Similar => "differs little from the one before it",
        }
    }
}

/// Returns true for digits, either alone or after a word and a separator.
fn is_counter(id: &str) -> bool {
    let (word, digits) = id.rsplit_once(['-', '_', ':']).unwrap_or(("", id));
    (1..=LONGEST_COUNTER).contains(&digits.len())
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.len() <= LONGEST_COUNTER
        && !word.contains(|c: char| c.is_ascii_digit())
}

fn is_close(first: &str, second: &str) -> bool {
    first.len() == second.len() && first.bytes().zip(second.bytes()).filter(|(a, b)| a != b).count() <= FEW_PLACES
}
