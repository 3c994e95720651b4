//! One row's records, each fault marked in place, and then what its findings mean.

use std::collections::{BTreeMap, BTreeSet};

use ratatui::style::Style;

use super::{Fault, Fold, Writer, worst};
use crate::capture::record::{End, EndReason, Event, Frame, FrameKind, Header, Record};
use crate::engine::Finding;
use crate::protocol::Side;
use crate::report::words::counted;
use crate::state::Excerpt;
use crate::syntax::json::Document;
use crate::syntax::text::shorten;
use crate::tui::theme::{self, BOLD, DIM, KEY, PLAIN};
use crate::tui::trace::{Key, Kind, NOTHING, Row, Status};
use crate::tui::wording;

/// The occurrences that are marked in one row.
const SHOWN_FAULTS: usize = 100;
/// Of a header's value, and of text that is not JSON. The rest is left out.
const SHOWN_CHARS: usize = 20_000;
const LAST_STDERR_LINES: usize = 12;
/// Other servers write to the same list.
const SEARCHED_STDERR_LINES: usize = 20_000;

impl<'a> Writer<'a> {
    pub fn row(&mut self, key: Key, is_shown: &dyn Fn(&Finding) -> bool) {
        let trace = self.trace;
        let Some(row) = trace.row(key.id) else { return };
        self.page.title = format!("{} {}", trace.method(row), trace.target(row)).trim().to_owned();
        let mut faults = self.faults(key, is_shown);
        trace.records_of(row).into_iter().for_each(|record| _ = faults.entry(record).or_default());
        if faults.is_empty() {
            self.text(0, trace.gist(row).unwrap_or_default(), PLAIN);
        }
        for (record, faults) in &faults {
            self.record = *record;
            match trace.load(*record) {
                Some(loaded) => self.loaded(row, &loaded, faults),
                None => self.missing(faults),
            }
        }
        self.record = NOTHING;
        if row.kind == Kind::Ending {
            self.last_stderr(key, row.launch);
        }
        let mut explained = BTreeSet::new();
        for fault in faults.values().flatten().filter(|fault| explained.insert(fault.finding.rule.index)) {
            self.meaning(fault.finding);
        }
    }

