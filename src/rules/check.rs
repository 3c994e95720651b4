use std::rc::Rc;

use super::Findings;
use crate::capture::record::{Action, End};
use crate::conversation::{Call, Context, Exchange, Message, Origin, Pairing, RawFrame, Unreadable};
use crate::syntax::json::Value;
use crate::syntax::sse;

/// A group of rules and whatever they alone need to remember. Every hook is optional.
///
/// Hooks run in the order written here. A message replayed on a resumed stream reaches only
/// `frame` and `event`.
#[allow(unused_variables)]
pub trait Check {
    /// An MCP request's head, once its body is known: `exchange.posted` holds its messages.
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// The head of the response to an MCP request; the body is still to come.
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// Any body, event or line of MCP traffic, stderr included.
    fn frame(&mut self, frame: &RawFrame, cx: &Context, out: &mut Findings) {}

    /// An SSE event or comment. A partial one is never delivered, so no message follows from it.
    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {}

    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {}

    /// Any JSON in the place of a message, whatever its kind.
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// Its call is not yet among the session's.
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// Any result or error, and how it pairs.
    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {}

    /// A result or error whose request is certain.
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {}

    /// The final `result` of `request`, which `message` delivers directly or through a task.
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {}

    /// A call that is over without a response: refused by HTTP status, never delivered, or in the
    /// stateless era left behind by the end of its POST.
    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {}

    /// The end of an MCP exchange. `origin` is where the capture records it.
    fn http_end(&mut self, exchange: &Exchange, end: &End, origin: Origin, cx: &Context, out: &mut Findings) {}

    /// A finished exchange that is not MCP. Its session holds nothing.
    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {}

    /// A stdio pipe closed, a signal passed, or the server exited.
    fn stdio_end(&mut self, end: &End, origin: Origin, cx: &Context, out: &mut Findings) {}

    /// What mcplint provoked, expected or injected. Only `per_run` checks are sure to hear of it.
    fn action(&mut self, action: &Action, origin: Origin, cx: &Context, out: &mut Findings) {}

    /// For each session, at most once per second of the capture's clock.
    fn tick(&mut self, cx: &Context, out: &mut Findings) {}

    /// For each session when the capture ends, which may be anywhere in the conversation.
    fn finish(&mut self, cx: &Context, out: &mut Findings) {}
}
