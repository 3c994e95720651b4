//! The lines of each view's list.

use std::collections::BTreeMap;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::chrome;
use super::line::spread;
use crate::capture::record::Event;
use crate::engine::Severity;
use crate::report::words::{self, counted};
use crate::rulebook::{self, RuleInfo};
use crate::tui::model::tabs::{self, CAPABILITIES, LOGIN, Outcome};
use crate::tui::model::{App, Tab};
use crate::tui::theme::{self, BAD, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::{Key, Kind, NOTHING, Phase, Row, Status, Tool, Trace, label};
use crate::tui::wording;

type Sides = (Vec<Span<'static>>, Vec<Span<'static>>);

/// By capture, the counts of its findings.
pub type Captures = BTreeMap<u32, Vec<Span<'static>>>;

fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn title(app: &App, trace: &Trace) -> String {
    match app.tab {
        Tab::Timeline | Tab::Stderr if app.cursor().follows() && trace.phase == Phase::Live => {
            format!("{}, following", app.tab.name())
        }
        Tab::Negotiated => {
            let listed = trace.negotiated.tools.values().filter_map(|tool| tool.definition);
            let (count, bytes) = listed.fold((0, 0), |(count, bytes), tool| (count + 1, bytes + tool.bytes as u64));
            format!("{} listed, {}", counted(count, "tool"), wording::size(bytes))
        }
        Tab::Rules => {
            let count = |outcome| rulebook::all().filter(|rule| Outcome::of(rule, trace) == outcome).count();
            [Outcome::Failed, Outcome::Passed, Outcome::NotExercised]
                .map(|outcome| format!("{} {}", count(outcome), outcome.name()))
                .join(", ")
        }
        Tab::Captures => app
            .capture_list
            .as_ref()
            .map(|list| label(&format!("Captures in {}", list.folder.display())))
            .unwrap_or_default(),
        tab => tab.name().to_owned(),
    }
}

pub fn columns(tab: Tab, trace: &Trace, width: usize) -> Line<'static> {
    let timed = |text| if trace.preamble.untimed { "" } else { text };
    let (left, right) = match tab {
        Tab::Timeline => (format!("  {}  call", timed("    time ")), format!("{:>11}{}", "status", timed("    took"))),
        Tab::Stderr => (format!("  {}line", timed("    time ")), String::new()),
        Tab::Findings => ("  side    rule".into(), "times".into()),
        Tab::Negotiated => {
            ("  tool".into(), format!("{:>9}{:>6}{:>7}{}", "size", "calls", "errors", timed("    mean     max")))
        }
        Tab::Rules => ("  rule".into(), format!("{:<7}{:<13}", "level", "outcome")),
        Tab::Captures => ("  state    started       server".into(), format!("findings{:>10}", "size")),
    };
    spread(vec![Span::raw(left)], vec![Span::raw(right + " ")], width)
}

pub fn item(key: Key, app: &App, trace: &Trace, captures: &Captures, width: usize) -> Line<'static> {
    let index = key.id as usize;
    let sides = match app.tab {
        Tab::Timeline => trace.row(key.id).map(|row| call(key, row, app, trace)),
        Tab::Stderr => trace.row(key.id).map(|row| log_line(key, row, app, trace)),
        Tab::Findings => finding(index, app, trace),
        Tab::Negotiated if key == CAPABILITIES => Some((vec![span("  Capabilities of both sides", BOLD)], Vec::new())),
        Tab::Negotiated if key == LOGIN => Some(login(trace)),
        Tab::Negotiated => trace.negotiated.tools.get_index(index).map(|(name, found)| tool(name, found, trace)),
        Tab::Rules => rulebook::all().nth(index).map(|found| rule(found, app, trace)),
        Tab::Captures => capture(key.id, app, captures),
    };
    let (left, mut right) = sides.unwrap_or_default();
    right.push(Span::raw(" "));
    spread(left, right, width)
}

/// Returns true if the row shows a timer that is running.
pub fn ticks(key: Key, app: &App, trace: &Trace) -> bool {
    trace.phase == Phase::Live && app.paused.is_none() && trace.row(key.id).is_some_and(is_waiting)
}

