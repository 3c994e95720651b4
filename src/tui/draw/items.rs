//! The lines of each view's list.

use std::collections::BTreeMap;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::line::spread;
use super::{chrome, outcomes, overview};
use crate::engine::{Finding, Severity};
use crate::protocol::Side;
use crate::report::words::{self, counted};
use crate::rulebook::{self, RuleInfo};
use crate::syntax::text::shorten;
use crate::tui::model::tabs::{self, Listed, Outcome, PEDANTIC};
use crate::tui::model::{App, Tab};
use crate::tui::theme::{self, BAD, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::{Key, Kind, NOTHING, Phase, Row, Status, Tool, Trace, label};
use crate::tui::wording;

const LONGEST_CAUSE: usize = 26;

pub type Sides = (Vec<Span<'static>>, Vec<Span<'static>>);

/// By capture, the counts of its findings.
pub type Captures = BTreeMap<u32, Vec<Span<'static>>>;

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn title(app: &App, trace: &Trace) -> String {
    match app.tab {
        Tab::Timeline | Tab::Stderr if app.cursor().follows() && trace.phase == Phase::Live => {
            format!("{}, following", app.tab.name())
        }
        Tab::Overview => overview::title(trace),
        Tab::Tools => {
            let (count, tokens) = overview::totals(&trace.servers);
            format!("{} listed, about {} tokens", counted(count, "tool"), wording::tokens(tokens))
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
    let server = overview::column("server", trace);
    let (left, right) = match tab {
        Tab::Overview => overview::columns(trace),
        Tab::Timeline => {
            (format!("  {}{server}  call", timed("    time ")), format!("{:>11}{}", "status", timed("    took")))
        }
        Tab::Stderr => (format!("  {}{server}line", timed("    time ")), String::new()),
        Tab::Findings => (format!("  {server}side    rule"), format!("times{}", timed(" last seen"))),
        Tab::Tools => (
            format!("  {server}tool"),
            format!("{:>9}{:>6}{:>7}{}", "tokens", "calls", "errors", timed("    mean     max")),
        ),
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
        Tab::Overview => overview::server(key.id, app, trace),
        Tab::Findings if key == PEDANTIC => Some(pedantic(app, trace)),
        Tab::Findings => finding(index, app, trace),
        Tab::Tools => listed(key, trace),
        Tab::Rules => rulebook::all().nth(index).map(|found| rule(found, app, trace)),
        Tab::Captures => capture(key.id, app, captures),
    };
    let (left, mut right) = sides.unwrap_or_default();
    right.push(Span::raw(" "));
    spread(left, right, width)
}

/// Returns true if the row shows a timer that is running.
pub fn ticks(key: Key, app: &App, trace: &Trace) -> bool {
    app.paused.is_none() && trace.row(key.id).is_some_and(|row| is_waiting(row, trace))
}

fn is_waiting(row: &Row, trace: &Trace) -> bool {
    matches!(row.status, Status::Pending | Status::Task) && trace.phase_of(row.launch) == Phase::Live
}

fn server(number: u32, trace: &Trace) -> Span<'static> {
    span(overview::column(trace.server_name(number), trace), theme::KEY)
}

/// That of a finding that has cleared is dim.
fn mark(finding: Option<&Finding>, trace: &Trace) -> Span<'static> {
    let mark = theme::mark(finding.map(|finding| finding.severity));
    if finding.is_some_and(|finding| trace.marks.is_cleared(finding)) { span("· ", DIM) } else { mark }
}

fn time(row: &Row, trace: &Trace) -> Span<'static> {
    span(if trace.preamble.untimed { String::new() } else { format!("{:>8} ", wording::time(row.began)) }, DIM)
}

