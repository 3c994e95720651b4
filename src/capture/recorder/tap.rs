//! The handles through which a source records one exchange.

use std::sync::Arc;

use super::queue::{Payload, Queue};
use crate::capture::record::{Action, ActionKind, End, EndReason, Event, Request, Response};
use crate::protocol::Side;

/// Gives its exchange exactly one ending. To drop it without one is to say that the client hung up.
pub struct ExchangeTap {
    queue: Arc<Queue>,
    /// `None` if the queue had no room for the exchange.
    exchange: Option<u64>,
    ended: bool,
}

impl ExchangeTap {
    pub(super) fn new(queue: Arc<Queue>, request: Request) -> ExchangeTap {
        ExchangeTap { exchange: queue.begin(Event::Request(request)), queue, ended: false }
    }

    pub fn response(&self, response: Response) {
        self.record(Event::Response(response));
    }

    pub fn rewrite(&self, subject: &str, before: Option<String>, after: Option<String>) {
        self.action(Action { before, after, ..Action::new(ActionKind::Rewrite, subject, None) });
    }

    pub fn action(&self, action: Action) {
        self.record(Event::Action(action));
    }

    pub fn body(&self, from: Side) -> BodyTap {
        BodyTap { queue: Arc::clone(&self.queue), exchange: self.exchange, from, passed: 0 }
    }

    /// A complete exchange needs no [`BodyTap::end`] for its response.
    pub fn end(mut self, end: End) {
        self.ended = true;
        self.record(Event::End(end));
    }

    fn record(&self, event: Event) {
        self.queue.push(self.exchange, Payload::Event(event));
    }
}

impl Drop for ExchangeTap {
    fn drop(&mut self) {
        if !self.ended {
            self.record(Event::End(End::new(EndReason::Aborted, Some(Side::Client))));
        }
    }
}

/// Takes one body as it is on the wire, content coding and all.
pub struct BodyTap {
    queue: Arc<Queue>,
    exchange: Option<u64>,
    from: Side,
    passed: usize,
}

impl BodyTap {
    /// Call it before passing the bytes on, so that no answer to them can be recorded first.
    pub fn chunk(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.queue.push_chunk(self.exchange, self.from, bytes, Some(self.passed));
            self.passed = self.passed.wrapping_add(bytes.len());
        }
    }

    pub fn end(self) {
        self.queue.push(self.exchange, Payload::BodyEnd(self.from));
    }
}
