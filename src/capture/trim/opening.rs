//! Holds the records that later messages are judged by, so that trimming can keep them: the start of a
//! stdio server's output, the latest handshakes and event streams' heads, and the latest listings.
//!
//! No part of a login is kept, since the rules would take a step that was dropped for one that was skipped.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Place;
use crate::capture::correlation::Correlation;
use crate::capture::record::{Event, Frame, FrameKind, Gap, GapReason, Record, value_of};
use crate::capture::recorder::is_event_stream;
use crate::protocol::Side;
use crate::protocol::names::header;
use crate::syntax::sse;

/// No request that opens or lists, and no notice of a change, is longer.
const MAX_SEARCHED_BYTES: usize = 64 * 1024;
/// What is kept of a stdio server's first lines, and of each class of exchange. Past that, records are dropped, and
/// rules that need them abstain.
const MAX_START_BYTES: u64 = 256 * 1024;
const MAX_CLASS_BYTES: u64 = 8 * 1024 * 1024;
const MAX_OPEN_EXCHANGES: usize = 1024;
const MAX_AWAITED: usize = 64;
/// A request that gets no answer must not have every later message parsed.
const MAX_FRAMES_AWAITED: u64 = 10_000;
/// Each kept line may need two gaps before it.
const GAP_BYTES: u64 = 192;

/// Each class has room of its own, so that a list that is repeated does not push out the handshakes.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Handshake,
    Listing,
}

struct Kept {
    place: Range<Place>,
    line: Box<[u8]>,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Kept>,
    bytes: u64,
    limit: u64,
}

enum Exchange {
    /// A request that is kept unless it is refused. Its class is `None` until its body has told it.
    Asked(Vec<Kept>, Option<Class>),
    /// A GET, which is kept if it opens a stream.
    Get(Vec<Kept>),
    Kept(Class),
    /// Its first event may name the endpoint, and later ones may be answers.
    Stream {
        has_event: bool,
    },
}

/// A request whose response may come outside its exchange.
struct Awaited {
    id: String,
    class: Class,
    frames_before: u64,
}

#[derive(Default)]
pub struct Opening {
    /// The first records, up to any HTTP exchange.
    start: Vec<u8>,
    start_end: Place,
    start_limit: u64,
    queues: [Queue; 2],
    exchanges: BTreeMap<u64, Exchange>,
    awaited: VecDeque<Awaited>,
    /// Up to this offset, what is dropped may have changed a listing that is kept.
    changed_until: u64,
}

impl Opening {
    pub fn new(share: u64) -> Opening {
        let mut opening = Opening { start_limit: (share / 32).min(MAX_START_BYTES), ..Opening::default() };
        opening.resize(share);
        opening
    }

    pub fn resize(&mut self, share: u64) {
        for (class, part) in [(Class::Handshake, 8), (Class::Listing, 4)] {
            self.queues[class as usize].limit = (share / part).min(MAX_CLASS_BYTES);
            self.make_room(class);
        }
    }

    /// `header_end` is where the records begin.
    pub fn begin(&mut self, header_end: Place) {
        self.start_end = header_end;
    }

    /// The offset up to which every record is kept.
    pub fn start_end(&self) -> u64 {
        self.start_end.offset
    }

    pub fn note(&mut self, record: &Record, line: &[u8], place: Range<Place>) {
        let has_room = (self.start.len() + line.len()) as u64 <= self.start_limit;
        if place.start.offset == self.start_end.offset && has_room && record.exchange.is_none() {
            self.start.extend_from_slice(line);
            self.start_end = place.end;
        }
        let kept = || Kept { place: place.clone(), line: line.into() };
        let asked = match &record.event {
            Event::Frame(frame) if frame.kind != FrameKind::Stderr => self.search(frame, place.start),
            Event::Gap(_) => {
                self.changed_until = place.start.offset;
                None
            }
            _ => None,
        };
        let class = match (record.exchange, &record.event) {
            (Some(number), event) => self.follow(number, event, asked, &kept),
            (None, Event::Frame(frame)) => asked.or_else(|| self.answered_by(frame, place.start)),
            (None, _) => None,
        };
        class.into_iter().for_each(|class| self.keep(class, kept()));
    }

    /// Returns the class of a client's message that opens or lists, and notes a server's notice of a change.
    fn search(&mut self, frame: &Frame, place: Place) -> Option<Class> {
        // Far fewer messages are parsed than pass.
        static WORDS: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"(initialized?|/discover|/list|/list_changed)""#).ok());
        if frame.text.len() > MAX_SEARCHED_BYTES || !WORDS.as_ref()?.is_match(&frame.text) {
            return None;
        }
        let mut found = None;
        for correlation in correlations_of(frame) {
            let class = match (frame.from, correlation.method.as_deref().unwrap_or_default()) {
                (Side::Client, "initialize" | "notifications/initialized" | "server/discover") => Class::Handshake,
                (Side::Client, "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list") => {
                    Class::Listing
                }
                (Side::Server, method) if method.ends_with("/list_changed") => {
                    self.changed_until = place.offset;
                    continue;
                }
                _ => continue,
            };
            if self.awaited.len() == MAX_AWAITED {
                self.awaited.pop_front();
            }
            self.awaited.extend(correlation.id.map(|id| Awaited { id, class, frames_before: place.frames }));
            found = found.or(Some(class));
        }
        found
    }

