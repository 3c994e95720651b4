//! An exam's results: the scoring, and the heat map in each format.

pub mod causes;
pub mod grid;
pub mod markdown;
mod scorecard;
pub mod text;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::bench::AgentResults;
use super::score::{self, Score};
use super::words::counted;
use crate::engine::{self, Finding, Tally};
use crate::protocol::{Revision, Side};
use crate::report::Report;
use crate::rulebook::{Level, Rule, RuleInfo};
pub use scorecard::{ScenarioScore, ScenarioStatus, Scorecard, Scorecards, TrialFacts};

const LEGEND: &str = "A scenario scores 0 if a MUST fails, and otherwise the percentage of SHOULDs passed. \
                      An area's score is the mean of its scenarios.";
const TRIALS_LEGEND: &str = "A trial scores 0 if its task or a MUST fails, and otherwise the percentage of SHOULDs \
                             passed. Each figure is the mean of its trials.";
const EXPECTED_LEGEND: &str = "The baseline or an exception accepts the failures marked *.";

/// Scores the report of one scenario.
pub fn score_scenario(
    report: &engine::Report,
    side: Side,
    name: String,
    area: String,
    revision: Revision,
) -> ScenarioScore {
    let score = share(&score::of_side(report, side).score);
    let counted_findings = report.findings.iter().filter(|finding| !finding.is_pedantic);
    let findings = counted_findings.clone().filter(|finding| finding.level > Level::Advice);
    let finding = findings.min_by_key(|Finding { rule, level, .. }| rank(rule, *level));
    let failures =
        report.coverage.iter().filter(|tally| tally.failed && !tally.is_pedantic && tally.level > Level::Advice);
    let (status, cause) = match (finding, failures.min_by_key(|Tally { rule, level, .. }| rank(rule, *level))) {
        (Some(finding), _) => (ScenarioStatus::Failed, Some((finding.rule.name, finding.message.clone()))),
        (None, Some(Tally { rule, .. })) => (ScenarioStatus::Expected, Some((rule.name, rule.summary.to_owned()))),
        (None, None) => (ScenarioStatus::Passed, None),
    };
    let (rule, reason) = cause.map(|(rule, reason)| (rule.to_owned(), reason)).unzip();
    // The exam's own rules have the scenario as their topic, which says nothing of the cause.
    let topic = finding.map(|finding| finding.topic.clone()).filter(|topic| *topic != name);
    let severity = counted_findings.map(|finding| finding.severity).max();
    ScenarioScore {
        name,
        area,
        revision: revision.to_string(),
        score,
        status,
        rule,
        reason,
        topic,
        capture: None,
        log: None,
        severity,
        trial: None,
    }
}

fn share(Score { must, should, .. }: &Score) -> f64 {
    match should.exercised {
        _ if must.passed < must.exercised => 0.0,
        0 => 1.0,
        exercised => thousandths(f64::from(should.passed) / f64::from(exercised)),
    }
}

/// The best explanation comes first. An unfinished task often follows from another broken MUST.
fn rank(rule: &RuleInfo, level: Level) -> (bool, bool) {
    (level < Level::Must, is_unfinished_task(rule))
}

pub fn is_unfinished_task(rule: &RuleInfo) -> bool {
    rule.is(Rule::ExamTaskUnfinished)
}

/// Rounded down, so that 1 means no failure.
fn thousandths(share: f64) -> f64 {
    (share * 1000.0 + 1e-6).floor() / 1000.0
}

pub fn percent(share: f64) -> u32 {
    (share * 100.0 + 1e-6) as u32
}

/// The figures of several scenarios.
#[derive(Clone, Copy, Default)]
pub struct Total {
    sum: f64,
    pub scenarios: u32,
    pub passed: u32,
    expected: u32,
    are_trials: bool,
    /// The trials that finished their task, and yet broke a MUST.
    pub finished_but_broken: u32,
}

impl Total {
    pub fn of(scorecard: &Scorecard) -> Total {
        Total::of_all(scorecard.scenarios.iter())
    }

    pub fn of_all<'a>(results: impl Iterator<Item = &'a ScenarioScore>) -> Total {
        let mut total = Total::default();
        results.for_each(|result| total.add(result));
        total
    }

    fn add(&mut self, result: &ScenarioScore) {
        self.sum += result.score;
        self.scenarios += 1;
        self.passed += u32::from(result.status == ScenarioStatus::Passed);
        self.expected += u32::from(result.status == ScenarioStatus::Expected);
        self.are_trials |= result.trial.is_some();
        self.finished_but_broken += u32::from(result.trial.as_ref().is_some_and(|it| it.is_finished && it.breaks_must));
    }

    pub fn score(self) -> f64 {
        thousandths(self.sum / f64::from(self.scenarios.max(1)))
    }

    /// Such as "score 91; 40 of 44 scenarios passed".
    pub fn sentence(self) -> String {
        let noun = if self.are_trials { "trial" } else { "scenario" };
        let (score, scenarios) = (percent(self.score()), counted(self.scenarios.into(), noun));
        let expected = (self.expected > 0).then(|| format!(", {} failed as expected", self.expected));
        let broken =
            self.are_trials.then(|| format!("; {} finished the task yet broke a MUST", self.finished_but_broken));
        format!(
            "score {score}; {} of {scenarios} passed{}",
            self.passed,
            String::from_iter(expected.into_iter().chain(broken))
        )
    }

    fn json(self, mut fields: Value) -> Value {
        fields["score"] = self.score().into();
        fields[if self.are_trials { "trials" } else { "scenarios" }] = self.scenarios.into();
        fields["passed"] = self.passed.into();
        fields["expected"] = self.expected.into();
        fields
    }
}

pub fn legend(report: &Report) -> String {
    let has_expected = report.scorecards.iter().any(|scorecard| Total::of(scorecard).expected > 0);
    let legend = if report.scorecards.agents.is_empty() { LEGEND } else { TRIALS_LEGEND };
    if has_expected { format!("{legend} {EXPECTED_LEGEND}") } else { legend.to_owned() }
}

/// Adds the members that only an exam's report has.
pub fn extend_json(document: &mut Value, Report { scorecards, .. }: &Report) {
    let members = |card: &Scorecard| [("exam", totals_json(card)), ("scenarios", json!(card.scenarios))];
    let (mut own, has_own) = if scorecards.agents.is_empty() {
        (Vec::from_iter(scorecards.iter().map(members)), scorecards.own.is_some())
    } else {
        (scorecards.agents.iter().map(AgentResults::json_members).collect(), scorecards.has_run_agent)
    };
    let compared = own.split_off(usize::from(has_own));
    own.into_iter().flatten().for_each(|(name, member)| document[name] = member);
    if !compared.is_empty() {
        document["compared"] = compared.into_iter().map(Value::from_iter).collect();
    }
}

pub fn totals_json(scorecard: &Scorecard) -> Value {
    let totals = |key: &str, of: fn(&ScenarioScore) -> &str| {
        let mut totals = IndexMap::<&str, Total>::new();
        scorecard.scenarios.iter().for_each(|result| totals.entry(of(result)).or_default().add(result));
        Value::from_iter(totals.into_iter().map(|(name, total)| total.json(json!({key: name}))))
    };
    let mut fields = Total::of(scorecard).json(json!({"label": scorecard.label}));
    fields["areas"] = totals("area", |result| &result.area);
    fields["revisions"] = totals("revision", |result| &result.revision);
    fields
}
