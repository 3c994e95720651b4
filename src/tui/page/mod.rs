//! The text of the detail pane, laid out for its width.

mod comparison;
mod json;
mod login;
mod negotiated;
mod row;
mod rule;
mod server;

use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::theme::{self, BOLD, DIM, PLAIN};
use super::trace::{NOTHING, Remark, Trace};
use crate::engine::{Finding, Severity};
use crate::protocol::Side;
use crate::report::prose;
use crate::state::Excerpt;
use crate::syntax::text::{printable, shorten};

/// Past this many lines, JSON starts out folded and long lists and texts are cut short.
const MAX_UNFOLDED_LINES: usize = 1500;
/// A part of a line moves to the next one rather than break within this many columns.
const UNBROKEN: usize = 16;
/// The columns for a finding's mark.
const GUTTER: usize = 2;

/// Something that can be folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fold {
    /// The headers of every request, or of every response.
    Head(Side),
    /// A JSON value, by its record and where it starts.
    Value(u32, usize),
}

pub struct PageLine {
    pub mark: Option<Severity>,
    pub spans: Vec<Span<'static>>,
    pub fold: Option<Fold>,
    pub record: u32,
}

#[derive(Default)]
pub struct Page {
    pub title: String,
    pub lines: Vec<PageLine>,
    /// The lines to open at: the first fault or else the error, or the first match of a search.
    pub focus: Option<Range<usize>>,
    pub lacks_records: bool,
}

impl Page {
    /// `word` is in lower case.
    pub fn highlight(&mut self, word: &str) {
        let mut first = None;
        for (at, line) in self.lines.iter_mut().enumerate() {
            let split = |span: Span<'static>| {
                let Some(start) = span.content.to_ascii_lowercase().find(word) else { return vec![span] };
                first.get_or_insert(at);
                let part = |range: Range<usize>, style| Span::styled(span.content[range].to_owned(), style);
                let (end, lit) = (start + word.len(), span.style.add_modifier(Modifier::REVERSED));
                vec![part(0..start, span.style), part(start..end, lit), part(end..span.content.len(), span.style)]
            };
            line.spans = std::mem::take(&mut line.spans).into_iter().flat_map(split).collect();
        }
        self.focus = first.map(|at| at..at + 1).or(self.focus.take());
    }
}

/// An occurrence of a finding, to be shown where it is.
#[derive(Clone, Copy)]
struct Fault<'a> {
    finding: &'a Finding,
    remark: Option<&'a Remark>,
}

impl<'a> Fault<'a> {
    fn pointer(self) -> &'a str {
        self.remark.map_or("", |remark| &remark.pointer)
    }

    fn header(self) -> Option<&'a str> {
        self.remark?.header.as_deref()
    }
}

fn worst(faults: &[Fault]) -> Option<Severity> {
    faults.iter().map(|fault| fault.finding.severity).max()
}

