//! Requests whose connections the server ended, while a resumed stream or a retry may still save them.

use std::time::Duration;

use super::tracker::Tracker;
use crate::rules::Findings;
use crate::rules::connection::{Trigger, connection_dropped};
use crate::state::{Call, Diagnosis, Id, Message, MessageKind, Pairing, WireLocation, timing};

/// Past this many at once, the oldest is reported without waiting for a retry.
const MAX_DROPPED: usize = 256;

/// A request whose connection the server ended before the answer.
pub struct Dropped {
    pub server: usize,
    pub session: u64,
    /// The number of the call within its session, and where it was sent.
    pub sent: (u64, WireLocation),
    pub id: Id,
    pub method: String,
    pub at: Duration,
    pub diagnosis: Diagnosis,
    /// The stream had an event id, so the client may resume it.
    pub is_resumable: bool,
    /// A stream that may be resumed fails only if it broke off, or if resuming it did.
    pub is_broken: bool,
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
        self.dropped.iter().any(|dropped| dropped.is_broken && dropped.sent == (call.number, call.request.location))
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
            self.dropped.retain(|dropped| dropped.sent.1 != call.request.location && !is_retry(dropped));
        }
    }

    /// Reports the dropped requests that nothing can save by `now`, or all of them when the run is over.
    pub(super) fn report_dropped(&mut self, now: Option<Duration>, out: &mut Findings) {
        let is_due = |dropped: &mut Dropped| {
            now.is_none_or(|now| !dropped.is_resumable && now > dropped.at + timing::RETRY_WINDOW)
        };
        for dropped in Vec::from_iter(self.dropped.extract_if(.., is_due)) {
            self.fail_dropped(dropped, out);
        }
    }

    fn fail_dropped(&mut self, dropped: Dropped, out: &mut Findings) {
        let (tracked, event) =
            (&mut self.servers[dropped.server], Trigger::Event((dropped.diagnosis, dropped.is_broken)));
        tracked.fail(connection_dropped(event, &tracked.server, out), out);
    }
}
