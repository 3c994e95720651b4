//! What the heads of requests and responses have in common.

use std::mem::MaybeUninit;

use httparse::Header as Field;
use memchr::memchr_iter;

use crate::capture::record::Header;
use crate::source::http::headers::{self, MAX_HEADERS};

pub fn field_buffer<'a>() -> [MaybeUninit<Field<'a>>; MAX_HEADERS] {
    [const { MaybeUninit::uninit() }; MAX_HEADERS]
}

/// Looks for the end of a head, so that one which trickles in is not parsed at each of its bytes.
#[derive(Default)]
pub struct HeadScanner {
    searched: usize,
}

impl HeadScanner {
    /// Drops any blank lines before the head. Its start is always worth parsing, as it may not be HTTP at all.
    pub fn is_worth_parsing(&mut self, bytes: &mut &[u8]) -> bool {
        while let [b'\r' | b'\n', rest @ ..] = bytes {
            *bytes = rest;
        }
        let searched = std::mem::replace(&mut self.searched, bytes.len());
        let news = bytes.get(searched.saturating_sub(2)..).unwrap_or_default();
        searched == 0 || memchr_iter(b'\n', news).any(|at| matches!(news[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
    }
}

/// Of the headers of a name, which is in lower case.
pub fn values<'a>(recorded: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a str> {
    recorded.iter().filter(move |header| header.name == name).map(|header| header.value.as_str())
}

pub fn recorded(fields: &[Field]) -> Vec<Header> {
    fields.iter().map(|field| headers::recorded_line(field.name, field.value)).collect()
}

/// The lines as `HeaderPolicy::apply` takes them.
pub fn lines<'a, 'f>(
    fields: &'a [Field<'f>],
    recorded: &'a [Header],
) -> impl Iterator<Item = (&'a str, &'a [u8], Field<'f>)> {
    fields.iter().zip(recorded).map(|(field, header)| (header.name.as_str(), field.value, *field))
}

/// `parse` would also take a sign.
pub fn length_of(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

pub fn write_line(name: &str, value: &[u8], head: &mut Vec<u8>) {
    head.extend_from_slice(name.as_bytes());
    head.extend_from_slice(b": ");
    head.extend_from_slice(value);
    head.extend_from_slice(b"\r\n");
}
