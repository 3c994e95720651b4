//! The lines around the panes: title, peers, tabs and footer.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::line::spread;
use crate::engine::Finding;
use crate::protocol::Side;
use crate::report::words::{self, counted};
use crate::syntax::text::printable;
use crate::tui::model::{App, Tab};
use crate::tui::theme::{self, ACCENT, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::{Key, Phase, Trace, label};
use crate::tui::wording;

/// Judging that trails the traffic by less is not worth a mention.
const NOTABLE_LAG_MICROS: u64 = 500_000;

pub fn title(frame: &mut Frame, area: Rect, app: &App, trace: &Trace) {
    let name = trace.report.sources.first().map_or("", String::as_str);
    let state = match (app.paused, trace.phase) {
        (Some(paused), _) => {
            Span::styled(format!("‖ paused, {} new", trace.rows().end.saturating_sub(paused.newest_row + 1)), WAITING)
        }
        (_, Phase::Live) => Span::styled("● live", GOOD),
        (_, Phase::Loading) => Span::styled("◌ reading", WAITING),
        (_, Phase::Ended) => Span::styled(if name.is_empty() { "" } else { "■ ended" }, DIM),
    };
    let via = trace.preamble.listen.as_ref().filter(|_| area.width >= super::WIDE).map(|listen| format!("{listen} → "));
    let subject = match trace.is_of_folder && trace.has_several_servers() {
        true => "  all servers".to_owned(),
        false => label(&format!("  {}{}", via.unwrap_or_default(), wording::title(&trace.preamble, name))),
    };
    let left = vec![Span::styled(" mcplint ", ACCENT), state, Span::raw(subject)];

    let (summary, lag) = (trace.report.summary, trace.lag.as_micros() as u64);
    let revisions = trace.report.revisions;
    let cleared = app.unmuted(trace).filter(|found| found.is_cleared()).count();
    let facts = [
        (lag >= NOTABLE_LAG_MICROS).then(|| (format!("{} behind", wording::duration(lag)), WAITING)),
        (summary.unchecked > 0).then(|| (format!("{} unchecked", summary.unchecked), WAITING)),
        (app.muted.len() > 0).then(|| (format!("{} muted", app.muted.len()), DIM)),
        (cleared > 0).then(|| (format!("{cleared} cleared"), GOOD)),
        revisions.newest().map(|newest| match revisions.iter().count() {
            1 | 2 => (words::revisions(revisions), PLAIN),
            count => (format!("{newest} +{}", count - 1), PLAIN),
        }),
        (summary.messages > 0).then(|| (counted(summary.messages, "message"), PLAIN)),
    ];
    let right = facts.into_iter().flatten().map(|(text, style)| Span::styled(format!(" {text} "), style));
    frame.render_widget(spread(left, right.collect(), area.width.into()), area);
}

pub fn peers(frame: &mut Frame, area: Rect, app: &App, trace: &Trace) {
    let of =
        |side: Side| app.open_findings(trace).map(|found| &found.finding).filter(move |finding| finding.side == side);
    let has_part = |side: &Side| {
        (trace.report.saw_traffic || of(*side).next().is_some())
            && (*side != Side::AuthServer || of(*side).next().is_some())
    };
    let sides: Vec<Side> = Side::ALL.into_iter().filter(has_part).collect();
    for (side, area) in
        sides.iter().zip(Layout::horizontal(sides.iter().map(|_| Constraint::Fill(1))).split(area).iter())
    {
        let heading = [Span::raw(" "), theme::arrow(*side), Span::styled(side.name(), theme::side(*side))];
        let name = Span::raw(format!(" {}", words::implementations(&trace.report, *side)).trim_end().to_owned());
        let left: Vec<Span> = heading.into_iter().chain([name]).collect();
        let counts = counts(of(*side), area.width >= 60);
        let needed = left.iter().chain(&counts).map(Span::width).sum::<usize>();
        frame.render_widget(spread(left, counts, needed.min(area.width.into())), *area);
    }
}

/// How many findings there are of each severity, in words if there is room.
pub fn counts<'a>(findings: impl Iterator<Item = &'a Finding> + Clone, in_words: bool) -> Vec<Span<'static>> {
    let tallies = words::tallies(findings);
    if tallies.is_empty() {
        return vec![Span::styled(if in_words { "  ✓ no findings" } else { "  ✓" }, GOOD)];
    }
    let count = |(severity, tally): (_, String)| {
        let tally = if in_words { &tally } else { tally.split(' ').next().unwrap_or_default() };
        Span::styled(format!("  {}{tally}", theme::mark(Some(severity)).content), theme::severity(severity))
    };
    tallies.into_iter().map(count).collect()
}

/// Returns where each tab is.
pub fn tabs(frame: &mut Frame, area: Rect, app: &App, trace: &Trace) -> Vec<Rect> {
    let mut x = area.x;
    let draw = |tab: &Tab| {
        let count = match tab {
            Tab::Findings => app.open_findings(trace).filter(|found| !found.finding.is_pedantic).count(),
            Tab::Stderr => trace.stderr.range(Key { group: app.cleared.rows, id: 0 }..).take(100).count(),
            Tab::Captures if area.width >= 90 => app.capture_list.as_ref().map_or(0, |list| list.captures.len()),
            _ => 0,
        };
        let count = match count {
            0 => String::new(),
            1..100 => format!("({count})"),
            _ => "(99+)".to_owned(),
        };
        let (key, name) =
            if *tab == app.tab { (ACCENT, ACCENT.add_modifier(Modifier::UNDERLINED)) } else { (DIM, PLAIN) };
        let line = Line::from(vec![
            Span::styled(format!(" {} ", *tab as usize), key),
            Span::styled(tab.name(), name),
            Span::styled(count, DIM),
        ]);
        let place = Rect { x, width: line.width() as u16, ..area }.intersection(area);
        x = place.right() + u16::from(area.width >= 90 || app.capture_list.is_none());
        frame.render_widget(line, place);
        place
    };
    app.tabs().iter().map(draw).collect()
}

