//! Reads the text of a frame as JSON.

use std::rc::Rc;

use crate::capture::prescan::Prescan;
use crate::capture::record::Frame;
use crate::syntax::json::{Document, SyntaxError, Value};

/// A frame's text, read as JSON if it can be.
pub enum Decoded {
    Json(Rc<Document>, Prescan),
    Broken(SyntaxError),
    NotUtf8 { lossy: String, offset: usize },
}

impl From<Result<Document, SyntaxError>> for Decoded {
    fn from(parsed: Result<Document, SyntaxError>) -> Decoded {
        parsed.map_or_else(Decoded::Broken, |document| Decoded::Json(Rc::new(document), Prescan::default()))
    }
}

impl Decoded {
    #[inline]
    pub fn of_frame(frame: Frame) -> Decoded {
        match (frame.binary(), frame.index) {
            (Some(bytes), _) => Decoded::not_utf8(String::from_utf8_lossy(&bytes).into_owned()),
            (None, Some(index)) => Decoded::Json(Rc::new(Document::indexed(frame.text, index)), frame.prescan),
            (None, None) => Document::parse(frame.text)
                .map_or_else(Decoded::Broken, |document| Decoded::Json(Rc::new(document), frame.prescan)),
        }
    }

    pub fn of_text(text: String) -> Decoded {
        Document::parse(text).into()
    }

    pub fn not_utf8(lossy: String) -> Decoded {
        Decoded::NotUtf8 { offset: lossy.find(char::REPLACEMENT_CHARACTER).unwrap_or(0), lossy }
    }

    pub fn text(&self) -> &str {
        match self {
            Decoded::Json(document, _) => document.text(),
            Decoded::Broken(error) => &error.text,
            Decoded::NotUtf8 { lossy, .. } => lossy,
        }
    }

    /// The value. Of a batch it is the first item, or the `initialize` that decides its revision and session.
    pub fn first(&self) -> Option<Value<'_>> {
        let Decoded::Json(document, _) = self else { return None };
        let root = document.root();
        let Some(first) = root.items().next() else { return Some(root) };
        Some(root.items().find(|item| item.get_str("method") == Some("initialize")).unwrap_or(first))
    }

    /// Whether it calls itself JSON-RPC, which a refusal's or a gateway's body need not be.
    pub fn claims_json_rpc(&self) -> bool {
        self.first().is_some_and(|value| value.get("jsonrpc").is_some())
    }
}
