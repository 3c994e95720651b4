//! The two searches that read all of a server's message. They need no state, so `lint` does them on the reader's thread.

use super::redact::may_hold_secret;
use crate::syntax::json::Value;

/// What is already known of a message. `false` means not known, and a rule then searches for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prescan {
    /// It holds neither a well-known secret nor a pseudonym.
    pub is_free_of_secrets: bool,
    /// The first block of its result is a text that holds the result's `structuredContent` as JSON.
    pub has_text_copy: bool,
}

impl Prescan {
    pub fn of(message: Value) -> Prescan {
        let has_text_copy = || {
            let result = message.get("result")?;
            let (structured, block) = (result.get("structuredContent")?, result.get("content")?.items().next()?);
            Some(block.get("type")?.spells("text") && block.get("text")?.holds_json_of(structured))
        };
        Prescan { is_free_of_secrets: !may_hold_secret(message.bytes()), has_text_copy: has_text_copy() == Some(true) }
    }
}
