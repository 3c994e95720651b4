//! Undoes a recorder's reading of an event stream as Latin-1 or windows-1252. An event stream is always UTF-8.

/// What windows-1252 has for the bytes 0x80 to 0x9F. Latin-1 has the code points of the same numbers.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8D}Ž\u{8F}\u{90}‘’“”•–—˜™š›œ\u{9D}žŸ";

/// Returns the bytes that were sent, or `None` if only part of the text looks misread.
pub fn restore(saved: Vec<u8>) -> Option<Vec<u8>> {
    let text = std::str::from_utf8(&saved).ok().filter(|text| !text.is_ascii());
    let Some(sent) = text.and_then(|text| text.chars().map(byte_of).collect::<Option<Vec<u8>>>()) else {
        return Some(saved);
    };
    // Text that was read correctly turns into UTF-8 only by accident, and then only in places.
    let has_sequence = sent.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    match std::str::from_utf8(&sent) {
        _ if !has_sequence => Some(saved),
        // A stream may have been cut within a character.
        Err(error) if error.error_len().is_some() => None,
        _ => Some(sent),
    }
}

fn byte_of(character: char) -> Option<u8> {
    let in_table = || WINDOWS_1252.chars().zip(0x80..).find(|(listed, _)| *listed == character).map(|(_, byte)| byte);
    u8::try_from(character).ok().or_else(in_table)
}
