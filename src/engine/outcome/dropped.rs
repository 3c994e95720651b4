//! Requests whose connections the server ended, while a resumed stream or a retry may still save them.

use std::time::Duration;

use super::tracker::Tracker;
use crate::rules::{Findings, connection};
use crate::state::{Call, Context, Diagnosis, Id, Message, MessageKind, Pairing, WireLocation, timing};

/// Past this many at once, the oldest is reported without waiting for a retry.
const MAX_DROPPED: usize = 256;

/// A request whose connection the server ended before the answer.
pub struct Dropped {
    server: usize,
    session: u64,
    /// That of the call, within its session.
    number: u64,
    sent: WireLocation,
    id: Id,
    method: String,
    at: Duration,
    diagnosis: Diagnosis,
    /// The stream had an event id, so the client may resume it.
    is_resumable: bool,
    /// A stream that may be resumed fails only if it broke off, or if resuming it did.
    is_broken: bool,
}

impl Dropped {
    pub fn new(
        server: usize,
        call: &Call,
        diagnosis: Diagnosis,
        is_resumable: bool,
        is_broken: bool,
        cx: &Context,
    ) -> Dropped {
        Dropped {
            server,
            session: cx.session.number,
            number: call.number,
            sent: call.request.location,
            id: call.id.clone(),
            method: call.request.method().to_owned(),
            at: cx.now.unwrap_or_default(),
            diagnosis,
            is_resumable,
            is_broken,
        }
    }
}

impl Tracker {
    pub(super) fn note_dropped(&mut self, dropped: Dropped, out: &mut Findings) {
        self.dropped.push(dropped);
        if self.dropped.len() > MAX_DROPPED {
            let oldest = self.dropped.remove(0);
            self.fail_dropped(oldest, out);
        }
    }

    /// The client has tried to resume a stream of the session.
    pub(super) fn note_resumption(&mut self, session: u64, succeeded: bool) {
        let own = self.dropped.iter_mut().filter(|dropped| dropped.session == session && dropped.is_resumable);
        own.for_each(|dropped| dropped.is_broken = !succeeded);
    }

    pub(super) fn is_dropped(&self, call: &Call) -> bool {
        self.dropped
            .iter()
            .any(|dropped| dropped.is_broken && dropped.number == call.number && dropped.sent == call.request.location)
    }

    /// The answer came after all, on a resumed stream or to the same request sent again.
    #[inline]
    pub(super) fn forget_dropped(&mut self, response: &Message, pairing: &Pairing) {
        if let Some(call) = pairing.call().filter(|_| !self.dropped.is_empty()) {
            let is_retry = |dropped: &Dropped| {
                response.kind == MessageKind::Result
                    && response.location.at <= dropped.at + timing::RETRY_WINDOW
                    && dropped.id == call.id
                    && dropped.method == call.request.method()
                    && dropped.diagnosis.evidence.target.as_deref() == call.request.target()
            };
            self.dropped.retain(|dropped| dropped.sent != call.request.location && !is_retry(dropped));
        }
    }

    /// Reports the dropped requests that nothing can save by `now`, or all of them when the run is over.
    pub(super) fn report_dropped(&mut self, now: Option<Duration>, out: &mut Findings) {
        let is_due = |dropped: &mut Dropped| {
            now.is_none_or(|now| !dropped.is_resumable && now > dropped.at + timing::RETRY_WINDOW)
        };
        Vec::from_iter(self.dropped.extract_if(.., is_due))
            .into_iter()
            .for_each(|dropped| self.fail_dropped(dropped, out));
    }

    fn fail_dropped(&mut self, dropped: Dropped, out: &mut Findings) {
        if dropped.is_broken {
            self.servers[dropped.server].fail(connection::connection_dropped(dropped.diagnosis), out);
        }
    }
}
