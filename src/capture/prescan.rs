//! The two searches that read all of a server's message. They need no state, so they are made before the engine's thread
//! gets the message.

use crate::syntax::json::Value;

/// What is already known of a message. `false` means not known, and a rule then searches for itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prescan {
    /// Redaction found neither a well-known secret nor a pseudonym in it.
    pub is_free_of_secrets: bool,
    /// The first block of its result is a text that holds the result's `structuredContent` as JSON.
    pub has_text_copy: bool,
}

/// It follows from the message's text, so it tells no two frames apart.
impl PartialEq for Prescan {
    fn eq(&self, _: &Prescan) -> bool {
        true
    }
}

pub fn has_text_copy(message: Value) -> Option<bool> {
    let result = message.get("result")?;
    let (structured, block) = (result.get("structuredContent")?, result.get("content")?.items().next()?);
    Some(block.get("type")?.spells("text") && block.get("text")?.holds_json_of(structured))
}
