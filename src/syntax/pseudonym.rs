//! How the values that stand in for secrets are spelled.

pub const PREFIX: &str = "redacted-";
/// Stands for any value that another tool replaced, so two of these need not be equal.
pub const UNKNOWN: &str = "redacted-0000000000000000";
const HEX_DIGITS: usize = 16;
const LENGTH: usize = PREFIX.len() + HEX_DIGITS;
/// A number is replaced with a number, so that a schema still sees its type. All are exact in a float.
const NUMBER_PREFIX: &str = "-909090";
const NUMBER_DIGITS: usize = 9;

pub fn text(hash: u64) -> String {
    format!("{PREFIX}{hash:0HEX_DIGITS$x}")
}

pub fn number(hash: u64) -> String {
    format!("{NUMBER_PREFIX}{:0NUMBER_DIGITS$}", hash % 10u64.pow(NUMBER_DIGITS as u32))
}

pub fn is_number(text: &str) -> bool {
    let digits = text.strip_prefix(NUMBER_PREFIX);
    digits.is_some_and(|digits| digits.len() == NUMBER_DIGITS && digits.bytes().all(|digit| digit.is_ascii_digit()))
}

/// Splits a text that starts with a pseudonym into that and the rest, which may begin with a label.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (pseudonym, rest) = text.split_at_checked(LENGTH)?;
    pseudonym.strip_prefix(PREFIX)?.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some((pseudonym, rest))
}

/// Returns true if the text is one pseudonym, with or without a label such as `-github-token`.
pub fn is_whole(text: &str) -> bool {
    let is_label = |rest: &str| rest.starts_with('-') && rest.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-'));
    split(text).is_some_and(|(_, rest)| rest.is_empty() || is_label(rest))
}

/// The text without the digits of its pseudonyms, which differ from one capture to the next.
pub fn blanked(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(PREFIX) {
        kept.push_str(&rest[..at + PREFIX.len()]);
        rest = split(&rest[at..]).map_or(&rest[at + PREFIX.len()..], |(_, after)| after);
    }
    kept + rest
}

/// Returns true if some part of the text, which may be JSON, was replaced.
pub fn is_in(text: &str) -> bool {
    let has_number = |(at, _)| text.get(at..at + NUMBER_PREFIX.len() + NUMBER_DIGITS).is_some_and(is_number);
    text.match_indices(PREFIX).any(|(at, _)| split(&text[at..]).is_some())
        || text.match_indices(NUMBER_PREFIX).any(has_number)
}
