//! Only the terminal's own palette and background, so that light and dark both work. Nothing is
//! said by colour alone.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::engine::Severity;
use crate::protocol::Side;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const SELECTED: Style = Style::new().add_modifier(Modifier::REVERSED);
pub const ACCENT: Style = BOLD.fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WAITING: Style = Style::new().fg(Color::Yellow);
/// For the traffic of a call that was sent from the screen.
pub const OURS: Style = BOLD.fg(Color::Blue);
pub const LINK: Style = Style::new().fg(Color::Blue);
pub const KEY: Style = Style::new().fg(Color::Cyan);
pub const STRING: Style = Style::new().fg(Color::Green);
pub const LITERAL: Style = Style::new().fg(Color::Magenta);

pub fn severity(severity: Severity) -> Style {
    BOLD.fg(match severity {
        Severity::Error => Color::Red,
        Severity::Warning => Color::Yellow,
        Severity::Advice => Color::Blue,
    })
}

/// For the text that is at fault.
pub fn fault(of: Severity) -> Style {
    severity(of).add_modifier(Modifier::UNDERLINED)
}

/// Two columns wide.
pub fn mark(of: Option<Severity>) -> Span<'static> {
    let glyph = match of {
        Some(Severity::Error) => "✗ ",
        Some(Severity::Warning) => "▲ ",
        Some(Severity::Advice) => "• ",
        None => "  ",
    };
    Span::styled(glyph, of.map_or(PLAIN, severity))
}

pub fn side(side: Side) -> Style {
    BOLD.fg(if side == Side::Client { Color::Cyan } else { Color::Magenta })
}

/// Two columns wide: the direction of what `from` sends.
pub fn arrow(from: Side) -> Span<'static> {
    Span::styled(if from == Side::Client { "→ " } else { "← " }, side(from))
}
