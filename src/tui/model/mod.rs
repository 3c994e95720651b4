//! Everything that the user has chosen: the view, the selection, the filter.

mod copy;
mod detail;
mod list;
mod search;
pub mod tabs;
mod update;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use ratatui::layout::Rect;

use super::CaptureList;
use super::trace::{Key, Phase, Shared, Trace};
use crate::engine::Finding;
use crate::rulebook::RuleInfo;
use detail::Detail;
pub use list::{Cursor, Folds, List};
use search::Search;
pub use tabs::Tab;

/// A folded group shows the worst of this many of its marks.
const WEIGHED_MARKS: usize = 256;

/// The rules that the screen keeps quiet about. The report still has them.
#[derive(Default)]
pub struct Muted(BTreeSet<usize>);

impl Muted {
    pub fn has(&self, rule: &RuleInfo) -> bool {
        self.0.contains(&rule.index)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone, Copy)]
pub struct Paused {
    pub newest_row: u32,
    pub at: u64,
}

/// Where things were last drawn, for the mouse and for paging.
#[derive(Default)]
pub struct Areas {
    pub tabs: Vec<Rect>,
    pub list: Rect,
    pub listed: Vec<Key>,
    pub detail: Rect,
}

pub struct App<'a> {
    pub trace: Shared,
    pub capture_list: Option<&'a mut CaptureList>,
    pub tab: Tab,
    pub cursors: [Cursor; Tab::ALL.len()],
    searches: [Search; Tab::ALL.len()],
    pub folds: Folds,
    pub detail: Detail,
    pub paused: Option<Paused>,
    pub muted: Muted,
    pub areas: Areas,
    /// Stays in the footer until the next key.
    pub message: Option<String>,
    pub is_typing: bool,
    pub shows_help: bool,
    /// A pending call's time is on the screen.
    pub is_ticking: bool,
    pub has_quit: bool,
    /// Where going back leads, after a finding led to its messages.
    came_from: Option<Tab>,
    /// For work in the background to say how it went.
    outcomes: (Sender<String>, Receiver<String>),
    savers: Vec<JoinHandle<()>>,
    seen: Seen,
}

/// What had happened when the screen was last drawn.
#[derive(Default, PartialEq)]
struct Seen {
    version: u64,
    notices: usize,
    capture_list: u64,
}

