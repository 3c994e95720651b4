//! Asks the validator that the rules use, so that the fuzzer and the rules agree on what is valid.

use serde_json::Value as Json;

use crate::protocol::Revisions;
use crate::protocol::json_schema::{Verdict, validate};
use crate::syntax::json::Document;

pub struct Validator {
    schema: Document,
    revisions: Revisions,
}

impl Validator {
    pub fn new(schema: &Json, revisions: Revisions) -> Option<Validator> {
        Some(Validator { schema: Document::parse(schema.to_string()).ok()?, revisions })
    }

    /// `None` if that cannot be decided.
    pub fn is_valid(&self, value: &Json) -> Option<bool> {
        let value = Document::parse(value.to_string()).ok()?;
        match validate(self.schema.root(), value.root(), self.revisions) {
            Verdict::Valid => Some(true),
            Verdict::Invalid(_) => Some(false),
            Verdict::Undecided => None,
        }
    }
}