pub struct Writer<'a> {
    page: Page,
    trace: &'a Trace,
    width: usize,
    toggled: &'a BTreeSet<Fold>,
    /// What the lines being written belong to.
    record: u32,
    fold: Option<Fold>,
    /// The lines that say why a call failed, and where their value starts in the JSON that is being written.
    error: Option<Range<usize>>,
    error_start: Option<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(trace: &'a Trace, width: usize, toggled: &'a BTreeSet<Fold>) -> Writer<'a> {
        let width = width.saturating_sub(GUTTER).max(16);
        Writer {
            page: Page::default(),
            trace,
            width,
            toggled,
            record: NOTHING,
            fold: None,
            error: None,
            error_start: None,
        }
    }

    pub fn finish(self) -> Page {
        Page { focus: self.page.focus.or(self.error), ..self.page }
    }

    fn has_room(&self) -> bool {
        self.page.lines.len() < MAX_UNFOLDED_LINES
    }

    fn is_folded(&self, fold: Fold, at_first: bool) -> bool {
        at_first != self.toggled.contains(&fold)
    }

    /// Writes one line, escaped, and wrapped to `hanging` columns further in.
    fn wrapped<T: AsRef<str>>(&mut self, indent: usize, hanging: usize, parts: impl IntoIterator<Item = (T, Style)>) {
        let indent = indent.min(self.width / 2);
        let (mut column, rest) = (indent, indent + hanging);
        self.begin_line(indent);
        for (text, style) in parts {
            let text = printable(text.as_ref());
            if column > rest && column + text.width().min(UNBROKEN) > self.width {
                column = self.begin_line(rest);
            }
            for (at, piece) in
                prose::wrap(&text, self.width.saturating_sub(column), self.width.saturating_sub(rest)).enumerate()
            {
                column = if at > 0 { self.begin_line(rest) } else { column } + piece.width();
                self.page
                    .lines
                    .last_mut()
                    .into_iter()
                    .for_each(|line| line.spans.push(Span::styled(piece.to_owned(), style)));
            }
        }
    }

    fn begin_line(&mut self, indent: usize) -> usize {
        let spans = vec![Span::raw(" ".repeat(indent))];
        self.page.lines.push(PageLine { mark: None, spans, fold: self.fold, record: self.record });
        indent
    }

    fn text(&mut self, indent: usize, text: &str, style: Style) {
        self.wrapped(indent, 0, [(text, style)]);
    }

    fn field(&mut self, name: &str, value: &str, style: Style) {
        self.wrapped(0, 11, [(&*format!("{name:<11}"), DIM), (value, style)]);
    }

    /// A blank line, unless it would be the first.
    fn gap(&mut self) {
        self.fold = None;
        if !self.page.lines.is_empty() {
            self.begin_line(0);
        }
    }

    fn heading(&mut self, text: &str) {
        self.gap();
        self.text(0, text, BOLD);
    }

    fn markdown(&mut self, markdown: &str) {
        for line in prose::reflow(markdown, self.width) {
            self.text(0, &line, PLAIN);
        }
    }

    /// Marks the lines from `first` on, and says under them what is wrong.
    fn annotate(&mut self, first: usize, indent: usize, faults: &[Fault]) {
        if faults.is_empty() {
            return;
        }
        let marks = &self.trace.marks;
        if let Some(line) = self.page.lines.get_mut(first) {
            line.mark = worst(faults);
        }
        let fold = self.fold.take();
        let own = self.page.lines.len();
        for Fault { finding, remark } in faults {
            let message = remark.and_then(|remark| remark.message.as_deref()).unwrap_or(finding.rule.summary);
            let paint = theme::severity(finding.severity);
            let rule =
                format!("[{}]{}", finding.rule.name, if marks.is_cleared(finding) { " cleared since" } else { "" });
            self.wrapped(indent, 2, [("^ ", paint), (message, paint), (" ", PLAIN), (&rule, DIM)]);
            for (excerpt, label) in remark.iter().flat_map(|remark| &remark.related) {
                self.text(indent + 2, &format!("{label}{}", if excerpt.text.is_empty() { "" } else { ":" }), DIM);
                self.excerpt(indent + 4, excerpt, PLAIN.add_modifier(Modifier::UNDERLINED));
            }
        }
        self.page.focus.get_or_insert(first.max(own.saturating_sub(3))..self.page.lines.len());
        self.fold = fold;
    }

    /// As much around the marked text as fits on its line.
    fn excerpt(&mut self, indent: usize, Excerpt { text, marked }: &Excerpt, style: Style) {
        let part = |range: Range<usize>| text.get(range).unwrap_or_default();
        let (before, marked, after) = (part(0..marked.start), part(marked.clone()), part(marked.end..text.len()));
        let room = self.width.saturating_sub(indent + marked.width() + 2);
        let after = shorten(after, room / 3);
        let cut = before.ceil_char_boundary(before.len().saturating_sub(room.saturating_sub(after.width())));
        let before = if cut > 0 { format!("…{}", &before[cut..]) } else { before.to_owned() };
        if !text.is_empty() {
            self.wrapped(indent, 0, [(&*before, DIM), (marked, style), (&after, DIM)]);
        }
    }
}
