//! The heat map as a Markdown table.

use std::fmt::Write;

use super::grid::{Cell, Grid};
use super::{ScenarioScore, ScenarioStatus, Total, failures, legend};
use crate::report::Report;
use crate::report::escape::{markdown, markdown_with_code};

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    for scorecard in report.scorecards.iter() {
        let _ = writeln!(text, "- **{}**: {}", markdown(&scorecard.label), Total::of(scorecard).sentence());
    }
    let _ = write!(text, "\n{}\n{}\n\n", table(&Grid::new(&report.scorecards)), markdown(&legend(report)));
    for scorecard in report.scorecards.iter().filter(|scorecard| failures(scorecard).next().is_some()) {
        let items = String::from_iter(failures(scorecard).map(failure));
        let _ = write!(text, "### Failures of {}\n\n{items}\n", markdown(&scorecard.label));
    }
    text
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

fn failure(result: &ScenarioScore) -> String {
    let expected = if result.status == ScenarioStatus::Expected { ", as expected" } else { "" };
    let [rule, reason] = [&result.rule, &result.reason].map(|text| text.as_deref().unwrap_or_default());
    format!("- **{}**{expected}: {} ({})\n", markdown(&result.name), markdown_with_code(reason), markdown(rule))
}
