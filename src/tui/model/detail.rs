//! The detail pane: which page it shows, and where in it the user is.

use std::collections::BTreeSet;

use super::tabs::{self, Listed, PEDANTIC};
use super::{App, Tab};
use crate::engine::Finding;
use crate::rulebook;
use crate::tui::keys::Motion;
use crate::tui::page::{Fold, Page, Writer};
use crate::tui::trace::{Key, Row, Trace};

#[derive(Default)]
pub struct Detail {
    pub page: Page,
    pub is_focused: bool,
    pub cursor: usize,
    pub top: usize,
    /// The folds that are not as they start out.
    toggled: BTreeSet<Fold>,
    subject: Option<(Tab, Key)>,
    built_from: Option<Inputs>,
}

/// What a page has to be built again for.
#[derive(PartialEq)]
struct Inputs {
    width: usize,
    /// What the findings, and the notes on them, are told from.
    findings: [u64; 3],
    /// The row that it shows and how many marks that has, or else the trace's version.
    content: Result<(Row, usize), u64>,
}

impl Detail {
    pub fn invalidate(&mut self) {
        self.built_from = None;
    }

    /// Also goes back to where the page opens.
    pub fn reset(&mut self) {
        self.subject = None;
    }

    pub fn shift(&mut self, motion: Motion, height: usize) {
        let lines = match motion {
            Motion::First => isize::MIN,
            Motion::Last => isize::MAX,
            Motion::Lines(lines) => lines,
            Motion::HalfPages(halves) => halves * height.div_ceil(2) as isize,
        };
        if matches!(motion, Motion::HalfPages(_)) {
            self.top = self.top.saturating_add_signed(lines);
        }
        self.cursor = self.cursor.saturating_add_signed(lines);
        self.clamp(height);
    }

    pub fn scroll(&mut self, lines: isize, height: usize) {
        self.top = self.top.saturating_add_signed(lines).min(self.page.lines.len().saturating_sub(height));
        self.cursor = self.cursor.clamp(self.top, self.top + height.saturating_sub(1));
    }

    pub fn toggle_fold(&mut self) {
        let Some(fold) = self.page.lines.get(self.cursor).and_then(|line| line.fold) else { return };
        if !self.toggled.remove(&fold) {
            self.toggled.insert(fold);
        }
        let above = self.page.lines[..self.cursor].iter().rev();
        self.cursor -= above.take_while(|line| line.fold == Some(fold)).count();
        self.invalidate();
    }

    pub fn clamp(&mut self, height: usize) {
        self.cursor = self.cursor.min(self.page.lines.len().saturating_sub(1));
        let highest = (self.cursor + 1).saturating_sub(height);
        self.top = self.top.min(self.page.lines.len().saturating_sub(height)).max(highest).min(self.cursor);
    }

    /// Shows the start of the page if that leaves room for its fault, and else the fault.
    fn open(&mut self, height: usize) {
        let focus = self.page.focus.clone().unwrap_or_default();
        self.cursor = focus.start;
        let above = height.saturating_sub(focus.len()) / 2;
        self.top = if focus.end <= height { 0 } else { focus.start.saturating_sub(above) };
    }
}

impl App<'_> {
    /// The row whose records the detail pane shows.
    pub fn shown_row(&self, trace: &Trace) -> Option<Key> {
        let selected = self.selected(trace)?;
        match self.tab {
            Tab::Timeline | Tab::Stderr => Some(selected),
            Tab::Findings => trace.key(trace.marks.found.get(selected.id as usize)?.first?.row.id),
            Tab::Overview | Tab::Tools | Tab::Rules | Tab::Captures => None,
        }
    }

    /// Brings the page up to date, building it only if it would differ.
    pub fn prepare_detail(&mut self, trace: &Trace) {
        let (width, height) = (usize::from(self.areas.detail.width), usize::from(self.areas.detail.height));
        let subject = self.selected(trace).map(|key| (self.tab, key));
        let row = self.shown_row(trace).and_then(|key| Some((*trace.row(key.id)?, trace.marks.of(key).count())));
        let is_ours = |(row, _): &(Row, usize)| trace.resent(row.launch).is_some() && trace.is_live();
        let (row, report) = (row.filter(|row| !is_ours(row)), &trace.report);
        let findings = match row {
            Some((_, 0)) => [0; 3],
            _ => [trace.marks.changes, report.findings.len() as u64, (report.signs.len() + report.peers.len()) as u64],
        };
        let inputs = Some(Inputs { width, findings, content: row.ok_or(trace.version) });
        let is_new = std::mem::replace(&mut self.detail.subject, subject) != subject;
        if is_new {
            self.detail.toggled.retain(|fold| matches!(fold, Fold::Head(_)));
            self.detail.is_focused &= subject.is_some();
        }
        if is_new || inputs != self.detail.built_from || self.is_awaiting_records(trace) {
            let had_focus = self.detail.page.focus.is_some();
            (self.detail.page, self.detail.built_from) = (self.build_page(trace, width), inputs);
            if is_new || !had_focus && !self.detail.is_focused && self.detail.page.focus.is_some() {
                self.detail.open(height);
            }
        }
        self.detail.clamp(height);
    }

    fn build_page(&self, trace: &Trace, width: usize) -> Page {
        let mut page = Writer::new(trace, width, &self.detail.toggled);
        let Some(selected) = self.selected(trace) else { return page.finish() };
        match self.tab {
            Tab::Overview => page.server(selected.id, self.unmuted(trace)),
            Tab::Timeline | Tab::Stderr => {
                let is_shown = |finding: &Finding| !self.muted.hides(finding);
                page.comparison(selected, &is_shown);
                page.row(selected, &is_shown);
            }
            Tab::Findings if selected == PEDANTIC => page.pedantic(self.in_view(trace)),
            Tab::Findings => page.finding(selected.id as usize, self.shown_row(trace)),
            Tab::Tools => match tabs::listed(selected) {
                Listed::Capabilities => page.capabilities(selected.group),
                Listed::Login => page.login(),
                Listed::Tool(index) => page.tool(selected.group, index),
            },
            Tab::Rules => rulebook::all().nth(selected.id as usize).into_iter().for_each(|rule| page.rule(rule)),
            Tab::Captures => {}
        }
        let mut page = page.finish();
        self.search().filter.words().for_each(|word| page.highlight(word));
        page
    }
}
