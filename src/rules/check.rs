use std::rc::Rc;

use super::Findings;
use crate::capture::record::{Action, End};
use crate::state::{Call, Context, Exchange, Message, Pairing, RawFrame, Unreadable, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::sse;

/// A group of rules and whatever they alone need to remember. Every hook is optional.
///
/// Hooks run in the order written here. A message replayed on a resumed stream reaches only
/// `frame` and `event`.
#[allow(unused_variables)]
pub trait Check {
    /// An MCP request's head, once its body is known: `exchange.posted` holds its messages.
    #[inline]
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// The head of the response to an MCP request; the body is still to come.
    #[inline]
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// Any body, event or line of MCP traffic, stderr included.
    #[inline]
    fn frame(&mut self, frame: &RawFrame, cx: &Context, out: &mut Findings) {}

    /// An SSE event or comment. A partial one is never delivered, so no message follows from it.
    #[inline]
    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {}

    #[inline]
    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {}

    /// Any JSON in the place of a message, whatever its kind.
    #[inline]
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// Its call is not yet among the session's.
    #[inline]
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    #[inline]
    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// Any result or error, and how it pairs.
    #[inline]
    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {}

    /// A result or error whose request is certain.
    #[inline]
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {}

    /// The final `result` of `request`, which `message` delivers directly or through a task.
    #[inline]
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// A call that is over without a response: refused by HTTP status, never delivered, or in the
    /// stateless era left behind by the end of its POST.
    #[inline]
    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {}

    /// The end of an MCP exchange. `location` is where the capture records it.
    #[inline]
    fn http_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {}

    /// A finished exchange that is not MCP. Its session holds nothing.
    #[inline]
    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// A stdio pipe closed, a signal passed, or the server exited.
    #[inline]
    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {}

    /// What mcplint provoked, expected or injected. Only `PerRun` checks are sure to hear of it.
    #[inline]
    fn action(&mut self, action: &Action, location: WireLocation, cx: &Context, out: &mut Findings) {}

    /// For each session, at most once per second of the capture's clock.
    #[inline]
    fn tick(&mut self, cx: &Context, out: &mut Findings) {}

    /// For each session when the capture ends, which may be anywhere in the conversation.
    #[inline]
    fn finish(&mut self, cx: &Context, out: &mut Findings) {}
}
