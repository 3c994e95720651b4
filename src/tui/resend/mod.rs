//! Sends a call again, on a fresh session of the probe's client. Nothing here touches a session of the user's.
//!
//! ```text
//! draft ─▶ editor ─▶ question ─▶ send ─▶ a capture of its own ─▶ the trace
//! ```

mod destination;
mod draft;
pub mod editor;
mod placeholders;
mod send;

pub use destination::Destination;
pub use draft::Draft;
pub use send::{Ending, Sender, Sending};

use crate::capture::redact::Options;
use crate::source::http::{AddedHeader, Trust};

/// What the command line gives the calls that are sent from the screen.
#[derive(Clone, Default)]
pub struct ResendOptions {
    /// The server that the user named. Any other is named only by a capture, and is not contacted unasked.
    pub upstream: Option<url::Url>,
    /// For that server alone.
    pub headers: Vec<AddedHeader>,
    pub trust: Trust,
    pub redaction: Options,
    /// Their captures are deleted on leaving.
    pub is_unsaved: bool,
}
