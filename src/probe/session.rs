//! One connection, and what was tried on it.

use std::sync::Arc;

use serde_json::Value;

use super::answer::Sent;
use super::client::Closed;
use super::plan::OPENING;
use super::record::Bug;
use super::{Case, Outcome, Probe, ProbeContext, Server, delete_capture};
use crate::capture::provocation;
use crate::protocol::Revision;

/// One run of a case on one input, which is one segment of the capture.
#[derive(Clone, Default)]
pub struct Attempt {
    /// An index into the era's cases; `None` for the opening.
    pub case: Option<usize>,
    pub input: Value,
    pub requests: Vec<Sent>,
    /// The server exited or stopped answering.
    pub is_fatal: bool,
}

pub struct ProbeSession {
    pub probe: Probe,
    attempts: Vec<Attempt>,
}

/// What a closed session leaves behind.
pub struct SessionResult {
    pub closed: Closed,
    pub attempts: Vec<Attempt>,
    pub revision: Revision,
}

impl ProbeSession {
    pub fn begin(
        context: &Arc<ProbeContext>,
        server: &Arc<Server>,
        revision: Revision,
    ) -> anyhow::Result<ProbeSession> {
        let mut probe = Probe::connect(context, Arc::clone(server), revision, None)?;
        probe.begin(OPENING);
        probe.renew_login();
        Ok(ProbeSession { probe, attempts: vec![Attempt::default()] })
    }

    /// Runs the case on one input, and then sees whether the server is alive.
    pub fn attempt(&mut self, index: usize, case: &Case, input: &Value) -> Outcome {
        self.end_attempt();
        self.probe.begin(&case.name);
        let index = Some(index).filter(|_| case.name != OPENING);
        self.attempts.push(Attempt { case: index, input: input.clone(), ..Attempt::default() });
        self.probe.renew_login();
        let sent = self.probe.sent;
        let outcome = (case.run)(&mut self.probe, input);
        if self.probe.sent > sent {
            // A loss shows in `is_lost`, and the case has run all the same.
            let _ = self.probe.check_alive();
        }
        outcome
    }

    /// Files under the case that the server died or hung in the opening that the case needs.
    pub fn note_failed_opening(&mut self, index: usize, case: &Case) {
        let failure = if self.probe.has_timed_out { provocation::STALLED } else { provocation::GONE };
        self.end_attempt();
        self.probe.begin(&case.name);
        self.attempts.push(Attempt { case: Some(index), ..Attempt::default() });
        self.probe.action(failure, None);
    }

    /// What each input of the case has shown so far, in the order tried.
    pub fn bugs(&mut self, index: usize, case: &Case) -> Vec<(Value, Bug)> {
        self.end_attempt();
        self.probe.record.begin(&case.name);
        let same = |last: &Attempt| Attempt { case: last.case, input: last.input.clone(), ..Attempt::default() };
        self.attempts.extend(self.attempts.last().map(same));
        let own = self.probe.record.bugs().into_iter().filter_map(|(segment, bug)| {
            let attempt = self.attempts.get(segment).filter(|attempt| attempt.case == Some(index))?;
            Some((attempt.input.clone(), bug))
        });
        own.collect()
    }

    fn end_attempt(&mut self) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.requests.append(&mut self.probe.requests);
            attempt.is_fatal |= std::mem::take(&mut self.probe.has_gone_down);
        }
    }

    pub fn close(mut self) -> anyhow::Result<SessionResult> {
        self.end_attempt();
        Ok(SessionResult { revision: self.probe.revision(), closed: self.probe.close()?, attempts: self.attempts })
    }

    /// Closes a connection that shows nothing about the server, and deletes its capture.
    pub fn discard(self) -> anyhow::Result<()> {
        self.close().map(|result| delete_capture(&result.closed.report))
    }
}
