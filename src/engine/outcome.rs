//! Whether each server worked, and how far things got.

mod dropped;
mod http;
mod launched;
mod page;
mod process;
mod requests;
mod tasks;
mod tools;
mod tracker;

pub use tools::HostTools;
pub use tracker::Tracker;

use std::sync::Arc;

use serde::Serialize;

use super::{Finding, Severity};
use crate::protocol::Side;
use crate::rulebook::{Rule, RuleInfo};
use crate::rules::connection::{Excuse, Goal};
use crate::state::{CallCounts, ListKind, Opened, Stage};

/// A server keeps this many problems. Later ones are findings all the same, but no launch can excuse them.
const MAX_PROBLEMS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeStatus {
    Worked,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// What the host's configuration calls it.
    pub configured_name: Option<String>,
    /// By the server's own account.
    pub name: Option<String>,
    pub version: Option<String>,
    /// Its URL or its command.
    pub address: Option<String>,
    /// An index into the report's sources: the first that shows the server.
    pub source: usize,
    /// How many processes of a stdio server or of a bridge there were; otherwise 0.
    pub launches: u64,
    pub is_reached: bool,
    pub is_logged_in: bool,
    pub opened: Option<Opened>,
    /// It is known only from text that does not show whether it opened.
    pub is_excerpt: bool,
    /// It opened with a valid answer, or a client went on all the same.
    pub is_usable: bool,
    pub is_list_asked: bool,
    /// The entries of each kind of list that succeeded.
    pub listed: [Option<u64>; ListKind::ALL.len()],
    /// What becomes of its tools in the hosts that the user has asked for, or else in the one that is the client.
    pub hosts: Arc<[HostTools]>,
    /// `None` in a probe, whose calls are meant to fail.
    pub calls: Option<CallCounts>,
    pub is_tool_called: bool,
    pub ending: Option<String>,
    /// In the order that they occurred.
    pub problems: Vec<Problem>,
}

/// What stopped the client, or seems to have.
#[derive(Clone, Debug)]
pub struct Problem {
    /// `None` while the run goes on and a success may still follow.
    pub rule: Option<&'static RuleInfo>,
    pub side: Side,
    pub topic: String,
    pub source: usize,
    pub stage: Stage,
    pub cause: String,
    pub cure: String,
    pub is_certain: bool,
    pub excuse: Option<Excuse>,
}

impl Problem {
    pub fn of_finding(finding: &Finding, stage: Stage) -> Problem {
        Problem {
            rule: Some(finding.rule),
            side: finding.side,
            topic: finding.topic.clone(),
            source: finding.occurrences.first().map_or(0, |first| first.source),
            stage,
            cause: finding.message.clone(),
            cure: finding.help.clone(),
            is_certain: finding.severity == Severity::Error,
            excuse: None,
        }
    }
}

impl Outcome {
    /// The name that the user knows it by: the configured one, or else its own.
    pub fn shown_name(&self) -> Option<&String> {
        self.configured_name.as_ref().or(self.name.as_ref())
    }

    /// Returns true if all that is known of the server is a saved list of its tools.
    pub fn is_saved_list(&self) -> bool {
        !self.is_reached && self.listed[ListKind::Tools as usize].is_some()
    }

    pub fn status(&self) -> OutcomeStatus {
        let calls = self.calls.unwrap_or_default();
        let is_served = match calls.invalid + calls.failed + calls.timed_out + calls.unanswered + calls.unseen {
            _ if calls.succeeded + calls.tool_errors + calls.needs_input > 0 => true,
            0 => !self.is_list_asked || self.listed.iter().any(Option::is_some),
            _ => false,
        };
        match self.problem() {
            Some(problem) if problem.is_certain => OutcomeStatus::Failed,
            None if self.is_usable && is_served => OutcomeStatus::Worked,
            _ => OutcomeStatus::Unknown,
        }
    }

