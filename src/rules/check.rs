use std::any::{Any, TypeId};
use std::rc::Rc;

use super::Findings;
use crate::capture::record::{Action, End};
use crate::conversation::{Call, Context, Exchange, Message, Origin, Pairing, RawFrame, Unreadable};
use crate::syntax::json::Value;
use crate::syntax::sse;

/// The methods of [`Check`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    HttpRequest,
    HttpResponse,
    Frame,
    Event,
    Unreadable,
    Message,
    Request,
    Notification,
    Response,
    Answer,
    Outcome,
    Unanswered,
    HttpEnd,
    OtherExchange,
    StdioEnd,
    Action,
    Tick,
    Finish,
}

impl Hook {
    pub const COUNT: usize = Hook::Finish as usize + 1;
}

/// A group of rules and whatever they alone need to remember. Every hook is optional.
///
/// Hooks run in the order written here. A message replayed on a resumed stream reaches only
/// `frame` and `event`. A hook that is left out says so, and is not called again.
#[allow(unused_variables)]
pub trait Check: Any {
    /// An MCP request's head, once its body is known: `exchange.posted` holds its messages.
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::HttpRequest, TypeId::of::<Self>()));
    }

    /// The head of the response to an MCP request; the body is still to come.
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::HttpResponse, TypeId::of::<Self>()));
    }

    /// Any body, event or line of MCP traffic, stderr included.
    fn frame(&mut self, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Frame, TypeId::of::<Self>()));
    }

    /// An SSE event or comment. A partial one is never delivered, so no message follows from it.
    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Event, TypeId::of::<Self>()));
    }

    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Unreadable, TypeId::of::<Self>()));
    }

    /// Any JSON in the place of a message, whatever its kind.
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Message, TypeId::of::<Self>()));
    }

    /// Its call is not yet among the session's.
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Request, TypeId::of::<Self>()));
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Notification, TypeId::of::<Self>()));
    }

    /// Any result or error, and how it pairs.
    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Response, TypeId::of::<Self>()));
    }

    /// A result or error whose request is certain.
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Answer, TypeId::of::<Self>()));
    }

    /// The final `result` of `request`, which `message` delivers directly or through a task.
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Outcome, TypeId::of::<Self>()));
    }

    /// A call that is over without a response: refused by HTTP status, never delivered, or in the
    /// stateless era left behind by the end of its POST.
    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Unanswered, TypeId::of::<Self>()));
    }

    /// The end of an MCP exchange. `origin` is where the capture records it.
    fn http_end(&mut self, exchange: &Exchange, end: &End, origin: Origin, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::HttpEnd, TypeId::of::<Self>()));
    }

    /// A finished exchange that is not MCP. Its session holds nothing.
    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::OtherExchange, TypeId::of::<Self>()));
    }

    /// A stdio pipe closed, a signal passed, or the server exited.
    fn stdio_end(&mut self, end: &End, origin: Origin, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::StdioEnd, TypeId::of::<Self>()));
    }

    /// What mcplint provoked, expected or injected. Only `per_run` checks are sure to hear of it.
    fn action(&mut self, action: &Action, origin: Origin, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Action, TypeId::of::<Self>()));
    }

    /// For each session, at most once per second of the capture's clock.
    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Tick, TypeId::of::<Self>()));
    }

    /// For each session when the capture ends, which may be anywhere in the conversation.
    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        out.unheeded = Some((Hook::Finish, TypeId::of::<Self>()));
    }
}
