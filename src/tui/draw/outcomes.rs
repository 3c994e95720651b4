//! The header's line for each server: whether it works, and if not, why.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::line::spread;
use crate::engine::{Outcome, OutcomeStatus};
use crate::report::outcomes;
use crate::syntax::text::shorten;
use crate::tui::theme::{BAD, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::{Phase, Trace};

/// The servers get at most one row in so many.
const SHARE_OF_ROWS: u16 = 6;
const LONGEST_NAME: usize = 24;

pub fn height(trace: &Trace, screen: Rect) -> u16 {
    (screen.height / SHARE_OF_ROWS).min(trace.report.outcomes.len().try_into().unwrap_or(u16::MAX))
}

pub fn draw(frame: &mut Frame, area: Rect, trace: &Trace) {
    let servers = outcomes::worst_first(&trace.report);
    for (shown, (outcome, row)) in (1..).zip(servers.iter().zip(area.rows())) {
        let hidden = if shown == usize::from(area.height) { servers.len() - shown } else { 0 };
        let more = Vec::from_iter((hidden > 0).then(|| Span::styled(format!(" +{hidden} in the report "), DIM)));
        frame.render_widget(spread(spans(outcome, trace), more, row.width.into()), row);
    }
}

fn spans(outcome: &Outcome, trace: &Trace) -> Vec<Span<'static>> {
    let is_live = trace.phase != Phase::Ended;
    let (mark, style, status) = match outcome.status() {
        OutcomeStatus::Worked => ("✓", GOOD, if is_live { "works" } else { "worked" }),
        OutcomeStatus::Failed => ("✗", BAD, "failed"),
        OutcomeStatus::Unknown if outcome.opened.is_none() => ("?", WAITING, "not open"),
        OutcomeStatus::Unknown => ("?", WAITING, "open"),
    };
    let name = outcomes::short_title(&trace.report, outcome);
    // The title has the address of a lone server, and the cause needs the room.
    let name = if outcome.shown_name().is_none() && trace.report.outcomes.len() == 1 {
        "server".into()
    } else {
        shorten(&name, LONGEST_NAME)
    };
    let detail = outcome.problem().map_or_else(|| outcomes::steps(outcome), |problem| problem.cause.replace('`', ""));
    vec![
        Span::styled(format!(" {mark} "), style),
        Span::styled(format!("{name} "), BOLD),
        Span::styled(status, style),
        Span::styled(format!(": {detail}"), if outcome.problem().is_some() { PLAIN } else { DIM }),
    ]
}