    /// By record.
    pub(super) fn faults(&self, key: Key, is_shown: &dyn Fn(&Finding) -> bool) -> BTreeMap<u32, Vec<Fault<'a>>> {
        let (marks, mut faults) = (&self.trace.marks, BTreeMap::<u32, Vec<Fault>>::new());
        for (mark, finding) in marks.of(key).filter(|(_, finding)| is_shown(finding)).take(SHOWN_FAULTS) {
            faults.entry(mark.record).or_default().push(Fault { finding, remark: marks.remark(mark) });
        }
        faults
    }

    /// A finding at its first occurrence.
    pub fn finding(&mut self, index: usize, row: Option<Key>) {
        let Some(finding) = self.trace.marks.found.get(index).map(|found| &found.finding) else { return };
        match row {
            Some(row) => self.row(row, &|other| other.index == index),
            None => {
                self.text(0, &finding.message, theme::severity(finding.severity));
                finding
                    .occurrences
                    .iter()
                    .take(1)
                    .for_each(|first| self.excerpt(0, &first.evidence.excerpt, theme::fault(finding.severity)));
                self.meaning(finding);
            }
        }
    }

    fn missing(&mut self, faults: &[Fault]) {
        self.page.lacks_records = true;
        let why = if self.trace.is_live() { "is not in the capture yet" } else { "is no longer in the capture" };
        self.note(&format!("This part {why}."), DIM, faults);
    }

    fn note(&mut self, text: &str, style: Style, faults: &[Fault]) {
        let first = self.page.lines.len();
        self.fold = None;
        self.wrapped(0, 2, [(text, worst(faults).map_or(style, theme::fault))]);
        self.annotate(first, 0, faults);
    }

    fn loaded(&mut self, row: &Row, record: &Record, faults: &[Fault]) {
        let (first, has_failed) = (self.page.lines.len(), row.status.is_error());
        match &record.event {
            Event::Request(request) => {
                self.head(Side::Client, &format!("{} {}", request.method, request.url), &request.headers, faults);
                for added in &request.added_headers {
                    self.note(&format!("mcplint added {}: {}", added.name, added.value), DIM, &[]);
                }
            }
            Event::Response(response) => {
                let reason =
                    http::StatusCode::from_u16(response.status).ok().and_then(|status| status.canonical_reason());
                let line = format!("HTTP {} {}", response.status, reason.unwrap_or_default());
                self.head(Side::Server, line.trim_end(), &response.headers, faults);
            }
            Event::Frame(frame) => {
                if frame.kind != FrameKind::Body {
                    let start = self.trace.launch(row.launch).map_or(0, |launch| launch.start);
                    self.frame_heading(row, start.saturating_add(record.at), frame);
                }
                self.frame(frame, has_failed && self.record == row.answer, faults);
            }
            Event::End(End { reason: EndReason::Complete | EndReason::Unknown, .. })
                if faults.is_empty() && row.kind != Kind::Ending => {}
            Event::End(end) => {
                let is_cause = matches!(row.status, Status::Undelivered | Status::Unanswered);
                self.note(&wording::ending(end, row.status), if is_cause { theme::BAD } else { DIM }, faults);
                self.error = is_cause.then_some(first..self.page.lines.len()).or(self.error.take());
            }
            Event::Gap(gap) => self.note(&wording::gap(gap), theme::WAITING, faults),
            Event::Action(action) => self.note(&wording::action(action), DIM, faults),
            Event::Capture(_) | Event::Tick => {}
        }
        // A refusal is its status, and the body that follows it.
        if let (Status::Http(400..), Event::Response(_) | Event::Frame(Frame { from: Side::Server, .. })) =
            (row.status, &record.event)
        {
            self.error = Some(self.error.take().map_or(first, |error| error.start)..self.page.lines.len());
        }
    }

    fn head(&mut self, from: Side, line: &str, headers: &[Header], faults: &[Fault]) {
        let names =
            |fault: &Fault, header: &Header| fault.header().is_some_and(|name| name.eq_ignore_ascii_case(&header.name));
        let (mut on_headers, on_line): (Vec<Fault>, Vec<Fault>) =
            faults.iter().partition(|fault| headers.iter().any(|header| names(fault, header)));
        let is_folded = faults.is_empty() && self.is_folded(Fold::Head(from), true);
        self.gap();
        self.fold = Some(Fold::Head(from));
        let first = self.page.lines.len();
        let count =
            if is_folded { format!("  ▸ {}", counted(headers.len() as u64, "header")) } else { String::new() };
        let arrow = theme::arrow(from);
        self.wrapped(
            0,
            2,
            [
                (&*arrow.content, arrow.style),
                (&shorten(line, SHOWN_CHARS), worst(&on_line).map_or(BOLD, theme::fault)),
                (&count, DIM),
            ],
        );
        self.annotate(first, 2, &on_line);
        for header in headers.iter().filter(|_| !is_folded) {
            let own: Vec<Fault> = on_headers.extract_if(.., |fault| names(fault, header)).collect();
            let first = self.page.lines.len();
            let value = (&*shorten(&header.value, SHOWN_CHARS), worst(&own).map_or(PLAIN, theme::fault));
            self.wrapped(2, 2, [(&*header.name, KEY), (": ", PLAIN), value]);
            self.annotate(first, 2, &own);
        }
        self.fold = None;
    }

    fn frame_heading(&mut self, row: &Row, at: u64, frame: &Frame) {
        let what = match frame.kind {
            FrameKind::Event => "event".to_owned(),
            FrameKind::Stderr => "stderr".to_owned(),
            FrameKind::Line | FrameKind::Body => frame.from.to_string(),
        };
        let after =
            if at > row.began { format!(", after {}", wording::duration(at - row.began)) } else { String::new() };
        let facts = format!("  {}{after}", wording::size(frame.text.len() as u64));
        let arrow = theme::arrow(frame.from);
        self.gap();
        self.wrapped(0, 2, [(&*arrow.content, arrow.style), (&what, BOLD), (&facts, DIM)]);
    }

    fn frame(&mut self, frame: &Frame, is_error: bool, faults: &[Fault]) {
        let text = wording::frame_text(frame);
        let document = Document::parse(wording::message_text(frame)).ok().filter(|_| frame.kind != FrameKind::Stderr);
        let is_in_json = |fault: &Fault| {
            let marked = fault.remark.and_then(|remark| remark.excerpt.text.get(remark.excerpt.marked.clone()));
            !fault.pointer().is_empty()
                || marked.is_none_or(|marked| marked.is_empty() || marked.starts_with(['{', '[']))
        };
        let (in_json, in_text): (Vec<Fault>, Vec<Fault>) =
            faults.iter().partition(|fault| document.is_some() && is_in_json(fault));
        let first = self.page.lines.len();
        match &document {
            Some(_) if frame.kind != FrameKind::Event => {}
            Some(_) => self.raw_lines(text.lines().filter(|line| !line.starts_with("data:")), DIM),
            None => self.raw_lines(shorten(&text, SHOWN_CHARS).lines(), worst(&in_text).map_or(PLAIN, |_| BOLD)),
        }
        self.annotate_text(first, &text, &in_text);
        if let Some(root) = document.as_ref().map(Document::root) {
            let error = root.get("error").or(root.path(&["result", "content"])).or(root.get("result"));
            self.error_start = error.filter(|_| is_error).map(|error| error.span().start);
            self.json(root, &in_json);
        }
        if frame.partial {
            self.note("The stream stopped here.", theme::WAITING, &[]);
        }
    }

    fn raw_lines<'t>(&mut self, lines: impl Iterator<Item = &'t str>, style: Style) {
        for line in lines.filter(|line| !line.is_empty()).take(super::MAX_UNFOLDED_LINES) {
            self.text(0, &shorten(line, SHOWN_CHARS), style);
        }
    }

    /// Shows which part of `text` is meant, where that is not all of it.
    fn annotate_text(&mut self, first: usize, text: &str, faults: &[Fault]) {
        for fault in faults {
            let is_part = |excerpt: &&Excerpt| excerpt.text.get(excerpt.marked.clone()) != Some(text.trim_end());
            let excerpt =
                fault.remark.map(|remark| &remark.excerpt).filter(is_part).filter(|excerpt| !excerpt.text.is_empty());
            let first = if excerpt.is_some() { self.page.lines.len() } else { first };
            excerpt.into_iter().for_each(|excerpt| self.excerpt(0, excerpt, theme::fault(fault.finding.severity)));
            self.annotate(first, 0, &[*fault]);
        }
    }

    /// Why a server ended is usually in what it wrote last.
    pub(super) fn last_stderr(&mut self, ending: Key, launch: u32) {
        let trace = self.trace;
        let earlier =
            trace.stderr.range(..ending).rev().take(SEARCHED_STDERR_LINES).filter_map(|key| trace.row(key.id));
        let lines: Vec<&Row> = earlier.filter(|row| row.launch == launch).take(LAST_STDERR_LINES).collect();
        if !lines.is_empty() {
            self.heading("Last on stderr");
        }
        lines.iter().rev().for_each(|row| self.text(0, trace.gist(row).unwrap_or_default(), PLAIN));
    }
}
