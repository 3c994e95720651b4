//! An exam's failures by cause, so that one mistake that fails many scenarios is one entry.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{ScenarioScore, ScenarioStatus, Scorecard};
use crate::engine::Severity;
use crate::report::words::counted;

pub struct Cause<'a> {
    /// The first scenario that failed for it, whose reason and capture stand for the others.
    pub first: &'a ScenarioScore,
    scenarios: Vec<&'a ScenarioScore>,
}

/// Equal for the scenarios that failed for one cause.
pub fn key(result: &ScenarioScore) -> (bool, &str, &str) {
    let detail = result.topic.as_ref().or(result.reason.as_ref()).map_or("", String::as_str);
    (result.status == ScenarioStatus::Expected, result.rule.as_deref().unwrap_or_default(), detail)
}

/// Returns the most harmful first, and of equals the one that failed the most scenarios.
pub fn of(scorecard: &Scorecard) -> Vec<Cause<'_>> {
    let mut causes = IndexMap::new();
    for first in scorecard.scenarios.iter().filter(|result| result.status != ScenarioStatus::Passed) {
        causes.entry(key(first)).or_insert_with(|| Cause { first, scenarios: Vec::new() }).scenarios.push(first);
    }
    let mut causes = Vec::from_iter(causes.into_values());
    causes.sort_by_key(|cause| Reverse((cause.severity(), cause.scenarios.len())));
    causes
}

impl<'a> Cause<'a> {
    /// `None` for a cause that the baseline or an exception accepts.
    pub fn severity(&self) -> Option<Severity> {
        self.first.harm()
    }

    pub fn status(&self) -> &'static str {
        if self.severity().is_some() { "failed" } else { "expected" }
    }

    /// Empty for a server's unfinished task, which breaks no rule.
    pub fn rule(&self) -> &'a str {
        self.first.rule.as_deref().unwrap_or_default()
    }

    pub fn reason(&self) -> &'a str {
        self.first.reason.as_deref().unwrap_or_default()
    }

    /// The name of its only scenario, or how many there are.
    pub fn subject(&self) -> String {
        match self.scenarios.len() {
            1 => self.first.name.clone(),
            count => counted(count as u64, self.first.noun()),
        }
    }

    /// Names as `--scenario` takes them, so one without a revision stands for both. Empty if the subject is the name.
    pub fn names(&self) -> Vec<&'a str> {
        let bare = |result: &'a ScenarioScore| result.name.rsplit_once('@').map_or(&*result.name, |(name, _)| name);
        let names = self.scenarios.chunk_by(|a, b| bare(a) == bare(b)).filter_map(|same| match *same {
            [first, ..] if same.iter().all(|other| other.name == first.name) => {
                (self.scenarios.len() > 1).then_some(first.name.as_str())
            }
            _ => same.first().copied().map(bare),
        });
        names.collect()
    }
}
