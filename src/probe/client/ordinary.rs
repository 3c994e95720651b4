//! How the client opens, waits and ends when it acts for a user, and provokes nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Connection, Outcome, Pending, Probe, Stop};
use crate::capture::provocation;
use crate::probe::{Reply, Server};
use crate::syntax::duration::spoken;

/// How long a cancellation or the end of a session is waited for.
const ENDING_TIMEOUT: Duration = Duration::from_secs(2);

impl Probe {
    /// The handshake or discovery, without the listings.
    pub(in crate::probe) fn open_within(&mut self, limit: Duration) -> Outcome {
        self.opening_limit = Some(limit);
        self.server = Arc::new(self.introduce()?);
        Ok(())
    }

    /// Goes on in the same capture, to try another revision or transport at the same URL.
    pub(in crate::probe) fn restart_as(mut self, server: Server) -> Probe {
        if let Connection::Http(http) = &mut self.connection {
            http.hang_up_all();
        }
        self.inbox.try_iter().for_each(drop);
        self.flights.clear();
        (self.revision, self.url, self.server) = (server.revision, server.url.clone(), Arc::new(server));
        (self.session, self.stream, self.refusal_status, self.startup) = (None, None, None, None);
        (self.is_open, self.is_lost, self.has_timed_out, self.launched) = (false, false, false, Instant::now());
        self
    }

    /// Returns true if the stream of HTTP+SSE has said where to post.
    pub(in crate::probe) fn has_endpoint(&self) -> bool {
        self.stream.is_some() && self.url.is_some()
    }

    /// How long to wait for the server's next word.
    pub(super) fn timeout(&self) -> Duration {
        match self.opening_limit {
            _ if self.user.is_none() => self.context.timeout(),
            _ if self.is_ending => ENDING_TIMEOUT,
            Some(limit) if !self.is_open => limit.saturating_sub(self.launched.elapsed()),
            _ => self.context.options.timeout,
        }
    }

    /// Waits for as long as the server reports progress or the user is asked, and otherwise cancels the request.
    pub(super) fn wait_while_active(&mut self, pending: Pending) -> Outcome<Reply> {
        let waited = self.await_answer(pending);
        self.collect_or_cancel(pending, waited)
    }

    /// Returns false once the server has been silent on the request for the timeout.
    pub(super) fn await_answer(&mut self, pending: Pending) -> Outcome<bool> {
        if self.flight(pending).is_some_and(|flight| !flight.is_request) {
            return self.await_either(pending, |_, flight| flight.reply.status.is_some_and(|status| status < 300));
        }
        self.last_activity.set(Instant::now());
        loop {
            let silence = if self.is_open { self.last_activity.get().elapsed() } else { Duration::ZERO };
            let left = self.timeout().saturating_sub(silence);
            if self.follow_stream(pending, left)? && self.is_over(pending) {
                return Ok(true);
            }
            if left.is_zero() {
                return Ok(false);
            }
        }
    }

    pub(super) fn collect_or_cancel(&mut self, pending: Pending, waited: Outcome<bool>) -> Outcome<Reply> {
        let error = self.flight(pending).and_then(|flight| flight.error.as_ref());
        let stop = match (waited, error) {
            (Ok(true), None) => return Ok(self.collect(pending)),
            (Ok(true), Some(error)) => Stop::skipped(&error.explanation),
            (Ok(false), _) => {
                self.has_timed_out = true;
                let limit = self.opening_limit.filter(|_| !self.is_open).unwrap_or(self.context.options.timeout);
                Stop::Skipped(format!("the server gave no answer in {}", spoken(limit)))
            }
            (Err(stop), _) => stop,
        };
        if stop == Stop::OutOfTime && self.context.is_interrupted.load(Ordering::Relaxed) {
            self.action(provocation::INTERRUPTED, None);
        }
        // No client may cancel its `initialize`.
        if self.is_open {
            self.briefly(|probe| probe.send_cancel(pending));
        }
        self.hang_up(pending);
        Err(stop)
    }

    /// Does what has to be done even after Ctrl-C, and waits only a moment for it.
    pub(super) fn briefly<T>(&mut self, work: impl FnOnce(&mut Probe) -> Outcome<T>) {
        let was_ending = std::mem::replace(&mut self.is_ending, true);
        let _ = work(self);
        self.is_ending = was_ending;
    }

    /// Ends the session or the process while the capture still runs, so that the ending is judged too.
    pub(super) fn end(&mut self) {
        match &mut self.connection {
            _ if self.is_lost => {}
            Connection::Stdio(process) if !self.is_open => {
                process.close_stdin();
                process.terminate();
            }
            Connection::Stdio(_) => self.briefly(Probe::shut_down),
            Connection::Http(_) | Connection::Unstarted(_) => self.briefly(Probe::end_session),
        }
        if let Connection::Http(http) = &mut self.connection {
            http.hang_up_all();
        }
    }
}
