use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};

use super::{Coding, STEP, check_size};
use crate::capture::record::GapReason;

const WINDOW: usize = 16 * 1024 * 1024;

pub struct Brotli {
    state: BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>,
    is_finished: bool,
}

impl Brotli {
    pub fn new() -> Brotli {
        // Strict, to refuse the gigabyte windows of an extension that HTTP does not use.
        let alloc = StandardAlloc::default;
        Brotli { state: BrotliState::new_strict(alloc(), alloc(), alloc()), is_finished: false }
    }
}

impl Coding for Brotli {
    fn decode(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason> {
        let (mut unread, mut read) = (input.len(), 0);
        while !self.is_finished {
            let (mut room, mut end) = (STEP, output.len());
            output.resize(end + room, 0);
            let state = &mut self.state;
            let result =
                BrotliDecompressStream(&mut unread, &mut read, input, &mut room, &mut end, output, &mut 0, state);
            output.truncate(end);
            check_size(output)?;
            match result {
                BrotliResult::ResultSuccess => self.is_finished = true,
                BrotliResult::NeedsMoreInput if room > 0 => return Ok(()),
                BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
                BrotliResult::ResultFailure => return Err(GapReason::Undecodable),
            }
        }
        if unread == 0 { Ok(()) } else { Err(GapReason::Undecodable) }
    }

    fn is_finished(&mut self) -> bool {
        self.is_finished
    }

    fn window(&self) -> usize {
        WINDOW
    }
}
