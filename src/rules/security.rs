//! What a server leaks, what it lets through, and what its descriptions tell the model.

mod exposure;
pub mod leaks;
pub mod markers;
pub mod metadata;
pub mod patterns;

use super::registry::{PerRun, SkipPlainCalls, registry};
use crate::state::{Evidence, Excerpt, Locate, Message};
use crate::syntax::json::Value;

pub type Checks = registry![
    PerRun<leaks::Leaks>,
    SkipPlainCalls<PerRun<metadata::Metadata>>,
    PerRun<markers::Markers>,
    PerRun<exposure::Exposure>,
];

/// Points at `value` without showing any of the message.
pub fn withheld(message: &Message, value: Value<'_>) -> impl Locate + use<> {
    Evidence { excerpt: Excerpt::default(), ..message.at(value).evidence() }
}

/// Returns true if `text` holds what looks like a well-known kind of key.
pub fn looks_secret(text: &str) -> bool {
    patterns::SECRETS.may_match(text)
}
