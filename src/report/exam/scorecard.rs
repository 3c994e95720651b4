//! How clients did in an exam. The JSON report stores a [`ScenarioScore`], and `--compare` reads it back.

use serde::{Deserialize, Serialize};

use crate::engine::Severity;

/// Empty in any report but an exam's.
#[derive(Clone, Debug, Default)]
pub struct Scorecards {
    /// The scorecard of the client whose findings the report holds.
    pub own: Option<Scorecard>,
    /// The scorecards of saved reports.
    pub others: Vec<Scorecard>,
}

impl Scorecards {
    pub fn iter(&self) -> impl Iterator<Item = &Scorecard> {
        self.own.iter().chain(&self.others)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// No client ran, so the report has nothing but saved scorecards.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScenarioStatus {
    Passed,
    Failed,
    /// It failed only in ways that the baseline or an exception accepts.
    Expected,
}
