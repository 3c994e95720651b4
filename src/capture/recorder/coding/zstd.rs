use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::{Coding, STEP, check_size};
use crate::capture::record::GapReason;

/// HTTP allows a window of 8 MiB (RFC 9659), and encoders at their highest levels take up to this. A body with a larger
/// one is recorded as a gap.
const WINDOW_LOG: u32 = 27;

pub struct Zstd {
    context: DCtx<'static>,
    is_finished: bool,
}

impl Zstd {
    pub fn new() -> Result<Zstd, GapReason> {
        let mut context = DCtx::try_create().ok_or(GapReason::TooLarge)?;
        context.set_parameter(DParameter::WindowLogMax(WINDOW_LOG)).map_err(|_| GapReason::Undecodable)?;
        Ok(Zstd { context, is_finished: true })
    }
}

impl Coding for Zstd {
    fn decode(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason> {
        let (mut input, mut has_more_output) = (InBuffer::around(input), false);
        while input.pos() < input.src.len() || has_more_output {
            output.reserve(STEP);
            let end = output.len();
            let hint = self.context.decompress_stream(&mut OutBuffer::around_pos(output, end), &mut input);
            self.is_finished = hint.map_err(|_| GapReason::Undecodable)? == 0;
            has_more_output = !self.is_finished && output.len() == output.capacity();
            check_size(output)?;
        }
        Ok(())
    }

    fn is_finished(&mut self) -> bool {
        self.is_finished
    }

    fn window(&self) -> usize {
        self.context.sizeof()
    }
}
