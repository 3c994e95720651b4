//! What can be known of a message without any state, and so before the engine's thread gets it.

use crate::protocol::envelope::Envelope;
use crate::syntax::json::Value;

/// What is already known of a message. `false` and `None` mean not known, and the engine then looks for itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prescan {
    /// Redaction found neither a well-known secret nor a pseudonym in it.
    pub is_free_of_secrets: bool,
    /// The first block of its result is a text that holds the result's `structuredContent` as JSON.
    pub has_text_copy: bool,
    pub envelope: Option<Envelope>,
}

impl Prescan {
    pub fn look_at(&mut self, message: Value) {
        self.envelope = Some(Envelope::of(message));
        self.has_text_copy = has_text_copy(message) == Some(true);
    }
}

/// It follows from the message's text, so it tells no two frames apart.
impl PartialEq for Prescan {
    fn eq(&self, _: &Prescan) -> bool {
        true
    }
}

fn has_text_copy(message: Value) -> Option<bool> {
    let result = message.get("result")?;
    let (structured, block) = (result.get("structuredContent")?, result.get("content")?.items().next()?);
    Some(block.get("type")?.spells("text") && block.get("text")?.holds_json_of(structured))
}
