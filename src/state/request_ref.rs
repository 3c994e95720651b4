use std::ops::Range;

use compact_str::CompactString;

use super::message::{LONGEST_LABEL, shown};
use super::{Evidence, Excerpt, Locate, Message, WireLocation};

/// What it takes to cite a request by its id. One is kept of every call, and hardly any is ever shown.
#[derive(Clone, Debug)]
pub struct RequestRef {
    pub location: WireLocation,
    pub method: CompactString,
    target: Option<CompactString>,
    /// Unless it is `/id`.
    pointer: Option<Box<str>>,
    /// More of the request's text than an excerpt shows, and where the id is in it.
    around: Box<str>,
    id: Range<u32>,
}

impl RequestRef {
    pub fn of(request: &Message) -> RequestRef {
        let label = |text: &str| text[..text.floor_char_boundary(size_of::<char>() * (LONGEST_LABEL + 1))].into();
        let id = request.id_value().unwrap_or(request.value());
        let (text, span) = (id.document().text(), id.span());
        let shown = Excerpt::reach(text, span.start);
        RequestRef {
            location: request.location,
            method: label(request.method()),
            target: request.target().map(label),
            pointer: request.is_batched().then(|| id.pointer().into()),
            id: (span.start - shown.start) as u32..(span.end - shown.start) as u32,
            around: text[shown].into(),
        }
    }
}

impl Locate for RequestRef {
    fn location(&self) -> WireLocation {
        self.location
    }

    fn evidence(&self) -> Evidence {
        Evidence {
            pointer: self.pointer.as_deref().unwrap_or("/id").to_owned(),
            method: (!self.method.is_empty()).then(|| shown(&self.method)),
            target: self.target.as_deref().map(shown),
            ..Evidence::new(self.location, Excerpt::new(&self.around, self.id.start as usize..self.id.end as usize))
        }
    }
}
