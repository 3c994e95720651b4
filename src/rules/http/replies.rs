//! The status, type and body with which a server answers a POST or GET.

use std::rc::Rc;

use super::{is_established, serves_only_handshakes, serves_stateless};
use crate::capture::record::{End, EndReason};
use crate::protocol::markers::subject;
use crate::protocol::methods::Method;
use crate::protocol::names::{code, header, media, meta};
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    BodyState, Context, Evidence, Exchange, Field, Head, Message, MessageKind, Purpose, Table, WireLocation,
};
use crate::syntax::text::quote;

/// The statuses with which servers, rightly or not, refuse a session that they do not know.
pub const SESSION_REFUSALS: [u16; 4] = [400, 404, 410, 422];

#[derive(Default)]
pub struct Replies {
    /// The endpoints that served a POST although their opening was not seen, and whether that POST was stateless.
    served: Table<(u64, bool), (), 256>,
}

impl Check for Replies {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(reply) = Reply::of(exchange) else { return };
        match exchange.purpose {
            Purpose::Post | Purpose::SsePost => reply.post_not_allowed(&mut self.served, cx, out),
            Purpose::Get if is_established(cx) && exchange.revisions.is_handshake() => {
                reply.get_not_stream(None, cx, out)
            }
            _ => {}
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let post = cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && !exchange.calls.is_empty());
        if let Some(reply) = post.filter(|_| message.location.from == Side::Server).and_then(Reply::of) {
            reply.json_reply_not_response(message, out);
            reply.error_status_wrong(Some(message), cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(reply) = Reply::of(exchange) else { return };
        reply.refusal_with_success_status(out);
        reply.accepted_without_202(out);
        let is_awaited = exchange.calls.iter().any(|call| call.cancelled.get().is_none());
        if exchange.purpose == Purpose::Post && is_awaited && !is_ignored_probe(exchange, cx) {
            reply.reply_content_type_wrong(out);
            if end.reason == EndReason::Complete {
                reply.post_unanswered(out);
                reply.error_status_wrong(None, cx, out);
            }
        }
    }
}

/// A handshake-era server may do anything with a stateless request.
fn is_ignored_probe(exchange: &Exchange, cx: &Context) -> bool {
    let is_probe = exchange.sole_request().is_some_and(|request| request.method() == "server/discover");
    exchange.revisions.is_stateless() && (is_probe && !serves_stateless(cx) || serves_only_handshakes(cx))
}

/// A reply that comes from the MCP server itself, and not from a gateway or authorization layer.
pub struct Reply<'a> {
    exchange: &'a Exchange,
    head: Head<'a>,
    status: u16,
}

