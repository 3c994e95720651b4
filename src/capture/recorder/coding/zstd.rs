//! Zstandard, after RFC 8878.
//!
//! `ruzstd` holds back a window's worth of output until a frame ends, which an event stream's may
//! never do. So each block is presented to it as its frame's last, and the output is read in place.

use std::io::{self, Write};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::{Coding, check_size};
use crate::capture::record::GapReason;

/// All that one Zstandard frame decodes to stays in memory, up to this size.
const MAX_OUTPUT: usize = 32 * 1024 * 1024;
const MAX_BLOCK: usize = 128 * 1024;
const CHECKSUM_FLAG: u8 = 0x04;
const LAST_BLOCK_FLAG: u8 = 0x01;

#[derive(Default)]
pub struct Zstd {
    /// The current frame, and how much of its output has been handed on.
    frame: Option<(Box<FrameDecoder>, usize)>,
    has_checksum: bool,
    /// The start of a header or block that is not yet whole.
    pending: Vec<u8>,
    /// What is still to come of a checksum or a skippable frame.
    to_skip: usize,
}

impl Coding for Zstd {
    fn decode(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(input);
        let mut done = 0;
        loop {
            let rest = pending.get_mut(done..).unwrap_or_default();
            let used = if self.to_skip > 0 {
                let skipped = self.to_skip.min(rest.len());
                self.to_skip -= skipped;
                skipped
            } else if self.frame.is_some() {
                self.block(rest, output)?
            } else {
                self.header(rest)?
            };
            if used == 0 {
                break;
            }
            done += used;
        }
        pending.drain(..done);
        self.pending = pending;
        Ok(())
    }

    fn is_finished(&mut self) -> bool {
        self.frame.is_none() && self.pending.is_empty() && self.to_skip == 0
    }

    fn window(&self) -> usize {
        MAX_OUTPUT
    }
}

/// Each step returns how many bytes it used: none, if it needs more.
impl Zstd {
    fn header(&mut self, bytes: &mut [u8]) -> Result<usize, GapReason> {
        match *bytes {
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] => {
                self.to_skip = u32::from_le_bytes([a, b, c, d]) as usize;
                Ok(8)
            }
            [0x28, 0xb5, 0x2f, 0xfd, descriptor, ..] => {
                let Some(header) = bytes.get_mut(..header_length(descriptor)) else { return Ok(0) };
                self.has_checksum = descriptor & CHECKSUM_FLAG != 0;
                header[4] &= !CHECKSUM_FLAG;
                let mut decoder = Box::new(FrameDecoder::new());
                decoder.init(&*header).map_err(|_| GapReason::Undecodable)?;
                self.frame = Some((decoder, 0));
                Ok(header.len())
            }
            _ if bytes.len() < 8 => Ok(0),
            _ => Err(GapReason::Undecodable),
        }
    }

    fn block(&mut self, bytes: &mut [u8], output: &mut Vec<u8>) -> Result<usize, GapReason> {
        let (Some((decoder, seen)), &[low, middle, high, ..]) = (&mut self.frame, &*bytes) else { return Ok(0) };
        let is_one_repeated_byte = low >> 1 & 3 == 1;
        let size = if is_one_repeated_byte { 1 } else { u32::from_le_bytes([low, middle, high, 0]) as usize >> 3 };
        if size > MAX_BLOCK {
            return Err(GapReason::Undecodable);
        }
        let Some(block) = bytes.get_mut(..3 + size) else { return Ok(0) };
        block[0] |= LAST_BLOCK_FLAG;
        decoder.decode_blocks(&*block, BlockDecodingStrategy::UptoBlocks(1)).map_err(|_| GapReason::Undecodable)?;
        decoder.collect_to_writer(Peek { seen, output }).map_err(|_| GapReason::Undecodable)?;
        check_size(output)?;
        if *seen > MAX_OUTPUT {
            return Err(GapReason::TooLarge);
        }
        if low & LAST_BLOCK_FLAG != 0 {
            self.frame = None;
            self.to_skip = if self.has_checksum { 4 } else { 0 };
        }
        Ok(block.len())
    }
}

fn header_length(descriptor: u8) -> usize {
    let is_single_segment = descriptor & 0x20 != 0;
    let dictionary = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let content_size = [usize::from(is_single_segment), 2, 4, 8][usize::from(descriptor >> 6)];
    5 + usize::from(!is_single_segment) + dictionary + content_size
}

/// Copies what is new, and accepts nothing, so that later blocks can still refer to all of it.
struct Peek<'a> {
    seen: &'a mut usize,
    output: &'a mut Vec<u8>,
}

impl Write for Peek<'_> {
    fn write(&mut self, everything: &[u8]) -> io::Result<usize> {
        self.output.extend_from_slice(everything.get(*self.seen..).unwrap_or_default());
        *self.seen = everything.len();
        Ok(0)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
