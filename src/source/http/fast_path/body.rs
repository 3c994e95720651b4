//! Passes a body on as it was framed, and shows its data to the recorder.

use std::task::Context;

use super::conn::BufferedConn;
use crate::capture::recorder::BodyTap;
use crate::syntax::chunked::Chunked;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// With the bytes that are left.
    Sized(u64),
    Chunked(Chunked),
    /// It is passed on in chunks, so that the client's connection can stay open.
    UntilClose,
}

pub struct Body {
    pub framing: Framing,
    pub tap: BodyTap,
}

impl Body {
    pub fn is_whole(&self) -> bool {
        matches!(self.framing, Framing::Sized(0) | Framing::Chunked(Chunked::Done))
    }

    pub fn is_invalid(&self) -> bool {
        self.framing == Framing::Chunked(Chunked::Invalid)
    }

    /// Records the part of `bytes` that is this body's, and takes it off them.
    pub fn take<'a>(&mut self, bytes: &mut &'a [u8]) -> Slice<'a> {
        let size = match &mut self.framing {
            Framing::Sized(left) => {
                let size = (*left).min(bytes.len() as u64);
                *left -= size;
                size as usize
            }
            Framing::Chunked(chunked) => chunked.push(bytes, |data| self.tap.chunk(data)),
            Framing::UntilClose => bytes.len(),
        };
        let own = bytes.split_off(..size).unwrap_or_default();
        if !matches!(self.framing, Framing::Chunked(_)) {
            self.tap.chunk(own);
        }
        Slice { bytes: own, needs_framing: self.framing == Framing::UntilClose && size > 0 }
    }
}

#[must_use]
pub struct Slice<'a> {
    bytes: &'a [u8],
    needs_framing: bool,
}

impl Slice<'_> {
    /// In one write with `head`, which may be empty.
    pub fn send_after(self, head: &[u8], to: &mut BufferedConn, cx: &mut Context) {
        if self.needs_framing {
            to.send(cx, [head, format!("{:x}\r\n", self.bytes.len()).as_bytes(), self.bytes, b"\r\n"]);
        } else {
            to.send(cx, [head, self.bytes]);
        }
    }
}
