//! Helpers for the rules about a failure that is sent as the content of a result.

use crate::state::{Failure, Message};
use crate::syntax::json::Value;

/// A tool, URI or path with one of these words in it is there to return failures.
const REPORTING: [&str; 12] =
    ["log", "logs", "error", "errors", "404", "grep", "tail", "exists", "validate", "verify", "lint", "health"];
/// A call's arguments are searched up to this many values.
const SEARCHED_VALUES: usize = 256;

#[inline]
pub fn sole_item(list: Option<Value<'_>>) -> Option<Value<'_>> {
    let mut items = list?.items();
    items.next().filter(|_| items.next().is_none())
}

/// Returns the text of `block` and the failure in it, unless `request` asked for such a text.
#[inline]
pub fn failure_in<'a>(block: Option<Value<'a>>, request: &Message) -> Option<(Value<'a>, Failure)> {
    let text = block?.get("text")?;
    let failure = Failure::in_text(text)?;
    (!was_asked_for(text.as_str()?, request)).then_some((text, failure))
}

#[cold]
pub fn was_asked_for(text: &str, request: &Message) -> bool {
    const SHORTEST_ECHO: usize = 8;
    let arguments = request.param("arguments").into_iter().flat_map(Value::descendants).take(SEARCHED_VALUES);
    let is_echo = |sent: &str| sent.len() >= SHORTEST_ECHO && sent.contains(' ') && text.starts_with(sent);
    let is_about_errors = |sent: &str| sent.ends_with(".log") || sent.eq_ignore_ascii_case("error");
    request.target().is_some_and(|target| has_word(target, &REPORTING))
        || arguments.filter_map(Value::as_str).any(|sent| text == sent || is_echo(sent) || is_about_errors(sent))
}

/// Returns true if `name`, split at punctuation and at capitals, has one of `words`.
pub fn has_word(name: &str, words: &[&str]) -> bool {
    let mut spaced = String::new();
    for c in name.chars().take(SEARCHED_VALUES) {
        spaced.extend(c.is_ascii_uppercase().then_some(' '));
        spaced.push(c.to_ascii_lowercase());
    }
    let mut parts =
        [spaced.as_str(), name].into_iter().flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
    parts.any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word)))
}
