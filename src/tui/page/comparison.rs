//! A call that was sent from the screen, beside the one that it repeats, and what it showed of each finding.

use ratatui::style::Style;
use ratatui::text::Span;

use super::{GUTTER, PageLine, Writer};
use crate::engine::Finding;
use crate::protocol::Side;
use crate::report::words::counted;
use crate::syntax::text::shorten;
use crate::tui::theme::{self, BAD, BOLD, DIM, GOOD, PLAIN, WAITING};
use crate::tui::trace::identity::OPENING;
use crate::tui::trace::{Found, Key, NOTHING, Resent, Row, Status};
use crate::tui::wording;

const DIVIDER: &str = " │ ";
const SHOWN_VERDICTS: usize = 20;

impl Writer<'_> {
    /// Writes nothing for any other row.
    pub fn comparison(&mut self, key: Key, is_shown: &dyn Fn(&Finding) -> bool) {
        let trace = self.trace;
        let Some((row, resent)) = trace.row(key.id).and_then(|row| Some((row, trace.resent(row.launch)?))) else {
            return;
        };
        let Some((_, identity)) = resent.call.filter(|(id, _)| *id == key.id) else { return };
        self.verdicts(key.id, row, identity, resent, is_shown);
        self.gap();
        let width = self.width.saturating_sub(DIVIDER.chars().count()) / 2;
        let column = |heading, id, width| {
            let mut column = Writer::new(trace, width + GUTTER, self.toggled);
            column.answer(heading, id, is_shown);
            column.page
        };
        let is_repeat = trace.row(resent.repeats).is_some();
        let now = column("Sent by mcplint", key.id, if is_repeat { width } else { self.width });
        self.page.lacks_records |= now.lacks_records;
        let lines =
            if is_repeat { beside(column("Before", resent.repeats, width).lines, now.lines, width) } else { now.lines };
        self.page.lines.extend(lines);
        self.page.focus = Some(0..1);
        self.heading("Its messages");
    }

    fn verdicts(&mut self, id: u32, row: &Row, identity: u64, resent: &Resent, is_shown: &dyn Fn(&Finding) -> bool) {
        let trace = self.trace;
        let found = |index: usize| trace.marks.found.get(index).filter(|found| is_shown(&found.finding));
        let is_own = |id: u32| trace.row(id).is_some_and(|other| other.launch == row.launch);
        let passed = trace.clearing.passes.iter().filter(|(id, _)| is_own(*id)).filter_map(|(_, index)| found(*index));
        let mut told = Vec::new();
        let mut is_new = |found: &Found| {
            let is_new = told.len() < SHOWN_VERDICTS && !told.contains(&found.finding.index);
            told.extend(is_new.then_some(found.finding.index));
            is_new
        };
        let failing = trace.clearing.failing.range((resent.server, 0, 0)..=(resent.server, u64::MAX, usize::MAX));
        for ((_, call, index), failing) in failing {
            let Some(found) = found(*index) else { continue };
            let (paint, mark) = (theme::severity(found.finding.severity), theme::mark(Some(found.finding.severity)));
            let (mark, paint, text) = match *call == identity {
                true if failing.row >= id => (&*mark.content, paint, &*found.last.message),
                _ if row.status.is_open() => continue,
                false if failing.row != resent.repeats => continue,
                false => ("? ", WAITING, "not cleared, as this is another call"),
                _ if identity == OPENING && found.finding.rule.is_failure() && row.status == Status::Ok => {
                    ("? ", WAITING, "not cleared, as the host has not opened the server again")
                }
                _ if found.finding.side == Side::Client => {
                    ("? ", WAITING, "not cleared, as only the client itself can do that")
                }
                _ => ("? ", WAITING, "not cleared, as this call did not exercise the rule in the same way"),
            };
            if is_new(found) {
                self.verdict(mark, found, paint, text);
            }
        }
        for found in passed.filter(|found| is_new(found)) {
            let text = match found.failing_calls {
                _ if found.is_cleared() => "cleared".to_owned(),
                0 => "passed here, but it also occurred outside any call".to_owned(),
                others => {
                    format!("passed here; {} to go, which r on the finding sends", counted(others.into(), "other call"))
                }
            };
            self.verdict("✓ ", found, GOOD, &text);
        }
    }

    fn verdict(&mut self, mark: &str, found: &Found, paint: Style, text: &str) {
        self.wrapped(0, 2, [(mark, paint), (found.finding.rule.name, paint), (": ", PLAIN), (text, PLAIN)]);
    }

    /// How a call ended, and its last answer, which a further round trip or a task's poll may hold.
    fn answer(&mut self, heading: &str, id: u32, is_shown: &dyn Fn(&Finding) -> bool) {
        let trace = self.trace;
        let Some(row) = trace.row(id) else { return };
        let status = wording::status(row, trace.phase_of(row.launch));
        let took = (row.ended > row.began).then(|| format!(" in {}", wording::duration(row.ended - row.began)));
        let style = match row.status {
            Status::Ok => GOOD,
            status if status.is_error() => BAD,
            _ => WAITING,
        };
        self.wrapped(0, 2, [(heading, BOLD), (": ", PLAIN), (&status, style), (&took.unwrap_or_default(), DIM)]);
        let request = trace.message(row.message);
        let arguments = request.as_ref().and_then(|request| request.root().path(&["params", "arguments"]));
        if let Some(arguments) = arguments.filter(|arguments| arguments.raw() != "{}") {
            self.text(0, &shorten(arguments.raw(), self.width - 1), DIM);
        }
        let group = trace.timeline.range(Key { group: id, id }..=Key { group: id, id: NOTHING }).rev();
        let mut calls = group.filter_map(|key| Some((*key, trace.row(key.id)?)));
        let Some((key, last)) = calls.find(|(_, row)| row.is_client_call() && row.answer != NOTHING) else { return };
        self.record = last.answer;
        let Some(answer) = trace.message(last.answer) else {
            self.page.lacks_records = true;
            return self.text(0, "The capture does not hold its answer.", DIM);
        };
        let (root, faults) = (answer.root(), self.faults(key, is_shown).remove(&last.answer).unwrap_or_default());
        self.json_part(root, root.get("result").or(root.get("error")).unwrap_or(root), &faults);
    }
}

fn beside(left: Vec<PageLine>, right: Vec<PageLine>, width: usize) -> Vec<PageLine> {
    let (count, mut left, mut right) = (left.len().max(right.len()), left.into_iter(), right.into_iter());
    let blank = || PageLine { mark: None, spans: Vec::new(), fold: None, record: NOTHING };
    let join = |_| {
        let (left, right) = (left.next().unwrap_or_else(blank), right.next().unwrap_or_else(blank));
        let padding = " ".repeat(width.saturating_sub(left.spans.iter().map(Span::width).sum()));
        let spans = [left.spans, vec![Span::raw(padding), Span::styled(DIVIDER, DIM)], right.spans].concat();
        // The mark stands at the left edge, where it would be taken for one of the old call.
        PageLine { mark: None, spans, fold: right.fold.or(left.fold), record: right.record }
    };
    (0..count).map(join).collect()
}
