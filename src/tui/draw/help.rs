//! The list of keys.

use ratatui::Frame;
use ratatui::layout::Constraint;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Padding, Paragraph};

use crate::engine::Severity;
use crate::tui::keys::HELP;
use crate::tui::theme::{self, ACCENT};

const WIDTH: u16 = 80;

pub fn draw(frame: &mut Frame) {
    let entry = |keys: &str, what: Vec<Span<'static>>| {
        Line::from_iter([Span::styled(format!("{keys:<12}"), ACCENT)].into_iter().chain(what))
    };
    let mut lines: Vec<Line> = HELP.iter().map(|(keys, what)| entry(keys, vec![Span::raw(*what)])).collect();
    let marks =
        [(Severity::Error, "error (MUST)  "), (Severity::Warning, "warning (SHOULD)  "), (Severity::Advice, "advice")];
    lines.extend([
        Line::default(),
        entry("Filter", vec!["server:NAME side:client tool:search level:must status:error".into()]),
        entry("", vec!["rule:NAME -method:ping \"any text in a body or header\"".into()]),
        entry(
            "Marks",
            marks.into_iter().flat_map(|(severity, name)| [theme::mark(Some(severity)), name.into()]).collect(),
        ),
    ]);
    let area = frame.area().centered(Constraint::Length(WIDTH), Constraint::Length(lines.len() as u16 + 2));
    let block = super::pane("Keys", true)
        .padding(Padding::horizontal(2))
        .title_bottom(Line::raw(" Esc closes this ").right_aligned());
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(block), area);
}