    /// Returns the first failure or, if there is none, the first doubt. A call that timed out casts no doubt on
    /// a server that has served others.
    pub fn problem(&self) -> Option<&Problem> {
        let has_results = self.calls.is_some_and(|calls| calls.results() > 0);
        let casts_doubt =
            |problem: &&Problem| !(has_results && problem.rule.is_some_and(|rule| rule.is(Rule::CallTimedOut)));
        self.problems.iter().find(|problem| problem.is_certain).or(self.problems.iter().find(casts_doubt))
    }

    /// Returns the step that failed, or else the last one that was tried.
    pub fn stage(&self) -> Stage {
        match self.problem() {
            Some(problem) => problem.stage,
            None if self.is_tool_called || self.calls.is_some_and(|calls| calls != CallCounts::default()) => {
                Stage::Call
            }
            None if self.opened.is_some() && self.is_list_asked || self.listed.iter().any(Option::is_some) => {
                Stage::List
            }
            None if self.is_reached => Stage::Open,
            None => Stage::Reach,
        }
    }

    pub fn add_problem(&mut self, problem: Problem) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem);
        } else if let Some(doubt) = self.problems.iter_mut().find(|kept| problem.is_certain && !kept.is_certain) {
            *doubt = problem;
        }
    }

    /// Returns true if `other`, from another capture, is of the same server.
    pub(super) fn is_same_server(&self, other: &Outcome) -> bool {
        let names_agree = self.name == other.name || self.name.is_none() || other.name.is_none();
        self.configured_name == other.configured_name
            && self.address == other.address
            && if self.is_identified() { names_agree } else { self.name.is_some() && self.name == other.name }
    }

    /// A host's log gives a server's configured name, but not always its command.
    fn is_identified(&self) -> bool {
        self.address.is_some() || self.configured_name.is_some()
    }

    pub(super) fn is_anonymous(&self) -> bool {
        !self.is_identified() && self.name.is_none()
    }

    /// Adds what a later capture shows of the same server. Returns the problems that either one excuses.
    pub(super) fn merge(&mut self, mut later: Outcome) -> Vec<Problem> {
        let mut excused = Vec::new();
        // Separate recordings of a URL are separate runs, but one run may launch a command many times.
        if self.launches > 0 && self.is_identified() {
            let is_excused = |excuse: Excuse| later.has_reached(excuse.goal);
            excused.extend(self.problems.extract_if(.., |problem| problem.excuse.is_some_and(is_excused)));
            let is_excused = |excuse: Excuse| excuse.is_any_launch && self.has_reached(excuse.goal);
            excused.extend(later.problems.extract_if(.., |problem| problem.excuse.is_some_and(is_excused)));
        }
        (self.name, self.version) = (self.name.take().or(later.name), later.version.or(self.version.take()));
        self.launches += later.launches;
        self.is_reached |= later.is_reached;
        self.is_usable |= later.is_usable;
        self.is_list_asked |= later.is_list_asked;
        self.is_logged_in |= later.is_logged_in;
        self.is_tool_called |= later.is_tool_called;
        self.opened = self.opened.or(later.opened);
        self.is_excerpt &= later.is_excerpt;
        self.listed.iter_mut().zip(later.listed).for_each(|(own, later)| *own = later.or(*own));
        self.calls.iter_mut().zip(later.calls).for_each(|(own, later)| own.add(later));
        let others = self.hosts.iter().filter(|own| later.hosts.iter().all(|newer| newer.host != own.host));
        self.hosts = others.chain(later.hosts.iter()).cloned().collect();
        self.ending = later.ending.or(self.ending.take());
        later.problems.into_iter().for_each(|problem| self.add_problem(problem));
        excused
    }

    fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Open => self.opened.is_some() && self.problems.iter().all(|problem| problem.stage > Stage::Open),
            Goal::List(kind) => self.listed[kind as usize].is_some(),
            Goal::Call => self.calls.is_some_and(|calls| calls.results() > 0),
            Goal::Use => self.listed.iter().any(Option::is_some) || self.has_reached(Goal::Call),
        }
    }
}
