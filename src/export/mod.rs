//! Writes a capture in the formats of other tools.

mod har;
mod messages;
mod otlp;
mod pending;

use std::io::{self, Write};

use crate::capture::record::{Entry, Frame, FrameKind};
use crate::syntax::json::Document;
use crate::syntax::sse;
pub use har::Har;
pub use messages::Messages;
pub use otlp::Otlp;

pub trait Exporter {
    fn add(&mut self, entry: Entry, out: &mut dyn Write) -> io::Result<()>;

    fn finish(self: Box<Self>, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// The JSON-RPC message or batch that a frame holds.
fn message_in(frame: Frame) -> Option<Document> {
    let text = match frame.kind {
        FrameKind::Stderr => None,
        FrameKind::Event => sse::Event::parse(&frame.text).data,
        FrameKind::Body | FrameKind::Line => Some(frame.text),
    };
    let document = Document::parse(text.filter(|_| frame.encoding.is_none())?).ok()?;
    let first = document.root().items().next().unwrap_or(document.root());
    let is_message = first.get("jsonrpc").is_some() || frame.kind == FrameKind::Line && first.is_object();
    is_message.then_some(document)
}
