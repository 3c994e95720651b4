//! Makes wire text safe and short enough to show.

use std::borrow::Cow;
use std::fmt::Write;

const QUOTED_CHARS: usize = 60;

/// Returns true if a character can move the cursor, reorder text or hide itself.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}'
            | '\u{e0000}'..='\u{e007f}')
}

/// Spells out invisible characters, line breaks included.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Without an early exit, this tests many bytes at once.
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.chars().any(is_invisible) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_invisible(c) {
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// At most `chars` characters, then an ellipsis.
pub fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    if text.len() <= chars {
        return Cow::Borrowed(text);
    }
    match text.char_indices().nth(chars) {
        Some((cut, _)) => Cow::Owned(format!("{}…", &text[..cut])),
        None => Cow::Borrowed(text),
    }
}

/// Wire text on one line, with at most `chars` of its characters.
pub fn tidy(text: &str, chars: usize) -> String {
    printable(&shorten(text, chars)).into_owned()
}

/// A wire value as it appears inside a finding's message.
#[cold]
pub fn quote(text: &str) -> String {
    format!("`{}`", printable(&shorten(text, QUOTED_CHARS)))
}

/// Returns the first character of `name` that is not a letter, a digit or one of `allowed`.
pub fn stray_character<'a>(name: &'a str, allowed: &str) -> Option<&'a str> {
    name.matches(|c: char| !c.is_ascii_alphanumeric() && !allowed.contains(c)).next()
}

/// The candidate that `word` most likely misspells, for "did you mean".
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 128;
    let letters = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    if word.len() > LONGEST_WORD {
        return None;
    }
    let wanted = letters(word);
    let tolerated = (wanted.len() / 4).min(2);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len() <= LONGEST_WORD)
        .map(|candidate| (strsim::osa_distance(&wanted, &letters(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_defuses_escape_codes_and_shortens() {
        assert_eq!(quote("a\x1b[2J\n\u{202e}é"), "`a\\u{1b}[2J\\n\\u{202e}é`");
        assert_eq!(quote(&"é".repeat(99)), format!("`{}…`", "é".repeat(60)));
    }

    #[test]
    fn nearest_forgives_case_separators_and_a_slip() {
        let names = ["mimeType", "inputSchema", "uri"];
        assert_eq!(nearest("mime_type", names), Some("mimeType"));
        assert_eq!(nearest("inputShema", names), Some("inputSchema"));
        assert_eq!(nearest("url", names), None);
    }
}
