//! `--format junit`: a suite for each side, and a case for each rule that was exercised.

use std::cmp::Reverse;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::exam::{ScenarioStatus, Scorecard};
use super::score::{self, SideScore};
use super::threshold::NO_TRAFFIC;
use super::{Report, Threshold, escape, outcomes, text, words};
use crate::engine::{Finding, OutcomeStatus, Tally};
use crate::syntax::text::printable;

pub fn render(report: &Report, threshold: Threshold) -> anyhow::Result<String> {
    let mut document = quick_junit::Report::new("mcplint");
    document.add_test_suites((!report.outcomes.is_empty()).then(|| servers(report, threshold)));
    match &report.scorecards.own {
        Some(scorecard) => document.add_test_suite(exam(scorecard, threshold)),
        None => document.add_test_suites(score::by_side(report).iter().map(|side| suite(report, side, threshold))),
    };
    document.add_test_suite(run(report));
    Ok(escape::markup_in_log(&document.to_string()?))
}

/// A case for each server. It is a failure only if that fails the run.
fn servers(report: &Report, threshold: Threshold) -> TestSuite {
    let mut suite = TestSuite::new("mcplint.outcomes");
    for outcome in outcomes::worst_first(report) {
        let rule = outcome.problem().and_then(|problem| problem.rule).map(|rule| rule.index);
        let fails_run =
            report.findings.iter().any(|finding| Some(finding.rule.index) == rule && threshold.is_met_by(finding));
        let sentence = outcomes::sentence(report, outcome);
        let mut status = match outcome.status() {
            OutcomeStatus::Worked => TestCaseStatus::success(),
            OutcomeStatus::Failed if fails_run => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::skipped(),
        };
        status.set_message(&sentence);
        let mut case = test_case("mcplint.outcomes", &outcomes::title(report, outcome), status);
        case.set_system_out(format!("{sentence}\n{}", outcomes::steps(outcome)));
        suite.add_test_case(case);
    }
    suite
}

/// A case for each scenario.
fn exam(scorecard: &Scorecard, threshold: Threshold) -> TestSuite {
    let mut suite = TestSuite::new("mcplint.exam");
    for result in &scorecard.scenarios {
        let mut status = match result.status {
            _ if threshold.fail_on.is_some_and(|least| result.severity >= Some(least)) => failure("see its findings"),
            ScenarioStatus::Expected => TestCaseStatus::skipped(),
            ScenarioStatus::Passed | ScenarioStatus::Failed => TestCaseStatus::success(),
        };
        if let (Some(rule), Some(reason), Some(capture)) = (&result.rule, &result.reason, &result.capture) {
            status
                .set_message(reason)
                .set_type(rule)
                .set_description(format!("The capture is in {}", printable(capture)));
        }
        let mut case = test_case(&format!("mcplint.exam.{}", result.area), &result.name, status);
        case.add_property(("score".to_owned(), result.score.to_string()));
        suite.add_test_case(case);
    }
    suite.add_test_cases(threshold.exam_shortfall(scorecard).map(|why| TestCase::new("min-score", failure(&why))));
    suite
}

/// A run that saw nothing must not read as a pass.
fn run(report: &Report) -> TestSuite {
    let mut status = TestCaseStatus::success();
    if !report.has_verdict() {
        status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(NO_TRAFFIC);
    }
    let notes = words::notes(report)
        .into_iter()
        .chain(super::checklist::notes(report))
        .map(|note| format!("\nnote: {}", printable(&note)));
    let mut case = test_case("mcplint", "traffic-seen", status);
    case.set_system_out(format!("Checked {}{}", words::traffic(report), String::from_iter(notes)));
    let mut suite = TestSuite::new("mcplint");
    suite.add_test_case(case);
    if let Some(why) = outcomes::incomplete(report) {
        let is_accepted = report.accepts_incomplete;
        let mut status =
            if is_accepted { TestCaseStatus::skipped() } else { TestCaseStatus::non_success(NonSuccessKind::Error) };
        status.set_message(why);
        suite.add_test_case(test_case("mcplint", "all-traffic-judged", status));
    }
    suite
}

fn suite(report: &Report, scored: &SideScore, threshold: Threshold) -> TestSuite {
    let SideScore { side, score, areas, .. } = scored;
    let mut suite = TestSuite::new(format!("mcplint.{side}"));
    let named = areas.iter().map(|(area, score)| (format!("{area}."), score));
    for (prefix, score) in std::iter::once((String::new(), score)).chain(named) {
        let Some(grade) = score.grade() else { continue };
        let figures = [
            ("score", score::shown(score.capped())),
            ("grade", grade.to_string()),
            ("strict", score::shown(score.strict())),
            ("exercised", format!("{} of {}", score.exercised(), score.applicable)),
        ];
        suite.add_properties(figures.map(|(name, figure)| (format!("{prefix}{name}"), figure)));
    }
    let mut tallies = Vec::from_iter(report.coverage.iter().filter(|tally| tally.side == *side));
    tallies.sort_by_cached_key(|tally| Reverse(findings_of(report, tally).first().copied().map(words::harm)));
    suite.add_test_cases(tallies.into_iter().map(|tally| case(report, tally, threshold)));
    if threshold.min_score.is_some() && score.capped().is_some() {
        let status = threshold.shortfall(scored).map_or_else(TestCaseStatus::success, |why| failure(&why));
        suite.add_test_case(test_case(&format!("mcplint.{side}"), "min-score", status));
    }
    suite
}

/// Returns the most harmful first, and the pedantic ones only if there are no others.
fn findings_of<'a>(report: &'a Report, tally: &Tally) -> Vec<&'a Finding> {
    let is_its = |finding: &&Finding| finding.rule.index == tally.rule.index && finding.side == tally.side;
    let mut findings = Vec::from_iter(report.findings.iter().filter(is_its));
    findings.sort_by_key(|finding| Reverse(words::harm(finding)));
    let is_pedantic = findings.first().is_some_and(|worst| worst.is_pedantic);
    findings.retain(|finding| finding.is_pedantic == is_pedantic);
    findings
}

/// Only what fails the run is a failure. A rule broken more mildly did not pass, so it is skipped.
fn case(report: &Report, tally @ Tally { rule, side, failed, .. }: &Tally, threshold: Threshold) -> TestCase {
    let findings = findings_of(report, tally);
    let mut status = if *failed { TestCaseStatus::skipped() } else { TestCaseStatus::success() };
    if let Some(worst) = findings.first().filter(|worst| worst.is_pedantic) {
        status.set_message(format!("pedantic, and counted only with --strict: {}", worst.message));
    } else if let Some(worst) = findings.first() {
        if threshold.is_met_by(worst) {
            status = failure(&worst.message);
        }
        let details = findings.iter().map(|finding| text::finding_in(report, finding));
        status
            .set_message(&worst.message)
            .set_type(worst.severity.to_string())
            .set_description(String::from_iter(details).trim_end());
    } else if *failed {
        status.set_message("broken, but accepted by the baseline or an exception");
    }
    test_case(&format!("mcplint.{side}.{}", rule.area), rule.name, status)
}

fn test_case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(class);
    case
}

fn failure(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(message);
    status
}