impl<'a> Reply<'a> {
    pub fn of(exchange: &'a Exchange) -> Option<Reply<'a>> {
        let reply = Reply { exchange, head: exchange.response_head()?, status: exchange.status()? };
        (!exchange.was_turned_away()).then_some(reply)
    }

    fn content_type(&self) -> Option<String> {
        match self.head.field(header::CONTENT_TYPE) {
            Field::Present(value) => Some(format!("Content-Type {}", quote(&value))),
            Field::Absent => Some("no Content-Type".to_owned()),
            Field::Unknown => None,
        }
    }

    fn post_not_allowed(&self, served: &mut Table<(u64, bool), (), 256>, cx: &Context, out: &mut Findings) {
        let path = |url: &Option<url::Url>| url.as_ref().map(|url| url.path().to_owned());
        let is_endpoint = match self.exchange.purpose {
            Purpose::SsePost => cx.session.seen_from_start,
            _ if self.exchange.revisions.is_stateless() => serves_stateless(cx),
            _ => cx.session.handshake.result.is_some(),
        };
        let key = (cx.endpoint.number, self.exchange.revisions.is_stateless());
        if !is_endpoint && !served.contains(&key) {
            if self.exchange.succeeded() && self.exchange.purpose == Purpose::Post {
                served.insert(key, ());
            }
            return out.abstained(Rule::PostNotAllowed);
        }
        let is_refused = self.status == 405
            && (self.exchange.purpose == Purpose::SsePost || path(&self.exchange.url) == path(&cx.endpoint.url));
        let text = || "the URL that takes this client's messages answered a POST with 405";
        out.report_if(is_refused, Rule::PostNotAllowed, self.head, text);
    }

    /// A GET's refusal may mean that the session has ended. It is judged as `earlier`, with the reply that disproves that.
    pub fn get_not_stream(&self, earlier: Option<(&Evidence, u16, Level)>, cx: &Context, out: &mut Findings) {
        if let Some((refusal, status, level)) = earlier {
            let text =
                format!("the GET got {status} although its session was alive; a server that has no stream answers 405");
            out.report(Rule::GetNotStream, refusal, text).related(self.head, "served here").at_most(level);
            return;
        }
        let excuses = [Rule::AcceptIncomplete, Rule::VersionHeaderMissing, Rule::VersionHeaderNotNegotiated];
        let is_plain =
            self.exchange.request_head().lacks(header::LAST_EVENT_ID) && !self.exchange.faults.has_any(&excuses);
        let is_sessionless = cx.session.id.is_none() && cx.endpoint.sessions_issued == 0;
        let (what, level) = match self.status {
            405 => return out.exercised(Rule::GetNotStream, self.head),
            200..300 if self.exchange.is_event_stream() => return out.exercised(Rule::GetNotStream, self.head),
            200..300 if !self.exchange.request_head().accepts(media::EVENT_STREAM) => return,
            200..300 => {
                let Some(content_type) = self.content_type() else { return };
                (format!("{} and {content_type}", self.status), Level::Must)
            }
            // Servers answer 409 while they hold another stream open, which may be one that the client has left.
            status if !is_plain || status == 409 || SESSION_REFUSALS.contains(&status) && !is_sessionless => {
                return out.abstained(Rule::GetNotStream);
            }
            // The server may have a stream, and have failed just this once.
            500 => (self.status.to_string(), Level::Should),
            status => (status.to_string(), Level::Must),
        };
        let message = format!("the GET was answered with {what}, not with an event stream or 405");
        out.report(Rule::GetNotStream, self.head.at(header::CONTENT_TYPE), message).at_most(level);
    }

    fn has_body(&self) -> bool {
        matches!(self.exchange.response_body, BodyState::Present | BodyState::Unreadable)
    }

    /// Returns true if the body is known to hold no JSON-RPC response.
    fn is_bare(&self) -> bool {
        self.exchange.answer.is_none() && matches!(self.exchange.response_body, BodyState::Empty | BodyState::Present)
    }

    fn error(&self) -> Option<&Rc<Message>> {
        self.exchange.answer.as_ref().filter(|answer| answer.kind == MessageKind::Error)
    }

    /// Names what a Streamable HTTP POST held, if that needs no JSON-RPC response.
    fn one_way_message(&self) -> Option<&'static str> {
        let Exchange { purpose, calls, request_body, posted, .. } = self.exchange;
        let is_one_way = *purpose == Purpose::Post && calls.is_empty() && *request_body == BodyState::Present;
        let first = posted.first().filter(|_| is_one_way)?;
        Some(if first.kind == MessageKind::Notification { "notification" } else { "response" })
    }

    fn refusal_with_success_status(&self, out: &mut Findings) {
        let rule = Rule::RefusalWithSuccessStatus;
        let Some((what, error)) = self.one_way_message().zip(self.error()) else { return out.abstained(rule) };
        let text = || format!("a {what} was refused with an error in the body, but with status {}", self.status);
        out.report_if(self.exchange.succeeded(), rule, self.head, text).related(error, "the refusal");
    }

    fn accepted_without_202(&self, out: &mut Findings) {
        let accepted = self.one_way_message().filter(|_| self.exchange.succeeded() && self.error().is_none());
        let Some(what) = accepted else { return out.abstained(Rule::AcceptedWithout202) };
        let text = match self.status {
            202 if !self.has_body() => return out.exercised(Rule::AcceptedWithout202, self.head),
            202 => format!("the 202 for a {what} has a body"),
            status => format!("a {what} was accepted with {status} instead of 202"),
        };
        out.report(Rule::AcceptedWithout202, self.head, text);
    }

    fn reply_content_type_wrong(&self, out: &mut Findings) {
        if !self.exchange.succeeded() || !self.has_body() || self.status == 202 && self.exchange.answer.is_none() {
            return;
        }
        if self.head.has_media_type(media::JSON) || self.exchange.is_event_stream() {
            out.exercised(Rule::ReplyContentTypeWrong, self.head);
        } else if let Some(content_type) = self.content_type() {
            let message =
                format!("a request was answered with {content_type}, not {} or {}", media::JSON, media::EVENT_STREAM);
            out.report(Rule::ReplyContentTypeWrong, self.head.at(header::CONTENT_TYPE), message);
        }
    }

