//! Cuts one HTTP body into frames: the whole of it, or each of its events.

use super::coding::Decoder;
use super::loss::Loss;
use crate::capture::record::{Event, Frame, FrameKind, Gap, GapReason, Header, MAX_FRAME_BYTES};
use crate::protocol::Side;
use crate::protocol::names::{header, media};
use crate::syntax::equal::same_in_any_case;
use crate::syntax::media::lists;
use crate::syntax::sse::{Piece, Splitter};

pub struct Framer {
    from: Side,
    decoder: Option<Decoder>,
    shape: Shape,
    /// As on the wire.
    received: u64,
    /// The latest four bytes of a gzip body, which at its end state its decoded size.
    gzip_tail: Option<[u8; 4]>,
    /// Why nothing more of this body can be read.
    failure: Option<GapReason>,
}

enum Shape {
    Whole(Vec<u8>),
    Events(Events),
}

struct Events {
    splitter: Splitter,
    /// The size of the current event so far, or a chunk more.
    pending: usize,
    /// The current event lost its beginning.
    is_torn: bool,
    /// A gap already counts the rest of the stream.
    is_given_up: bool,
}

impl Framer {
    pub fn new(from: Side, headers: &[Header]) -> Framer {
        let values = |name: &'static str| {
            headers.iter().filter(move |header| same_in_any_case(&header.name, name)).map(|header| &*header.value)
        };
        let is_stream = from != Side::Client && values(header::CONTENT_TYPE).any(is_event_stream);
        let codings = values("Content-Encoding").chain(values("Transfer-Encoding")).flat_map(|list| list.split(','));
        let (decoder, failure) = match Decoder::new(codings) {
            Ok(decoder) => (decoder, None),
            Err(reason) => (None, Some(reason)),
        };
        let shape = if is_stream { Shape::Events(Events::new()) } else { Shape::Whole(Vec::new()) };
        let is_gzip = || values("Content-Encoding").all(|coding| same_in_any_case(coding.trim(), "gzip"));
        let gzip_tail =
            (decoder.is_some() && values("Content-Encoding").next().is_some() && is_gzip()).then_some([0; 4]);
        Framer { from, decoder, shape, received: 0, gzip_tail, failure }
    }

    /// Roughly the memory that it holds.
    pub fn held(&self) -> usize {
        let unfinished = match &self.shape {
            Shape::Whole(body) => body.len(),
            Shape::Events(events) => events.pending.min(MAX_FRAME_BYTES),
        };
        unfinished + self.decoder.as_ref().map_or(0, Decoder::held)
    }

    pub fn push(&mut self, chunk: Vec<u8>, emit: &mut dyn FnMut(Event)) {
        self.received += chunk.len() as u64;
        if let Some(tail) = &mut self.gzip_tail {
            for byte in &chunk[chunk.len().saturating_sub(4)..] {
                *tail = [tail[1], tail[2], tail[3], *byte];
            }
        }
        let pushed = match (self.failure, &mut self.decoder) {
            (Some(reason), _) => Err(reason),
            (None, Some(decoder)) => decoder.decode(chunk).and_then(|plain| self.shape.push(self.from, plain, emit)),
            (None, None) => self.shape.push(self.from, chunk, emit),
        };
        if let Err(reason) = pushed {
            self.give_up(reason, emit);
        }
    }

    /// Notes bytes that passed unseen.
    pub fn lose(&mut self, loss: &Loss, emit: &mut dyn FnMut(Event)) {
        (self.received, self.gzip_tail) = (self.received + loss.bytes, None);
        match &mut self.shape {
            Shape::Events(events) if self.decoder.is_none() && self.failure.is_none() => {
                // An earlier gap has counted an event that is torn already.
                let frames = (loss.events + u64::from(loss.ends_in_event())).saturating_sub(events.is_torn.into());
                if loss.ends_in_event() {
                    // Without a line break in what was lost, the same event goes on.
                    events.tear(if loss.lines == 0 { events.pending.saturating_add(loss.bytes as usize) } else { 0 })
                } else {
                    *events = Events::new()
                }
                emit(gap(GapReason::Overload, self.from, frames, Some(loss.bytes)));
            }
            _ => self.give_up(self.failure.unwrap_or(GapReason::Overload), emit),
        }
    }

    /// `is_whole` says that the sender finished the body.
    pub fn finish(self, is_whole: bool, emit: &mut dyn FnMut(Event)) {
        let cut_short = is_whole && self.decoder.is_some_and(|mut decoder| !decoder.is_finished());
        match (self.shape, self.failure.or(cut_short.then_some(GapReason::Undecodable))) {
            _ if self.received == 0 => {}
            (Shape::Whole(_), Some(reason)) => {
                let tail = self.gzip_tail.filter(|_| is_whole && reason == GapReason::TooLarge);
                let decoded = tail.map_or(0, u32::from_le_bytes);
                emit(gap(reason, self.from, 1, Some(self.received.max(decoded.into()))));
            }
            (Shape::Whole(body), None) => {
                emit(Event::Frame(Frame { partial: !is_whole, ..Frame::new(self.from, FrameKind::Body, body) }));
            }
            (Shape::Events(mut events), _) => {
                if let Some(piece) = events.splitter.finish() {
                    emit(event_of(piece, self.from, events.is_torn.then_some(events.pending), true));
                }
            }
        }
    }

    /// A stream gets a gap for each later chunk too, since any of them may hold a message.
    fn give_up(&mut self, reason: GapReason, emit: &mut dyn FnMut(Event)) {
        (self.failure, self.decoder) = (Some(reason), None);
        match &mut self.shape {
            Shape::Whole(body) => *body = Vec::new(),
            Shape::Events(events) => {
                emit(gap(reason, self.from, u64::from(!events.is_given_up), None));
                *events = Events { is_given_up: true, ..Events::new() };
            }
        }
    }
}

