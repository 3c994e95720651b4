//! The cases that a suite means to run against one era of a server.

use serde_json::Value;

use super::budget::Demand;
use super::{Outcome, Probe, Random};
use crate::protocol::Revision;

/// Stands for the handshake or discovery, and the listings, of every connection.
pub const OPENING: &str = "conformance/opening";

type Run = dyn Fn(&mut Probe, &Value) -> Outcome + Send + Sync;
type Smaller = dyn Fn(&Value) -> Vec<Value> + Send + Sync;

/// Which connection a case runs on. Cases that name the same one share it, in the order planned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// The connection that detected the era.
    Shared,
    /// A connection that was opened in this revision.
    Under(Revision),
    /// A connection on which nothing has been sent but what the cases of this group send.
    Unopened(String),
}

pub struct Case {
    /// `SUITE/NAME`, or `SUITE/NAME:SUBJECT`.
    pub name: String,
    pub skipped: Option<String>,
    /// It runs once for each. A case that takes none has a single null.
    pub inputs: Vec<Value>,
    pub(super) run: Box<Run>,
    pub(super) smaller: Option<Box<Smaller>>,
    pub(super) place: Place,
    pub(super) is_last: bool,
    pub(super) demand: Demand,
}

pub struct Plan {
    suite: &'static str,
    seed: u64,
    cases: Vec<Case>,
}

impl Plan {
    pub(super) fn new(suite: &'static str, seed: u64) -> Plan {
        Plan { suite, seed, cases: Vec::new() }
    }

    /// Reports and case files hold `name`, so it must never change.
    pub fn case(
        &mut self,
        name: &'static str,
        run: impl Fn(&mut Probe) -> Outcome + Send + Sync + 'static,
    ) -> &mut Case {
        self.case_with(name, vec![Value::Null], move |probe, _| run(probe))
    }

    /// On replay an input comes from a file, so it may be data for the server but nothing that we act on.
    pub fn case_with(
        &mut self,
        name: &'static str,
        inputs: Vec<Value>,
        run: impl Fn(&mut Probe, &Value) -> Outcome + Send + Sync + 'static,
    ) -> &mut Case {
        let (name, run) = (format!("{}/{name}", self.suite), Box::new(run));
        let index = self.cases.len();
        let (place, demand) = (Place::Shared, Demand::default());
        self.cases.push(Case { name, skipped: None, inputs, run, smaller: None, place, is_last: false, demand });
        &mut self.cases[index]
    }

    pub fn skip(&mut self, name: &'static str, reason: &str) -> &mut Case {
        self.case(name, |_| Ok(())).unless(true, reason)
    }

    /// Depends on nothing but the seed, the suite and `label`.
    pub fn random(&self, label: &str) -> Random {
        Random::labelled(self.seed, &format!("{}/{label}", self.suite))
    }

    pub(super) fn into_cases(self) -> Vec<Case> {
        self.cases
    }
}

impl Case {
    pub fn subject(&mut self, subject: &str) -> &mut Case {
        self.name = format!("{}:{subject}", self.name);
        self
    }

    /// The name without its subject.
    pub fn kind(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// Asks the budget for about this many tool calls, all or none.
    pub fn calls(&mut self, calls: usize) -> &mut Case {
        self.demand = Demand { calls_per_turn: calls, turns: usize::from(calls > 0), tool: None };
        self
    }

    /// Makes `tool` its subject, and asks the budget for this many calls for each input.
    pub fn calls_tool(&mut self, tool: &str, calls_per_turn: usize) -> &mut Case {
        self.demand = Demand { calls_per_turn, turns: self.inputs.len(), tool: Some(tool.to_owned()) };
        self.subject(tool)
    }

    /// For a case that makes a call for each turn that [`Probe::turns`] grants it.
    pub fn up_to_turns(&mut self, turns: usize) -> &mut Case {
        (self.demand.calls_per_turn, self.demand.turns) = (1, turns);
        self
    }

    /// The first reason given is the one that is shown.
    pub fn unless(&mut self, is_skipped: bool, reason: &str) -> &mut Case {
        if is_skipped {
            self.skipped.get_or_insert_with(|| reason.to_owned());
        }
        self
    }

    /// Gives it a process of its own, or no session, with nothing sent yet.
    pub fn unopened(&mut self) -> &mut Case {
        self.unopened_with(&self.name.clone())
    }

    /// Like [`Case::unopened`], but it follows the earlier cases of `group`, which saves a launch.
    pub fn unopened_with(&mut self, group: &str) -> &mut Case {
        self.place = Place::Unopened(group.to_owned());
        self
    }

    pub fn under(&mut self, revision: Revision) -> &mut Case {
        self.place = Place::Under(revision);
        self
    }

    /// Runs it after all others, because it may leave the server unwilling to answer.
    pub fn last(&mut self) -> &mut Case {
        self.is_last = true;
        self
    }

    /// `smaller` gives simpler inputs to try after one has shown a finding, the best first.
    pub fn shrink(&mut self, smaller: impl Fn(&Value) -> Vec<Value> + Send + Sync + 'static) -> &mut Case {
        self.smaller = Some(Box::new(smaller));
        self
    }
}
