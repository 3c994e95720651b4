//! The lines of the overview, one for each server.

use ratatui::style::Modifier;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::items::{Sides, span};
use super::{chrome, outcomes};
use crate::report::prose::fitting;
use crate::report::words::counted;
use crate::tui::model::App;
use crate::tui::theme::{BOLD, DIM, PLAIN, WAITING};
use crate::tui::trace::{Phase, Server, Standing, Trace};
use crate::tui::wording;

const NAME_WIDTH: usize = 20;
/// In the other views, where the name is not the main thing.
const NARROW_NAME_WIDTH: usize = 12;
const FINDINGS_WIDTH: usize = 15;
/// The widest name is looked for among this many.
const MEASURED: usize = 32;

pub fn name(server: u32, trace: &Trace) -> String {
    cut(trace.server_name(server), NAME_WIDTH)
}

fn cut(name: &str, width: usize) -> String {
    if name.width() <= width { name.to_owned() } else { format!("{}…", fitting(name, width.saturating_sub(1))) }
}

/// `text` in a column as wide as the servers' names, and a space.
fn padded(text: &str, trace: &Trace, most: usize) -> String {
    let widest = trace.servers.iter().take(MEASURED).map(|server| server.name().width()).max().unwrap_or(0);
    let width = widest.clamp("server".len(), most);
    let text = cut(text, width);
    format!("{text}{}", " ".repeat(width + 1 - text.width().min(width)))
}

/// The column that tells servers apart in the other views. It is empty if there is only one.
pub fn column(text: &str, trace: &Trace) -> String {
    if trace.has_several_servers() { padded(text, trace, NARROW_NAME_WIDTH) } else { String::new() }
}

/// The tools that are listed, and their estimated tokens.
pub fn totals<'a>(servers: impl IntoIterator<Item = &'a Server>) -> (u64, usize) {
    let listed = servers.into_iter().flat_map(|server| server.negotiated.listed());
    listed.fold((0, 0), |(count, tokens), tool| (count + 1, tokens + tool.tokens))
}

pub fn title(trace: &Trace) -> String {
    let dead = trace.standings().iter().filter(|standing| standing.is_dead()).count();
    let dead = if dead > 0 { format!(", {dead} failed") } else { String::new() };
    let is_up = |(number, _): &(u32, &Server)| trace.standing(*number).is_none_or(|standing| !standing.never_opened());
    let up = (0..).zip(&trace.servers).filter(is_up).map(|(_, server)| server);
    let (servers, (tools, tokens)) = (counted(trace.servers.len() as u64, "server"), totals(up));
    format!("{servers}{dead}; {}, about {} tokens", counted(tools, "tool"), wording::tokens(tokens))
}

pub fn columns(trace: &Trace) -> (String, String) {
    let left = format!("  {} outcome", padded("server", trace, NAME_WIDTH));
    (left, format!("{:>6}{:>8}{:>7}{:>FINDINGS_WIDTH$}", "tools", "tokens", "calls", "findings"))
}

pub fn server(number: u32, app: &App, trace: &Trace) -> Option<Sides> {
    let (server, standing) = (trace.server(number)?, trace.standing(number));
    let silence = match trace.phase_of(server.launch) {
        Phase::Live => "waiting for traffic",
        Phase::Loading => "reading",
        Phase::Ended => "ended without traffic",
    };
    let (mark, style, status) = standing.as_ref().map_or(("?", WAITING, silence), outcomes::status);
    let is_dead = standing.as_ref().is_some_and(|standing| standing.is_dead());
    let cause = standing.as_ref().and_then(outcomes::cause).map(|cause| format!(": {cause}"));
    let left = vec![
        span(format!("{mark} "), style),
        span(
            padded(server.name(), trace, NAME_WIDTH) + " ",
            if is_dead { style.add_modifier(Modifier::BOLD) } else { BOLD },
        ),
        span(status, style),
        span(cause.unwrap_or_default(), if is_dead { style } else { PLAIN }),
    ];
    let findings = app.open_findings(trace).filter(|found| found.server == number).map(|found| &found.finding);
    let (tools, tokens) = totals([server]);
    let calls: u64 = server.negotiated.tools.values().map(|tool| tool.calls).sum();
    // The cause needs the room more than a row of zeros does.
    if standing.as_ref().is_some_and(Standing::never_opened) {
        return Some((left, Vec::new()));
    }
    let counts = if standing.is_some() { chrome::counts(findings, false) } else { Vec::new() };
    let padding = " ".repeat(FINDINGS_WIDTH.saturating_sub(counts.iter().map(Span::width).sum()));
    let figures = format!("{tools:>6}{:>8}{calls:>7}{padding}", wording::tokens(tokens));
    Some((left, [vec![span(figures, if tools + calls > 0 { PLAIN } else { DIM })], counts].concat()))
}
