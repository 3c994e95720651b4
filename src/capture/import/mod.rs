//! Turns other tools' recordings into capture records. What a format did not record is marked
//! unknown, so that no rule takes it for absent.

mod document;
pub mod har;
pub mod inspector;
pub mod mcpsnoop;
mod pairing;
mod skipped;
pub mod text;
pub mod trace;
pub mod transcript;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::record::{
    End, EndReason, Entry, Event, Frame, FrameKind, Gap, GapReason, MAX_FRAME_BYTES, Position, Record,
};
use crate::protocol::Side;

type Sink<'a> = &'a mut dyn FnMut(Entry);

/// A frame, or the gap that stands for one too large to judge.
fn frame(from: Side, kind: FrameKind, bytes: Vec<u8>) -> Event {
    match bytes.len() {
        ..=MAX_FRAME_BYTES => Event::Frame(Frame::new(from, kind, bytes)),
        size => too_large(from, size as u64),
    }
}

/// A frame whose bytes are the importer's and not the peer's.
fn rebuilt(from: Side, kind: FrameKind, bytes: Vec<u8>) -> Event {
    match frame(from, kind, bytes) {
        Event::Frame(frame) => Event::Frame(Frame { rebuilt: true, ..frame }),
        gap => gap,
    }
}

fn too_large(from: Side, size: u64) -> Event {
    Event::Gap(Gap { reason: GapReason::TooLarge, from: Some(from), frames: 1, size: Some(size) })
}

fn not_recorded(from: Option<Side>, frames: u64) -> Event {
    Event::Gap(Gap { reason: GapReason::NotRecorded, from, frames, size: None })
}

/// The server-sent event that would have carried `data`, after `fields` such as `id: 1\n`.
fn rebuilt_event(fields: &str, data: &[u8]) -> Event {
    let mut bytes = fields.as_bytes().to_vec();
    for line in data.split(|byte| matches!(byte, b'\n' | b'\r')) {
        bytes.extend([b"data: ", line, b"\n"].concat());
    }
    bytes.push(b'\n');
    rebuilt(Side::Server, FrameKind::Event, bytes)
}

/// A message of the server's, as an event of a stream or as a whole body. `approximate` says that its place is a guess.
fn rebuilt_reply(is_event: bool, bytes: Vec<u8>, approximate: bool) -> Event {
    match if is_event { rebuilt_event("", &bytes) } else { rebuilt(Side::Server, FrameKind::Body, bytes) } {
        Event::Frame(frame) => Event::Frame(Frame { approximate, ..frame }),
        gap => gap,
    }
}

/// The end of an exchange. `is_whole` means that the source shows all of the response.
fn ending(is_whole: bool) -> End {
    if is_whole { End::new(EndReason::Complete, Some(Side::Server)) } else { End::new(EndReason::Unknown, None) }
}

/// Tells values apart without keeping them.
fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Where a record of a line-by-line format came from.
#[derive(Clone, Copy, Default)]
struct Stamp {
    line: u64,
    at: u64,
}

impl Stamp {
    fn entry(self, exchange: Option<u64>, event: Event) -> Entry {
        Entry { position: Position::Line(self.line), offset: None, record: Record::new(self.at, exchange, event) }
    }
}
