//! The three pipes of a stdio server, cut into lines.

use std::sync::Arc;

use super::loss::Loss;
use super::queue::{Payload, Queue};
use crate::capture::record::{End, Event, Frame, FrameKind, Gap, GapReason, MAX_FRAME_BYTES};
use crate::protocol::Side;

/// In the queue, a pipe goes by an exchange number that no exchange reaches.
const FIRST_NUMBER: u64 = u64::MAX - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Stdin,
    Stdout,
    Stderr,
}

impl Pipe {
    pub(super) fn numbered(number: u64) -> Option<Pipe> {
        [Pipe::Stdin, Pipe::Stdout, Pipe::Stderr].get(number.checked_sub(FIRST_NUMBER)? as usize).copied()
    }

    fn number(self) -> Option<u64> {
        Some(FIRST_NUMBER + self as u64)
    }

    pub fn writer(self) -> Side {
        if self == Pipe::Stdin { Side::Client } else { Side::Server }
    }
}

/// Records the traffic of a stdio server.
#[derive(Clone)]
pub struct PipeTap(pub(super) Arc<Queue>);

impl PipeTap {
    /// Call it before passing the bytes on, so that no answer to them can be recorded first.
    pub fn chunk(&self, pipe: Pipe, bytes: &[u8]) {
        self.0.push_chunk(pipe.number(), pipe.writer(), bytes, None);
    }

    /// Records the pipe's last line, if it had no line feed.
    pub fn finish(&self, pipe: Pipe) {
        self.0.push(pipe.number(), Payload::BodyEnd(pipe.writer()));
    }

    pub fn end(&self, end: End) {
        self.0.push(Pipe::Stdout.number(), Payload::Event(Event::End(end)));
    }
}

/// The unfinished line of one pipe.
#[derive(Default)]
pub(super) struct Line {
    kept: Vec<u8>,
    size: u64,
    /// Why it will be a gap instead of a frame.
    loss: Option<GapReason>,
}

impl Line {
    pub fn handle(&mut self, pipe: Pipe, payload: Payload, emit: &mut dyn FnMut(Event)) {
        match payload {
            Payload::Chunk(_, chunk) => {
                let mut rest = &chunk[..];
                while let Some(end) = memchr::memchr(b'\n', rest) {
                    self.keep(&rest[..end]);
                    self.finish(pipe, false, emit);
                    rest = &rest[end + 1..];
                }
                self.keep(rest);
            }
            Payload::Lost(_, loss) => self.lose(pipe, &loss, emit),
            Payload::BodyEnd(_) if self.size > 0 => self.finish(pipe, true, emit),
            Payload::Event(event) => emit(event),
            Payload::BodyEnd(_) | Payload::Repeat(..) | Payload::Unrecorded(_) => {}
        }
    }

    /// The gap is given at once, since the line may never end.
    fn lose(&mut self, pipe: Pipe, loss: &Loss, emit: &mut dyn FnMut(Event)) {
        // An earlier gap has counted a line that is torn already.
        let is_counted = self.loss == Some(GapReason::Overload);
        let frames = (loss.lines + u64::from(loss.ends_in_line())).saturating_sub(is_counted.into());
        emit(missing(pipe, GapReason::Overload, frames, self.size + loss.bytes));
        *self = Line { loss: loss.ends_in_line().then_some(GapReason::Overload), ..Line::default() };
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        if self.loss.is_none() && self.size > MAX_FRAME_BYTES as u64 {
            (self.kept, self.loss) = (Vec::new(), Some(GapReason::TooLarge));
        }
        if self.loss.is_none() {
            self.kept.extend_from_slice(bytes);
        }
    }

    fn finish(&mut self, pipe: Pipe, partial: bool, emit: &mut dyn FnMut(Event)) {
        let Line { kept, size, loss } = std::mem::take(self);
        let kind = if pipe == Pipe::Stderr { FrameKind::Stderr } else { FrameKind::Line };
        emit(match loss {
            None => Event::Frame(Frame { partial, ..Frame::new(pipe.writer(), kind, kept) }),
            Some(reason) => missing(pipe, reason, u64::from(reason != GapReason::Overload), size),
        });
    }
}

fn missing(pipe: Pipe, reason: GapReason, frames: u64, size: u64) -> Event {
    let from = pipe.writer();
    match pipe {
        // A gap would tell the rules that messages are missing.
        Pipe::Stderr => {
            Event::Frame(Frame::of_text(from, FrameKind::Stderr, format!("[mcplint: {size} bytes not recorded]")))
        }
        _ => Event::Gap(Gap { reason, from: Some(from), frames, size: Some(size) }),
    }
}