impl Shape {
    fn push(&mut self, from: Side, bytes: Vec<u8>, emit: &mut dyn FnMut(Event)) -> Result<(), GapReason> {
        match self {
            Shape::Whole(body) if body.len() + bytes.len() > MAX_FRAME_BYTES => return Err(GapReason::TooLarge),
            Shape::Whole(body) if body.is_empty() => *body = bytes,
            Shape::Whole(body) => body.extend_from_slice(&bytes),
            Shape::Events(Events { splitter, pending, is_torn, .. }) => {
                *pending = pending.saturating_add(bytes.len());
                splitter.push(&bytes, |piece| {
                    emit(event_of(piece, from, std::mem::take(is_torn).then_some(*pending), false));
                    *pending = if bytes.ends_with(b"\n") { 0 } else { bytes.len() };
                });
            }
        }
        Ok(())
    }
}

impl Events {
    fn new() -> Events {
        Events { splitter: Splitter::new(MAX_FRAME_BYTES), pending: 0, is_torn: false, is_given_up: false }
    }

    /// Starts again in the middle of a line, so that the next blank line is a true boundary.
    fn tear(&mut self, pending: usize) {
        *self = Events { pending, is_torn: true, ..Events::new() };
        self.splitter.push(b"?", drop);
    }
}

/// Whether a `Content-Type` value names server-sent events.
pub fn is_event_stream(content_type: &str) -> bool {
    lists(content_type, media::EVENT_STREAM)
}

/// `torn` is the size of an event that lost some bytes, and that an earlier gap has counted.
fn event_of(piece: Piece, from: Side, torn: Option<usize>, partial: bool) -> Event {
    match (torn, piece) {
        (Some(size), _) if size > MAX_FRAME_BYTES => gap(GapReason::TooLarge, from, 0, Some(size as u64)),
        (Some(_), _) => gap(GapReason::Overload, from, 0, None),
        (None, Piece::Event(raw)) => Event::Frame(Frame { partial, ..Frame::new(from, FrameKind::Event, raw) }),
        (None, Piece::Oversized { size }) => gap(GapReason::TooLarge, from, 1, Some(size)),
    }
}

fn gap(reason: GapReason, from: Side, frames: u64, size: Option<u64>) -> Event {
    Event::Gap(Gap { reason, from: Some(from), frames, size })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn an_oversized_gzip_body_has_the_size_that_its_trailer_states() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&vec![b' '; MAX_FRAME_BYTES + 9]).unwrap();
        let body = encoder.finish().unwrap();
        let (start, end) = body.split_at(body.len() - 2);
        for (is_whole, size) in [(true, MAX_FRAME_BYTES + 9), (false, body.len())] {
            let (mut framer, mut events) =
                (Framer::new(Side::Server, &[Header::new("Content-Encoding", "gzip")]), vec![]);
            [start, end].into_iter().for_each(|chunk| framer.push(chunk.to_vec(), &mut |event| events.push(event)));
            framer.finish(is_whole, &mut |event| events.push(event));
            assert_eq!(events, [gap(GapReason::TooLarge, Side::Server, 1, Some(size as u64))]);
        }
    }

    #[test]
    fn an_event_keeps_its_size_through_a_loss_that_does_not_end_it() {
        let line = vec![b'a'; MAX_FRAME_BYTES];
        let too_large = gap(GapReason::TooLarge, Side::Server, 0, Some(MAX_FRAME_BYTES as u64 + 6));
        for (start, expected) in [(&b""[..], too_large), (b"\n\n", gap(GapReason::Overload, Side::Server, 0, None))] {
            let mut framer = Framer::new(Side::Server, &[Header::new("Content-Type", media::EVENT_STREAM)]);
            let mut events = Vec::new();
            framer.push(b"data: ".to_vec(), &mut |event| events.push(event));
            framer.lose(&Loss::of(&[start, &line].concat()), &mut |event| events.push(event));
            framer.finish(false, &mut |event| events.push(event));
            assert_eq!(events.last(), Some(&expected));
        }
    }
}
