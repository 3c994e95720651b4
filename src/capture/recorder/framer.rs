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
    /// Why nothing more of this body can be read.
    failure: Option<GapReason>,
}

enum Shape {
    Whole(Vec<u8>),
    Events(Events),
}

struct Events {
    splitter: Splitter,
    /// At least the bytes that the splitter has been given of its current event.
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
        Framer { from, decoder, shape, received: 0, failure }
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
        self.received += loss.bytes;
        match &mut self.shape {
            Shape::Events(events) if self.decoder.is_none() && self.failure.is_none() => {
                // An earlier gap has counted an event that is torn already.
                let frames = (loss.events + u64::from(loss.ends_in_event())).saturating_sub(events.is_torn.into());
                if loss.ends_in_event() {
                    events.tear()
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
            (Shape::Whole(_), Some(reason)) => emit(gap(reason, self.from, 1, Some(self.received))),
            (Shape::Whole(body), None) => {
                emit(Event::Frame(Frame { partial: !is_whole, ..Frame::new(self.from, FrameKind::Body, body) }));
            }
            (Shape::Events(mut events), _) => {
                if let Some(piece) = events.splitter.finish() {
                    emit(event_of(piece, self.from, events.is_torn, true));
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
                    *pending = if bytes.ends_with(b"\n") { 0 } else { bytes.len() };
                    emit(event_of(piece, from, std::mem::take(is_torn), false));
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
    fn tear(&mut self) {
        *self = Events { is_torn: true, ..Events::new() };
        self.splitter.push(b"?", drop);
    }
}

/// Whether a `Content-Type` value names server-sent events.
pub fn is_event_stream(content_type: &str) -> bool {
    lists(content_type, media::EVENT_STREAM)
}

fn event_of(piece: Piece, from: Side, is_torn: bool, partial: bool) -> Event {
    match piece {
        _ if is_torn => gap(GapReason::Overload, from, 0, None),
        Piece::Event(raw) => Event::Frame(Frame { partial, ..Frame::new(from, FrameKind::Event, raw) }),
        Piece::Oversized { size } => gap(GapReason::TooLarge, from, 1, Some(size)),
    }
}

fn gap(reason: GapReason, from: Side, frames: u64, size: Option<u64>) -> Event {
    Event::Gap(Gap { reason, from: Some(from), frames, size })
}
