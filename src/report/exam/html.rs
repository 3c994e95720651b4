//! The heat map on a page. The cell of a failure links to its reason.

use std::fmt::Write;

use super::grid::{Cell, Grid, Heat};
use super::{ScenarioScore, ScenarioStatus, Scorecard, Total, failures, legend};
use crate::report::Report;
use crate::report::html::{prose, text};

pub fn render(report: &Report) -> String {
    if report.scorecards.is_empty() {
        return String::new();
    }
    let scorecards = report.scorecards.iter().enumerate().map(|(client, scorecard)| reasons(client, scorecard));
    format!(
        "<section id=exam>\n<h2>Exam</h2>\n<p class=dim>{}</p>\n<div class=exam>\n{}<div>\n{}</div>\n</div>\n</section>\n",
        legend(report),
        heat_map(&Grid::new(&report.scorecards)),
        String::from_iter(scorecards),
    )
}

fn heat_map(Grid { labels, revisions, rows }: &Grid) -> String {
    let span = revisions.len().max(1);
    let clients =
        String::from_iter(labels.iter().map(|label| format!("<th scope=colgroup colspan={span}>{}", text(label))));
    let columns = String::from_iter(revisions.iter().map(|name| format!("<th scope=col class=dim>{}", text(name))));
    let mut table =
        format!("<table class=heat>\n<thead><tr><td>{clients}<tr><td>{}\n<tbody>\n", columns.repeat(labels.len()));
    for row in rows {
        let cells = String::from_iter(row.cells.iter().enumerate().map(|(column, one)| cell(column / span, *one)));
        let _ = writeln!(
            table,
            "<tr{}><th scope=row>{}{cells}",
            if row.is_total { " class=total" } else { "" },
            text(row.name)
        );
    }
    table + "</table>\n"
}

fn cell(client: usize, cell: Cell) -> String {
    let Some((heat, figure)) = cell.heat().zip(cell.figure()) else { return "<td>".to_owned() };
    let class = match heat {
        Heat::Full => "full",
        Heat::High => "high",
        Heat::Low => "low",
        Heat::Zero => "zero",
    };
    match cell.result.and_then(|result| Some((anchor(client, result), text(result.reason.as_ref()?)))) {
        Some((anchor, reason)) => format!("<td class={class}><a href=\"#{anchor}\" title=\"{reason}\">{figure}</a>"),
        None => format!("<td class={class}>{figure}"),
    }
}

fn reasons(client: usize, scorecard: &Scorecard) -> String {
    let item = |result: &ScenarioScore| {
        let (class, word) = match result.status {
            ScenarioStatus::Expected => ("related", "expected"),
            _ => (if result.score > 0.0 { "warning" } else { "error" }, "failed"),
        };
        let [rule, reason, capture] =
            [&result.rule, &result.reason, &result.capture].map(|text| text.as_deref().unwrap_or_default());
        format!(
            "<li id=\"{}\" class={class}><span class=tag>{word}</span> <b>{}</b> <code>{}</code><br>{}<br>\
             <small class=dim>{}</small></li>\n",
            anchor(client, result),
            text(&result.name),
            text(rule),
            prose(reason),
            text(capture),
        )
    };
    let (label, sentence) = (text(&scorecard.label), Total::of(scorecard).sentence());
    format!(
        "<h3>{label} <span class=dim>{sentence}</span></h3>\n<ul>\n{}</ul>\n",
        String::from_iter(failures(scorecard).map(item))
    )
}

fn anchor(client: usize, result: &ScenarioScore) -> String {
    format!("exam-{client}-{}", result.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
}
