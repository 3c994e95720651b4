//! The newest finding, in full, above the footer.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::report::prose;
use crate::tui::model::{App, Tab};
use crate::tui::theme::{self, BOLD, GOOD, PLAIN};
use crate::tui::trace::Trace;

/// It gets at most one row in so many.
const SHARE_OF_ROWS: usize = 8;
const INDENT: usize = 3;

pub fn lines(app: &App, trace: &Trace, screen: Rect) -> Vec<Line<'static>> {
    let (most, width) = (usize::from(screen.height) / SHARE_OF_ROWS, usize::from(screen.width));
    let is_wanted = matches!(app.tab, Tab::Overview | Tab::Timeline) && !app.detail.is_focused && most > 0;
    let newest = app.open_findings(trace).max_by_key(|found| (found.last.records, found.finding.severity));
    let found = newest.or_else(|| app.unmuted(trace).max_by_key(|found| found.last_passed));
    let Some(found) = found.filter(|_| is_wanted) else { return Vec::new() };
    let (mark, style, message) = match found.is_cleared() {
        true => (Span::styled("✓ ", GOOD), GOOD, "cleared"),
        false => {
            (theme::mark(Some(found.finding.severity)), theme::severity(found.finding.severity), &*found.last.message)
        }
    };
    let server = trace.has_several_servers().then(|| format!("{} ", super::overview::name(found.server, trace)));
    let mut first = Line::from(vec![
        Span::raw(" "),
        mark,
        Span::styled(server.unwrap_or_default(), BOLD),
        Span::styled(found.finding.rule.name, style),
        Span::raw(": "),
    ]);
    let mut parts = prose::wrap(message, width.saturating_sub(first.width() + 1), width.saturating_sub(INDENT + 1));
    first.push_span(Span::styled(parts.next().unwrap_or_default().to_owned(), PLAIN));
    let mut lines = vec![first];
    lines.extend(parts.by_ref().take(most - 1).map(|part| Line::raw(format!("{:INDENT$}{part}", ""))));
    lines.last_mut().filter(|_| parts.next().is_some()).into_iter().for_each(|last| last.push_span("…"));
    lines
}
