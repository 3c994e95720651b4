use ratatui::text::{Line, Span};

use crate::report::prose::fitting;

/// A line of `width` columns. `left` gives way to `right`, and ends in an ellipsis if it had to.
pub fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let width_of = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    let mut room = width.saturating_sub(width_of(&right));
    let is_cut = width_of(&left) > room;
    let mut spans = Vec::new();
    for span in left {
        let fits = fitting(&span.content, room.saturating_sub(usize::from(is_cut)));
        let is_last = fits.len() < span.content.len();
        let shown = Span::styled(format!("{fits}{}", if is_last && room > 0 { "…" } else { "" }), span.style);
        room = room.saturating_sub(shown.width());
        spans.push(shown);
        if is_last {
            break;
        }
    }
    Line::from_iter(spans.into_iter().chain([Span::raw(" ".repeat(room))]).chain(right))
}
