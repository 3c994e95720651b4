//! Rules out secrets in most text with one quick pass, since every message comes through here.
//!
//! A credential's name is followed by `:` or `=`, and each well-known secret has an `_`, `-`, `@` or `A` at a fixed
//! place. Vector instructions find those bytes, and only their neighbours are read.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use wide::u8x16;

const BLOCK: usize = 16;
const CHUNK: usize = 4 * BLOCK;
const FILTER_BITS: u32 = 11;

/// How the names of credentials end.
const ENDINGS: [&str; 37] = [
    "ssword",
    "ss_word",
    "sswords",
    "passwd",
    "phrase",
    "sscode",
    "ss_code",
    "pass",
    "pwd",
    "secret",
    "key",
    "keys",
    "keybase",
    "key_base",
    "key-base",
    "token",
    "tokens",
    "pat",
    "rization",
    "ssertion",
    "verifier",
    "header",
    "dential",
    "dentials",
    "cookie",
    "cookies",
    "irmation",
    "confirm",
    "jwt",
    "bearer",
    "pem",
    "etvalue",
    "et_value",
    "eyvalue",
    "ey_value",
    "etstring",
    "et_string",
];
/// Marks the hash of the last three letters of each, which clears nearly every other name.
static FILTER: [bool; 1 << FILTER_BITS] = {
    let (mut filter, mut endings) = ([false; _], ENDINGS.as_slice());
    while let [ending, rest @ ..] = endings {
        if let Some(last) = ending.as_bytes().last_chunk() {
            filter[slot(last)] = true;
        }
        endings = rest;
    }
    filter[slot(b"ror")] = true;
    filter
};

/// What a text may hold.
#[derive(Clone, Copy, Default)]
pub struct Candidates {
    /// A credential's name, or an error, which may quote one.
    pub member: bool,
    pub well_known: bool,
    pub pseudonym: bool,
}

pub fn scan(text: &[u8]) -> Candidates {
    let mut candidates = Candidates { well_known: has_google_token(text), ..Candidates::default() };
    find_mark(text, 0, b':', |at| {
        match text[at] {
            b':' | b'=' => candidates.member |= name_before(text, at).is_some(),
            _ if is_in_pseudonym(text, at) => candidates.pseudonym = true,
            _ => candidates.well_known |= is_in_well_known(text, at),
        }
        None::<()>
    });
    candidates
}

pub fn may_hold_well_known(text: &[u8]) -> bool {
    has_google_token(text) || find_mark(text, 0, b'@', |at| is_in_well_known(text, at).then_some(())).is_some()
}

/// It is the one token without any of those bytes at a fixed place.
fn has_google_token(text: &[u8]) -> bool {
    static START: LazyLock<Finder> = LazyLock::new(|| Finder::new("ya29."));
    START.find(text).is_some()
}

/// Returns false if the text holds neither a well-known secret nor a pseudonym.
pub fn may_hold_secret(text: &[u8]) -> bool {
    let is_in_either = |at| (is_in_well_known(text, at) || is_in_pseudonym(text, at)).then_some(());
    has_google_token(text) || find_mark(text, 0, b'@', is_in_either).is_some()
}

#[inline(always)]
fn is_in_pseudonym(text: &[u8], at: usize) -> bool {
    text[at] == b'-' && text[..at].ends_with(b"redacted")
}

/// Where the next name ends that may be a credential's.
pub fn next_name(text: &[u8], from: usize) -> Option<usize> {
    find_mark(text, from, b':', |at| {
        matches!(text[at], b':' | b'=').then(|| name_before(text, at))?.filter(|end| *end > from)
    })
}

/// Visits each `_`, each `-`, and each byte from `lowest` to `A`, until `visit` gives something.
#[inline(always)]
fn find_mark<T>(text: &[u8], from: usize, lowest: u8, mut visit: impl FnMut(usize) -> Option<T>) -> Option<T> {
    let marks_in = |chunk: &[u8; CHUNK]| {
        chunk.as_chunks::<BLOCK>().0.iter().rev().fold(0, |marks: u64, block| {
            let bytes = u8x16::from_array(*block);
            let above = bytes - u8x16::splat(lowest);
            let is_in_range = above.min(u8x16::splat(b'A' - lowest)).simd_eq(above);
            let is_mark = is_in_range | bytes.simd_eq(u8x16::splat(b'_')) | bytes.simd_eq(u8x16::splat(b'-'));
            marks << BLOCK | u64::from(is_mark.to_bitmask())
        })
    };
    let (chunks, rest) = text.get(from..)?.as_chunks::<CHUNK>();
    let mut last = [0; CHUNK];
    last[..rest.len()].copy_from_slice(rest);
    for number in 0..=chunks.len() {
        let mut marks = marks_in(chunks.get(number).unwrap_or(&last));
        while marks != 0 {
            if let Some(found) = visit(from + number * CHUNK + marks.trailing_zeros() as usize) {
                return Some(found);
            }
            marks &= marks - 1;
        }
    }
    None
}