    fn answered_by(&mut self, frame: &Frame, place: Place) -> Option<Class> {
        self.awaited.retain(|awaited| place.frames - awaited.frames_before < MAX_FRAMES_AWAITED);
        if self.awaited.is_empty() || frame.from == Side::Client || frame.kind == FrameKind::Stderr {
            return None;
        }
        let position = |correlation: &Correlation| {
            self.awaited.iter().rposition(|awaited| Some(&*awaited.id) == correlation.answers())
        };
        let answered = correlations_of(frame).iter().find_map(position)?;
        self.awaited.remove(answered).map(|awaited| awaited.class)
    }

    /// Returns the class in which this record of an HTTP exchange is kept.
    fn follow(&mut self, number: u64, event: &Event, asked: Option<Class>, kept: &dyn Fn() -> Kept) -> Option<Class> {
        let with = |mut lines: Vec<Kept>| {
            lines.push(kept());
            lines
        };
        let (next, class) = match (self.exchanges.remove(&number), event) {
            (_, Event::Request(request)) if request.method == "GET" => (Exchange::Get(vec![kept()]), None),
            (_, Event::Request(_)) => (Exchange::Asked(vec![kept()], None), None),
            (Some(Exchange::Get(lines)), Event::Action(_)) => (Exchange::Get(with(lines)), None),
            (Some(Exchange::Asked(lines, class)), Event::Action(_)) => (Exchange::Asked(with(lines), class), None),
            (Some(Exchange::Asked(lines, None)), Event::Frame(_)) => (Exchange::Asked(with(lines), Some(asked?)), None),
            (Some(Exchange::Asked(lines, Some(class))), Event::Response(response)) if response.status < 300 => {
                lines.into_iter().for_each(|line| self.keep(class, line));
                (Exchange::Kept(class), Some(class))
            }
            (Some(Exchange::Get(lines)), Event::Response(response))
                if value_of(&response.headers, header::CONTENT_TYPE).is_some_and(is_event_stream) =>
            {
                lines.into_iter().for_each(|line| self.keep(Class::Handshake, line));
                (Exchange::Stream { has_event: false }, Some(Class::Handshake))
            }
            (None | Some(Exchange::Asked(..) | Exchange::Get(_)), _) => return None,
            (Some(Exchange::Kept(class)), _) => (Exchange::Kept(class), Some(class)),
            (Some(Exchange::Stream { has_event }), Event::Frame(frame)) => {
                let answered = self.answered_by(frame, kept().place.start);
                (Exchange::Stream { has_event: true }, answered.or((!has_event).then_some(Class::Handshake)))
            }
            (Some(stream), Event::Gap(_)) => (stream, None),
            (Some(stream), _) => (stream, Some(Class::Handshake)),
        };
        if !matches!(event, Event::End(_)) {
            self.exchanges.insert(number, next);
        }
        if self.exchanges.len() > MAX_OPEN_EXCHANGES {
            self.exchanges.pop_first();
        }
        class
    }

    fn keep(&mut self, class: Class, kept: Kept) {
        let queue = &mut self.queues[class as usize];
        queue.bytes += kept.line.len() as u64 + GAP_BYTES;
        queue.lines.push_back(kept);
        self.make_room(class);
    }

    fn make_room(&mut self, class: Class) {
        let Queue { lines, bytes, limit } = &mut self.queues[class as usize];
        while let Some(oldest) = lines.pop_front_if(|_| bytes > limit) {
            *bytes -= oldest.line.len() as u64 + GAP_BYTES;
            if class == Class::Listing {
                self.changed_until = self.changed_until.max(oldest.place.start.offset);
            }
        }
    }

    /// What is kept of the records before `cut`, with a gap wherever some are dropped.
    pub fn lines(&self, cut: Place) -> io::Result<Vec<u8>> {
        let is_between = |kept: &&Kept| (self.start_end.offset..cut.offset).contains(&kept.place.start.offset);
        let mut between = Vec::from_iter(self.queues.iter().flat_map(|queue| &queue.lines).filter(is_between));
        between.sort_by_key(|kept| kept.place.start.offset);
        let (mut lines, mut end) = (self.start.clone(), self.start_end);
        for Kept { place, line } in between {
            self.write_gap(end..place.start, &mut lines)?;
            lines.extend_from_slice(line);
            end = place.end;
        }
        self.write_gap(end..cut, &mut lines)?;
        Ok(lines)
    }

    fn write_gap(&self, Range { start, end }: Range<Place>, out: &mut Vec<u8>) -> io::Result<()> {
        if end.offset <= start.offset {
            return Ok(());
        }
        let (frames, size) = (end.frames - start.frames, Some(end.offset - start.offset));
        let trimmed = Gap { reason: GapReason::Trimmed, from: None, frames, size };
        // Listings stay valid across a trimmed gap, and across no other.
        let change = Gap { reason: GapReason::NotRecorded, from: None, frames: 0, size: None };
        for gap in [Some(trimmed), (start.offset <= self.changed_until).then_some(change)].into_iter().flatten() {
            serde_json::to_writer(&mut *out, &Record::new(start.at, None, Event::Gap(gap)))?;
            out.push(b'\n');
        }
        Ok(())
    }
}

fn correlations_of(frame: &Frame) -> Vec<Correlation> {
    match frame.kind {
        FrameKind::Event => Correlation::all_of(&sse::Event::parse(&frame.text).data.unwrap_or_default()),
        _ => Correlation::all_of(&frame.text),
    }
}
