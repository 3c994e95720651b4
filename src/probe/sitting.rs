//! One connection, and what was tried on it.

use std::sync::Arc;

use serde_json::Value;

use super::client::Closed;
use super::plan::OPENING;
use super::record::Bug;
use super::{Bench, Case, Outcome, Probe, Server};
use crate::protocol::Revision;

/// What a stretch of the capture is of.
#[derive(Clone)]
pub struct Attempt {
    /// An index into the era's cases; `None` for the opening.
    pub case: Option<usize>,
    pub input: Value,
}

pub struct Sitting {
    pub probe: Probe,
    attempts: Vec<Attempt>,
}

/// A sitting that is over.
pub struct Minutes {
    pub closed: Closed,
    pub attempts: Vec<Attempt>,
}

impl Sitting {
    pub fn begin(bench: &Arc<Bench>, server: &Arc<Server>, revision: Revision) -> anyhow::Result<Sitting> {
        let mut probe = Probe::connect(bench, Arc::clone(server), revision)?;
        probe.begin(OPENING);
        Ok(Sitting { probe, attempts: vec![Attempt { case: None, input: Value::Null }] })
    }

    /// Runs the case on one input, and then sees whether the server is alive.
    pub fn attempt(&mut self, index: usize, case: &Case, input: &Value) -> Outcome {
        self.probe.begin(&case.name);
        self.attempts.push(Attempt { case: Some(index).filter(|_| case.name != OPENING), input: input.clone() });
        let sent = self.probe.sent;
        let outcome = (case.run)(&mut self.probe, input);
        if self.probe.sent > sent {
            // A loss shows in `is_lost`, and the case has run all the same.
            let _ = self.probe.check_alive();
        }
        outcome
    }

    /// What each input of the case has shown so far, in the order tried.
    pub fn bugs(&mut self, index: usize, case: &Case) -> Vec<(Value, Bug)> {
        self.probe.record.begin(&case.name);
        self.attempts.extend(self.attempts.last().cloned());
        let own = self.probe.record.bugs().into_iter().filter_map(|(stretch, bug)| {
            let attempt = self.attempts.get(stretch).filter(|attempt| attempt.case == Some(index))?;
            Some((attempt.input.clone(), bug))
        });
        own.collect()
    }

    pub fn close(self) -> anyhow::Result<Minutes> {
        Ok(Minutes { closed: self.probe.close()?, attempts: self.attempts })
    }

    /// For a connection that shows nothing about the server.
    pub fn discard(self) -> anyhow::Result<()> {
        let report = self.close()?.closed.judged.report;
        report.sources.iter().for_each(|path| drop(std::fs::remove_file(path)));
        Ok(())
    }
}
