//! Wire text laid out for the page, with the place of a fault marked.

use std::ops::Range;

use crate::report::timeline::{Step, StepKind};
use crate::report::words::counted;
use crate::state::{Evidence, Excerpt};
use crate::syntax::json::{Document, Value};
use crate::syntax::text::printable;

/// Deeper values stay as they were sent, as do those that fit on a line.
const MAX_DEPTH: usize = 16;
const INLINE_BYTES: usize = 60;
/// What a finding shows before its fault, of it, and after it.
const CONTEXT_LINES: usize = 8;
const CONTEXT_BYTES: usize = 1200;

/// Printable but for its line breaks and its indenting tabs.
#[derive(Default)]
pub struct Listing {
    pub text: String,
    marked: Option<Range<usize>>,
}

/// The text before a fault, the fault, and the text after it.
pub type Snippet = (Part, Part, Part);

pub struct Part {
    pub text: String,
    /// Says how much was left out.
    pub elision: Option<String>,
}

impl Listing {
    pub fn of(step: &Step, fault: Option<&Evidence>) -> Option<Listing> {
        let text = step.text.as_deref()?;
        let mut listing = Listing::default();
        if step.kind == StepKind::Head {
            listing.head(text, fault);
        } else if let Ok(document) = Document::parse(text.to_owned()) {
            let pointer = fault.map(|fault| &fault.pointer).filter(|pointer| !pointer.is_empty());
            let fault = pointer.and_then(|pointer| document.root().resolve(pointer));
            listing.value(document.root(), 0, fault.map(|fault| fault.span().start));
        } else {
            listing.text = text.lines().map(printable).collect::<Vec<_>>().join("\n");
        }
        Some(listing)
    }

    pub fn of_excerpt(Excerpt { text, marked }: &Excerpt) -> Listing {
        Listing { text: text.clone(), marked: Some(marked.clone()) }
    }

    /// `None` if nothing is marked.
    pub fn around_mark(&self) -> Option<Snippet> {
        let Range { start, end } = self.marked.clone()?;
        let (before, fault, after) = (self.text.get(..start)?, self.text.get(start..end)?, self.text.get(end..)?);
        let line = before.rmatch_indices('\n').nth(CONTEXT_LINES).map_or(0, |(at, _)| at);
        let from = line.max(before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES)));
        let (hidden, before) = before.split_at(from);
        let before = Part { text: before.to_owned(), elision: elision(hidden, usize::from(from == line)) };
        Some((before, opening(fault), opening(after)))
    }

    /// The first line is marked for a header that is absent.
    fn head(&mut self, text: &str, fault: Option<&Evidence>) {
        let name = fault.and_then(|fault| fault.header.as_deref());
        for (index, line) in text.lines().enumerate() {
            let is_named = line.split_once(": ").zip(name).is_some_and(|((it, _), name)| it.eq_ignore_ascii_case(name));
            if index > 0 {
                self.text.push('\n');
            }
            if index == 0 || is_named {
                self.marked = Some(self.text.len()..self.text.len() + line.len());
            }
            self.text.push_str(line);
        }
    }

    /// `fault` is where the value to mark starts in the document.
    fn value(&mut self, value: Value, depth: usize, fault: Option<usize>) {
        let (raw, span, start) = (value.raw(), value.span(), self.text.len());
        let holds_fault = fault.is_some_and(|at| at > span.start && at < span.end);
        let fits = raw.len() <= INLINE_BYTES && !raw.contains(['\n', '\r', '\t']) && !holds_fault;
        let is_flat = fits || depth >= MAX_DEPTH || !(value.is_object() || value.is_array());
        if is_flat {
            self.text.push_str(&printable(raw));
        } else {
            self.container(value, depth, fault);
        }
        if fault == Some(span.start) || (is_flat && holds_fault) {
            self.marked = Some(start..self.text.len());
        }
    }

    fn container(&mut self, value: Value, depth: usize, fault: Option<usize>) {
        let (open, close) = if value.is_object() { ('{', '}') } else { ('[', ']') };
        self.text.push(open);
        for (index, child) in value.members().map(|(_, child)| child).chain(value.items()).enumerate() {
            self.text.extend([if index > 0 { ",\n" } else { "\n" }, &"\t".repeat(depth + 1)]);
            if value.is_object() {
                self.text.extend([&printable(child.key().raw()), ": "]);
            }
            self.value(child, depth + 1, fault);
        }
        self.text.extend(["\n", &"\t".repeat(depth)]);
        self.text.push(close);
    }
}

fn opening(text: &str) -> Part {
    let line = text.match_indices('\n').nth(CONTEXT_LINES).map_or(text.len(), |(at, _)| at);
    let (shown, hidden) = text.split_at(line.min(text.floor_char_boundary(CONTEXT_BYTES)));
    Part { text: format!("{shown}{}", if hidden.starts_with('\n') { "\n" } else { "" }), elision: elision(hidden, 0) }
}

/// `unbroken` counts a hidden line whose break is shown.
fn elision(hidden: &str, unbroken: usize) -> Option<String> {
    match hidden.matches('\n').count() + unbroken {
        _ if hidden.is_empty() => None,
        0 => Some("…".to_owned()),
        lines => Some(format!("… {}", counted(lines as u64, "more line"))),
    }
}