fn is_waiting(row: &Row) -> bool {
    matches!(row.status, Status::Pending | Status::Task)
}

fn time(row: &Row, trace: &Trace) -> Span<'static> {
    span(if trace.preamble.untimed { String::new() } else { format!("{:>8} ", wording::time(row.began)) }, DIM)
}

fn call(key: Key, row: &Row, app: &App, trace: &Trace) -> Sides {
    let is_flat = !app.search().filter.is_empty();
    let is_folded = row.nested > 0 && !is_flat && app.folds.hide(key.id, trace);
    let worst = app.worst(trace, key, if is_folded { Key { id: NOTHING, ..key } } else { key });
    let mut left = vec![theme::mark(worst.map(|finding| finding.severity)), time(row, trace)];
    left.extend((key.is_nested() && !is_flat).then(|| span("└ ", DIM)));
    left.push(if row.kind == Kind::Notice { span("! ", WAITING) } else { theme::arrow(row.from) });
    let method = match row.kind {
        Kind::Stray => "(not JSON)",
        _ => trace.method(row),
    };
    let gist_style = match row.kind {
        Kind::Notice => WAITING,
        Kind::Ending | Kind::Stray => PLAIN,
        _ => DIM,
    };
    let gist = trace.gist(row).unwrap_or_default();
    let method_style = if row.kind == Kind::Other { DIM } else { PLAIN };
    let parts = [(method, method_style), (trace.target(row), BOLD), (gist, gist_style)];
    for (at, (text, style)) in parts.into_iter().filter(|(text, _)| !text.is_empty()).enumerate() {
        left.push(span(format!("{}{text}", if at > 0 { " " } else { "" }), style));
    }
    let hidden = is_folded.then(|| span(format!(" ▸ {} more", row.nested), theme::KEY));
    (left, hidden.into_iter().chain(outcome(row, app, trace)).collect())
}

fn outcome(row: &Row, app: &App, trace: &Trace) -> Vec<Span<'static>> {
    let style = match row.status {
        Status::Done => return Vec::new(),
        status if status.is_error() => BAD,
        Status::Ok => GOOD,
        Status::Http(_) | Status::Streaming => DIM,
        _ => WAITING,
    };
    let took = match row.status {
        _ if is_waiting(row) && trace.phase == Phase::Live => {
            let waited = app.paused.map_or_else(|| trace.now(), |paused| paused.at).saturating_sub(row.began);
            wording::duration(waited)
        }
        Status::Pending | Status::Streaming => String::new(),
        _ if row.ended == row.began => String::new(),
        _ => wording::duration(row.ended.saturating_sub(row.began)),
    };
    let status = span(format!(" {}", wording::status(row, trace.phase)), style);
    [status].into_iter().chain((!trace.preamble.untimed).then(|| span(format!("{took:>8}"), PLAIN))).collect()
}

fn log_line(key: Key, row: &Row, app: &App, trace: &Trace) -> Sides {
    let forgotten = || match trace.load(row.message).filter(|_| row.gist != NOTHING)?.event {
        Event::Frame(frame) => Some(label(&wording::log_line(&frame))),
        _ => None,
    };
    let text = trace.gist(row).map(str::to_owned).or_else(forgotten).unwrap_or_default();
    (
        vec![
            theme::mark(app.worst(trace, key, key).map(|finding| finding.severity)),
            time(row, trace),
            Span::raw(text),
        ],
        Vec::new(),
    )
}

fn finding(index: usize, app: &App, trace: &Trace) -> Option<Sides> {
    let finding = &trace.marks.found.get(index)?.finding;
    let is_muted = app.muted.has(finding.rule);
    let paint = |style| if is_muted { DIM } else { style };
    let left = vec![
        theme::mark(Some(finding.severity).filter(|_| !is_muted)),
        span(format!("{:<7} ", finding.side), paint(theme::side(finding.side))),
        span(finding.rule.name, paint(BOLD)),
        span(format!("  {}", finding.message), paint(PLAIN)),
    ];
    Some((left, vec![span(format!(" {}{}", if is_muted { "muted " } else { "" }, finding.count), paint(PLAIN))]))
}

