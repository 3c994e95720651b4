use std::ops::Range;

use compact_str::CompactString;

use super::message::{LONGEST_LABEL, shown};
use super::{Evidence, Excerpt, Locate, Message, Origin};

/// What it takes to cite a request by its id. One is kept of every call, and hardly any is ever shown.
#[derive(Clone, Debug)]
pub struct Mention {
    pub origin: Origin,
    pub method: CompactString,
    target: Option<CompactString>,
    pointer: CompactString,
    /// More of the request's text than an excerpt shows, and where the id is in it.
    around: Box<str>,
    id: Range<u32>,
}

impl Mention {
    pub fn of(request: &Message) -> Mention {
        let label = |text: &str| text[..text.floor_char_boundary(size_of::<char>() * (LONGEST_LABEL + 1))].into();
        let id = request.id_value().unwrap_or(request.value());
        let (text, span) = (id.document().text(), id.span());
        let shown = Excerpt::reach(text, span.start);
        Mention {
            origin: request.origin,
            method: label(request.method()),
            target: request.target().map(label),
            pointer: if request.is_batched() { id.pointer().into() } else { CompactString::const_new("/id") },
            id: (span.start - shown.start) as u32..(span.end - shown.start) as u32,
            around: text[shown].into(),
        }
    }
}

impl Locate for Mention {
    fn origin(&self) -> Origin {
        self.origin
    }

    fn evidence(&self) -> Evidence {
        Evidence {
            pointer: self.pointer.to_string(),
            method: (!self.method.is_empty()).then(|| shown(&self.method)),
            target: self.target.as_deref().map(shown),
            ..Evidence::new(self.origin, Excerpt::new(&self.around, self.id.start as usize..self.id.end as usize))
        }
    }
}
