//! Estimates how many tokens a tool's definition costs. `docs/hosts.md` states the error.

use crate::protocol::apps::Visibility;
use crate::syntax::json::{Kind, Value};

/// Returns false for a tool that only an MCP Apps view may call.
pub fn is_for_model(tool: Value) -> bool {
    Visibility::of(tool).model
}

/// A tool that is not for the model costs nothing.
pub fn tool_tokens(tool: Value) -> usize {
    if is_for_model(tool) { definition_tokens(tool) } else { 0 }
}

/// Counts the members that hosts pass on, as compact JSON.
pub(super) fn definition_tokens(tool: Value) -> usize {
    let sent = tool.members().filter(|(member, _)| ["name", "description", "inputSchema"].contains(member));
    let of_value = |value: Value| match value.kind() {
        // The quotes, colon and comma between two values make one token, which takes in a bracket or two.
        Kind::String => 1 + text_tokens(value.as_str().unwrap_or_default()),
        Kind::Array | Kind::Object => 0,
        _ => 1 + text_tokens(value.raw()),
    };
    let count = |(_, value): (&str, Value)| {
        let containers = value.descendants().filter(|inner| inner.is_object() || inner.is_array()).count();
        of_value(value.key()) + value.descendants().map(of_value).sum::<usize>() + containers / 2
    };
    sent.map(count).sum()
}

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Word,
    Number,
    Punctuation,
    /// The letters of another alphabet.
    Alphabet,
    /// CJK characters and emoji.
    Wide,
    /// It becomes part of the next word's token.
    Joiner,
}

impl Run {
    fn of(character: char) -> Run {
        match character {
            'a'..='z' | 'A'..='Z' => Run::Word,
            '0'..='9' => Run::Number,
            ' ' | '_' | '-' | '\'' => Run::Joiner,
            '\0'..='\x7f' => Run::Punctuation,
            '\u{80}'..='\u{7ff}' => Run::Alphabet,
            _ => Run::Wide,
        }
    }

    fn tokens(self, characters: usize) -> usize {
        match self {
            Run::Word => characters.div_ceil(10),
            Run::Number => characters.div_ceil(3),
            Run::Punctuation | Run::Alphabet => characters.div_ceil(4),
            Run::Wide => (characters * 7).div_ceil(10),
            Run::Joiner => characters / 8,
        }
    }
}

/// Splits the text as tokenizers do, into words, numbers and punctuation, and prices each by its length.
pub fn text_tokens(text: &str) -> usize {
    let (mut tokens, mut run, mut length, mut previous) = (0, Run::Joiner, 0, ' ');
    for character in text.chars() {
        if Run::of(character) != run || previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            (tokens, run, length) = (tokens + run.tokens(length), Run::of(character), 0);
        }
        (length, previous) = (length + 1, character);
    }
    tokens + run.tokens(length)
}
