//! What a view says when it has nothing to list.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Padding, Paragraph, Wrap};

use crate::tui::model::{App, Tab};
use crate::tui::theme::{ACCENT, BOLD, DIM};
use crate::tui::trace::{Phase, Trace, label};

pub fn draw(frame: &mut Frame, area: Rect, app: &App, trace: &Trace) {
    let block = super::pane(app.tab.name(), true).padding(Padding::horizontal(2));
    let lines = lines(app, trace);
    let inner = block.inner(area);
    let middle = inner.centered_vertically(Constraint::Length(lines.len() as u16));
    frame.render_widget(block, area);
    let paragraph = Paragraph::new(lines).centered().wrap(Wrap { trim: false });
    frame.render_widget(paragraph, Rect { height: inner.bottom() - middle.y, ..middle });
}

fn lines(app: &App, trace: &Trace) -> Vec<Line<'static>> {
    let said = |headline: &'static str, more: &'static str| {
        vec![Line::styled(headline, BOLD), Line::default(), Line::raw(more)]
    };
    if let Some(list) = app.capture_list.as_ref().filter(|list| list.captures.is_empty()) {
        return no_captures(&list.folder.to_string_lossy());
    }
    match app.tab {
        _ if app.search_progress(trace).is_some() => said("Searching…", ""),
        _ if !app.search().filter.is_empty() => said("Nothing matches the filter.", "Esc clears it."),
        _ if app.paused.is_some() && app.tab.lists_rows() => said("The view is paused.", "p resumes it."),
        _ if trace.phase == Phase::Loading => said("Reading…", ""),
        Tab::Timeline | Tab::Findings | Tab::Stderr if app.cleared.version > 0 => {
            said("Nothing since the view was cleared.", "X brings back what came before.")
        }
        Tab::Stderr if trace.preamble.command.is_empty() && trace.preamble.upstream.is_some() => {
            said("There is no stderr here.", "`mcplint proxy --start COMMAND` records the output of an HTTP server.")
        }
        Tab::Stderr => said("The server has written nothing to stderr.", ""),
        Tab::Findings if trace.report.saw_traffic => {
            said("No findings.", "Press 4 to list the rules that this traffic exercised.")
        }
        _ if trace.phase == Phase::Ended => said("This capture holds no MCP traffic.", ""),
        _ => waiting(trace),
    }
}

fn waiting(trace: &Trace) -> Vec<Line<'static>> {
    let mut lines = vec![Line::styled("Waiting for traffic", BOLD), Line::default()];
    match &trace.preamble.listen {
        Some(listen) => {
            lines.extend([Line::raw("Point your MCP client at"), Line::styled(label(listen), ACCENT)]);
            lines.extend(
                trace.preamble.upstream.iter().map(|upstream| Line::raw(label(&format!("instead of {upstream}")))),
            );
        }
        None => lines.push(Line::raw("Nothing has passed between the client and the server yet.")),
    }
    lines
}

fn no_captures(folder: &str) -> Vec<Line<'static>> {
    let ways = [
        ("mcplint attach", "for the servers of a host, such as Cursor"),
        ("mcplint wrap -- SERVER…", "as the command of a stdio server"),
        ("mcplint proxy --upstream URL", "in front of an HTTP server"),
    ];
    let way = |(command, purpose)| {
        Line::from(vec![Span::styled(format!("{command:<30}"), ACCENT), format!("{purpose:<42}").into()])
    };
    let opening = [
        Line::styled("Waiting for a capture", BOLD),
        Line::raw("It appears here as soon as one of these starts to record:"),
        Line::default(),
    ];
    let closing = [Line::default(), Line::styled(label(&format!("Looking in {folder}")), DIM)];
    opening.into_iter().chain(ways.map(way)).chain(closing).collect()
}
