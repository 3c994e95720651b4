//! Undoes content codings chunk by chunk, so that a compressed event is seen as soon as it is sent.

mod brotli;
mod flate;
mod zstd;

use crate::capture::record::{GapReason, MAX_FRAME_BYTES};

/// A body with more is forwarded, and recorded as a gap.
const MAX_STACKED_CODINGS: usize = 3;
/// Beyond one frame's worth, a stream may grow to this many times its size on the wire. The rest is recorded as gaps.
const MAX_EXPANSION: u64 = 200;
/// How much output a coding makes at a time.
const STEP: usize = 32 * 1024;

trait Coding: Send {
    /// Appends all that `input` completes, but stops soon after `output` has outgrown a frame.
    fn decode(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason>;

    /// Whether the input so far is a whole stream.
    fn is_finished(&mut self) -> bool;

    /// The most output that it remembers.
    fn window(&self) -> usize;
}

pub struct Decoder {
    /// In the order in which the sender applied them.
    codings: Vec<Box<dyn Coding>>,
    read: u64,
    written: u64,
}

impl Decoder {
    /// `None` if the names leave the body as it is.
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Result<Option<Decoder>, GapReason> {
        let mut codings: Vec<Box<dyn Coding>> = Vec::new();
        for name in names {
            codings.push(match name.trim().to_ascii_lowercase().as_str() {
                "" | "identity" | "chunked" => continue,
                _ if codings.len() == MAX_STACKED_CODINGS => return Err(GapReason::Undecodable),
                "gzip" | "x-gzip" => Box::new(flate::Gzip::new()),
                "deflate" => Box::new(flate::Deflate::default()),
                "br" => Box::new(brotli::Brotli::new()),
                "zstd" => Box::new(zstd::Zstd::new()?),
                _ => return Err(GapReason::Undecodable),
            });
        }
        Ok((!codings.is_empty()).then_some(Decoder { codings, read: 0, written: 0 }))
    }

    pub fn decode(&mut self, mut bytes: Vec<u8>) -> Result<Vec<u8>, GapReason> {
        self.read += bytes.len() as u64;
        for coding in self.codings.iter_mut().rev() {
            let input = std::mem::take(&mut bytes);
            coding.decode(&input, &mut bytes)?;
        }
        self.written += bytes.len() as u64;
        if self.written > self.read.saturating_mul(MAX_EXPANSION).saturating_add(MAX_FRAME_BYTES as u64) {
            return Err(GapReason::TooLarge);
        }
        Ok(bytes)
    }

    pub fn is_finished(&mut self) -> bool {
        self.codings.iter_mut().all(|coding| coding.is_finished())
    }

    pub fn held(&self) -> usize {
        self.codings.iter().map(|coding| self.written.min(coding.window() as u64) as usize).sum()
    }
}

fn check_size(output: &[u8]) -> Result<(), GapReason> {
    if output.len() > MAX_FRAME_BYTES { Err(GapReason::TooLarge) } else { Ok(()) }
}

#[cfg(test)]
mod tests;
