//! The insides of JSON strings, which are most of what is read and written.

const WORD: usize = 8;

/// Whether a string cannot hold `byte` as it is.
fn is_special(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// How many bytes come before the first special one; all eight if there is none.
#[inline]
fn plain_in(word: [u8; WORD]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; WORD]);
    let word = u64::from_le_bytes(word);
    // Flipping one bit puts the quote right after the control characters, and keeps those together.
    let control_or_quote = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
    let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
    ((control_or_quote | backslash) & !word & (ONES << 7)).trailing_zeros() as usize / 8
}

/// The offset of the first quote, backslash or control character from `at` on, or else the length.
#[inline]
pub(super) fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(word) = bytes.get(at..at + WORD).and_then(<[u8]>::first_chunk) {
        match plain_in(*word) {
            WORD => at += WORD,
            plain => return at + plain,
        }
    }
    while bytes.get(at).is_some_and(|byte| !is_special(*byte)) {
        at += 1;
    }
    at
}

/// Moves the bytes before the first special one from `rest` to `out`, and takes and returns that one.
#[inline]
fn copy_plain(rest: &mut &[u8], out: &mut Vec<u8>) -> Option<u8> {
    // To copy a whole word and take some back is faster than to copy a run of unknown length.
    while let Some(word) = rest.first_chunk() {
        let (plain, length) = (plain_in(*word), out.len());
        out.extend_from_slice(word);
        if let Some(&special) = word.get(plain) {
            out.truncate(length + plain);
            *rest = &rest[plain + 1..];
            return Some(special);
        }
        *rest = &rest[WORD..];
    }
    while let Some(&byte) = rest.split_off_first() {
        if is_special(byte) {
            return Some(byte);
        }
        out.push(byte);
    }
    None
}

/// Appends `text` in quotes, exactly as `serde_json` spells it.
pub fn write(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    while let Some(special) = copy_plain(&mut rest, out) {
        let letter = match special {
            b'"' | b'\\' => special,
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            0x08 => b'b',
            0x0c => b'f',
            _ => {
                out.extend_from_slice(format!("\\u{special:04x}").as_bytes());
                continue;
            }
        };
        out.extend_from_slice(&[b'\\', letter]);
    }
    out.push(b'"');
}

/// Takes a string from `rest`, which starts after its opening quote. `None` unless it is valid UTF-8
/// and JSON, or if it holds a lone surrogate. `room` is a guess at its length.
pub fn read(rest: &mut &[u8], room: usize) -> Option<String> {
    let (plain, after) = rest.split_at(next_special(rest, 0));
    if let Some(after) = after.strip_prefix(b"\"") {
        *rest = after;
        return str::from_utf8(plain).ok().map(str::to_owned);
    }
    let mut meant = Vec::with_capacity(room);
    decode(rest, &mut meant, None)?;
    String::from_utf8(meant).ok()
}

/// Decodes a string that the parser accepted, less its opening quote. A lone surrogate becomes U+FFFD.
pub(super) fn unescape(mut spelled: &[u8]) -> String {
    let mut meant = Vec::with_capacity(spelled.len());
    decode(&mut spelled, &mut meant, Some(char::REPLACEMENT_CHARACTER));
    String::from_utf8(meant).unwrap_or_default()
}

/// Up to and including the closing quote.
fn decode(source: &mut &[u8], out: &mut Vec<u8>, for_lone_surrogate: Option<char>) -> Option<()> {
    let mut rest = *source;
    loop {
        match copy_plain(&mut rest, out)? {
            b'"' => break,
            b'\\' => {}
            _ => return None,
        }
        let byte = match *rest.split_off_first()? {
            same @ (b'"' | b'\\' | b'/') => same,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'b' => 0x08,
            b'f' => 0x0c,
            b'u' => {
                let (meant, after) = code_point(rest)?;
                out.extend_from_slice(meant.or(for_lone_surrogate)?.encode_utf8(&mut [0; 4]).as_bytes());
                rest = after;
                continue;
            }
            _ => return None,
        };
        out.push(byte);
    }
    *source = rest;
    Some(())
}

/// What the digits after a `\u` stand for, unless that is a lone surrogate, and what follows them.
fn code_point(digits: &[u8]) -> Option<(Option<char>, &[u8])> {
    let (first, rest) = code_unit(digits)?;
    if let Some((second, after)) = rest.strip_prefix(b"\\u").and_then(code_unit)
        && (0xd800..0xdc00).contains(&first)
        && let Some(Ok(paired)) = char::decode_utf16([first, second]).next()
    {
        return Some((Some(paired), after));
    }
    Some((char::from_u32(first.into()), rest))
}

fn code_unit(digits: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, rest) = digits.split_first_chunk::<4>()?;
    let unit = digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)?))?;
    Some((unit as u16, rest))
}