impl<'a> App<'a> {
    pub fn of_trace(trace: Shared) -> App<'a> {
        let mut app = App {
            trace: trace.clone(),
            capture_list: None,
            tab: Tab::Timeline,
            cursors: Default::default(),
            searches: Default::default(),
            folds: Folds::default(),
            detail: Detail::default(),
            paused: None,
            muted: Muted::default(),
            areas: Areas::default(),
            message: None,
            is_typing: false,
            shows_help: false,
            is_ticking: false,
            has_quit: false,
            came_from: None,
            outcomes: mpsc::channel(),
            savers: Vec::new(),
            seen: Seen::default(),
        };
        app.show(trace);
        app
    }

    pub fn of_capture_list(list: &'a mut CaptureList) -> App<'a> {
        let nothing = Shared::new(Trace::new(String::new(), Phase::Ended));
        let mut app = App::of_trace(nothing);
        (app.capture_list, app.tab) = (Some(list), Tab::Captures);
        app
    }

    /// Starts afresh on another trace: at its end if it is live, and else at its start.
    fn show(&mut self, trace: Shared) {
        let locked = trace.lock();
        for tab in Tab::ALL.into_iter().filter(|tab| *tab != Tab::Captures) {
            self.searches[tab as usize] = Search::default();
            self.cursors[tab as usize].at = if tab.lists_rows() && locked.was_live { Key::LAST } else { Key::FIRST };
        }
        drop(locked);
        (self.trace, self.paused, self.came_from) = (trace, None, None);
        (self.folds, self.detail, self.seen) = Default::default();
    }

    fn choose_capture(&mut self, number: u32) {
        let Some(list) = self.capture_list.as_mut().filter(|list| list.current != number) else { return };
        let group = u32::from(list.captures.get(&number).is_some_and(|capture| !capture.is_running));
        if let Some(trace) = list.choose(number) {
            self.cursors[Tab::Captures as usize].at = Key { group, id: number };
            self.show(trace);
        }
    }

    /// Takes in what has happened meanwhile, and says whether the screen has to be drawn again.
    pub fn refresh(&mut self) -> bool {
        let capture_list = self.refresh_capture_list();
        let outcome = self.outcomes.1.try_recv().ok();
        let shared = self.trace.clone();
        let trace = &*shared.lock();
        let was_searching = self.advance_search(trace);
        let seen = Seen { version: trace.version, notices: trace.notices.len(), capture_list };
        let notice = trace.notices.last().filter(|_| seen.notices > self.seen.notices);
        let news = outcome.or(notice.cloned());
        let is_stale =
            news.is_some() || seen != self.seen || was_searching || self.is_ticking || self.is_awaiting_records(trace);
        (self.message, self.seen) = (news.or(self.message.take()), seen);
        is_stale
    }

    fn refresh_capture_list(&mut self) -> u64 {
        let Some(list) = &mut self.capture_list else { return 0 };
        if let Some(new) = list.scan() {
            let (first, is_alone) = (list.order().first().copied(), list.captures.len() == 1);
            let newest = new.last().and_then(|number| list.captures.get(number));
            if list.captures.contains_key(&list.current) {
                let news = newest.map(|capture| format!("{} has started; 6 lists the captures", capture.title));
                self.message = news.filter(|_| self.tab != Tab::Captures).or(self.message.take());
            } else if let Some(first) = first {
                self.choose_capture(first);
                self.tab = if is_alone { Tab::Timeline } else { Tab::Captures };
            }
            self.capture_list.iter_mut().for_each(|list| list.judge_the_first());
        }
        let shown = |list: &&mut CaptureList| {
            if self.tab == Tab::Captures { list.fingerprint() } else { list.captures.len() as u64 }
        };
        self.capture_list.as_ref().map_or(0, shown)
    }

    /// Says whether there was anything to do.
    fn advance_search(&mut self, trace: &Trace) -> bool {
        let has_work = self.search_progress(trace).is_some();
        if has_work {
            let among = if self.tab == Tab::Stderr { &trace.stderr } else { &trace.timeline };
            self.searches[self.tab as usize].advance(trace, among, &self.muted);
        }
        has_work
    }

    pub fn search_progress(&self, trace: &Trace) -> Option<usize> {
        self.search().progress(trace).filter(|_| self.tab.lists_rows())
    }

    pub fn is_searching(&self) -> bool {
        self.search_progress(&self.trace.lock()).is_some()
    }

    /// Records reach the engine a moment before they reach the file.
    fn is_awaiting_records(&self, trace: &Trace) -> bool {
        self.detail.page.lacks_records && trace.phase == Phase::Live
    }

    pub fn search(&self) -> &Search {
        &self.searches[self.tab as usize]
    }

    pub fn cursor(&self) -> Cursor {
        self.cursors[self.tab as usize]
    }

    pub fn selected(&self, trace: &Trace) -> Option<Key> {
        self.cursor().selected(&self.list(trace))
    }

    /// The findings that are not muted.
    pub fn unmuted<'t>(&self, trace: &'t Trace) -> impl Iterator<Item = &'t Finding> + Clone {
        trace.marks.found.iter().map(|found| &found.finding).filter(|finding| !self.muted.has(finding.rule))
    }

    /// The worst finding in the rows from `first` to `last`.
    pub fn worst<'t>(&self, trace: &'t Trace, first: Key, last: Key) -> Option<&'t Finding> {
        let findings = trace.marks.between(first, last).take(WEIGHED_MARKS).map(|(_, finding)| finding);
        findings
            .filter(|finding| !self.muted.has(finding.rule))
            .min_by_key(|finding| std::cmp::Reverse(finding.severity))
    }
}
