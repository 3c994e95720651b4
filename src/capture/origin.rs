//! How far the records of a source can be taken for what crossed the wire.

/// The values of a header's `source` for what was read from text.
pub const HOST_LOG: &str = "host-log";
pub const TEXT: &str = "text";
pub const DOCUMENT: &str = "document";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// A tool recorded the traffic.
    #[default]
    Recording,
    /// The lines of a pipe, which may begin anywhere.
    Transcript,
    /// Messages that were found in a log or in pasted text. A frame has the line breaks that it has in its file.
    Text,
    /// A tool list or metadata that was saved by itself. The envelope or the request around it is the importer's.
    Document,
}

impl Origin {
    pub fn of(source: &str) -> Origin {
        match source {
            "transcript" => Origin::Transcript,
            HOST_LOG | TEXT => Origin::Text,
            DOCUMENT => Origin::Document,
            _ => Origin::Recording,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Origin::Text | Origin::Document)
    }
}
