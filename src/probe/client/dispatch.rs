//! Dispatches what the server sends to the requests that wait for it.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{FIRST_UNCOUNTED_ID, InFlight, Outcome, Probe, Stop};
use crate::capture::provocation;
use crate::probe::transport::TransportEvent;
use crate::protocol::methods::Method;
use crate::protocol::names::meta;
use crate::state::Transport;
use crate::syntax::json::{self, Document};
use crate::syntax::sse;

/// How often a wait looks up to see whether the run has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// What came in time but lay unread still counts, up to this many things.
const MAX_BACKLOG: usize = 1000;
const MAX_RETRY: Duration = Duration::from_secs(5);

impl Probe {
    /// Listens until `is_done`, and says whether that came within `timeout`.
    pub fn listen(&mut self, timeout: Duration, is_done: impl Fn(&Probe) -> bool) -> Outcome<bool> {
        let (end, mut backlog) = (Instant::now() + timeout, 0);
        while !is_done(self) {
            if self.is_lost || self.cutoff.has_come() {
                self.is_lost = true;
                return Err(Stop::Gone);
            }
            if self.context.is_out_of_time() && !self.is_ending {
                return Err(Stop::OutOfTime);
            }
            let left = end.saturating_duration_since(Instant::now());
            backlog += usize::from(left.is_zero());
            match self.inbox.recv_timeout(left.min(POLL_INTERVAL)) {
                Ok(event) if backlog <= MAX_BACKLOG => self.take(event)?,
                Err(RecvTimeoutError::Disconnected) => self.is_lost = true,
                _ if left.is_zero() => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    }

    pub fn pause(&mut self, span: Duration) -> Outcome {
        self.listen(span, |_| false).map(drop)
    }

    /// How often the server has sent a request or notification of a standard method.
    pub fn times_received(&self, method: &str) -> u64 {
        self.received.get(method).copied().unwrap_or(0)
    }

    /// How many notifications have come on any subscription.
    pub fn subscription_messages(&self) -> u64 {
        self.subscription_messages + self.times_received("notifications/subscriptions/acknowledged")
    }

    fn take(&mut self, event: TransportEvent) -> Outcome {
        match event {
            TransportEvent::Line(line) => self.receive(&line, None),
            TransportEvent::Event { flight, raw } => self.take_event(flight, &raw),
            TransportEvent::Head { flight, status, headers } => {
                self.startup.get_or_insert(self.launched.elapsed());
                if let Some(InFlight { reply, .. }) = self.flights.get_mut(&flight) {
                    (reply.status, reply.headers) = (Some(status), headers);
                }
            }
            TransportEvent::End { flight, body, error } => {
                self.receive(&body, Some(flight));
                let is_two_way = self.server.transport == Transport::HttpSse;
                self.is_lost |= is_two_way && self.stream == Some(flight);
                if let Some(flight) = self.flights.get_mut(&flight) {
                    let is_accepted = flight.reply.status.is_some_and(|status| status < 300);
                    flight.is_over |= !(is_two_way && flight.is_request && is_accepted);
                    (flight.reply.body, flight.error) = (body, error);
                }
            }
            TransportEvent::Exit => {
                self.is_lost = true;
                if (self.startup.is_some() || self.is_in_case) && !self.is_closing && self.user.is_none() {
                    self.action(provocation::GONE, None);
                }
            }
            TransportEvent::Flood => {
                self.is_lost = true;
                return Err(Stop::skipped("the server sent more than mcplint reads on one connection"));
            }
        }
        Ok(())
    }

    fn take_event(&mut self, number: u64, raw: &[u8]) {
        let text = String::from_utf8_lossy(raw);
        let event = sse::Event::parse(&text);
        if let Some(flight) = self.flights.get_mut(&number) {
            flight.event_id = event.id.filter(|id| !id.is_empty()).map(str::to_owned).or(flight.event_id.take());
            let retry = event.retry.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
            flight.retry = retry.unwrap_or(flight.retry).min(MAX_RETRY);
        }
        let (data, is_two_way) = (event.data.unwrap_or_default(), self.server.transport == Transport::HttpSse);
        if is_two_way && event.name == Some("endpoint") {
            self.url = self.server.url.as_ref().and_then(|url| url.join(data.trim()).ok());
        } else if event.name == Some("endpoint") && self.user.is_some() && !self.is_open {
            // Some servers of HTTP+SSE take a POST for the start of their stream, and never answer it.
            self.flights.entry(number).and_modify(|flight| flight.is_over = true);
        } else {
            self.receive(data.as_bytes(), Some(number).filter(|_| self.stream != Some(number)));
        }
    }

    /// `carrier` is the request in whose HTTP response the text came.
    fn receive(&mut self, text: &[u8], carrier: Option<u64>) {
        let read_anyway = || if self.user.is_some() { read_leniently(text) } else { outline(text) };
        let messages = match serde_json::from_slice(text).ok().or_else(read_anyway) {
            Some(Value::Array(batch)) => batch,
            other => Vec::from_iter(other),
        };
        for message in messages {
            if let Some(method) = message["method"].as_str() {
                self.note_method(method, &message);
            } else if message.get("result").or(message.get("error")).is_some() {
                self.startup.get_or_insert(self.launched.elapsed());
                self.deliver(message, text, carrier);
            }
        }
    }

    fn note_method(&mut self, method: &str, message: &Value) {
        if let Some(known) = Method::named(method) {
            *self.received.entry(known.name).or_default() += 1;
        }
        self.subscription_messages += u64::from(message["params"]["_meta"].get(meta::SUBSCRIPTION_ID).is_some());
        if message.get("id").is_some() {
            return self.answer_request(method, message);
        }
        self.user.iter().for_each(|user| user.notify(message));
        if let Some(token) = message["params"].get(meta::PROGRESS_TOKEN) {
            for flight in self.flights.values_mut().filter(|flight| flight.progress_token == *token) {
                flight.progress += 1;
                self.last_activity.set(Instant::now());
            }
        }
    }

    /// A response with an id that was never sent is taken for that of the oldest request.
    fn deliver(&mut self, response: Value, text: &[u8], carrier: Option<u64>) {
        let id = &response["id"];
        let is_same = |sent: &Value| sent == id || id.as_str() == Some(&sent.to_string());
        let used = [1..=self.last_id.get(), FIRST_UNCOUNTED_ID..=self.last_uncounted_id.get()];
        let was_sent = id.as_u64().is_some_and(|id| used.iter().any(|ids| ids.contains(&id)));
        let waiting = || self.flights.iter().filter(|(_, flight)| flight.is_request && !flight.is_over);
        let named = waiting().find(|(_, flight)| flight.ids.iter().any(is_same)).map(|(number, _)| *number);
        let oldest = || waiting().next().map(|(number, _)| *number).filter(|_| !was_sent);
        let Some(flight) = named.or(carrier).or_else(oldest).and_then(|number| self.flights.get_mut(&number)) else {
            return;
        };
        flight.ids.retain(|sent| named.is_some() && !is_same(sent));
        flight.is_over = flight.ids.is_empty();
        flight.reply.response = response;
        if self.user.is_some() {
            flight.reply.text = String::from_utf8_lossy(text).into_owned();
        }
    }
}

/// Reads what `serde_json` refuses and a JavaScript client accepts, such as a lone surrogate.
fn read_leniently(text: &[u8]) -> Option<Value> {
    fn convert(value: json::Value, room: usize) -> Value {
        match value.as_str() {
            Some(text) => text.into(),
            None if room == 0 => Value::Null,
            None if value.is_array() => value.items().map(|item| convert(item, room - 1)).collect(),
            None if value.is_object() => value.members().map(|(name, it)| (name, convert(it, room - 1))).collect(),
            None => serde_json::from_str(value.raw()).unwrap_or_default(),
        }
    }
    const MAX_DEPTH: usize = 128;
    Some(convert(Document::parse(String::from_utf8_lossy(text).into_owned()).ok()?.root(), MAX_DEPTH))
}

/// Enough of a response that `serde_json` refuses, such as one that echoes a lone surrogate.
fn outline(text: &[u8]) -> Option<Value> {
    let document = Document::parse(String::from_utf8_lossy(text).into_owned()).ok()?;
    let kind = ["result", "error"].into_iter().find(|kind| document.root().get(kind).is_some())?;
    let id = document.root().get("id").and_then(|id| serde_json::from_str::<Value>(id.raw()).ok());
    Some(json!({"id": id, kind: {}}))
}
