//! One small function for each part of the screen.

mod banner;
mod chrome;
mod empty;
mod help;
mod items;
mod line;
mod outcomes;
mod overview;
mod question;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType};

use super::model::{App, Tab};
use super::theme::{self, ACCENT, BOLD, DIM, SELECTED};
use super::trace::Trace;

/// From this width the detail is beside the list rather than under it.
const WIDE: u16 = 120;

pub fn screen(frame: &mut Frame, app: &mut App) {
    // Drawing a capture's line takes its lock, and one of them is the trace at hand.
    let captures = items::captures(app);
    let shared = app.trace.clone();
    let trace = &*shared.lock();
    let (standings, newest) = (outcomes::lines(app, trace, frame.area()), banner::lines(app, trace, frame.area()));
    let rows = [
        Constraint::Length(1),
        Constraint::Length(standings.len() as u16),
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(newest.len() as u16),
        Constraint::Length(1),
    ];
    let [title, servers, peers, tabs, body, banner, footer] = Layout::vertical(rows).areas(frame.area());
    chrome::title(frame, title, app, trace);
    frame.render_widget(Text::from(standings), servers);
    frame.render_widget(Text::from(newest), banner);
    chrome::peers(frame, peers, app, trace);
    app.areas.tabs = chrome::tabs(frame, tabs, app, trace);
    (app.areas.list, app.areas.detail, app.is_ticking) = Default::default();
    if app.selected(trace).is_none() {
        app.prepare_detail(trace);
        empty::draw(frame, body, app, trace);
    } else {
        let (list_area, detail_area) = split(body, app, trace);
        list_area.into_iter().for_each(|area| list(frame, area, app, trace, &captures));
        detail_area.into_iter().for_each(|area| detail(frame, area, app, trace));
    }
    chrome::footer(frame, footer, app, trace);
    if app.shows_help {
        help::draw(frame);
    }
    if let Some(asked) = &mut app.resends.question {
        asked.is_seen = question::draw(frame, &asked.draft, &app.sender.options, trace);
    }
}

/// Where the list and the detail go. On a narrow screen, the detail takes all of it when opened.
fn split(body: Rect, app: &App, trace: &Trace) -> (Option<Rect>, Option<Rect>) {
    let [list, detail] = match (app.tab, app.detail.is_focused) {
        (Tab::Captures, _) | (Tab::Stderr, false) => return (Some(body), None),
        (Tab::Stderr, true) => return (None, Some(body)),
        (tab, _) if body.width >= WIDE && tab != Tab::Overview => {
            Layout::horizontal([Constraint::Fill(1); 2]).areas(body)
        }
        (_, true) => return (None, Some(body)),
        (Tab::Timeline, false) => Layout::vertical([Constraint::Fill(11), Constraint::Fill(9)]).areas(body),
        (_, false) => {
            let most = if app.tab == Tab::Overview { body.height * 3 / 4 } else { body.height / 2 };
            let needed = app.list(trace).count().min(usize::from(most).saturating_sub(3)) as u16 + 3;
            Layout::vertical([Constraint::Length(needed), Constraint::Fill(1)]).areas(body)
        }
    };
    (Some(list), Some(detail))
}

fn pane(title: &str, is_focused: bool) -> Block<'static> {
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(if is_focused { theme::KEY } else { DIM });
    let style = if is_focused { ACCENT } else { BOLD }.remove_modifier(Modifier::DIM);
    if title.is_empty() { block } else { block.title(Line::styled(format!(" {title} "), style)) }
}

fn list(frame: &mut Frame, area: Rect, app: &mut App, trace: &Trace, captures: &items::Captures) {
    let block = pane(&items::title(app, trace), !app.detail.is_focused);
    let [columns, inner] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(block.inner(area));
    let width = usize::from(inner.width);
    let (list, mut cursor) = (app.list(trace), app.cursor());
    let (keys, selected) = (cursor.window(&list, inner.height.into()), cursor.selected(&list));
    let above = keys.first().and_then(|key| list.before(*key)).is_some();
    let below = keys.last().and_then(|key| list.after(*key)).is_some();
    frame.render_widget(block.title_bottom(more(above, below)), area);
    frame.render_widget(items::columns(app.tab, trace, width).style(DIM), columns);
    for (key, place) in keys.iter().zip(inner.rows()) {
        frame.render_widget(items::item(*key, app, trace, captures, width), place);
        if Some(*key) == selected {
            highlight(frame, place);
        }
    }
    app.is_ticking = app.tab == Tab::Timeline && keys.iter().any(|key| items::ticks(*key, app, trace));
    (app.cursors[app.tab as usize], app.areas.list, app.areas.listed) = (cursor, inner, keys);
}

fn detail(frame: &mut Frame, area: Rect, app: &mut App, trace: &Trace) {
    let inner = Block::bordered().inner(area);
    app.areas.detail = inner;
    app.prepare_detail(trace);
    let detail = &app.detail;
    let below = detail.top + usize::from(inner.height) < detail.page.lines.len();
    frame.render_widget(pane(&detail.page.title, detail.is_focused).title_bottom(more(detail.top > 0, below)), area);
    for ((at, line), place) in detail.page.lines.iter().enumerate().skip(detail.top).zip(inner.rows()) {
        frame.render_widget(
            Line::from_iter([theme::mark(line.mark)].into_iter().chain(line.spans.iter().cloned())),
            place,
        );
        if detail.is_focused && at == detail.cursor {
            highlight(frame, place);
        }
    }
}

fn more(above: bool, below: bool) -> Line<'static> {
    let text = match (above, below) {
        (true, true) => " ↑↓ more ",
        (true, false) => " ↑ more ",
        (false, true) => " ↓ more ",
        (false, false) => "",
    };
    Line::raw(text).right_aligned()
}

/// An even bar, but for the mark, which keeps its colour.
fn highlight(frame: &mut Frame, line: Rect) {
    let [_, rest] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(line);
    frame.buffer_mut().set_style(rest, SELECTED.fg(Color::Reset).remove_modifier(Modifier::DIM));
}
