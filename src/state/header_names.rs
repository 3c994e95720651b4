//! Rules look dozens of headers up in every exchange.

use crate::capture::record::Header;

const SLOTS: usize = 64;
const NONE: u8 = u8::MAX;
const SEVERAL: u8 = u8::MAX - 1;

/// By a hash of its name, where each header of one head is.
#[derive(Clone, Debug)]
pub struct HeaderNames([u8; SLOTS]);

impl HeaderNames {
    pub fn of(headers: &[Header]) -> HeaderNames {
        let mut places = [NONE; SLOTS];
        for (at, header) in headers.iter().enumerate() {
            let place = &mut places[slot(&header.name)];
            *place = if *place == NONE { at.min(SEVERAL.into()) as u8 } else { SEVERAL };
        }
        HeaderNames(places)
    }

    /// Those of its `headers` that may be called `name`.
    #[inline]
    pub fn narrow<'a>(&self, headers: &'a [Header], name: &str) -> &'a [Header] {
        match self.0[slot(name)] {
            NONE => &[],
            SEVERAL => headers,
            at => std::slice::from_ref(&headers[usize::from(at)]),
        }
    }
}

/// The same in any letter case, and free when `name` is a constant.
#[inline]
fn slot(name: &str) -> usize {
    let [first, .., last] = name.as_bytes() else { return 0 };
    let sample = u32::from_le_bytes([name.len() as u8, first | 0x20, last | 0x20, 0]);
    (sample.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOTS.ilog2())) as usize
}
