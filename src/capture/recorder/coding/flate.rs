use std::io::Write;

use flate2::write::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};

use super::{Coding, STEP, check_size};
use crate::capture::record::GapReason;

const WINDOW: usize = 32 * 1024;

pub struct Gzip(MultiGzDecoder<Vec<u8>>);

impl Gzip {
    pub fn new() -> Gzip {
        Gzip(MultiGzDecoder::new(Vec::new()))
    }
}

impl Coding for Gzip {
    fn decode(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason> {
        // Deflate expands about a thousandfold at most.
        for part in input.chunks(1024) {
            self.0.write_all(part).and_then(|()| self.0.flush()).map_err(|_| GapReason::Undecodable)?;
            output.extend(std::mem::take(self.0.get_mut()));
            check_size(output)?;
        }
        Ok(())
    }

    fn is_finished(&mut self) -> bool {
        self.0.try_finish().is_ok()
    }

    fn window(&self) -> usize {
        WINDOW
    }
}

/// The zlib format, or the bare stream that some servers send under the same name.
#[derive(Default)]
pub struct Deflate {
    stream: Option<Decompress>,
    is_finished: bool,
}

impl Coding for Deflate {
    fn decode(&mut self, mut input: &[u8], output: &mut Vec<u8>) -> Result<(), GapReason> {
        let Some(first) = input.first() else { return Ok(()) };
        let stream = self.stream.get_or_insert_with(|| Decompress::new(first & 0x8f == 0x08));
        while !self.is_finished {
            output.reserve(STEP);
            let before = (stream.total_in(), stream.total_out());
            let status = stream.decompress_vec(input, output, FlushDecompress::None);
            self.is_finished = status.map_err(|_| GapReason::Undecodable)? == Status::StreamEnd;
            input = input.get((stream.total_in() - before.0) as usize..).unwrap_or_default();
            check_size(output)?;
            if before == (stream.total_in(), stream.total_out()) {
                break;
            }
        }
        if input.is_empty() { Ok(()) } else { Err(GapReason::Undecodable) }
    }

    fn is_finished(&mut self) -> bool {
        self.is_finished
    }

    fn window(&self) -> usize {
        WINDOW
    }
}
