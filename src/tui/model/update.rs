//! What each action does to the model.

use ratatui::layout::Position;

use super::search::Search;
use super::tabs::PEDANTIC;
use super::{App, Cleared, Effect, Paused, Tab};
use crate::engine::Finding;
use crate::rulebook::{self, RuleInfo};
use crate::tui::keys::{Action, Edit, Motion};
use crate::tui::trace::{Key, Mark, NOTHING, Trace};

impl App<'_> {
    pub fn update(&mut self, action: Action) -> Option<Effect> {
        match action {
            Action::Redraw => return None,
            Action::Suspend => return Some(Effect::Suspend),
            Action::Answer(_) | Action::Interrupt => {}
            _ if self.resends.question.is_some() => return None,
            _ => {}
        }
        self.message = None;
        if let Action::Answer(answer) = action {
            return self.answer(answer);
        }
        if std::mem::take(&mut self.shows_help) {
            self.has_quit = action == Action::Interrupt;
            return None;
        }
        let shared = self.trace.clone();
        let trace = shared.lock();
        // Keys can come faster than frames, and each acts on the page that it would have seen.
        if self.detail.is_focused {
            self.prepare_detail(&trace);
        }
        match action {
            Action::Copy => return self.copy_message(&trace).map(Effect::Copy),
            Action::Curl => return self.copy_curl(&trace).map(Effect::Copy),
            Action::Resend(how) => return self.send_again(how, &trace),
            _ => self.resends.awaited = None,
        }
        let capture = self.act(action, &trace);
        drop(trace);
        capture
            .or((self.tab == Tab::Overview).then_some(NOTHING))
            .into_iter()
            .for_each(|number| self.choose_capture(number));
        None
    }

    /// Returns the capture to turn to, if the action picks one.
    fn act(&mut self, action: Action, trace: &Trace) -> Option<u32> {
        match action {
            Action::Quit | Action::Interrupt => self.has_quit = true,
            Action::Help => self.shows_help = true,
            Action::Tab(number) => self.switch_to(*self.tabs().iter().find(|tab| **tab as usize == number)?),
            Action::CycleTab(by) => self.switch_to(*cycled(self.tabs(), &self.tab, by)?),
            Action::CycleCapture(by) => {
                let list = self.capture_list.as_ref()?;
                return cycled(&[vec![NOTHING], list.order()].concat(), &list.current, by).copied();
            }
            Action::Move(motion) if self.detail.is_focused => {
                self.detail.shift(motion, self.areas.detail.height.into())
            }
            Action::Move(motion) => self.move_in_list(motion, trace),
            Action::Enter | Action::Fold if self.detail.is_focused => self.detail.toggle_fold(),
            Action::Enter | Action::Right if self.tab == Tab::Captures => return self.open_capture(trace),
            Action::Enter | Action::Fold if self.tab == Tab::Findings && self.selected(trace) == Some(PEDANTIC) => {
                self.select(PEDANTIC);
                self.show_pedantic(!self.muted.shows_pedantic, trace);
            }
            Action::Enter if self.tab == Tab::Overview => self.list_server(trace),
            Action::Enter if self.tab == Tab::Findings => self.list_occurrences(trace),
            Action::Enter | Action::Right => self.focus_detail(trace),
            Action::Left | Action::Escape if self.detail.is_focused => self.detail.is_focused = false,
            Action::Escape if self.resends.sending.is_some() => {
                self.resends.sending.iter().for_each(|call| call.stop())
            }
            Action::Left if self.came_from.is_none() => {}
            Action::Left | Action::Escape => self.go_back(trace),
            Action::Fold => self.fold_group(trace),
            Action::NextFinding { forward } => self.next_finding(forward, trace),
            Action::Filter(edit) => self.edit_filter(edit, trace),
            Action::Follow => self.toggle_follow(trace),
            Action::Pause => {
                let now = Paused { newest_row: trace.rows().end.saturating_sub(1), at: trace.now() };
                self.paused = self.paused.is_none().then_some(now);
            }
            Action::Mute => self.toggle_mute(trace),
            Action::Save => self.save_conversation(trace),
            Action::ClearView => {
                self.cleared = Cleared { rows: trace.rows().end, version: trace.version };
                (self.detail.is_focused, self.paused) = (false, None);
                [Tab::Timeline, Tab::Stderr].into_iter().for_each(|tab| self.cursors[tab as usize].at = Key::LAST);
                self.say("Cleared the view; X brings it back. The report keeps everything.");
            }
            Action::RestoreView => self.cleared = Cleared::default(),
            Action::Click(at) => return self.click(at, trace),
            Action::Wheel(at, lines) if self.areas.detail.contains(at) => {
                self.detail.scroll(lines, self.areas.detail.height.into())
            }
            Action::Wheel(_, lines) => self.move_in_list(Motion::Lines(lines), trace),
            Action::Redraw | Action::Suspend | Action::Copy | Action::Curl | Action::Resend(_) | Action::Answer(_) => {}
        }
        None
    }

    fn switch_to(&mut self, tab: Tab) {
        (self.tab, self.detail.is_focused, self.is_typing) = (tab, false, false);
    }

    fn select(&mut self, key: Key) {
        self.cursors[self.tab as usize].at = key;
        if self.tab == Tab::Timeline && key.is_nested() {
            self.folds.0.insert(key.group, false);
        }
    }

    fn move_in_list(&mut self, motion: Motion, trace: &Trace) {
        let moved = self.cursor().moved(&self.list(trace), motion, self.areas.list.height.into());
        self.select(moved.at);
    }

    /// Stops following, so that the page stays while it is read.
    fn focus_detail(&mut self, trace: &Trace) {
        let Some(selected) = self.selected(trace).filter(|_| self.tab != Tab::Captures) else { return };
        self.select(selected);
        self.detail.is_focused = true;
    }

    fn open_capture(&mut self, trace: &Trace) -> Option<u32> {
        let number = self.selected(trace)?.id;
        self.switch_to(Tab::Timeline);
        Some(number)
    }

    fn list_occurrences(&mut self, trace: &Trace) {
        let Some(found) = self.selected(trace).and_then(|key| trace.marks.found.get(key.id as usize)) else { return };
        let Some(first) = self.shown_row(trace) else { return self.focus_detail(trace) };
        self.muted.rules.remove(&found.finding.rule.index);
        self.muted.shows_pedantic |= found.finding.is_pedantic;
        self.cleared.rows = self.cleared.rows.min(first.group);
        self.switch_to(tab_of(first, trace));
        let query = format!(
            "rule:{} side:{} {}",
            found.finding.rule.name,
            found.finding.side,
            server_term(found.server, trace)
        );
        self.set_query(query.trim_end(), trace);
        self.select(first);
        (self.came_from, self.paused) = (Some(Tab::Findings), None);
    }

    fn list_server(&mut self, trace: &Trace) {
        let Some(server) = self.selected(trace) else { return };
        self.switch_to(Tab::Timeline);
        self.set_query(&server_term(server.id, trace), trace);
        self.select(Key::LAST);
        self.came_from = Some(Tab::Overview);
    }

    /// Selects a row of the timeline, whatever kept it out of sight.
    pub(super) fn show_row(&mut self, key: Key, trace: &Trace) {
        self.switch_to(Tab::Timeline);
        if !self.search().query.is_empty() {
            self.set_query("", trace);
        }
        self.select(key);
        (self.came_from, self.paused) = (None, None);
    }

    fn go_back(&mut self, trace: &Trace) {
        // The selected row stays so once the rows around it are back.
        if let Some(selected) = self.selected(trace).filter(|_| !self.cursor().follows()) {
            self.select(selected);
        }
        self.set_query("", trace);
        if let Some(tab) = self.came_from.take().filter(|_| self.tab.lists_rows()) {
            self.switch_to(tab);
        }
    }

    fn fold_group(&mut self, trace: &Trace) {
        let is_group = |key: &Key| self.tab == Tab::Timeline && trace.row(key.group).is_some_and(|row| row.nested > 0);
        let Some(Key { group, .. }) = self.selected(trace).filter(is_group) else { return };
        self.folds.0.insert(group, !self.folds.hide(group, trace));
        self.select(Key { group, id: group });
    }

    fn next_finding(&mut self, forward: bool, trace: &Trace) {
        if self.tab == Tab::Findings {
            return self.move_in_list(Motion::Lines(if forward { 1 } else { -1 }), trace);
        }
        if !self.tab.lists_rows() {
            self.switch_to(Tab::Timeline);
        }
        let search = self.search();
        let is_wanted = |(mark, finding): &(Mark, &Finding)| {
            let is_listed = match search.filter.is_empty() {
                true => !trace.marks.is_cleared(finding),
                false => search.found.contains(&mark.row),
            };
            is_listed && !self.muted.hides(finding) && mark.row.group >= self.cleared.rows
        };
        let from = self.selected(trace).unwrap_or(Key::FIRST);
        let around = trace.marks.between(Key::FIRST, Key::LAST);
        let next = match forward {
            true => trace.marks.after(from).chain(around).find(is_wanted),
            false => trace.marks.before(from).chain(around.rev()).find(is_wanted),
        };
        let Some((mark, _)) = next else { return self.say("There are no findings here.") };
        self.paused.take_if(|paused| mark.row.id > paused.newest_row);
        self.tab = tab_of(mark.row, trace);
        self.select(mark.row);
        self.detail.reset();
    }

    fn edit_filter(&mut self, edit: Edit, trace: &Trace) {
        self.is_typing = !matches!(edit, Edit::Accept | Edit::Cancel);
        (self.detail.is_focused, self.came_from) = (false, None);
        let mut query = self.search().query.clone();
        match edit {
            Edit::Begin | Edit::Accept => return,
            Edit::Insert(text) => query.push_str(&text),
            Edit::Erase => drop(query.pop()),
            Edit::Clear | Edit::Cancel => query.clear(),
        }
        self.set_query(&query, trace);
        if !query.is_empty() && !self.cursor().follows() {
            self.select(Key::FIRST);
        }
    }

    fn set_query(&mut self, query: &str, trace: &Trace) {
        self.searches[self.tab as usize] = Search::new(query, trace);
        self.advance_search(trace);
        self.detail.reset();
    }

    fn toggle_follow(&mut self, trace: &Trace) {
        if !self.tab.lists_rows() {
            return;
        }
        let here = self.selected(trace).unwrap_or(Key::FIRST);
        self.select(if self.cursor().follows() { here } else { Key::LAST });
        self.detail.is_focused = false;
    }

    fn current_rule(&self, trace: &Trace) -> Option<&'static RuleInfo> {
        let selected = self.selected(trace)?;
        match self.tab {
            Tab::Timeline | Tab::Stderr => self.worst(trace, selected, selected).map(|finding| finding.rule),
            Tab::Findings => trace.marks.found.get(selected.id as usize).map(|found| found.finding.rule),
            Tab::Rules => rulebook::all().nth(selected.id as usize),
            Tab::Overview | Tab::Tools | Tab::Captures => None,
        }
    }

    fn toggle_mute(&mut self, trace: &Trace) {
        let Some(rule) = self.current_rule(trace) else { return self.say("Select a finding or a rule to mute it.") };
        if self.muted.rules.remove(&rule.index) {
            self.say(&format!("Unmuted {}.", rule.name));
        } else {
            self.muted.rules.insert(rule.index);
            self.say(&format!("Muted {}; m under Findings undoes it. The report keeps it.", rule.name));
        }
        self.search_again(trace);
    }

    fn show_pedantic(&mut self, shows: bool, trace: &Trace) {
        self.muted.shows_pedantic = shows;
        self.search_again(trace);
    }

    fn search_again(&mut self, trace: &Trace) {
        for search in &mut self.searches {
            *search = Search::new(&search.query, trace);
        }
        self.detail.invalidate();
    }

    /// A click selects, and a click on what is selected opens or folds it.
    fn click(&mut self, at: Position, trace: &Trace) -> Option<u32> {
        if let Some(tab) = self.areas.tabs.iter().position(|area| area.contains(at)) {
            return self.act(Action::Tab(*self.tabs().get(tab)? as usize), trace);
        }
        if self.areas.detail.contains(at) {
            self.focus_detail(trace);
            self.detail.cursor = self.detail.top + usize::from(at.y - self.areas.detail.y);
            self.detail.toggle_fold();
        } else if self.areas.list.contains(at) {
            let key = *self.areas.listed.get(usize::from(at.y - self.areas.list.y))?;
            if !std::mem::take(&mut self.detail.is_focused) && self.selected(trace) == Some(key) {
                return self.act(Action::Enter, trace);
            }
            self.select(key);
        }
        None
    }

    pub(super) fn say(&mut self, message: &str) {
        self.message = Some(message.to_owned());
    }
}

/// The filter for one server of several. A filter cannot hold a quote, and part of a name is enough.
fn server_term(server: u32, trace: &Trace) -> String {
    match trace.server_name(server).split('"').next().unwrap_or_default() {
        name if name.is_empty() || !trace.has_several_servers() => String::new(),
        name if name.contains(char::is_whitespace) => format!("server:\"{name}\""),
        name => format!("server:{name}"),
    }
}

fn tab_of(row: Key, trace: &Trace) -> Tab {
    if trace.stderr.contains(&row) { Tab::Stderr } else { Tab::Timeline }
}

/// The item `by` places from `current`, going round.
fn cycled<'a, T: PartialEq>(items: &'a [T], current: &T, by: isize) -> Option<&'a T> {
    let at = items.iter().position(|item| item == current)?;
    items.get((at as isize + by).rem_euclid(items.len() as isize) as usize)
}