fn call(key: Key, row: &Row, app: &App, trace: &Trace) -> Sides {
    let is_flat = !app.search().filter.is_empty();
    let is_folded = row.nested > 0 && !is_flat && app.folds.hide(key.id, trace);
    let worst = app.worst(trace, key, if is_folded { Key { id: NOTHING, ..key } } else { key });
    let mut left = vec![mark(worst, trace), time(row, trace), server(trace.server_number(row), trace)];
    left.extend((key.is_nested() && !is_flat).then(|| span("└ ", DIM)));
    left.push(match row.kind {
        Kind::Restart => span("↻ ", theme::ACCENT),
        _ if trace.resent(row.launch).is_some() => {
            span(if row.from == Side::Client || row.kind == Kind::Notice { "» " } else { "« " }, theme::OURS)
        }
        Kind::Notice => span("! ", WAITING),
        _ => theme::arrow(row.from),
    });
    let method = match row.kind {
        Kind::Stray => "(not JSON)",
        _ => trace.method(row),
    };
    let gist_style = match row.kind {
        Kind::Notice if trace.resent(row.launch).is_some() => theme::OURS,
        Kind::Notice => WAITING,
        Kind::Restart => theme::ACCENT,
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
        _ if is_waiting(row, trace) => {
            let waited = app.paused.map_or_else(|| trace.now(), |paused| paused.at).saturating_sub(row.began);
            wording::duration(waited)
        }
        Status::Pending | Status::Streaming => String::new(),
        _ if row.ended == row.began => String::new(),
        _ => wording::duration(row.ended.saturating_sub(row.began)),
    };
    let status = span(format!(" {}", wording::status(row, trace.phase_of(row.launch))), style);
    [status].into_iter().chain((!trace.preamble.untimed).then(|| span(format!("{took:>8}"), PLAIN))).collect()
}

fn log_line(key: Key, row: &Row, app: &App, trace: &Trace) -> Sides {
    let forgotten =
        || trace.frame(row.message).filter(|_| row.gist != NOTHING).map(|it| label(&wording::log_line(&it)));
    let text = trace.gist(row).map(str::to_owned).or_else(forgotten).unwrap_or_default();
    (
        vec![
            mark(app.worst(trace, key, key), trace),
            time(row, trace),
            server(trace.server_number(row), trace),
            Span::raw(text),
        ],
        Vec::new(),
    )
}

fn finding(index: usize, app: &App, trace: &Trace) -> Option<Sides> {
    let found = trace.marks.found.get(index)?;
    let (finding, is_muted) = (&found.finding, app.muted.has(found.finding.rule));
    let paint = |style| if is_muted || found.is_cleared() { DIM } else { style };
    let (mark, state) = match found.is_cleared() {
        true => (span("✓ ", GOOD), " cleared"),
        false => (theme::mark(Some(finding.severity).filter(|_| !is_muted)), if is_muted { " muted" } else { "" }),
    };
    let left = vec![
        mark,
        server(found.server, trace).patch_style(paint(PLAIN)),
        span(format!("{:<7} ", finding.side), paint(theme::side(finding.side))),
        span(finding.rule.name, paint(BOLD)),
        span(format!("  {}", finding.message), paint(PLAIN)),
    ];
    let seen = if trace.preamble.untimed { String::new() } else { format!("{:>10}", wording::time(found.last.at)) };
    Some((left, vec![span(format!("{state} {}", finding.count), paint(PLAIN)), span(seen, DIM)]))
}

fn pedantic(app: &App, trace: &Trace) -> Sides {
    let count = app.in_view(trace).filter(|found| found.finding.is_pedantic).count();
    let (fold, verb) = if app.muted.shows_pedantic { ("▾", "hides") } else { ("▸", "shows") };
    (vec![span(format!("{fold} {count} pedantic"), theme::KEY), span(format!("  Space {verb} them"), DIM)], Vec::new())
}

fn listed(key: Key, trace: &Trace) -> Option<Sides> {
    let (mut left, right) = match tabs::listed(key) {
        Listed::Capabilities => (vec![span("  ", PLAIN), span("Capabilities of both sides", BOLD)], Vec::new()),
        Listed::Login => return Some(login(trace)),
        Listed::Tool(index) => {
            let (name, found) = trace.server(key.group)?.negotiated.tools.get_index(index)?;
            tool(name, found, trace)
        }
    };
    left.insert(1, server(key.group, trace));
    Some((left, right))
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
    let size = tool.definition.map_or("unlisted".to_owned(), |definition| wording::tokens(definition.tokens));
    let latency = match tool.spent.checked_div(tool.ended) {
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
    let view = tool.definition.is_some_and(|definition| definition.has_view).then(|| span(" view", theme::LITERAL));
    ([span("  ", PLAIN), span(name, PLAIN)].into_iter().chain(view).collect(), right)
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
        _ if let Some(dead) = trace.standings().first().filter(|standing| standing.is_dead()) => {
            vec![span(format!("  ✗ {}", shorten(&outcomes::cause(dead).unwrap_or_default(), LONGEST_CAUSE)), BAD)]
        }
        _ if !trace.report.saw_traffic && trace.marks.found.is_empty() => vec![span("  no traffic", DIM)],
        _ => {
            let open = trace.marks.found.iter().filter(|found| !found.is_cleared()).map(|found| &found.finding);
            chrome::counts(open.filter(|finding| !app.muted.hides(finding)), false)
        }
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
