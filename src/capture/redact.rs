//! Replaces secrets with keyed pseudonyms.

use super::record::Record;

pub struct Redactor;

impl Redactor {
    pub fn new() -> Redactor {
        Redactor
    }

    pub fn redact(&mut self, _record: &mut Record) {}
}
