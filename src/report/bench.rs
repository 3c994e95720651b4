//! The results of `mcplint bench`: an agent's trials by condition, and the gap between the conditions.

use std::fmt::Write;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exam::{self, ScenarioScore, ScenarioStatus, Scorecard, Scorecards, Total, TrialFacts, percent};
use super::summary::BOLD;
use crate::syntax::text::printable;

#[derive(Clone, Debug)]
pub struct AgentResults {
    pub name: String,
    role: String,
    pub trials: Vec<ScenarioScore>,
}

/// One trial, as the JSON report and a sweep's folder hold it.
#[derive(Serialize, Deserialize)]
pub struct StoredTrial {
    scenario: String,
    docs: bool,
    trial: u16,
    score: f64,
    area: String,
    revision: String,
    status: ScenarioStatus,
    finished: bool,
    broke_must: bool,
    rule: Option<String>,
    reason: Option<String>,
    topic: Option<String>,
    capture: Option<String>,
    log: Option<String>,
    workspace: String,
}

impl StoredTrial {
    pub fn of(result: &ScenarioScore) -> StoredTrial {
        let ScenarioScore { name, area, revision, score, status, rule, reason, topic, capture, log, trial, .. } =
            result.clone();
        let TrialFacts { number, has_docs, is_finished, breaks_must, workspace } = trial.unwrap_or_default();
        let (scenario, docs, trial, finished, broke_must) = (name, has_docs, number, is_finished, breaks_must);
        StoredTrial {
            scenario,
            docs,
            trial,
            score,
            area,
            revision,
            status,
            finished,
            broke_must,
            rule,
            reason,
            topic,
            capture,
            log,
            workspace,
        }
    }

    pub fn into_score(self) -> ScenarioScore {
        let StoredTrial { area, revision, score, status, rule, reason, topic, capture, log, workspace, .. } = self;
        let (is_finished, breaks_must) = (self.finished, self.broke_must);
        let trial = Some(TrialFacts { number: self.trial, has_docs: self.docs, is_finished, breaks_must, workspace });
        let name = self.scenario;
        ScenarioScore { name, area, revision, score, status, rule, reason, topic, capture, log, severity: None, trial }
    }
}

/// Scores from 0 to 1 in one part of the benchmark.
struct Gap<'a> {
    part: &'a str,
    without_docs: f64,
    with_docs: f64,
}

impl AgentResults {
    pub fn new(name: String, role: String, mut trials: Vec<ScenarioScore>) -> AgentResults {
        // The trials of one scenario stand together, and the scenarios keep their order.
        let order = IndexSet::<String>::from_iter(trials.iter().map(|trial| trial.name.clone()));
        trials.sort_by_key(|trial| order.get_index_of(&trial.name));
        AgentResults { name, role, trials }
    }

    /// Leaves out what `other` did not run, so that the means compare.
    pub fn keep_scenarios_of(&mut self, other: &AgentResults) {
        let names = IndexSet::<&str>::from_iter(other.trials.iter().map(|trial| trial.name.as_str()));
        self.trials.retain(|trial| names.contains(trial.name.as_str()));
    }

    /// One for each condition that has trials.
    pub fn scorecards(&self) -> Vec<Scorecard> {
        let card = |(has_docs, condition): (bool, &str)| {
            let scenarios = Vec::from_iter(self.trials.iter().filter(|trial| trial.has_docs() == has_docs).cloned());
            (!scenarios.is_empty()).then(|| Scorecard { label: format!("{}, {condition}", self.name), scenarios })
        };
        [(false, "no docs"), (true, "docs")].into_iter().filter_map(card).collect()
    }

    /// For each value of `part` that has trials in both conditions.
    fn gaps(&self, part: fn(&ScenarioScore) -> &str) -> Vec<Gap<'_>> {
        let gap = |name| {
            let [without_docs, with_docs] = [false, true].map(|has_docs| {
                let trials = self.trials.iter().filter(|trial| part(trial) == name && trial.has_docs() == has_docs);
                Some(Total::of_all(trials)).filter(|total| total.scenarios > 0).map(Total::score)
            });
            Some(Gap { part: name, without_docs: without_docs?, with_docs: with_docs? })
        };
        IndexSet::<&str>::from_iter(self.trials.iter().map(part)).into_iter().filter_map(gap).collect()
    }

    fn gap_sentence(&self) -> Option<String> {
        let whole = self.gaps(|_| "").pop()?;
        let list = |part| Vec::from_iter(self.gaps(part).iter().map(|gap| format!("{} {:+}", gap.part, gap.points())));
        Some(format!(
            "The documentation takes {} from {} to {} ({:+}). By revision: {}. By area: {}.",
            self.name,
            percent(whole.without_docs),
            percent(whole.with_docs),
            whole.points(),
            list(|trial| &trial.revision).join(", "),
            list(|trial| &trial.area).join(", ")
        ))
    }

    pub(super) fn json_members(&self) -> [(&'static str, Value); 2] {
        let condition = |card: Scorecard| {
            let mut fields = exam::totals_json(&card);
            fields["docs"] = card.scenarios.iter().any(ScenarioScore::has_docs).into();
            fields["finished_but_broke_must"] = Total::of(&card).finished_but_broken.into();
            fields
        };
        let gaps = |key: &str, part| {
            Value::from_iter(self.gaps(part).iter().map(|gap| json!({key: gap.part, "gap": gap.share()})))
        };
        let gap = self.gaps(|_| "").pop().map(|whole| {
            let (revisions, areas) = (gaps("revision", |trial| &trial.revision), gaps("area", |trial| &trial.area));
            json!({"score": whole.share(), "revisions": revisions, "areas": areas})
        });
        let conditions = Value::from_iter(self.scorecards().into_iter().map(condition));
        let bench = json!({"agent": self.name, "role": self.role, "conditions": conditions, "gap": gap});
        [("bench", bench), ("trials", json!(Vec::from_iter(self.trials.iter().map(StoredTrial::of))))]
    }
}

impl Gap<'_> {
    fn points(&self) -> i64 {
        i64::from(percent(self.with_docs)) - i64::from(percent(self.without_docs))
    }

    fn share(&self) -> f64 {
        ((self.with_docs - self.without_docs) * 1000.0).round() / 1000.0
    }
}

/// A sentence for each agent that ran in both conditions.
pub fn gaps(scorecards: &Scorecards) -> Vec<String> {
    scorecards.agents.iter().filter_map(AgentResults::gap_sentence).collect()
}

/// One line for each trial that failed, and then the totals.
pub fn concise(scorecards: &Scorecards) -> String {
    let mut text = String::new();
    for card in scorecards.iter() {
        for result in card.scenarios.iter().filter(|result| result.status == ScenarioStatus::Failed) {
            let rule = result.rule.as_ref().map(|rule| format!(" [{rule}]")).unwrap_or_default();
            let (number, reason) = (result.trial.as_ref().map_or(1, |it| it.number), result.reason.as_deref());
            let line = format!(
                "{}, trial {number}: {}{rule} {}",
                card.label,
                percent(result.score),
                reason.unwrap_or_default()
            );
            let _ = writeln!(text, "{BOLD}{}{BOLD:#} {}", printable(&result.name), printable(&line));
        }
    }
    super::escape::text_in_log(&(text + &exam::text::totals(scorecards)))
}
