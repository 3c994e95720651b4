use std::ops::Range;
use std::time::Duration;

use crate::capture::record::Position;
use crate::protocol::{Revisions, Side};
use crate::syntax::text::printable;

/// Where and when something crossed the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WireLocation {
    /// Counts records, so it orders things even when the source has no clock.
    pub sequence: u64,
    pub position: Position,
    pub offset: Option<u64>,
    pub at: Duration,
    pub exchange: Option<u64>,
    pub from: Side,
    /// Who answers for a fault found here: the sender, unless [`Locate::against`] says otherwise.
    pub accused: Side,
    /// The revisions it may be in. A rule speaks only if it applies in all of them.
    pub revisions: Revisions,
    /// Its order among the records of other exchanges is a guess.
    pub approximate: bool,
    /// It has the line breaks that it has in its file, and `position` is the first of its lines.
    pub spans_lines: bool,
}

impl WireLocation {
    /// The place of a part that lies `lines` further down.
    pub fn below(self, lines: impl FnOnce() -> usize) -> WireLocation {
        match self.position {
            Position::Line(first) if self.spans_lines => {
                WireLocation { position: Position::Line(first + lines() as u64), spans_lines: false, ..self }
            }
            _ => self,
        }
    }

    /// The place of what follows `text` in the frame.
    pub fn after(self, text: &str) -> WireLocation {
        self.below(|| text.matches('\n').count())
    }

    /// Whether this is certain to have been recorded before `later`.
    pub fn precedes(&self, later: &WireLocation) -> bool {
        let comparable = self.exchange == later.exchange || !(self.approximate || later.approximate);
        comparable && self.sequence < later.sequence
    }
}

/// A place on the wire that a finding can point at. Making the [`Evidence`] is put off until a
/// finding needs it.
pub trait Locate {
    fn location(&self) -> WireLocation;

    /// Small and owned, so a check may keep it in order to cite an earlier message.
    fn evidence(&self) -> Evidence;

    /// Points here but blames `side`, as when a request is never answered.
    fn against(self, side: Side) -> Adjusted<Self>
    where
        Self: Sized,
    {
        Adjusted { location: WireLocation { accused: side, ..self.location() }, place: self }
    }

    /// Points here but judges under `revisions`, when the rule knows better than the message.
    fn under(self, revisions: Revisions) -> Adjusted<Self>
    where
        Self: Sized,
    {
        Adjusted { location: WireLocation { revisions, ..self.location() }, place: self }
    }
}

#[derive(Clone, Copy)]
pub struct Adjusted<L> {
    place: L,
    location: WireLocation,
}

impl<L: Locate> Locate for Adjusted<L> {
    fn location(&self) -> WireLocation {
        self.location
    }

    fn evidence(&self) -> Evidence {
        let evidence = self.place.evidence();
        Evidence { location: WireLocation { position: evidence.location.position, ..self.location }, ..evidence }
    }
}

impl<L: Locate + ?Sized> Locate for &L {
    fn location(&self) -> WireLocation {
        (**self).location()
    }

    fn evidence(&self) -> Evidence {
        (**self).evidence()
    }
}

impl<L: Locate> Locate for std::rc::Rc<L> {
    fn location(&self) -> WireLocation {
        (**self).location()
    }

    fn evidence(&self) -> Evidence {
        (**self).evidence()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub location: WireLocation,
    /// Into the frame's JSON; empty for the whole of it, and for a header.
    pub pointer: String,
    pub header: Option<String>,
    /// The method of the message, or of the request that it answers.
    pub method: Option<String>,
    /// The tool, prompt or resource that this request names.
    pub target: Option<String>,
    /// The tool, prompt or resource in a listing that it points into.
    pub entry: Option<String>,
    pub excerpt: Excerpt,
}

impl Evidence {
    pub fn new(location: WireLocation, excerpt: Excerpt) -> Evidence {
        Evidence { location, pointer: String::new(), header: None, method: None, target: None, entry: None, excerpt }
    }
}

impl Locate for Evidence {
    fn location(&self) -> WireLocation {
        self.location
    }

    fn evidence(&self) -> Evidence {
        self.clone()
    }
}

/// For what has no text, such as the end of a stream.
impl Locate for WireLocation {
    fn location(&self) -> WireLocation {
        *self
    }

    fn evidence(&self) -> Evidence {
        Evidence::new(*self, Excerpt::default())
    }
}

/// One printable line of wire text around a fault.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excerpt {
    pub text: String,
    /// The fault, in bytes of `text`.
    pub marked: Range<usize>,
}

const WIDTH: usize = 110;

impl Excerpt {
    /// A part of `source` that gives the same excerpt as the whole, for a fault that begins at `start`.
    pub fn reach(source: &str, start: usize) -> Range<usize> {
        let margin = WIDTH + size_of::<char>();
        source.floor_char_boundary(start.saturating_sub(margin))..source.ceil_char_boundary(start + margin)
    }

    pub fn new(source: &str, fault: Range<usize>) -> Excerpt {
        const LONGEST_MARK: usize = 80;
        let start = source.floor_char_boundary(fault.start);
        let end = source.floor_char_boundary(fault.end.clamp(start, start + LONGEST_MARK));
        let room = WIDTH - (end - start);
        let from = source.floor_char_boundary(start.saturating_sub(room * 2 / 3));
        let to = if end < fault.end { end } else { source.floor_char_boundary(end + room - (start - from).min(room)) };

        let mut text = String::with_capacity(WIDTH + 8);
        if from > 0 {
            text.push('…');
        }
        push_on_one_line(&mut text, &source[from..start]);
        let mark_start = text.len();
        push_on_one_line(&mut text, &source[start..end]);
        let marked = mark_start..text.len();
        push_on_one_line(&mut text, &source[end..to]);
        if to < source.len() {
            text.push('…');
        }
        Excerpt { text, marked }
    }
}

/// A line break and the indentation after it become one space.
fn push_on_one_line(line: &mut String, text: &str) {
    for (index, part) in text.split('\n').enumerate() {
        if index > 0 {
            line.push(' ');
        }
        let part = if index > 0 { part.trim_start_matches([' ', '\t']) } else { part };
        line.push_str(&printable(part.trim_end_matches('\r')));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Excerpt;

    #[test]
    fn marks_the_fault_after_escaping() {
        let excerpt = Excerpt::new("{\n    \"\u{1b}é\": null\n}", 13..17);
        assert_eq!(excerpt.text, "{ \"\\u{1b}é\": null }");
        assert_eq!(&excerpt.text[excerpt.marked], "null");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_range_gives_a_short_printable_line(source in "[a\né😀\u{1b}]{0,300}", start in 0..900usize, end in 0..900usize) {
            let excerpt = Excerpt::new(&source, start..end);
            prop_assert!(excerpt.text.get(excerpt.marked).is_some());
            let (start, reach) = (source.floor_char_boundary(start), Excerpt::reach(&source, source.floor_char_boundary(start)));
            let within = start - reach.start..end.saturating_sub(reach.start);
            prop_assert_eq!(Excerpt::new(&source[reach], within), Excerpt::new(&source, start..end));
            prop_assert!(excerpt.text.len() < 800 && !excerpt.text.contains(char::is_control));
        }
    }
}