pub fn footer(frame: &mut Frame, area: Rect, app: &App, trace: &Trace) {
    let search = app.search();
    let line = match &app.message {
        Some(message) if !app.is_typing => {
            spread(vec![Span::styled(format!(" {}", printable(message)), BOLD)], Vec::new(), area.width.into())
        }
        _ if app.resends.question.is_some() => Line::default(),
        _ if !app.is_typing
            && !app.detail.is_focused
            && let Some(sending) = &app.resends.sending =>
        {
            let sending = Span::styled(format!(" Sending {}…", sending.draft.title()), WAITING);
            spread(vec![sending], vec![Span::styled(" Esc ", ACCENT), Span::raw("stop ")], area.width.into())
        }
        _ if app.is_typing || !search.query.is_empty() && !app.detail.is_focused => {
            let query = printable(&search.query);
            let hidden = query.chars().count().saturating_sub(usize::from(area.width).saturating_sub(4));
            let typed = format!(" /{}", query.chars().skip(hidden).collect::<String>());
            if app.is_typing {
                frame.set_cursor_position((area.x + (typed.width() as u16).min(area.width.saturating_sub(1)), area.y));
            }
            Line::from(vec![Span::styled(typed, ACCENT), Span::raw("   "), about_filter(app, trace)])
        }
        _ => hints(app, trace, area.width.into()),
    };
    frame.render_widget(line, area);
}

fn about_filter(app: &App, trace: &Trace) -> Span<'static> {
    let search = app.search();
    let leave = if app.is_typing { "Enter keeps it, Esc clears it" } else { "Esc goes back" };
    match (search.filter.problem(), app.search_progress(trace)) {
        (Some(problem), _) => Span::styled(label(&problem), theme::BAD),
        _ if search.filter.is_empty() => Span::styled("text, or server: side: tool: method: level: rule: status:", DIM),
        (_, Some(percent)) => Span::styled(format!("searching, {percent}%"), WAITING),
        _ => Span::styled(format!("{} found; {leave}", app.list(trace).count()), DIM),
    }
}

/// The keys that matter most here, as many as fit.
fn hints(app: &App, trace: &Trace, width: usize) -> Line<'static> {
    let follow = if app.cursor().follows() { "stop following" } else { "follow" };
    let pause = if app.paused.is_some() { "resume" } else { "pause" };
    let keys: &[(&str, &str)] = match app.tab {
        _ if app.selected(trace).is_none() && app.paused.is_none() => &[("Tab", "next view")],
        _ if app.detail.is_focused => match app.tab {
            Tab::Tools => &[("Esc", "back"), ("Space", "fold"), ("e", "new call")],
            Tab::Overview | Tab::Rules => &[("Esc", "back")],
            _ => &[
                ("Esc", "back"),
                ("r", "send again"),
                ("e", "edit"),
                ("Space", "fold"),
                ("n", "next finding"),
                ("y", "copy"),
                ("c", "curl"),
                ("s", "save"),
            ],
        },
        Tab::Overview => &[("Enter", "its traffic"), ("→", "read"), ("1", "all traffic"), ("/", "filter")],
        Tab::Timeline => &[
            ("Enter", "open"),
            ("n", "next finding"),
            ("r", "send again"),
            ("e", "edit"),
            ("/", "filter"),
            ("x", "clear"),
            ("p", pause),
            ("f", follow),
            ("Space", "fold"),
            ("y", "copy"),
            ("c", "curl"),
        ],
        Tab::Findings => &[
            ("Enter", "its messages"),
            ("→", "read"),
            ("r", "send again"),
            ("x", "clear"),
            ("m", "mute"),
            ("/", "filter"),
        ],
        Tab::Tools => &[("Enter", "read"), ("e", "new call"), ("/", "filter")],
        Tab::Rules => &[("Enter", "read"), ("/", "filter")],
        Tab::Stderr => &[("Enter", "whole line"), ("/", "filter"), ("p", pause), ("f", follow)],
        Tab::Captures => &[("Enter", "open"), ("/", "filter")],
    };
    let hint = |(key, what): &(&str, &str)| [Span::styled(format!(" {key} "), ACCENT), Span::raw(format!("{what} "))];
    let right: Vec<Span> = [("?", "help"), ("q", "quit")].iter().flat_map(hint).collect();
    let mut used: usize = right.iter().map(Span::width).sum();
    let fits = |spans: &[Span; 2]| {
        used += spans.iter().map(Span::width).sum::<usize>();
        used <= width
    };
    let applies =
        |(key, _): &&(&str, &str)| trace.phase == Phase::Live || app.paused.is_some() || !["p", "f"].contains(key);
    spread(keys.iter().filter(applies).map(hint).take_while(fits).flatten().collect(), right, width)
}
