mod exposure;
mod leaks;
mod markers;
mod metadata;
mod patterns;

use super::registry::{PerRun, registry};
use crate::state::{Evidence, Excerpt, Locate, Message};
use crate::syntax::json::Value;

pub type Checks =
    registry![PerRun<leaks::Leaks>, PerRun<metadata::Metadata>, PerRun<markers::Markers>, PerRun<exposure::Exposure>,];

/// Points at `value` without showing any of the message.
pub fn withheld(message: &Message, value: Value<'_>) -> impl Locate + use<> {
    Evidence { excerpt: Excerpt::default(), ..message.at(value).evidence() }
}

/// Whether it holds the likeness of a well-known kind of key.
pub fn looks_secret(text: &str) -> bool {
    patterns::SECRETS.may_match(text)
}