fn login(trace: &Trace) -> Sides {
    let worst = (0..trace.login.steps.len()).filter_map(|index| trace.login_fault(index)).max();
    let outcome = match trace.first_failed_login_step() {
        Some(step) => span(format!("failed at {}", step.name), BAD),
        None => span(counted(trace.login.steps.len() as u64, "step"), DIM),
    };
    (vec![theme::mark(worst), span("OAuth login", BOLD)], vec![outcome])
}

fn tool(name: &str, tool: &Tool, trace: &Trace) -> Sides {
    let size = tool.definition.map_or("unlisted".to_owned(), |definition| wording::size(definition.bytes as u64));
    let latency = match tool.spent.checked_div(tool.calls) {
        _ if trace.preamble.untimed => String::new(),
        Some(mean) => format!("{:>8}{:>8}", wording::duration(mean), wording::duration(tool.slowest)),
        None => " ".repeat(16),
    };
    let right = vec![
        span(format!("{size:>9}"), PLAIN),
        span(format!("{:>6}", tool.calls), if tool.calls > 0 { PLAIN } else { DIM }),
        span(format!("{:>7}", tool.errors), if tool.errors > 0 { BAD } else { DIM }),
        span(latency, PLAIN),
    ];
    (vec![span(format!("  {name}"), PLAIN)], right)
}

fn rule(rule: &'static RuleInfo, app: &App, trace: &Trace) -> Sides {
    let tallies = tabs::tallies(rule, trace);
    let level = tallies
        .iter()
        .map(|tally| (tally.failed, tally.level))
        .max()
        .map_or(words::strongest_level(rule), |(_, level)| level);
    let outcome = Outcome::of(rule, trace);
    let (mark, style) = match outcome {
        Outcome::Failed => {
            let findings =
                trace.marks.found.iter().map(|found| &found.finding).filter(|finding| finding.rule.index == rule.index);
            (theme::mark(findings.map(|finding| finding.severity).max().or(Some(Severity::from(level)))), BAD)
        }
        Outcome::Passed => (span("✓ ", GOOD), GOOD),
        Outcome::NotExercised => (theme::mark(None), DIM),
    };
    let left = vec![mark, span(rule.name, PLAIN), span(if app.muted.has(rule) { " (muted)" } else { "" }, DIM)];
    (left, vec![span(format!(" {level:<7}"), DIM), span(format!("{:<13}", outcome.name()), style)])
}

pub fn captures(app: &App) -> Captures {
    let listed = app.capture_list.iter().filter(|_| app.tab == Tab::Captures).flat_map(|list| &list.captures);
    let counts = |trace: &Trace| match trace.phase {
        Phase::Loading => vec![span("  reading", DIM)],
        _ if !trace.report.saw_traffic && trace.marks.found.is_empty() => vec![span("  no traffic", DIM)],
        _ => chrome::counts(app.unmuted(trace), false),
    };
    listed.filter_map(|(number, capture)| Some((*number, counts(&capture.trace()?.lock())))).collect()
}

fn capture(number: u32, app: &App, captures: &Captures) -> Option<Sides> {
    let list = app.capture_list.as_ref()?;
    let capture = list.captures.get(&number)?;
    let state = match capture {
        _ if capture.is_deleted => span("deleted  ", BAD),
        _ if capture.is_running => span("running  ", GOOD),
        _ => span("ended    ", DIM),
    };
    let started = capture.preamble.started_date_time.map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    let left = vec![
        span(if number == list.current { "▸ " } else { "  " }, theme::ACCENT),
        state,
        span(format!("{:<14}", started.map(|time| time.strftime("%b %d %H:%M").to_string()).unwrap_or_default()), DIM),
        span(&capture.title, PLAIN),
    ];
    let size = span(format!("{:>10}", wording::size(capture.bytes)), DIM);
    Some((left, captures.get(&number).into_iter().flatten().cloned().chain([size]).collect()))
}
