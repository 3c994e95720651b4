//! An exam's results: the scoring, and the heat map in each format.

pub mod causes;
pub mod grid;
pub mod markdown;
mod scorecard;
pub mod text;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::score::{self, Score};
use super::words::counted;
use crate::engine::{self, Finding, Tally};
use crate::protocol::{Revision, Side};
use crate::report::Report;
use crate::rulebook::{Level, Rule, RuleInfo};
pub use scorecard::{ScenarioScore, ScenarioStatus, Scorecard, Scorecards};

const LEGEND: &str = "A scenario scores 0 if a MUST fails, and otherwise the percentage of SHOULDs passed. \
                      An area's score is the mean of its scenarios.";
const EXPECTED_LEGEND: &str = "The baseline or an exception accepts the failures marked *.";

/// Scores the report of one scenario.
pub fn score_scenario(report: &engine::Report, name: String, area: String, revision: Revision) -> ScenarioScore {
    let score = share(&score::of_side(report, Side::Client).score);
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
}

impl Total {
    pub fn of(scorecard: &Scorecard) -> Total {
        let mut total = Total::default();
        scorecard.scenarios.iter().for_each(|result| total.add(result));
        total
    }

    fn add(&mut self, result: &ScenarioScore) {
        self.sum += result.score;
        self.scenarios += 1;
        self.passed += u32::from(result.status == ScenarioStatus::Passed);
        self.expected += u32::from(result.status == ScenarioStatus::Expected);
    }

    pub fn score(self) -> f64 {
        thousandths(self.sum / f64::from(self.scenarios.max(1)))
    }

    /// Such as "score 91; 40 of 44 scenarios passed".
    pub fn sentence(self) -> String {
        let (score, scenarios) = (percent(self.score()), counted(self.scenarios.into(), "scenario"));
        let expected = (self.expected > 0).then(|| format!(", {} failed as expected", self.expected));
        format!("score {score}; {} of {scenarios} passed{}", self.passed, expected.unwrap_or_default())
    }

    fn json(self, mut fields: Value) -> Value {
        fields["score"] = self.score().into();
        fields["scenarios"] = self.scenarios.into();
        fields["passed"] = self.passed.into();
        fields["expected"] = self.expected.into();
        fields
    }
}

pub fn legend(report: &Report) -> String {
    let has_expected = report.scorecards.iter().any(|scorecard| Total::of(scorecard).expected > 0);
    if has_expected { format!("{LEGEND} {EXPECTED_LEGEND}") } else { LEGEND.to_owned() }
}

/// Adds the members that only an exam's report has.
pub fn extend_json(document: &mut Value, report: &Report) {
    report.scorecards.own.iter().for_each(|scorecard| extend_with_scorecard(document, scorecard));
    if !report.scorecards.others.is_empty() {
        let compared = report.scorecards.others.iter().map(|scorecard| {
            let mut fields = json!({});
            extend_with_scorecard(&mut fields, scorecard);
            fields
        });
        document["compared"] = compared.collect();
    }
}

fn extend_with_scorecard(document: &mut Value, scorecard: &Scorecard) {
    let totals = |key: &str, of: fn(&ScenarioScore) -> &str| {
        let mut totals = IndexMap::<&str, Total>::new();
        scorecard.scenarios.iter().for_each(|result| totals.entry(of(result)).or_default().add(result));
        Value::from_iter(totals.into_iter().map(|(name, total)| total.json(json!({key: name}))))
    };
    document["exam"] = Total::of(scorecard).json(json!({"label": scorecard.label}));
    document["exam"]["areas"] = totals("area", |result| &result.area);
    document["exam"]["revisions"] = totals("revision", |result| &result.revision);
    document["scenarios"] = json!(scorecard.scenarios);
}
