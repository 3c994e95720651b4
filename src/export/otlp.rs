//! OpenTelemetry spans in OTLP's JSON encoding: one for each request and notification.

mod channel;
mod span;

use std::collections::HashMap;
use std::io::{self, Write};

use jiff::Timestamp;

use super::pending::Pending;
use super::{Exporter, message_in};
use crate::capture::correlation::Correlation;
use crate::capture::record::{EndReason, Entry, Event, FrameKind, Launch, Response};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::state::Table;
use crate::syntax::json::Value;
use crate::syntax::text::shorten;
use channel::{Channel, SessionKey};
use span::{Failure, Span};

/// Past this many unanswered requests, open exchanges or sessions, one is given up.
const MAX_PENDING: usize = 65_536;
/// Past this many unanswered requests that share an id, the oldest of them is given up.
const MAX_DUPLICATES: usize = 256;
const LONGEST_REVISION: usize = 64;
const OPENING: &str = concat!(
    r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"mcplint"}}]},"#,
    r#""scopeSpans":[{"scope":{"name":"mcplint","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""},"spans":["#
);

#[derive(Default)]
struct Exchange {
    channel: Channel,
    status: Option<u16>,
    /// Where the spans of the messages in its request are in [`Otlp::pending`].
    posted: Vec<u64>,
}

/// In microseconds after the first launch began.
#[derive(Clone, Copy, Default)]
struct Lifetime {
    began: u64,
    exited: Option<u64>,
}

#[derive(Default)]
pub struct Otlp {
    started: Timestamp,
    launches: HashMap<Option<Launch>, Lifetime>,
    /// The Inspector's Protocol export reads like stdio, whatever the transport was.
    hides_transport: bool,
    now: u64,
    exchanges: Table<u64, Exchange, MAX_PENDING>,
    revisions: Table<SessionKey, String, MAX_PENDING>,
    pending: Pending<Span>,
    spans: u64,
    written: bool,
}

impl Otlp {
    /// `started` is used if the capture does not say when it began.
    pub fn new(started: Timestamp) -> Otlp {
        Otlp { started, ..Otlp::default() }
    }

    fn add_message(&mut self, message: Value, from: Side, channel: &Channel, out: &mut dyn Write) -> io::Result<()> {
        let correlation = Correlation::of(message);
        if correlation.method.is_none() {
            return self.add_response(message, correlation.id, from, channel, out);
        }
        if correlation.is("notifications/cancelled")
            && let Some(id) = Correlation::normalized(message, &["params", "requestId"])
            && let Some(mut span) = self.take_request(id, from, channel)
        {
            span.failure = Some(Failure::new("cancelled"));
            self.write(&span, self.now, out)?;
        }
        self.spans += 1;
        let revision = self.revision_of(message, channel).filter(|_| !correlation.is("initialize"));
        let mut span = Span::of(message, from, Channel { revision, ..channel.clone() });
        (span.serial, span.start) = (self.spans, self.now);
        let exchange = channel.exchange.filter(|_| from == Side::Client).and_then(|it| self.exchanges.get_mut(&it));
        // A notification that is posted lasts until its HTTP response. No request has the empty id.
        let Some(id) = correlation.id.or(exchange.is_some().then(String::new)) else {
            return self.write(&span, self.now, out);
        };
        let key = (channel.launch, from, id);
        let serial = self.pending.insert(key.clone(), span);
        exchange.into_iter().for_each(|exchange| exchange.posted.push(serial));
        let evicted = self.pending.evict_duplicate(&key, MAX_DUPLICATES).or_else(|| self.pending.evict(MAX_PENDING));
        evicted.map_or(Ok(()), |span| self.give_up(span, out))
    }

    fn add_response(
        &mut self,
        response: Value,
        id: Option<String>,
        from: Side,
        channel: &Channel,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let failure = Failure::in_response(response);
        let is_anonymous = id.is_none();
        let Some(mut span) = id.and_then(|id| self.take_request(id, from.peer(), channel)) else {
            // A server that refuses a whole POST often does not repeat the id.
            if let Some(failure) = failure.filter(|_| from == Side::Server) {
                self.for_posted(channel.exchange, |span| {
                    if is_anonymous || span.failure.is_some() {
                        (span.failure, span.is_unanswered) = (Some(failure.clone()), false);
                    }
                });
            }
            return Ok(());
        };
        if span.is_initialize
            && let Some(agreed) = response.path(&["result", "protocolVersion"]).and_then(Value::as_str)
        {
            self.note_revision(&span.channel, agreed);
            span.channel.revision = Some(agreed.to_owned());
        }
        (span.failure, span.is_unanswered) = (failure.or(span.failure), false);
        self.write(&span, self.now, out)
    }

    fn take_request(&mut self, id: String, sender: Side, channel: &Channel) -> Option<Span> {
        let closeness =
            |span: &Span| (span.channel.exchange == channel.exchange, span.channel.session == channel.session);
        self.pending.answer(&(channel.launch, sender, id), closeness)
    }

