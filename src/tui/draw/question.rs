//! Asks before a call is sent, and shows all that sending it would do.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Padding, Paragraph};

use crate::report::prose;
use crate::syntax::text::{printable, shorten};
use crate::tui::resend::{Draft, ResendOptions};
use crate::tui::theme::{ACCENT, BAD, BOLD, DIM, PLAIN, WAITING};
use crate::tui::trace::Trace;

const WIDTH: u16 = 100;
const SHOWN_ARGUMENTS: usize = 200;

/// Returns true if all of it fits, as it must before it can be agreed to.
pub fn draw(frame: &mut Frame, draft: &Draft, options: &ResendOptions, trace: &Trace) -> bool {
    // The footer stays in sight, since it says what was wrong with an edit.
    let screen = Rect { height: frame.area().height.saturating_sub(1), ..frame.area() };
    let width = usize::from(screen.width.min(WIDTH)).saturating_sub(4);
    let mut lines: Vec<Line> = Vec::new();
    let mut write = |indent: usize, text: &str, style: Style| {
        let (text, room) = (printable(text), width.saturating_sub(indent));
        let parts = prose::wrap(&text, room, room).take(usize::from(screen.height));
        lines.extend(parts.map(|part| Line::styled(format!("{:indent$}{part}", ""), style)));
    };
    write(0, &draft.title(), BOLD);
    write(2, &shorten(&draft.masked(&draft.arguments().to_string()), SHOWN_ARGUMENTS), DIM);
    if !draft.is_read_only {
        write(0, "It is not marked read-only, so it may change or delete things.", WAITING);
    }
    write(0, "", PLAIN);
    for (sentence, subject) in draft.destination.described() {
        // The user's own URL is not redacted, but the capture's copy of it is.
        let is_own = options.upstream.as_ref().is_some_and(|own| own.as_str() == subject);
        write(0, sentence, PLAIN);
        write(2, &draft.masked(trace.preamble.upstream.as_ref().filter(|_| is_own).unwrap_or(&subject)), BOLD);
    }
    let flaw = draft.destination.flaw();
    match flaw {
        Some(flaw) => write(0, &format!("{flaw} Press e to fix that."), BAD),
        None if options.upstream.is_none() => {
            write(0, "This comes from the capture, so agree only if you trust it.", WAITING)
        }
        None => {}
    }
    let fits = lines.len() + 2 <= usize::from(screen.height) && width >= 20;
    let keys = [("y", "send"), ("e", "edit where it goes"), ("n", "cancel")]
        .into_iter()
        .skip(usize::from(!fits || flaw.is_some()));
    let keys = keys
        .flat_map(|(key, what)| [Span::styled(format!(" {key} "), ACCENT), Span::styled(format!("{what} "), PLAIN)]);
    let title = if fits { "Send this call?" } else { "Enlarge the terminal to see all of this" };
    let block =
        super::pane(title, true).padding(Padding::horizontal(1)).title_bottom(Line::from_iter(keys).right_aligned());
    let area = screen.centered(Constraint::Length(WIDTH), Constraint::Length(lines.len().min(999) as u16 + 2));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(block), area);
    fits
}