    fn post_unanswered(&self, out: &mut Findings) {
        let (exchange, status) = (self.exchange, self.status);
        if exchange.answer.is_some() {
            return out.exercised(Rule::PostUnanswered, self.head);
        }
        // `refusal-status-wrong` has the better words for a server that fails on a token.
        let is_crash = status == 500 && exchange.provoked(subject::BAD_TOKEN).is_none() && self.is_bare();
        let is_blank = exchange.succeeded() && exchange.response_body == BodyState::Empty;
        if is_crash || matches!(status, 202 | 204) || is_blank && !exchange.is_event_stream() {
            let message = format!("a request was answered with status {status} and no JSON-RPC response");
            out.report(Rule::PostUnanswered, self.head, message).topic(status.to_string());
        }
    }

    fn json_reply_not_response(&self, message: &Message, out: &mut Findings) {
        if !self.exchange.succeeded()
            || self.status == 202
            || message.is_batched()
            || !self.head.has_media_type(media::JSON)
        {
            return;
        }
        let may_batch = message.location.revisions.single() == Some(Revision::V2025_03_26);
        let what = match message.kind {
            MessageKind::Request => "a request",
            MessageKind::Notification => "a notification",
            // In other revisions a batch is a fault wherever it stands.
            MessageKind::Batch if may_batch && self.exchange.sole_request().is_some() => "an array",
            _ => return out.exercised(Rule::JsonReplyNotResponse, message),
        };
        let text = format!("the JSON reply to a request is {what}, not its response");
        out.report(Rule::JsonReplyNotResponse, message, text);
    }

    /// `message` is one of the reply's messages, or `None` when the reply is over.
    fn error_status_wrong(&self, message: Option<&Message>, cx: &Context, out: &mut Findings) {
        let rule = Rule::ErrorStatusWrong;
        let Some(request) = self.exchange.sole_request() else { return };
        let Some(error) = message else {
            let is_unknown = || Method::named(request.method()).is_none();
            if self.status == 404 && self.is_bare() && serves_stateless(cx) && is_unknown() {
                let text = "the 404 for an unknown method holds no -32601 error, so it reads as a wrong URL";
                out.report(rule, self.head, text).topic("no error");
            }
            return;
        };
        let Some(code) = error.error_code() else { return };
        let lacks_meta = request.meta(meta::PROTOCOL_VERSION).and(request.meta(meta::CLIENT_CAPABILITIES)).is_none();
        let wanted = match code {
            code::HEADER_MISMATCH | code::MISSING_CLIENT_CAPABILITY | code::UNSUPPORTED_VERSION => 400,
            code::INVALID_PARAMS if lacks_meta && !serves_only_handshakes(cx) => 400,
            _ if is_ignored_probe(self.exchange, cx) => return out.abstained(rule),
            // Servers also use this code, wrongly, for an unknown tool.
            code::METHOD_NOT_FOUND if request.target().is_none() => 404,
            _ => return,
        };
        // The status went out before a handler found the fault.
        let is_late =
            self.exchange.is_event_stream() && matches!(code, code::MISSING_CLIENT_CAPABILITY | code::METHOD_NOT_FOUND);
        if is_late && self.exchange.events > 0 {
            out.abstained(rule);
        } else {
            let text = || format!("error {code} was sent with status {} instead of {wanted}", self.status);
            out.report_if(self.status != wanted, rule, self.head, text)
                .topic(code.to_string())
                .related(error.at_path(&["error", "code"]), "the error")
                // Which methods a server has is known before any handler runs.
                .should_unless(!is_late || code == code::METHOD_NOT_FOUND)
                .doubtful_if(is_late && code == code::METHOD_NOT_FOUND)
                .clause(match code {
                    code::HEADER_MISMATCH => "http.header-rejection-400",
                    code::MISSING_CLIENT_CAPABILITY => "basic.capability-missing-status",
                    code::UNSUPPORTED_VERSION => "http.unsupported-version-400",
                    code::INVALID_PARAMS => "basic.meta-missing-status",
                    _ => "http.unknown-method-404",
                });
        }
    }
}
