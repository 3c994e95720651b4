//! The insides of JSON strings, which are most of what is read and written.

const WORD: usize = 8;

/// Whether a string cannot hold `byte` as it is.
fn is_special(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// The highest bit of each special byte.
#[inline]
fn specials_in(word: u64) -> u64 {
    const ONES: u64 = u64::from_le_bytes([1; WORD]);
    let low_bits = word & (ONES * 0x7f);
    // Flipping one bit puts the quote right after the control characters, and keeps those together.
    let past_quote = (low_bits ^ (ONES * 0x02)) + ONES * (0x80 - 0x21);
    let not_backslash = (low_bits ^ (ONES * u64::from(b'\\'))) + ONES * 0x7f;
    !(past_quote & not_backslash | word) & (ONES << 7)
}

/// How many bytes come before the first special one; all eight if there is none.
#[inline]
fn plain_in(word: [u8; WORD]) -> usize {
    specials_in(u64::from_le_bytes(word)).trailing_zeros() as usize / 8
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
    let (plain, rest) = text.as_bytes().split_at(next_special(text.as_bytes(), 0));
    out.push(b'"');
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        escape(rest, out);
    }
    out.push(b'"');
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    const WORDS_AT_ONCE: usize = 16;
    const LONGEST_ESCAPE: usize = 6;
    let (words, tail) = text.as_chunks::<WORD>();
    let mut room = [0; (WORDS_AT_ONCE * LONGEST_ESCAPE + 2) * WORD];
    for words in words.chunks(WORDS_AT_ONCE) {
        let length = words.iter().fold(0, |at, word| escape_word(*word, &mut room, at));
        out.extend_from_slice(&room[..length]);
    }
    let mut padded = [b' '; WORD];
    padded[..tail.len()].copy_from_slice(tail);
    let length = escape_word(padded, &mut room, 0) - (WORD - tail.len());
    out.extend_from_slice(&room[..length]);
}

/// Writes at `at`, and returns where it ends. Each escape moves the rest of the word along.
#[inline(always)]
fn escape_word(bytes: [u8; WORD], room: &mut [u8], mut at: usize) -> usize {
    let word = u64::from_le_bytes(bytes);
    let mut specials = specials_in(word);
    room[at..at + WORD].copy_from_slice(&bytes);
    while specials != 0 {
        let offset = specials.trailing_zeros() as usize / 8;
        let rest = (word >> (offset * 8)).to_le_bytes();
        let place = &mut room[at + offset..][..2 * WORD];
        place[0] = b'\\';
        place[1..=WORD].copy_from_slice(&rest);
        at += if rest[0] < b' ' { name_control(rest, place) } else { 1 };
        specials &= specials - 1;
    }
    at + WORD
}

/// Spells the control character that `rest` starts with after its backslash, and returns the bytes gained.
fn name_control(rest: [u8; WORD], place: &mut [u8]) -> usize {
    place[1] = match rest[0] {
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        other => {
            place[1..6].copy_from_slice(format!("u{other:04x}").as_bytes());
            place[6..5 + WORD].copy_from_slice(&rest[1..]);
            return 5;
        }
    };
    1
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
