//! The insides of JSON strings, which are most of what is read and written.

use std::borrow::Cow;

use wide::u8x16;

const BLOCK: usize = 16;
/// How many bytes are escaped or decoded at once.
const CHUNK: usize = 2 * BLOCK;
/// The size of the buffer on the stack. A power of two, so that masking an index spares its bounds check.
const ROOM: usize = 1024;

const BACKSLASH: u8x16 = u8x16::from_array([b'\\'; BLOCK]);

/// Returns true if a string cannot hold `byte` as it is.
fn is_special(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// A bit for each special byte.
#[inline(always)]
fn specials_in(block: [u8; BLOCK]) -> u32 {
    const FLIP: u8x16 = u8x16::from_array([0x02; BLOCK]);
    const FLIPPED_QUOTE: u8x16 = u8x16::from_array([b'"' ^ 0x02; BLOCK]);
    let bytes = u8x16::from_array(block);
    // Flipping one bit puts the quote right after the control characters, and keeps those together.
    let flipped = bytes ^ FLIP;
    (flipped.min(FLIPPED_QUOTE).simd_eq(flipped) | bytes.simd_eq(BACKSLASH)).to_bitmask()
}

/// The offset of the first quote, backslash or control character from `at` on, or else the length.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..at + BLOCK).and_then(<[u8]>::first_chunk) {
        match specials_in(*block) {
            0 => at += BLOCK,
            specials => return at + specials.trailing_zeros() as usize,
        }
    }
    next_special_near_end(bytes, at)
}

#[inline(never)]
fn next_special_near_end(bytes: &[u8], at: usize) -> usize {
    let left = bytes.len() - at;
    match bytes.last_chunk() {
        Some(block) => at + ((specials_in(*block) | 1 << BLOCK) >> (BLOCK - left)).trailing_zeros() as usize,
        None => at + bytes[at..].iter().position(|byte| is_special(*byte)).unwrap_or(left),
    }
}

/// Follows `text` in the inside of a string, where its quotes are escaped, until the two differ otherwise or `text` has
/// a backslash. Returns how far it got in `text`, and how many quotes it passed.
#[inline(always)]
pub(super) fn follow_quoted(text: &[u8], spelled: &[u8]) -> (usize, usize) {
    let (mut at, mut quotes) = (0, 0);
    while let (Some(own), Some(others)) =
        (text.get(at..at + BLOCK + 1), spelled.get(at + quotes..at + quotes + BLOCK + 2))
    {
        let [block, other] = [own, others].map(|bytes| u8x16::from_array(*bytes.first_chunk().unwrap_or(&[0; BLOCK])));
        let same = (block.simd_eq(other) & !block.simd_eq(BACKSLASH)).to_bitmask() as u16;
        let stop = same.trailing_ones() as usize;
        // Without branches, as where the next quote falls cannot be foreseen.
        let is_stopped = stop < BLOCK;
        let surprise = own[stop] ^ b'"' | others[stop] ^ b'\\' | others[stop + 1] ^ b'"';
        if std::hint::select_unpredictable(is_stopped, surprise, 0) != 0 {
            return (at + stop, quotes);
        }
        (at, quotes) = (at + stop + usize::from(is_stopped), quotes + usize::from(is_stopped));
    }
    loop {
        match (&text[at..], &spelled[at + quotes..]) {
            ([b'"', ..], [b'\\', b'"', ..]) => quotes += 1,
            ([byte, ..], [same, ..]) if byte == same && *byte != b'\\' => {}
            _ => return (at, quotes),
        }
        at += 1;
    }
}

/// Skips whole chunks of a string that hold neither its end nor an unusual escape.
#[inline(always)]
pub(super) fn past_usual_escapes(bytes: &[u8], mut at: usize) -> usize {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    while let Some(chunk) = bytes[at..].first_chunk::<CHUNK>() {
        let (blocks, _) = chunk.as_chunks::<BLOCK>();
        let both = |mask: &dyn Fn([u8; BLOCK]) -> u32| u64::from(mask(blocks[0]) | mask(blocks[1]) << BLOCK);
        let all = |byte| both(&|block| u8x16::from_array(block).simd_eq(u8x16::splat(byte)).to_bitmask());
        let backslashes = all(b'\\');
        // A subtraction's borrow runs along each row of backslashes, and marks every other one from its start.
        let marks = ((backslashes << 1 | !EVEN).wrapping_sub(backslashes)) ^ !EVEN;
        let (escaping, escaped) = (marks & backslashes, (marks & backslashes) << 1);
        let unusual = escaped & !(backslashes | all(b'"') | all(b'n')) | both(&specials_in) & !(escaping | escaped);
        if unusual as u32 != 0 {
            let first = unusual.trailing_zeros();
            return at + (first - (escaped >> first & 1) as u32) as usize;
        }
        at += CHUNK - (escaped >> CHUNK) as usize;
    }
    at
}

/// Appends `text` in quotes, exactly as `serde_json` spells it.
pub fn write(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let (plain, rest) = text.as_bytes().split_at(next_special(text.as_bytes(), 0));
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        escape(rest, out);
    }
    out.push(b'"');
}

#[inline(never)]
fn escape(mut rest: &[u8], out: &mut Vec<u8>) {
    let (mut room, mut at) = ([0; ROOM + 2 * CHUNK], 0);
    while let Some(window) = rest.first_chunk() {
        (at, rest) = (escape_chunk(window, &mut room, at), &rest[CHUNK..]);
        if at >= ROOM / 2 {
            out.extend_from_slice(&room[..std::mem::take(&mut at)]);
        }
    }
    let mut padded = [b' '; 3 * CHUNK];
    padded[..rest.len()].copy_from_slice(rest);
    for window in [padded.first_chunk(), padded.last_chunk()].into_iter().flatten() {
        at = escape_chunk(window, &mut room, at);
    }
    out.extend_from_slice(&room[..at - (2 * CHUNK - rest.len())]);
}

