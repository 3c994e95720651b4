//! JSON, indented and highlighted. Values are spelled as they were sent.

use std::borrow::Cow;

use ratatui::style::Style;

use super::{Fault, Fold, Writer, worst};
use crate::report::words::counted;
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::shorten;
use crate::tui::theme::{self, DIM, KEY, LITERAL, PLAIN, STRING};
use crate::tui::wording;

const INDENT: usize = 2;
/// Deeper values are shown as they were sent, on one line.
const MAX_DEPTH: usize = 48;
/// The children of one value that are shown, besides those at fault.
const SHOWN_CHILDREN: usize = 500;
/// The characters of a folded string, and of an unfolded one.
const FOLDED_CHARS: usize = 300;
const UNFOLDED_CHARS: usize = 100_000;

type Part<'a> = (Cow<'a, str>, Style);

/// Each fault, and where its value starts.
type Placed<'a> = [(usize, Fault<'a>)];

/// A value in its place.
#[derive(Clone, Copy)]
struct Item<'a> {
    name: Option<&'a str>,
    value: Value<'a>,
    depth: usize,
    is_last: bool,
}

impl Writer<'_> {
    pub(super) fn json(&mut self, root: Value, faults: &[Fault]) {
        self.json_part(root, root, faults);
    }

    /// Shows only `part`, and the faults in it.
    pub(super) fn json_part(&mut self, root: Value, part: Value, faults: &[Fault]) {
        let place = |fault: &Fault| root.resolve(fault.pointer()).unwrap_or(root).span().start;
        let placed: Vec<_> = faults.iter().map(|fault| (place(fault), *fault)).collect();
        self.item(Item { name: None, value: part, depth: 0, is_last: true }, &placed);
        self.fold = None;
    }

    fn item(&mut self, item: Item, placed: &Placed) {
        let Item { name, value, depth, is_last } = item;
        let span = value.span();
        let own: Vec<Fault> =
            placed.iter().filter(|(start, _)| *start == span.start).map(|(_, fault)| *fault).collect();
        let holds_fault = placed.iter().any(|(start, _)| *start > span.start && *start < span.end);
        let fold = Fold::Value(self.record, span.start);
        let label = name.into_iter().flat_map(|name| [(shorten(name, FOLDED_CHARS), KEY), (": ".into(), PLAIN)]);
        let room = self.width.saturating_sub(depth * INDENT + name.map_or(0, |name| name.len() + 2) + 1);

        let mut parts: Vec<Part> = label.collect();
        let mut is_open = false;
        self.fold = None;
        match value.kind() {
            Kind::Array | Kind::Object if depth < MAX_DEPTH => {
                let inline =
                    (!holds_fault && depth > 0 || value.raw().len() == 2).then(|| on_one_line(value, room)).flatten();
                self.fold = Some(fold).filter(|_| inline.is_none());
                is_open = inline.is_none() && !self.is_folded(fold, !self.has_room() && !holds_fault && depth > 0);
                parts.extend(inline.unwrap_or_else(|| opening(value, is_open)));
            }
            _ if span.len() > FOLDED_CHARS => {
                self.fold = Some(fold);
                let shown =
                    shorten(value.raw(), if self.is_folded(fold, true) { FOLDED_CHARS } else { UNFOLDED_CHARS });
                let rest = (shown != value.raw())
                    .then(|| (format!(" ({} in all)", wording::size(span.len() as u64)).into(), DIM));
                parts.extend([(shown, style_of(value))].into_iter().chain(rest));
            }
            _ => parts.push((value.raw().into(), style_of(value))),
        }
        if let Some(severity) = worst(&own) {
            parts.iter_mut().for_each(|(_, style)| *style = theme::fault(severity));
        }
        let comma = (Cow::from(if is_last { "" } else { "," }), PLAIN);
        let first = self.page.lines.len();
        self.wrapped(depth * INDENT, INDENT, parts.into_iter().chain((!is_open).then(|| comma.clone())));
        self.annotate(first, depth * INDENT, &own);
        if is_open {
            self.children(item, placed);
            self.fold = None;
            self.wrapped(depth * INDENT, 0, [(brackets(value).1.into(), PLAIN), comma]);
        }
        if self.error_start.take_if(|start| *start == span.start).is_some() {
            self.error = Some(first..self.page.lines.len());
        }
    }

    fn children(&mut self, parent: Item, placed: &Placed) {
        let (depth, had_room) = (parent.depth + 1, self.has_room());
        let mut children = children(parent.value).enumerate().peekable();
        let mut passed_over = 0;
        while let Some((at, (name, value))) = children.next() {
            let shown = if had_room { SHOWN_CHILDREN } else { SHOWN_CHILDREN / 10 };
            if at >= shown && !placed.iter().any(|(start, _)| value.span().contains(start)) {
                passed_over += 1;
                continue;
            }
            self.note_passed_over(depth, std::mem::take(&mut passed_over));
            self.item(Item { name, value, depth, is_last: children.peek().is_none() }, placed);
        }
        self.note_passed_over(depth, passed_over);
    }

    fn note_passed_over(&mut self, depth: usize, count: u64) {
        if count > 0 {
            self.fold = None;
            self.text(depth * INDENT, &format!("… {count} more"), DIM);
        }
    }
}

/// Each with its name as it was sent, if it has one.
fn children(value: Value<'_>) -> impl Iterator<Item = (Option<&str>, Value<'_>)> {
    let members = value.members().map(|(_, member)| (Some(member.key().raw()), member));
    members.chain(value.items().map(|item| (None, item)))
}

fn brackets(value: Value) -> (&'static str, &'static str) {
    if value.is_array() { ("[", "]") } else { ("{", "}") }
}

fn style_of(value: Value) -> Style {
    if value.kind() == Kind::String { STRING } else { LITERAL }
}

fn opening(value: Value<'_>, is_open: bool) -> Vec<Part<'_>> {
    let (open, close) = brackets(value);
    if is_open {
        return vec![(open.into(), PLAIN)];
    }
    let count = counted(children(value).count() as u64, if value.is_array() { "item" } else { "member" });
    vec![(open.into(), PLAIN), (format!(" ▸ {count} ").into(), DIM), (close.into(), PLAIN)]
}

/// `None` unless it fits in `room` columns.
fn on_one_line(value: Value<'_>, room: usize) -> Option<Vec<Part<'_>>> {
    fn write<'a>(value: Value<'a>, parts: &mut Vec<Part<'a>>) {
        if !value.is_array() && !value.is_object() {
            return parts.push((value.raw().into(), style_of(value)));
        }
        parts.push((brackets(value).0.into(), PLAIN));
        for (at, (name, child)) in children(value).enumerate() {
            parts.extend((at > 0).then(|| (", ".into(), PLAIN)));
            parts.extend(name.into_iter().flat_map(|name| [(name.into(), KEY), (": ".into(), PLAIN)]));
            write(child, parts);
        }
        parts.push((brackets(value).1.into(), PLAIN));
    }
    const LONGEST: usize = 200;
    let mut parts = Vec::new();
    (value.raw().len() <= LONGEST).then(|| write(value, &mut parts))?;
    Some(parts).filter(|parts| parts.iter().map(|(text, _)| text.len()).sum::<usize>() <= room.max(2))
}
