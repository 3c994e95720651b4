//! Everything that the user has chosen: the view, the selection, the filter.

mod copy;
mod detail;
mod list;
mod resend;
mod search;
pub mod tabs;
mod update;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use ratatui::layout::Rect;

use super::CaptureList;
use super::keys::Mode;
use super::resend::{ResendOptions, Sender as CallSender};
use super::trace::{Found, Inlet, Key, NOTHING, Shared, Trace};
use crate::engine::Finding;
use crate::rulebook::RuleInfo;
use detail::Detail;
pub use list::{Cursor, Folds, List};
use resend::Resends;
use search::Search;
pub use tabs::Tab;

/// A folded group shows the worst of this many of its marks.
const WEIGHED_MARKS: usize = 256;

/// The findings that the screen keeps quiet about. The report still has them.
#[derive(Default)]
pub struct Muted {
    rules: BTreeSet<usize>,
    pub shows_pedantic: bool,
}

impl Muted {
    pub fn has(&self, rule: &RuleInfo) -> bool {
        self.rules.contains(&rule.index)
    }

    pub fn hides(&self, finding: &Finding) -> bool {
        self.has(finding.rule) || finding.is_pedantic && !self.shows_pedantic
    }

    pub fn len(&self) -> usize {
        self.rules.len()
    }
}

#[derive(Clone, Copy)]
pub struct Paused {
    pub newest_row: u32,
    pub at: u64,
}

/// What there was when the user cleared the view.
#[derive(Clone, Copy, Default)]
pub struct Cleared {
    pub rows: u32,
    pub version: u64,
}

/// What an action needs the terminal for.
pub enum Effect {
    Copy(String),
    Edit(String),
    Suspend,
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
    inlet: Inlet,
    pub capture_list: Option<&'a mut CaptureList>,
    pub tab: Tab,
    pub cursors: [Cursor; Tab::ALL.len()],
    searches: [Search; Tab::ALL.len()],
    pub folds: Folds,
    pub detail: Detail,
    pub paused: Option<Paused>,
    pub muted: Muted,
    pub cleared: Cleared,
    /// It comes before `sender`, whose folder has to outlive a call.
    pub resends: Resends,
    pub sender: CallSender,
    pub areas: Areas,
    /// Stays in the footer until the next key.
    pub message: Option<String>,
    pub is_typing: bool,
    pub shows_help: bool,
    /// A pending call's time is on the screen.
    pub is_ticking: bool,
    pub has_quit: bool,
    /// Where going back leads, after a finding or a server led to its messages.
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
    pub fn new(trace: Shared, inlet: Inlet, options: ResendOptions) -> App<'a> {
        let mut app = App {
            trace: trace.clone(),
            inlet,
            capture_list: None,
            tab: Tab::Timeline,
            cursors: Default::default(),
            searches: Default::default(),
            folds: Folds::default(),
            detail: Detail::default(),
            paused: None,
            muted: Muted::default(),
            cleared: Cleared::default(),
            resends: Resends::default(),
            sender: CallSender::new(options),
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

    pub fn of_capture_list(list: &'a mut CaptureList, options: ResendOptions) -> App<'a> {
        let all = list.choose(NOTHING);
        let mut app = App::new(all.trace.clone(), all.inlet.clone(), options);
        (app.capture_list, app.tab) = (Some(list), Tab::Overview);
        app
    }

    pub fn mode(&self) -> Mode {
        match self.resends.question {
            Some(_) => Mode::Asking,
            None if self.is_typing => Mode::Typing,
            None => Mode::Browsing,
        }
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
        (self.folds, self.detail, self.seen, self.cleared) = Default::default();
    }

    fn choose_capture(&mut self, number: u32) {
        let Some(list) = self.capture_list.as_mut().filter(|list| list.current != number) else { return };
        let group = u32::from(list.captures.get(&number).is_some_and(|capture| !capture.is_running));
        let chosen = list.choose(number);
        let trace = chosen.trace.clone();
        self.inlet = chosen.inlet.clone();
        if number != NOTHING {
            self.cursors[Tab::Captures as usize].at = Key { group, id: number };
            self.tab = if self.tab == Tab::Overview { Tab::Timeline } else { self.tab };
        }
        self.resends.is_elsewhere = true;
        self.show(trace);
    }

    /// Takes in what has happened meanwhile, and says whether the screen has to be drawn again.
    pub fn refresh(&mut self) -> bool {
        let capture_list = self.refresh_capture_list();
        let outcome = self.outcomes.1.try_recv().ok();
        let shared = self.trace.clone();
        let trace = &*shared.lock();
        let has_worked = self.advance_search(trace) | self.refresh_resend(trace);
        let seen = Seen { version: trace.version, notices: trace.notices.len(), capture_list };
        let notice = trace.notices.last().filter(|_| seen.notices > self.seen.notices);
        let news = outcome.or(notice.cloned());
        let is_stale =
            news.is_some() || seen != self.seen || has_worked || self.is_ticking || self.is_awaiting_records(trace);
        (self.message, self.seen) = (news.or(self.message.take()), seen);
        is_stale
    }

    fn refresh_capture_list(&mut self) -> u64 {
        let Some(list) = &mut self.capture_list else { return 0 };
        if let Some(new) = list.scan() {
            let newest = new.last().and_then(|number| list.captures.get(number)).filter(|_| list.current != NOTHING);
            let news = newest.map(|capture| format!("{} has started; 0 shows all servers", capture.title));
            self.message = news.filter(|_| self.tab != Tab::Captures).or(self.message.take());
        }
        if self.tab == Tab::Captures {
            list.judge_the_first();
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
        self.detail.page.lacks_records && trace.is_live()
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

    /// The findings that have occurred since the view was cleared.
    pub fn in_view<'t>(&self, trace: &'t Trace) -> impl Iterator<Item = &'t Found> + Clone {
        trace.marks.found.iter().filter(|found| found.last.version > self.cleared.version && !found.is_withdrawn)
    }

    /// Those of them that are neither muted nor folded away.
    pub fn unmuted<'t>(&self, trace: &'t Trace) -> impl Iterator<Item = &'t Found> + Clone {
        self.in_view(trace).filter(|found| !self.muted.hides(&found.finding))
    }

    /// Those of them that have not cleared.
    pub fn open_findings<'t>(&self, trace: &'t Trace) -> impl Iterator<Item = &'t Found> + Clone {
        self.unmuted(trace).filter(|found| !found.is_cleared())
    }

    /// The worst finding in the rows from `first` to `last`. Any that is open is worse than one that has cleared.
    pub fn worst<'t>(&self, trace: &'t Trace, first: Key, last: Key) -> Option<&'t Finding> {
        let findings = trace.marks.between(first, last).take(WEIGHED_MARKS).map(|(_, finding)| finding);
        findings
            .filter(|finding| !self.muted.hides(finding))
            .min_by_key(|finding| (trace.marks.is_cleared(finding), std::cmp::Reverse(finding.severity)))
    }
}