#[inline(always)]
fn is_in_well_known(text: &[u8], at: usize) -> bool {
    let (before, after) = (&text[..at], &text[at + 1..]);
    match text[at] {
        b'A' => after.starts_with(b"KIA") || after.starts_with(b"Iza"),
        b'_' => {
            matches!(
                before,
                [.., b'g', b'h', b'p' | b'o' | b'u' | b's' | b'r']
                    | [.., b'_', b'p', b'a', b't']
                    | [.., b'_', b'l', b'i', b'v', b'e']
                    | [.., b'k', b'_', b't', b'e', b's', b't']
            )
        }
        b'-' if before.ends_with(b"sk") => {
            let is_random = |start: &[u8; 32]| start.iter().all(u8::is_ascii_alphanumeric);
            ["ant-", "proj-", "svcacct-", "admin-"].iter().any(|kind| after.starts_with(kind.as_bytes()))
                || after.first_chunk().is_some_and(is_random)
        }
        b'-' => matches!(
            before,
            [.., b'x', b'o', b'x', _] | [.., b'K', b'E', b'Y'] | [.., b'x', b'a', b'p', b'p'] | [.., b'S', b'P', b'X']
        ),
        b'@' => ends_in_userinfo(before),
        _ => false,
    }
}

/// Returns true if the last word has a colon after a slash. The start of an email address does not.
fn ends_in_userinfo(text: &[u8]) -> bool {
    let mut word = text.iter().rev().take_while(|byte| **byte > b' ' && !matches!(byte, b'"' | b'@'));
    word.any(|byte| *byte == b':') && word.any(|byte| *byte == b'/')
}

/// The end of the name before a colon or an equals sign, if it ends as a credential's may.
#[inline(always)]
fn name_before(text: &[u8], at: usize) -> Option<usize> {
    match &text[..at] {
        [name @ .., b'"'] if name.last().is_some_and(u8::is_ascii_alphabetic) => {
            passes_filter(name).then(|| quoted_name(name, &text[at + 1..]))?
        }
        [name @ .., b'\\', b'"'] if name.last().is_some_and(u8::is_ascii_alphabetic) && !passes_filter(name) => None,
        before => unusual_name(before, text[at]),
    }
}

#[inline(never)]
fn quoted_name(name: &[u8], after: &[u8]) -> Option<usize> {
    if name.ends_with(b"rror") {
        let is_error = name.ends_with(b"\"error") || after.trim_ascii_start().starts_with(b"true");
        return is_error.then_some(name.len());
    }
    name.strip_suffix(b"\"value").map_or_else(|| has_ending(name).then_some(name.len()), name_of_pair)
}

/// In `{"name": "Authorization", "value": …}`, the credential's name is the string before `value`.
fn name_of_pair(mut before: &[u8]) -> Option<usize> {
    let mut has_comma = false;
    while let [rest @ .., b'\\', b'n' | b'r' | b't'] | [rest @ .., b'"' | b'\'' | b'\\' | b',' | ..=b' '] = before {
        has_comma |= before.ends_with(b",");
        before = rest;
    }
    (has_comma && ends_like_credential(before)).then_some(before.len())
}

fn unusual_name(before: &[u8], sign: u8) -> Option<usize> {
    let without_last = |text: &[u8], is_dropped: fn(&u8) -> bool| {
        text.iter().rposition(|byte| !is_dropped(byte)).map_or(0, |last| last + 1)
    };
    let end = match (sign, before.trim_ascii_end()) {
        (b'=', _) => before.len(),
        (_, [name @ .., b'"' | b'\''] | [name @ .., b'\\', b'u', b'0', b'0', b'2', b'2' | b'7']) => {
            without_last(name, |byte| *byte == b'\\')
        }
        (_, [.., b'o' | b'O', b'n' | b'N']) => {
            let is_header = before.last_chunk::<13>().is_some_and(|last| last.eq_ignore_ascii_case(b"authorization"));
            return is_header.then_some(before.len());
        }
        _ => return None,
    };
    if let Some(rest @ [.., b'"' | b'\'']) = before[..end].strip_suffix(b"value").filter(|_| sign == b':') {
        return name_of_pair(rest);
    }
    let name = &before[..without_last(&before[..end], |byte| byte.is_ascii_digit() || *byte == b'_')];
    let is_variable =
        sign == b'=' && name.last_chunk::<2>().is_some_and(|last| last.iter().all(u8::is_ascii_uppercase));
    (is_variable || ends_like_credential(name)).then_some(end)
}

/// Returns true for each name that `names::of_member` knows, and for few others.
#[inline(always)]
fn ends_like_credential(name: &[u8]) -> bool {
    passes_filter(name) && has_ending(name)
}

#[inline(always)]
fn passes_filter(name: &[u8]) -> bool {
    name.last_chunk().is_some_and(|last| FILTER[slot(last)])
}

#[inline(never)]
fn has_ending(name: &[u8]) -> bool {
    let last = name.last().map(u8::to_ascii_lowercase);
    let mut endings = ENDINGS.iter().map(|ending| ending.as_bytes()).filter(|ending| ending.last().copied() == last);
    endings.any(|ending| name[name.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending))
}

/// Hashes three letters, whatever their case.
#[inline(always)]
const fn slot(&[a, b, c]: &[u8; 3]) -> usize {
    ((u32::from_le_bytes([a, b, c, 0]) | 0x20_2020).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS)) as usize
}
