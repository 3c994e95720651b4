//! `--format html`: one page that needs no script, no other file and no network. `page.html` is its template.

mod collector;
mod findings;
mod listing;
mod timeline;

use std::fmt;

use askama::Template;
use askama::filters::{Escaper, Html};

use super::escape::{self, Span};
use super::exam::grid::Grid;
use super::prose::Block;
use super::score::{self, SideScore};
use super::{Report, Threshold, cases, checklist, exam, known, outcomes, ranking, words};
use crate::engine::{Finding, Outcome, OutcomeStatus, Severity, Tally};
use crate::rulebook::{self, RuleInfo};
use crate::syntax::text::printable;
pub use collector::Timelines;
use listing::Listing;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page<'a> {
    report: &'a Report,
    headline: String,
    alerts: Vec<String>,
    sides: Vec<SideScore>,
    ranked: Vec<&'a Finding>,
}

pub fn render(report: &Report, threshold: Threshold) -> askama::Result<String> {
    let headline = words::headline(report);
    let (sides, ranked) = (score::by_side(report), ranking::beside_causes(report));
    let page = Page { report, headline, alerts: threshold.alerts(report), sides, ranked };
    Ok(escape::html_in_log(&page.render()?) + "\n")
}

/// The templates' default escaper, so that no value reaches the page without passing through `printable`.
#[derive(Clone, Copy)]
struct Printable;

impl Escaper for Printable {
    fn write_escaped_str<W: fmt::Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &printable(text))
    }
}

fn outcome_class(outcome: &Outcome) -> &'static str {
    match outcome.status() {
        OutcomeStatus::Worked => "A",
        OutcomeStatus::Failed => "error",
        OutcomeStatus::Unknown => "warning",
    }
}

/// Returns the implementations on the side, and the count of its findings.
fn card(report: &Report, &SideScore { side, .. }: &SideScore) -> (String, String) {
    (words::implementations(report, side), words::outcome(report.findings.iter().filter(|found| found.side == side)))
}

/// Returns the name, the CSS class and the status of each rule in the area that applies to the side.
fn rules_in(report: &Report, scored: &SideScore, area: &str) -> Vec<(&'static str, &'static str, String)> {
    let row = |rule: &RuleInfo| match score::tally_of(report, rule, scored.side) {
        Some(Tally { is_pedantic: true, level, .. }) => Some((rule.name, "dim", format!("pedantic ({level})"))),
        Some(Tally { failed: true, level, .. }) => Some((rule.name, "failed", format!("failed ({level})"))),
        Some(Tally { level, .. }) => Some((rule.name, "passed", format!("passed ({level})"))),
        None => score::applies(report, rule, scored.side).then(|| (rule.name, "dim", "not exercised".to_owned())),
    };
    rulebook::all().filter(|rule| rule.area == area).filter_map(row).collect()
}

/// Returns the id of a step's row in the timeline.
fn anchor((source, sequence): (usize, u64)) -> String {
    format!("s{source}-{sequence}")
}

/// Returns the id of the cause for which a scenario failed.
fn cause_id(result: &exam::ScenarioScore) -> String {
    crate::syntax::fingerprint(format!("{:?}", exam::causes::key(result)), 8)
}
