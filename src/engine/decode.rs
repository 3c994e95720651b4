use std::cell::Cell;
use std::rc::Rc;

use crate::capture::record::{Entry, Event, Frame, FrameKind};
use crate::rules::work_ahead;
use crate::syntax::json::{Document, REPEATED_BYTES, SyntaxError, Value};

thread_local! {
    /// It saves work and never changes a verdict.
    static LATEST_LARGE: Cell<Option<Rc<Document>>> = const { Cell::new(None) };
}

/// A record with the work done that needs no state, and so can be done on another thread.
pub struct Prepared {
    pub(super) entry: Entry,
    /// Of a body or a line, whose text has then moved here.
    pub(super) parsed: Parsed,
}

pub type Parsed = Option<Result<Document, SyntaxError>>;

impl From<Entry> for Prepared {
    fn from(mut entry: Entry) -> Prepared {
        let parsed = match &mut entry.record.event {
            Event::Frame(Frame {
                from, kind: FrameKind::Body | FrameKind::Line, encoding: None, text, index, ..
            }) if !text.is_empty() => {
                let text = std::mem::take(text);
                let parsed = match index.take() {
                    Some(index) => Ok(Document::indexed(text, index)),
                    None => Document::parse(text),
                };
                Some(parsed.inspect(|document| work_ahead(document, *from)))
            }
            _ => None,
        };
        Prepared { entry, parsed }
    }
}

/// A frame's text, read as JSON if it can be.
pub enum Decoded {
    Json(Rc<Document>),
    Broken(SyntaxError),
    NotUtf8 { lossy: String, offset: usize },
}

impl From<Result<Document, SyntaxError>> for Decoded {
    fn from(parsed: Result<Document, SyntaxError>) -> Decoded {
        parsed.map_or_else(Decoded::Broken, |document| Decoded::Json(Rc::new(document)))
    }
}

impl Decoded {
    #[inline]
    pub fn of_frame(frame: Frame, parsed: Parsed) -> Decoded {
        if let Some(parsed) = parsed {
            return parsed.into();
        }
        match (frame.binary(), frame.index) {
            (Some(bytes), _) => Decoded::not_utf8(String::from_utf8_lossy(&bytes).into_owned()),
            (None, Some(index)) => Ok(Document::indexed(frame.text, index)).into(),
            (None, None) => Decoded::of_text(frame.text),
        }
    }

    pub fn of_text(text: String) -> Decoded {
        if !REPEATED_BYTES.contains(&text.len()) {
            return Document::parse(text).into();
        }
        let decoded = Decoded::from(match LATEST_LARGE.take().and_then(|latest| latest.index_of_repeat(&text)) {
            Some(index) => Ok(Document::indexed(text, index)),
            None => Document::parse(text),
        });
        if let Decoded::Json(document) = &decoded {
            LATEST_LARGE.set(Some(Rc::clone(document)));
        }
        decoded
    }

    pub fn not_utf8(lossy: String) -> Decoded {
        Decoded::NotUtf8 { offset: lossy.find(char::REPLACEMENT_CHARACTER).unwrap_or(0), lossy }
    }

    pub fn text(&self) -> &str {
        match self {
            Decoded::Json(document) => document.text(),
            Decoded::Broken(error) => &error.text,
            Decoded::NotUtf8 { lossy, .. } => lossy,
        }
    }

    /// The value, or the first of a batch.
    pub fn first(&self) -> Option<Value<'_>> {
        let Decoded::Json(document) = self else { return None };
        Some(document.root().items().next().unwrap_or(document.root()))
    }

    /// Whether it calls itself JSON-RPC, which a refusal's or a gateway's body need not be.
    pub fn claims_json_rpc(&self) -> bool {
        self.first().is_some_and(|value| value.get("jsonrpc").is_some())
    }
}
