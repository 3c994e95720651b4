mod leaks;
mod metadata;
mod patterns;

use super::Registry;
use crate::conversation::{Evidence, Excerpt, Locate, Message};
use crate::syntax::json::Value;

pub fn register(checks: &mut Registry) {
    checks.per_run::<leaks::Leaks>();
    checks.per_run::<metadata::Metadata>();
}

/// Points at `value` without showing any of the message.
pub fn withheld(message: &Message, value: Value<'_>) -> impl Locate + use<> {
    Evidence { excerpt: Excerpt::default(), ..message.at(value).evidence() }
}
