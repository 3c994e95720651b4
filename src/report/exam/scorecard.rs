//! How clients did in an exam. The JSON report stores a [`ScenarioScore`], and `--compare` reads it back.

use serde::{Deserialize, Serialize};

use crate::engine::Severity;
use crate::protocol::Revision;
use crate::report::bench::AgentResults;

/// Empty in any report but that of an exam or a benchmark.
#[derive(Clone, Debug, Default)]
pub struct Scorecards {
    /// The scorecard of the client whose findings the report holds.
    pub own: Option<Scorecard>,
    /// The scorecards of saved reports, and of `agents`.
    pub others: Vec<Scorecard>,
    pub agents: Vec<AgentResults>,
    /// The first of `agents` is the one that this run measured.
    pub has_run_agent: bool,
}

impl Scorecards {
    pub fn iter(&self) -> impl Iterator<Item = &Scorecard> {
        self.own.iter().chain(&self.others)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The report has no findings of its own, and nothing but scorecards.
    pub fn is_comparison(&self) -> bool {
        self.own.is_none() && !self.others.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Scorecard {
    /// What to call the client.
    pub label: String,
    pub scenarios: Vec<ScenarioScore>,
}

/// The result of one scenario in one revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScenarioScore {
    pub name: String,
    pub area: String,
    pub revision: String,
    /// From 0 to 1.
    pub score: f64,
    pub status: ScenarioStatus,
    /// The rule of the failure that best explains the score.
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// Tells apart the causes that share the rule. Without it the reason does.
    pub topic: Option<String>,
    pub capture: Option<String>,
    /// The file that holds the client's output.
    pub log: Option<String>,
    /// The severity of its worst finding.
    #[serde(skip)]
    pub severity: Option<Severity>,
    /// Present if this is one trial of a benchmark.
    #[serde(skip)]
    pub trial: Option<TrialFacts>,
}

#[derive(Clone, Debug, Default)]
pub struct TrialFacts {
    pub number: u16,
    pub has_docs: bool,
    pub is_finished: bool,
    pub breaks_must: bool,
    pub workspace: String,
}

impl ScenarioScore {
    /// Whether a stored score can be shown.
    pub fn is_valid(&self) -> bool {
        Revision::parse(&self.revision).is_some() && (0.0..=1.0).contains(&self.score)
    }

    /// `None` unless it has failed in a way that the baseline and the exceptions do not accept.
    pub fn harm(&self) -> Option<Severity> {
        let severity = if self.score > 0.0 { Severity::Warning } else { Severity::Error };
        (self.status == ScenarioStatus::Failed).then_some(severity)
    }

    pub fn has_docs(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.has_docs)
    }

    pub fn noun(&self) -> &'static str {
        if self.trial.is_some() { "trial" } else { "scenario" }
    }

    /// For a failure that breaks no rule.
    pub fn fail(&mut self, reason: String) {
        (self.score, self.status, self.rule, self.reason) = (0.0, ScenarioStatus::Failed, None, Some(reason));
        self.topic = None;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScenarioStatus {
    Passed,
    Failed,
    /// It failed only in ways that the baseline or an exception accepts.
    Expected,
}
