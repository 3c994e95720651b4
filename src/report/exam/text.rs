//! The heat map in a terminal. Each cell holds its figure, so it also reads without colour.

use std::fmt::Write;

use anstyle::{Ansi256Color, Style};
use unicode_width::UnicodeWidthStr;

use super::causes::{self, Cause};
use super::grid::{Cell, Grid, Heat, Row};
use super::{Scorecards, Total, legend};
use crate::report::Report;
use crate::report::bench::{self, AgentResults};
use crate::report::summary::{self, BOLD};
use crate::syntax::text::{printable, shorten};

/// A cell is as wide as a revision's name.
const CELL: usize = 10;
const LONGEST_NAME: usize = 48;
const LINE_WIDTH: usize = 100;
const DIM: Style = Style::new().dimmed();

pub fn render(report: &Report) -> String {
    let mut text = heat_map(&Grid::new(&report.scorecards), !report.scorecards.agents.is_empty());
    text.extend(legend(report).split_inclusive(". ").map(|sentence| format!("{DIM}{}{DIM:#}\n", sentence.trim_end())));
    text.push('\n');
    text.extend(report.scorecards.own.iter().flat_map(causes::of).map(|it| cause(&it)));
    let measured = report.scorecards.agents.first().filter(|_| report.scorecards.has_run_agent);
    for scorecard in measured.into_iter().flat_map(AgentResults::scorecards) {
        let causes = String::from_iter(causes::of(&scorecard).iter().map(cause));
        if !causes.is_empty() {
            let _ = writeln!(text, "{BOLD}{}{BOLD:#}\n{causes}", printable(&scorecard.label));
        }
    }
    text + &totals(&report.scorecards)
}

/// A line for each scorecard, and for each gap between an agent's conditions.
pub fn totals(scorecards: &Scorecards) -> String {
    let mut text = String::new();
    for scorecard in scorecards.iter() {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}: {}", printable(&scorecard.label), Total::of(scorecard).sentence());
    }
    text.extend(bench::gaps(scorecards).iter().map(|gap| format!("{}\n", printable(gap))));
    text
}

/// An agent's labels differ at their ends, so a benchmark `spells_labels` even if its columns have to widen.
fn heat_map(Grid { labels, revisions, rows }: &Grid, spells_labels: bool) -> String {
    let name =
        |row: &Row| format!("{}{}", if row.is_total { "" } else { "  " }, printable(&shorten(row.name, LONGEST_NAME)));
    let indent = rows.iter().map(|row| name(row).width()).max().unwrap_or(0);
    let span = (revisions.len() * (CELL + 1)).saturating_sub(1);
    let widest = labels.iter().filter(|_| spells_labels).map(|label| label.width().min(LONGEST_NAME) + 1).max();
    let margin = " ".repeat(widest.unwrap_or(0).saturating_sub(span));
    let (span, mut lines) = (span + margin.len(), Vec::new());
    if labels.len() > 1 {
        let heading = |label: &&str| format!("  {BOLD}{}{BOLD:#}", padded(&shorten(&printable(label), span - 1), span));
        lines.push(padded("", indent) + &String::from_iter(labels.iter().map(heading)));
    }
    lines.push(padded("", indent) + &format!("  {}{margin}", revisions.join(" ")).repeat(labels.len()));
    for row in rows {
        let weight = if row.is_total { BOLD } else { Style::new() };
        let group = |cells: &[Cell]| {
            format!("  {}{margin}", Vec::from_iter(cells.iter().map(|one| cell(*one, weight))).join(" "))
        };
        let cells = String::from_iter(row.cells.chunks(revisions.len().max(1)).map(group));
        lines.push(format!("{weight}{}{weight:#}{cells}", padded(&name(row), indent)));
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

fn cell(cell: Cell, weight: Style) -> String {
    let Some((heat, figure)) = cell.heat().zip(cell.figure()) else { return " ".repeat(CELL) };
    let (ground, ink) = match heat {
        Heat::Full => (28, 231),
        Heat::High => (184, 16),
        Heat::Low => (208, 16),
        Heat::Zero => (124, 231),
    };
    let paint = weight.bg_color(Some(Ansi256Color(ground).into())).fg_color(Some(Ansi256Color(ink).into()));
    // The digits line up whether or not a mark follows them.
    let figure = if figure.ends_with('*') { figure } else { figure + " " };
    format!("{paint}{figure:>7}   {paint:#}")
}

fn cause(cause: &Cause) -> String {
    let (paint, status) = (cause.severity().map_or(DIM, summary::style), cause.status());
    let rule = if cause.rule().is_empty() { String::new() } else { format!(" [{}]", cause.rule()) };
    let mut text = format!("{paint}{status}{paint:#} {BOLD}{}{BOLD:#}{rule}\n", cause.subject());
    let is_failure = cause.severity().is_some();
    if is_failure {
        let _ = writeln!(text, "  {}", printable(cause.reason()));
    }
    let mut lines = Vec::<String>::new();
    for name in cause.names() {
        match lines.last_mut().filter(|line| line.len() + name.len() < LINE_WIDTH) {
            Some(line) => line.extend([", ", name]),
            None => lines.push(format!("  {name}")),
        }
    }
    if !lines.is_empty() {
        let _ = writeln!(text, "{}", lines.join(",\n"));
    }
    if let Some(capture) = cause.first.capture.as_ref().or(cause.first.log.as_ref()).filter(|_| is_failure) {
        let _ = writeln!(text, "  {DIM}{}{DIM:#}", printable(capture));
    }
    text
}
