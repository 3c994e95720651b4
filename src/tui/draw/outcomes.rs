//! The header's line for each server: whether it works, and if not, why.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::line::spread;
use crate::engine::OutcomeStatus;
use crate::report::outcomes;
use crate::syntax::text::shorten;
use crate::tui::model::{App, Tab};
use crate::tui::theme::{BAD, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::{Standing, Trace};

/// The servers get at most one row in so many.
const SHARE_OF_ROWS: usize = 6;
const LONGEST_NAME: usize = 24;

/// Where there is an overview, that has them all, and the other views have the worst.
pub fn lines(app: &App, trace: &Trace, screen: Rect) -> Vec<Line<'static>> {
    let (most, rest) = match app.tab {
        Tab::Overview => return Vec::new(),
        _ if trace.is_of_folder => (1, "under 0"),
        _ => (usize::MAX, "in the report"),
    };
    let (servers, most) = (trace.standings(), most.min(usize::from(screen.height) / SHARE_OF_ROWS));
    let line = |(shown, standing): (usize, &Standing)| {
        let hidden = if shown == most { servers.len() - shown } else { 0 };
        let more = Vec::from_iter((hidden > 0).then(|| Span::styled(format!(" +{hidden} {rest} "), DIM)));
        spread(spans(standing, trace), more, screen.width.into())
    };
    (1..=most).zip(&servers).map(line).collect()
}

/// A mark, its style, and a word or two.
pub fn status(standing: &Standing) -> (&'static str, Style, &'static str) {
    match standing.outcome.status() {
        OutcomeStatus::Worked if standing.is_resent => ("✓", GOOD, "works from here"),
        OutcomeStatus::Worked => ("✓", GOOD, if standing.is_live { "works" } else { "worked" }),
        OutcomeStatus::Failed => ("✗", BAD, "failed"),
        OutcomeStatus::Unknown if standing.is_dead() => ("✗", BAD, "not open"),
        OutcomeStatus::Unknown if standing.outcome.opened.is_none() => ("?", WAITING, "not open"),
        OutcomeStatus::Unknown => ("?", WAITING, "open"),
    }
}

pub fn cause(standing: &Standing) -> Option<String> {
    standing.outcome.problem().map(|problem| problem.cause.replace('`', ""))
}

fn spans(standing: &Standing, trace: &Trace) -> Vec<Span<'static>> {
    let (mark, style, status) = status(standing);
    // The title has the address of a lone server, and the cause needs the room.
    let is_lone = trace.report.outcomes.len() == 1 && !trace.has_several_servers();
    let name = if is_lone && standing.outcome.shown_name().is_none() { "server" } else { &standing.name };
    let (detail, detail_style) =
        cause(standing).map_or_else(|| (outcomes::steps(standing.outcome), DIM), |cause| (cause, PLAIN));
    vec![
        Span::styled(format!(" {mark} "), style),
        Span::styled(format!("{} ", shorten(name, LONGEST_NAME)), BOLD),
        Span::styled(status, style),
        Span::styled(format!(": {detail}"), detail_style),
    ]
}
