use std::ops::Range;

use super::{Evidence, Excerpt, Locate, WireLocation};
use crate::capture::record::FrameKind;
use crate::syntax::json::Problem;

/// A body, event or line before anything is made of it. Bytes that are not UTF-8 read as U+FFFD.
#[derive(Clone, Copy)]
pub struct RawFrame<'a> {
    pub location: WireLocation,
    pub kind: FrameKind,
    pub text: &'a str,
    /// The stream stopped before the frame was complete.
    pub partial: bool,
    /// An importer wrote this text, so its framing and spelling prove nothing.
    pub rebuilt: bool,
}

impl<'a> RawFrame<'a> {
    pub fn at(self, span: Range<usize>) -> impl Locate + use<'a> {
        FramePart { frame: self, span }
    }
}

impl Locate for RawFrame<'_> {
    fn location(&self) -> WireLocation {
        self.location
    }

    fn evidence(&self) -> Evidence {
        self.at(0..self.text.trim_end().len()).evidence()
    }
}

struct FramePart<'a> {
    frame: RawFrame<'a>,
    span: Range<usize>,
}

impl Locate for FramePart<'_> {
    fn location(&self) -> WireLocation {
        self.frame.location
    }

    fn evidence(&self) -> Evidence {
        Evidence::new(self.frame.location, Excerpt::new(self.frame.text, self.span.clone()))
    }
}

/// Text that stood where a message belongs but is not JSON.
pub struct Unreadable<'a> {
    /// For an SSE event, its data alone.
    pub frame: RawFrame<'a>,
    /// `None` when the bytes are not UTF-8.
    pub problem: Option<Problem>,
    pub offset: usize,
}

impl Locate for Unreadable<'_> {
    fn location(&self) -> WireLocation {
        self.frame.location
    }

    fn evidence(&self) -> Evidence {
        let text = self.frame.text;
        let start = self.offset.min(text.len().saturating_sub(1));
        let end = if start == 0 { text.len() } else { text.ceil_char_boundary(start + 1) };
        self.frame.at(start..end).evidence()
    }
}
