//! The conversations of one text. Each becomes a launch of the capture, and so is judged by itself.

use hashlink::LinkedHashMap;
use jiff::Timestamp;

use super::fetches::Fetches;
use super::message::Message;
use super::sequence::Sequence;
use crate::capture::import::{Stamp, ending, not_recorded, rebuilt, too_large};
use crate::capture::record::{Entry, Event, FrameKind, Launch, MAX_FRAME_BYTES, Preamble, Record, Request};
use crate::protocol::Side;

/// Past this many at once, the one that was silent longest is over.
const MAX_OPEN: usize = 64;

/// What keeps conversations apart: the kind of text, and a server's name or address.
pub type Key = (&'static str, String);

pub struct Conversations<'a> {
    sink: &'a dyn Fn(Entry),
    open: LinkedHashMap<Key, Conversation<'a>>,
}

impl<'a> Conversations<'a> {
    pub fn new(sink: &'a dyn Fn(Entry)) -> Conversations<'a> {
        Conversations { sink, open: LinkedHashMap::new() }
    }

    /// `source` is one of those in [`crate::capture::origin`].
    pub fn of(&mut self, source: &'static str, server: &str) -> &mut Conversation<'a> {
        let key = (source, server.to_owned());
        let mut launch = Launch::new(self.open.len() as u32);
        if self.open.to_back(&key).is_none()
            && self.open.len() == MAX_OPEN
            && let Some((_, mut oldest)) = self.open.pop_front()
        {
            oldest.restart();
            launch = oldest.launch;
        }
        let sink = self.sink;
        self.open.entry(key).or_insert_with(|| Conversation::new(sink, launch, Preamble::new(source)))
    }

    pub fn finish(self) {
        self.open.into_iter().for_each(|(_, mut conversation)| conversation.restart());
    }
}

/// One server's part of the text. After a restart, it stands for that server's next launch.
pub struct Conversation<'a> {
    sink: &'a dyn Fn(Entry),
    /// A restart keeps the number, so that the engine lets go of the launch before.
    launch: Option<Launch>,
    /// It is written before the first record, so that a launch without messages leaves no trace.
    pub header: Preamble,
    has_begun: bool,
    pub has_gap: bool,
    /// The server has given out a session id.
    pub has_session: bool,
    /// The latest time and line, and the time of the first record.
    pub now: Option<Timestamp>,
    pub line: u64,
    start: Option<Timestamp>,
    exchanges: u64,
    pub sequence: Sequence,
    pub fetches: Fetches,
}

impl<'a> Conversation<'a> {
    fn new(sink: &'a dyn Fn(Entry), launch: Option<Launch>, header: Preamble) -> Conversation<'a> {
        let (sequence, fetches) = Default::default();
        let (now, start) = (None, None);
        Conversation {
            sink,
            launch,
            header,
            has_begun: false,
            has_gap: false,
            has_session: false,
            now,
            line: 1,
            start,
            exchanges: 0,
            sequence,
            fetches,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn restart(&mut self) {
        self.finish_fetches();
        self.finish_sequence();
        let header = Preamble { upstream: None, ..self.header.clone() };
        *self = Conversation { now: self.now, ..Conversation::new(self.sink, self.launch, header) };
    }

    pub fn emit(&mut self, line: u64, exchange: Option<u64>, event: Event) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.start = self.now;
            let header = Preamble { untimed: self.now.is_none(), started_date_time: self.now, ..self.header.clone() };
            self.emit(line, None, Event::Capture(header.into()));
        }
        self.line = line;
        self.has_gap |= matches!(event, Event::Gap(_));
        let elapsed = self.now.zip(self.start).map_or(0, |(now, start)| now.as_microsecond() - start.as_microsecond());
        let entry = Stamp { line, at: elapsed.try_into().unwrap_or(0) }.entry(exchange, event);
        (self.sink)(Entry { record: Record { launch: self.launch, ..entry.record }, ..entry });
    }

    /// Says that the text may leave something out here, so that no rule misses it.
    pub fn doubt(&mut self, line: u64) {
        if self.has_begun {
            self.emit(line, None, not_recorded(None, 0));
        }
    }

    /// Emits a message as `frame` makes it, or the gap that stands for one that was shortened.
    pub fn emit_message(
        &mut self,
        message: Message,
        from: Side,
        exchange: Option<u64>,
        frame: impl FnOnce(Vec<u8>) -> Event,
    ) {
        let event = match message.text {
            Some(text) => frame(text.into_bytes()),
            None if message.size > MAX_FRAME_BYTES => too_large(from, message.size as u64),
            None => not_recorded(Some(from), 1),
        };
        self.emit(message.line, exchange, event);
    }

    pub fn begin_exchange(&mut self, line: u64, request: Request) -> u64 {
        self.exchanges += 1;
        self.emit(line, Some(self.exchanges), Event::Request(request));
        self.exchanges
    }

    pub fn emit_request_body(&mut self, message: Message, exchange: u64) {
        self.emit_message(message, Side::Client, Some(exchange), |bytes| rebuilt(Side::Client, FrameKind::Body, bytes));
    }

    /// `is_whole` means that the text shows all of the response.
    pub fn end_exchange(&mut self, exchange: Option<u64>, is_whole: bool) {
        if !is_whole {
            self.emit(self.line, exchange, not_recorded(Some(Side::Server), 0));
        }
        self.emit(self.line, exchange, Event::End(ending(is_whole)));
    }
}