    /// The revision that the message names, or else its HTTP request or its session.
    fn revision_of(&mut self, message: Value, channel: &Channel) -> Option<String> {
        let named = message.path(&["params", "_meta", meta::PROTOCOL_VERSION]).and_then(Value::as_str);
        named.filter(|_| channel.exchange.is_none()).into_iter().for_each(|named| self.note_revision(channel, named));
        let known = named.map(String::from).or_else(|| channel.revision.clone());
        known.or_else(|| self.revisions.get(&channel.session_key()).cloned())
    }

    fn note_revision(&mut self, channel: &Channel, revision: &str) {
        self.revisions.insert(channel.session_key(), shorten(revision, LONGEST_REVISION).into_owned());
    }

    fn for_posted(&mut self, exchange: Option<u64>, mut change: impl FnMut(&mut Span)) {
        for serial in exchange.and_then(|number| self.exchanges.get(&number)).iter().flat_map(|it| &it.posted) {
            self.pending.get_mut(*serial).into_iter().for_each(&mut change);
        }
    }

    fn add_response_head(&mut self, number: u64, response: &Response) {
        if let Some(exchange) = self.exchanges.get_mut(&number) {
            exchange.channel.note_response(response);
            exchange.status = Some(response.status);
        }
        self.for_posted(Some(number), |span| {
            span.channel.note_response(response);
            span.failure = (response.status >= 400).then(|| Failure::new(response.status));
        });
    }

    /// Ends the spans that wait for nothing more. The response to a request may still come on another stream.
    fn end_exchange(&mut self, number: u64, reason: EndReason, out: &mut dyn Write) -> io::Result<()> {
        let Some(Exchange { status, posted, .. }) = self.exchanges.remove(&number) else { return Ok(()) };
        for serial in posted {
            let Some(span) = self.pending.get_mut(serial) else { continue };
            match reason {
                EndReason::Undelivered if span.failure.is_none() => {
                    span.failure = Some(Failure::new("connection_error"))
                }
                EndReason::Aborted if span.is_unanswered || status.is_none() => span.dropped_at = Some(self.now),
                _ => {}
            }
            let is_over = span.failure.is_some() || !span.is_unanswered || status.is_some_and(|status| status >= 300);
            if is_over && let Some(span) = self.pending.remove(serial) {
                self.give_up(span, out)?;
            }
        }
        Ok(())
    }

    /// Writes a span that no response has ended.
    fn give_up(&mut self, mut span: Span, out: &mut dyn Write) -> io::Result<()> {
        let closed_at = span.dropped_at.or_else(|| self.launches.get(&span.channel.launch)?.exited);
        span.failure = span.failure.or_else(|| closed_at.map(|_| Failure::new("connection_closed")));
        self.write(&span, closed_at.unwrap_or(self.now), out)
    }

    fn write(&mut self, span: &Span, end: u64, out: &mut dyn Write) -> io::Result<()> {
        let before = if std::mem::replace(&mut self.written, true) { "," } else { OPENING };
        write!(out, "{before}{}", span.json(self.started, end))
    }
}

impl Exporter for Otlp {
    fn add(&mut self, Entry { record, .. }: Entry, out: &mut dyn Write) -> io::Result<()> {
        self.now = record.at.saturating_add(self.launches.get(&record.launch).map_or(0, |launch| launch.began));
        match (record.event, record.exchange) {
            (Event::Capture(preamble), _) => {
                let started = preamble.started_date_time.unwrap_or(self.started);
                if self.launches.is_empty() {
                    self.started = started;
                }
                let began = started.duration_since(self.started).as_micros().try_into().unwrap_or(0);
                self.launches.insert(record.launch, Lifetime { began, exited: None });
                self.hides_transport = preamble.source == "inspector";
            }
            (Event::Request(request), Some(number)) => {
                let channel = Channel::of_request(number, &request);
                self.exchanges.insert(number, Exchange { channel, ..Exchange::default() });
            }
            (Event::Response(response), Some(number)) => self.add_response_head(number, &response),
            (Event::End(end), Some(number)) => self.end_exchange(number, end.reason, out)?,
            (Event::End(end), None) if end.reason == EndReason::Exited => {
                self.launches.entry(record.launch).and_modify(|launch| launch.exited = Some(self.now));
            }
            (Event::Frame(frame), number) => {
                let (from, is_stdio) = (frame.from, frame.kind == FrameKind::Line && !self.hides_transport);
                let Some(document) = message_in(frame) else { return Ok(()) };
                let known = number.and_then(|number| self.exchanges.get(&number)).map(|it| it.channel.clone());
                let channel =
                    Channel { launch: record.launch, exchange: number, is_stdio, ..known.unwrap_or_default() };
                let root = document.root();
                for message in std::iter::once(root).chain(root.items()) {
                    self.add_message(message, from, &channel, out)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        while let Some(span) = self.pending.evict(0) {
            self.give_up(span, out)?;
        }
        writeln!(out, "{}]}}]}}]}}", if self.written { "" } else { OPENING })
    }
}
