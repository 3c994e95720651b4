//! An exam's results in Markdown.

use std::fmt::Write;

use super::causes::{self, Cause};
use super::grid::{Cell, Grid};
use super::{Total, legend};
use crate::report::escape::{markdown, markdown_with_code};
use crate::report::{Report, bench};

/// Each client's score, and under it the causes of its failures.
pub fn results(report: &Report) -> String {
    let mut text = String::new();
    for scorecard in report.scorecards.iter() {
        let subject = if report.scorecards.agents.is_empty() { "Client" } else { "Agent" };
        let _ = writeln!(text, "{subject} **{}**: {}\n", markdown(&scorecard.label), Total::of(scorecard).sentence());
        let causes = String::from_iter(causes::of(scorecard).iter().map(cause));
        text.extend((!causes.is_empty()).then(|| causes + "\n"));
    }
    text.extend(bench::gaps(&report.scorecards).iter().map(|gap| markdown(gap) + "\n\n"));
    text
}

pub fn heat_map(report: &Report) -> String {
    format!("{}\n{}\n\n", table(&Grid::new(&report.scorecards)), markdown(&legend(report)))
}

fn table(Grid { labels, revisions, rows }: &Grid) -> String {
    let client = |label: &&str| if labels.len() > 1 { markdown(label) + " " } else { String::new() };
    let columns =
        labels.iter().map(client).flat_map(|client| revisions.iter().map(move |name| format!(" {client}{name} |")));
    let rule = " --: |".repeat(labels.len() * revisions.len());
    let mut text = format!("| Scenario |{}\n| --- |{rule}\n", String::from_iter(columns));
    for row in rows {
        let stress = if row.is_total { "**" } else { "" };
        let cell = |cell: &Cell| {
            cell.figure().map_or_else(|| " |".into(), |figure| format!(" {stress}{}{stress} |", markdown(&figure)))
        };
        let _ = writeln!(
            text,
            "| {stress}{}{stress} |{}",
            markdown(row.name),
            String::from_iter(row.cells.iter().map(cell))
        );
    }
    text
}

fn cause(cause: &Cause) -> String {
    let status = if cause.severity().is_some() { "failed" } else { "failed as expected" };
    let (subject, reason, rule) =
        (markdown(&cause.subject()), markdown_with_code(cause.reason()), markdown(cause.rule()));
    let names = Some(cause.names().join(", ")).filter(|names| !names.is_empty());
    let names = names.map(|names| format!("  - In {}\n", markdown(&names))).unwrap_or_default();
    let rule = if rule.is_empty() { rule } else { format!(" ({rule})") };
    format!("- **{subject}** {status}: {reason}{rule}\n{names}")
}
