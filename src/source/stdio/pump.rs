//! Copies one pipe and records it.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{Pipe, PipeTap};

const BUFFER_BYTES: usize = 64 * 1024;

/// A thread that copies one pipe. When either end closes, it closes the other.
pub struct Pump {
    /// Odd while it is passing bytes on.
    steps: Arc<AtomicU64>,
}

impl Pump {
    pub fn start(
        pipe: Pipe,
        mut source: impl Read + Send + 'static,
        mut sink: impl Write + Send + 'static,
        tap: Option<PipeTap>,
        finished: impl FnOnce() + Send + 'static,
    ) -> io::Result<Pump> {
        let pump = Pump { steps: Arc::default() };
        let steps = Arc::clone(&pump.steps);
        std::thread::Builder::new().name(format!("{pipe:?}")).spawn(move || {
            let mut buffer = vec![0; BUFFER_BYTES];
            let writer_closed = loop {
                let chunk = match source.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => break true,
                    Ok(length) => &buffer[..length],
                };
                tap.iter().for_each(|tap| tap.chunk(pipe, chunk));
                steps.fetch_add(1, Ordering::Relaxed);
                let written = sink.write_all(chunk);
                steps.fetch_add(1, Ordering::Relaxed);
                if written.is_err() {
                    break false;
                }
            };
            if let Some(tap) = tap {
                tap.finish(pipe);
                if writer_closed && pipe != Pipe::Stderr {
                    tap.end(End::new(EndReason::Closed, Some(pipe.writer())));
                }
            }
            drop((source, sink));
            finished();
        })?;
        Ok(pump)
    }

    /// `None` while it is passing bytes on. Two equal marks mean that nothing came in between.
    pub fn idle_mark(&self) -> Option<u64> {
        Some(self.steps.load(Ordering::Relaxed)).filter(|steps| steps.is_multiple_of(2))
    }
}