/// Writes the first half of `window` at `at`, and returns where it ends. Each escape moves the rest along.
#[inline(always)]
fn escape_chunk(window: &[u8; 2 * CHUNK], room: &mut [u8; ROOM + 2 * CHUNK], mut at: usize) -> usize {
    let (blocks, _) = window.as_chunks();
    let mut specials = specials_in(blocks[0]) | specials_in(blocks[1]) << BLOCK;
    room[at % ROOM..][..CHUNK].copy_from_slice(&window[..CHUNK]);
    while specials != 0 {
        let offset = specials.trailing_zeros() as usize;
        let (rest, place) = (&window[offset..][..CHUNK], &mut room[(at + offset) % ROOM..][..2 * CHUNK]);
        place[0] = b'\\';
        place[1..=CHUNK].copy_from_slice(rest);
        at += if rest[0] < b' ' { escape_control(rest, place) } else { 1 };
        specials &= specials - 1;
    }
    at + CHUNK
}

/// Spells the control character that `rest` starts with after its backslash, and returns the bytes gained.
#[cold]
fn escape_control(rest: &[u8], place: &mut [u8]) -> usize {
    place[1] = match rest[0] {
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        other => {
            place[1..6].copy_from_slice(format!("u{other:04x}").as_bytes());
            place[6..5 + CHUNK].copy_from_slice(&rest[1..]);
            return 5;
        }
    };
    1
}

/// Takes a string from `rest`, which starts after its opening quote. `None` unless it is valid UTF-8
/// and JSON, or if it holds a lone surrogate. `room` is a guess at its length.
pub fn read<'a>(rest: &mut &'a [u8], room: usize) -> Option<Cow<'a, str>> {
    let (plain, after) = rest.split_at(next_special(rest, 0));
    if let Some(after) = after.strip_prefix(b"\"") {
        *rest = after;
        return str::from_utf8(plain).ok().map(Cow::Borrowed);
    }
    let mut meant = Vec::with_capacity(room);
    decode(rest, &mut meant, None)?;
    String::from_utf8(meant).ok().map(Cow::Owned)
}

/// Decodes a string that the parser accepted, less its opening quote. A lone surrogate becomes U+FFFD.
pub(super) fn unescape(mut spelled: &[u8]) -> Box<str> {
    let mut meant = Vec::with_capacity(spelled.len());
    decode(&mut spelled, &mut meant, Some(char::REPLACEMENT_CHARACTER));
    simdutf8::basic::from_utf8(&meant).unwrap_or_default().into()
}

/// Decodes a string up to and including its closing quote.
fn decode(source: &mut &[u8], out: &mut Vec<u8>, for_lone_surrogate: Option<char>) -> Option<()> {
    let (mut rest, mut room) = (*source, [0; ROOM + 2 * CHUNK]);
    loop {
        rest = decode_short_escapes(rest, &mut room, out);
        let (plain, special) = rest.split_at(next_special(rest, 0));
        out.extend_from_slice(plain);
        rest = match special {
            [b'"', after @ ..] => break *source = after,
            [b'\\', b'u', digits @ ..] => {
                let (meant, after) = code_point(digits)?;
                out.extend_from_slice(meant.or(for_lone_surrogate)?.encode_utf8(&mut [0; 4]).as_bytes());
                after
            }
            [b'\\', letter, after @ ..] => {
                out.push(short_escape(*letter)?);
                after
            }
            _ => return None,
        };
    }
    Some(())
}

/// Stops near the end of `rest`, or at anything special but an escape of two bytes. Returns what is left.
fn decode_short_escapes<'a>(mut rest: &'a [u8], room: &mut [u8; ROOM + 2 * CHUNK], out: &mut Vec<u8>) -> &'a [u8] {
    let mut at = 0;
    while let Some(window) = rest.first_chunk::<{ 2 * CHUNK + 1 }>() {
        let (blocks, _) = window.as_chunks();
        let (mut specials, mut taken, mut removed) =
            (specials_in(blocks[0]) | specials_in(blocks[1]) << BLOCK, CHUNK, 0);
        room[at % ROOM..][..CHUNK].copy_from_slice(&window[..CHUNK]);
        while specials != 0 {
            let offset = specials.trailing_zeros() as usize;
            let end = (at + offset - removed) % ROOM;
            let Some(meant) = short_escape(window[offset + 1]).filter(|_| window[offset] == b'\\') else {
                out.extend_from_slice(&room[..end]);
                return &rest[offset..];
            };
            room[end] = meant;
            room[end + 1..][..CHUNK].copy_from_slice(&window[offset + 2..][..CHUNK]);
            (specials, taken, removed) = (specials & !(0b11 << offset), CHUNK.max(offset + 2), removed + 1);
        }
        (at, rest) = (at + taken - removed, &rest[taken..]);
        if at >= ROOM / 2 {
            out.extend_from_slice(&room[..std::mem::take(&mut at)]);
        }
    }
    out.extend_from_slice(&room[..at]);
    rest
}

/// The byte that `letter` stands for after a backslash.
#[inline(always)]
pub fn short_escape(letter: u8) -> Option<u8> {
    const MEANINGS: [u8; 256] = {
        let (mut meanings, letters, meant, mut at) = ([0; 256], br#""\/nrtbf"#, b"\"\\/\n\r\t\x08\x0c", 0);
        while at < letters.len() {
            meanings[letters[at] as usize] = meant[at];
            at += 1;
        }
        meanings
    };
    Some(MEANINGS[usize::from(letter)]).filter(|meant| *meant != 0)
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
