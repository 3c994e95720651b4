//! `--format html`: one page that needs no script, no other file and no network.

mod collector;
mod findings;
mod listing;
mod outcomes;
mod scores;
mod timeline;

pub use collector::Timelines;

use super::escape::{self, Span};
use super::{Threshold, exam, score, words};
use crate::report::Report;
use crate::syntax::text::printable;

pub fn render(report: &Report, threshold: Threshold) -> String {
    let (headline, body) = match report.scorecards.is_comparison() {
        true => ("exam results".to_owned(), format!("</header>\n<main>\n{}</main>\n", exam::html::render(report))),
        false => (words::headline(report), body(report, threshold)),
    };
    let (style, version) = (include_str!("style.css"), env!("CARGO_PKG_VERSION"));
    escape::markup_in_log(&format!(
        include_str!("page.html"),
        style = style,
        headline = headline,
        body = body,
        version = version
    ))
}

/// From below the heading.
fn body(report: &Report, threshold: Threshold) -> String {
    let sides = score::by_side(report);
    let alerts = threshold.alerts(report).into_iter().map(|alert| format!("<p class=alert>{}</p>\n", text(&alert)));
    let notes = words::notes(report).into_iter().map(|note| format!("<p class=note>{}</p>\n", text(&note)));
    format!(
        include_str!("report.html"),
        sources = text(&words::sources(report)),
        traffic = words::traffic(report),
        outcomes = outcomes::render(report),
        notes = alerts.chain(notes).collect::<String>(),
        exam = exam::html::render(report),
        cards = if report.scorecards.is_empty() { scores::cards(report, &sides) } else { String::new() },
        findings = findings::render(report),
        timeline = timeline::render(report),
        coverage = scores::coverage(report, &sides),
    )
}

pub(super) fn text(text: &str) -> String {
    escape::markup(&printable(text))
}

/// Text in which backticks mark code.
pub(super) fn prose(prose: &str) -> String {
    let span = |span| match span {
        Span::Plain(plain) => text(plain),
        Span::Code(code) => format!("<code>{}</code>", text(code)),
    };
    escape::spans(prose).into_iter().map(span).collect()
}

fn anchor((source, sequence): (usize, u64)) -> String {
    format!("s{source}-{sequence}")
}
