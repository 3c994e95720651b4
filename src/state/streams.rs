//! The event streams of a session: their event ids, their `retry` fields, and which stream each GET resumes.

use std::time::Duration;

use super::{Context, Exchange, Id, Message, Purpose, RawFrame, Table, WireLocation, timing};
use crate::capture::record::Position;
use crate::protocol::Side;
use crate::protocol::names::header::LAST_EVENT_ID;
use crate::rulebook::Level;
use crate::syntax::sse::Event;

#[derive(Debug, Default)]
pub struct Streams {
    /// By exchange, while it is open. A forgotten stream's ending is not judged.
    pub connections: Table<u64, Connection, 4096>,
    /// By event id, its first use. Once one is forgotten, an unknown `Last-Event-ID` is not reported.
    pub first_sent: Table<Id, SentEvent, 1024>,
    /// By event id, the digest of the latest data, to recognize a replay.
    digests: Table<Id, u64, 512>,
}

#[derive(Debug, Default)]
pub struct Connection {
    pub is_resumed: bool,
    /// The exchange that began the stream which it resumes, if that is known.
    pub origin: Option<u64>,
    /// The latest `id` field. An empty one clears the id.
    pub last_id: Option<Id>,
    /// The latest `retry` field, and how many events had come with it.
    pub retry: Option<(Duration, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct SentEvent {
    /// The exchange that began its stream, if that is known.
    pub stream: Option<u64>,
    pub is_resumed: bool,
    /// Another stream has used its id since, so the id does not tell which stream a GET resumes.
    is_ambiguous: bool,
    /// The digest of its data, unless that is empty.
    pub digest: Option<u64>,
    pub location: WireLocation,
}

impl WireLocation {
    /// A HAR file may leave out a stream that was still open, and with it any request or notification of the server.
    pub fn may_lack_streams(&self) -> bool {
        matches!(self.position, Position::Entry(_))
    }
}

impl Context<'_> {
    /// Returns true if nothing shows that the source has the streams on which the server asks.
    pub fn may_lack_server_requests(&self, at: &WireLocation) -> bool {
        at.may_lack_streams() && self.session.calls.open().all(|call| call.sender() == Side::Client)
    }

    /// How firmly the sender of `message`, the one at hand, can be held to have sent it after `earlier`. Order holds
    /// within one stream. Between two it takes time, and a resumed stream may replay a message of any age.
    pub fn sent_after(&self, earlier: &WireLocation, message: &Message) -> Option<Level> {
        let later = &message.location;
        if earlier.exchange == later.exchange {
            return Some(Level::Must);
        }
        let exchange = self.exchange.filter(|_| self.now.is_some() && !earlier.approximate)?;
        let is_resumed = exchange.purpose == Purpose::Get && !exchange.request_head().lacks(LAST_EVENT_ID);
        let opened = exchange.request.0.at;
        let delay = if later.approximate { opened } else { later.at }.saturating_sub(earlier.at);
        // A server may keep a message until it has a stream to send it on.
        let may_have_waited = later.from == Side::Server && opened > earlier.at;
        (delay > timing::CROSSING && !is_resumed).then_some(if may_have_waited { Level::Should } else { Level::Must })
    }
}

impl Streams {
    /// Describes an event that has an id, on a stream that can be resumed.
    pub fn numbered<'a>(&self, event: &Event<'a>, frame: &RawFrame, on: &Exchange) -> Option<(&'a str, SentEvent)> {
        let is_resumable = matches!(on.purpose, Purpose::Post | Purpose::Get) && on.revisions.is_handshake();
        let id = event.id.filter(|id| is_resumable && !id.is_empty() && !frame.partial)?;
        let resumed = self.connections.get(&on.number).filter(|connection| connection.is_resumed);
        let stream = resumed.map_or(Some(on.number), |connection| connection.origin);
        let digest = event.data.as_deref().filter(|data| !data.trim().is_empty()).map(Id::digest);
        let (is_resumed, location) = (resumed.is_some(), frame.location);
        Some((id, SentEvent { stream, is_resumed, is_ambiguous: false, digest, location }))
    }

    /// In a shared session an event id may be any client's, so it does not tell which stream is resumed.
    pub fn note_request(&mut self, exchange: &Exchange, is_shared: bool) {
        if exchange.purpose == Purpose::Get
            && exchange.revisions.is_handshake()
            && let Some(id) = exchange.request_head().get(LAST_EVENT_ID)
        {
            let sent = self.first_sent.get(&Id::from(&*id)).filter(|sent| !is_shared && !sent.is_ambiguous);
            let origin = sent.and_then(|sent| sent.stream);
            self.connections.insert(exchange.number, Connection { is_resumed: true, origin, ..Connection::default() });
        }
    }

    pub fn note_event(&mut self, event: &Event, frame: &RawFrame, exchange: &Exchange) {
        if frame.partial || event.id.is_none() && event.retry.is_none() {
            return;
        }
        if let Some((id, sent)) = self.numbered(event, frame, exchange) {
            let first = self.first_sent.get_or_insert_with(Id::from(id), || sent);
            first.is_ambiguous |= first.stream != sent.stream && !sent.is_resumed;
        }
        let connection = self.connections.get_or_insert_with(exchange.number, Connection::default);
        connection.last_id = event.id.map(Id::from).or(connection.last_id.take());
        let retry = event.retry.filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
        if let Some(ms) = retry.and_then(|digits| digits.parse::<u32>().ok()) {
            connection.retry = Some((Duration::from_millis(ms.into()), exchange.events + 1));
        }
    }

    /// Remembers an event's data, and returns true if the previous event with its id had the same.
    pub fn note_data(&mut self, id: Option<&str>, data: &str) -> bool {
        let Some(id) = id.filter(|id| !id.is_empty()) else { return false };
        let digest = Id::digest(data);
        self.digests.insert(Id::from(id), digest) == Some(digest)
    }
}
