//! What rules ask of a message's text alone, and so can be worked out on the thread that reads it.

use super::{hosts, security, tools};
use crate::protocol::Side;
use crate::syntax::json::Document;

/// The memos of a document.
pub const SECRET: usize = 0;
pub const TEXT_COPY: usize = 1;
pub const ROUNDED: usize = 2;

/// Changes no verdict.
pub fn work_ahead(message: &Document, from: Side) {
    if from == Side::Server {
        security::may_hold_secret(message.root());
        message.root().get("result").map(tools::has_text_copy);
        message.root().path(&["result", "structuredContent"]).map(hosts::has_rounded_integer);
    }
}
