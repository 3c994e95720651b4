//! The encodings under which a secret can hide: JSON escapes, percent-encoding and encoded headers.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use memchr::{memchr_iter, memmem};

use super::edits::Edits;
use crate::syntax::json::strings::short_escape;

const WRAPPER_START: &[u8] = b"=?base64?";
/// JSON inside a JSON string inside a URL is three. A secret under more layers is not found.
pub const LAYERS: usize = 3;

/// A text with one layer of escapes undone.
pub struct Unescaped {
    pub bytes: Vec<u8>,
    /// After each escape: the offset here, and the offset in the source.
    marks: Vec<(u32, u32)>,
}

impl Unescaped {
    /// `sign` is a backslash or a percent sign.
    pub fn of(source: &[u8], sign: u8) -> Unescaped {
        let (mut bytes, mut marks, mut done) = (Vec::with_capacity(source.len()), Vec::new(), 0);
        for at in memchr_iter(sign, source) {
            let Some((decoded, length)) = escape_at(&source[at..]).filter(|_| at >= done) else { continue };
            bytes.extend_from_slice(&source[done..at]);
            match decoded {
                Decoded::Byte(byte) => bytes.push(byte),
                Decoded::Char(c) => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            done = at + length;
            marks.push((bytes.len() as u32, done as u32));
        }
        bytes.extend_from_slice(&source[done..]);
        Unescaped { bytes, marks }
    }

    pub fn source_of(&self, span: Range<usize>) -> Range<usize> {
        let source = |offset: usize| {
            let passed = self.marks.partition_point(|&(here, _)| here as usize <= offset);
            self.marks[..passed].last().map_or(offset, |&(here, there)| there as usize + offset - here as usize)
        };
        source(span.start)..source(span.end)
    }
}

/// Whether undoing escapes could reveal a byte that is `wanted`, or another escape.
pub fn may_hide(source: &[u8], sign: u8, wanted: &[bool; 256]) -> bool {
    static UNICODE_ESCAPE: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(r"\u"));
    let reveals = |at| match escape_at(&source[at..]) {
        Some((Decoded::Byte(byte), length)) => wanted[usize::from(byte)] || length > 2 && matches!(byte, b'%' | b'\\'),
        Some((Decoded::Char(c), _)) => wanted[usize::from(c.encode_utf8(&mut [0; 4]).as_bytes()[0])],
        None => false,
    };
    // Messages are full of the short escapes, which seldom stand for part of a secret.
    if sign == b'\\' && !b"\"\\/\n\r\t\x08\x0c".iter().any(|byte| wanted[usize::from(*byte)]) {
        return UNICODE_ESCAPE.find_iter(source).any(reveals);
    }
    memchr_iter(sign, source).any(reveals)
}

/// Returns true if no letter or digit comes before `at`, other than the last of an escape or a colour code.
pub fn begins_word(bytes: &[u8], at: usize) -> bool {
    match &bytes[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] | [.., b'%', _, _] => true,
        [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        before => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

enum Decoded {
    Byte(u8),
    Char(char),
}

/// What the escape at the start of `bytes` means, and how long it is.
fn escape_at(bytes: &[u8]) -> Option<(Decoded, usize)> {
    let hex = |span: Range<usize>| {
        bytes.get(span)?.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)?))
    };
    let byte = match bytes {
        [b'%', ..] => return Some((Decoded::Byte(hex(1..3)? as u8), 3)),
        [_, b'u', ..] => {
            return Some(match hex(2..6)? {
                ascii @ ..0x80 => (Decoded::Byte(ascii as u8), 6),
                high @ 0xd800..0xdc00 if bytes.get(6..8) == Some(b"\\u") => {
                    (Decoded::Char(char::decode_utf16([high as u16, hex(8..12)? as u16]).next()?.ok()?), 12)
                }
                unit => (Decoded::Char(char::from_u32(unit)?), 6),
            });
        }
        [_, letter, ..] => short_escape(*letter)?,
        _ => return None,
    };
    Some((Decoded::Byte(byte), 2))
}

/// Takes base64 in either alphabet, padded or not.
pub fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    const STANDARD: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, LENIENT);
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

/// Lets `find` edit what each `=?base64?…?=` in `bytes` stands for.
pub fn within_wrappers(bytes: &[u8], edits: &mut Edits, mut find: impl FnMut(&[u8], &mut Edits)) {
    if memchr::memchr(b'?', bytes).is_none() {
        return;
    }
    for start in memmem::find_iter(bytes, WRAPPER_START).map(|at| at + WRAPPER_START.len()) {
        let Some(length) = memchr::memchr(b'?', &bytes[start..]) else { return };
        let Some(plain) = from_base64(&bytes[start..start + length]) else { continue };
        let mut inner = Edits::default();
        find(&plain, &mut inner);
        if !inner.is_empty() {
            edits.push(start..start + length, BASE64.encode(inner.applied_to(&plain)));
        }
    }
}
