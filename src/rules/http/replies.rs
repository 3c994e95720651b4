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
use crate::state::{BodyState, Context, Exchange, Field, Head, Message, MessageKind, Purpose, WireLocation};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Replies;

impl Check for Replies {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(reply) = Reply::of(exchange) else { return };
        match exchange.purpose {
            Purpose::Post | Purpose::SsePost => reply.post_not_allowed(cx, out),
            Purpose::Get if is_established(cx) && exchange.revisions.is_handshake() => reply.get_not_stream(cx, out),
            _ => {}
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let post = cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && !exchange.calls.is_empty());
        if let Some(reply) = post.filter(|_| message.location.from == Side::Server).and_then(Reply::of) {
            reply.json_not_response(message, out);
            reply.error_status_wrong(message, cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(reply) = Reply::of(exchange).filter(|_| exchange.purpose == Purpose::Post) else { return };
        if exchange.calls.is_empty() {
            reply.accepted_without_202(out);
        } else if exchange.calls.iter().any(|call| call.cancelled.get().is_none()) && !is_ignored_probe(exchange, cx) {
            reply.content_type_wrong(out);
            if end.reason == EndReason::Complete {
                reply.post_unanswered(cx, out);
            }
        }
    }
}

/// A handshake-era server may do anything with a stateless request.
fn is_ignored_probe(exchange: &Exchange, cx: &Context) -> bool {
    let is_probe = exchange.sole_request().is_some_and(|request| request.method() == "server/discover");
    exchange.revisions.is_stateless() && (is_probe && !serves_stateless(cx) || serves_only_handshakes(cx))
}

/// The reply of the MCP server itself.
struct Reply<'a> {
    exchange: &'a Exchange,
    head: Head<'a>,
    status: u16,
}

impl<'a> Reply<'a> {
    fn of(exchange: &'a Exchange) -> Option<Reply<'a>> {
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

    fn post_not_allowed(&self, cx: &Context, out: &mut Findings) {
        let path = |url: &Option<url::Url>| url.as_ref().map(|url| url.path().to_owned());
        let is_endpoint = match self.exchange.purpose {
            Purpose::SsePost => cx.session.seen_from_start,
            _ if self.exchange.revisions.is_stateless() => cx.endpoint.discovery.is_some(),
            _ => cx.session.handshake.result.is_some(),
        };
        if is_endpoint {
            let is_refused = self.status == 405
                && (self.exchange.purpose == Purpose::SsePost || path(&self.exchange.url) == path(&cx.endpoint.url));
            out.report_if(
                is_refused,
                Rule::PostNotAllowed,
                self.head,
                || "the URL that takes this client's messages answered a POST with 405",
            );
        }
    }

    fn get_not_stream(&self, cx: &Context, out: &mut Findings) {
        let is_plain = self.exchange.request_head().lacks(header::LAST_EVENT_ID)
            && !self.exchange.faults.has_any(&[
                Rule::AcceptIncomplete,
                Rule::VersionHeaderMissing,
                Rule::VersionHeaderNotNegotiated,
            ]);
        let is_sessionless = cx.session.id.is_none() && cx.endpoint.sessions_issued == 0;
        let (what, level) = match self.status {
            405 => return out.exercised(Rule::GetNotStream, self.head),
            200..300 if self.exchange.is_event_stream() => return out.exercised(Rule::GetNotStream, self.head),
            200..300 if !self.exchange.request_head().accepts(media::EVENT_STREAM) => return,
            200..300 => {
                let Some(content_type) = self.content_type() else { return };
                (format!("{} and {content_type}", self.status), Level::Must)
            }
            404 | 501 if is_plain && (is_sessionless || self.status == 501) => (self.status.to_string(), Level::Must),
            400 | 500 if is_plain && (is_sessionless || self.status == 500) => (self.status.to_string(), Level::Should),
            _ => return,
        };
        let message = format!("the GET was answered with {what}, not with an event stream or 405");
        out.report(Rule::GetNotStream, self.head.at(header::CONTENT_TYPE), message).at_most(level);
    }

    fn accepted_without_202(&self, out: &mut Findings) {
        let exchange = self.exchange;
        let Some(first) = exchange.posted.first().filter(|_| exchange.request_body == BodyState::Present) else {
            return;
        };
        let what = if first.kind == MessageKind::Notification { "notification" } else { "response" };
        let status = self.status;
        if let Some(error) = exchange.answer.as_ref().filter(|answer| answer.kind == MessageKind::Error) {
            out.report_if(exchange.succeeded(), Rule::RefusalWithSuccessStatus, self.head, || {
                format!("a {what} was refused with an error in the body, but with status {status}")
            })
            .related(error, "the refusal");
        } else if exchange.succeeded() {
            let has_body = matches!(exchange.response_body, BodyState::Present | BodyState::Unreadable);
            out.report_if(status != 202 || has_body, Rule::AcceptedWithout202, self.head, || match status {
                202 => format!("the 202 for a {what} has a body"),
                _ => format!("a {what} was accepted with {status} instead of 202"),
            });
        }
    }

    fn content_type_wrong(&self, out: &mut Findings) {
        let has_body = matches!(self.exchange.response_body, BodyState::Present | BodyState::Unreadable);
        if !self.exchange.succeeded() || !has_body || self.status == 202 && self.exchange.answer.is_none() {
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

    fn post_unanswered(&self, cx: &Context, out: &mut Findings) {
        let (exchange, status) = (self.exchange, self.status);
        if exchange.answer.is_some() {
            return out.exercised(Rule::PostUnanswered, self.head);
        }
        // `refusal-status-wrong` has the better words for a server that fails on a token.
        let is_crash = status == 500
            && exchange.provoked(subject::BAD_TOKEN).is_none()
            && matches!(exchange.response_body, BodyState::Empty | BodyState::Present);
        let is_blank = exchange.succeeded() && exchange.response_body == BodyState::Empty;
        if is_crash || matches!(status, 202 | 204) || is_blank && !exchange.is_event_stream() {
            let message = format!("a request was answered with status {status} and no JSON-RPC response");
            out.report(Rule::PostUnanswered, self.head, message).topic(status.to_string());
        }
        let is_unknown = |request: &Rc<Message>| Method::named(request.method()).is_none();
        let is_bare = matches!(exchange.response_body, BodyState::Empty | BodyState::Present);
        if status == 404 && is_bare && serves_stateless(cx) && exchange.sole_request().is_some_and(is_unknown) {
            let message = "the 404 for an unknown method holds no -32601 error, so it reads as a wrong URL";
            out.report(Rule::ErrorStatusWrong, self.head, message).topic("no error");
        }
    }

    fn json_not_response(&self, message: &Message, out: &mut Findings) {
        if self.status != 200 || message.is_batched() || !self.head.has_media_type(media::JSON) {
            return;
        }
        let may_batch = message.location.revisions.single() == Some(Revision::V2025_03_26);
        let what = match message.kind {
            MessageKind::Request => Some("a request"),
            MessageKind::Notification => Some("a notification"),
            // In other revisions a batch is a fault wherever it stands.
            MessageKind::Batch if may_batch && self.exchange.sole_request().is_some() => Some("an array"),
            _ => None,
        };
        out.report_if(what.is_some(), Rule::JsonReplyNotResponse, message, || {
            format!("the JSON reply to a request is {}, not its response", what.unwrap_or_default())
        });
    }

    fn error_status_wrong(&self, error: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let (code, request) = (error.error_code()?, self.exchange.sole_request()?);
        let lacks_meta =
            [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES].iter().any(|key| request.meta(key).is_none());
        let wanted = match code {
            code::HEADER_MISMATCH | code::MISSING_CLIENT_CAPABILITY | code::UNSUPPORTED_VERSION => 400,
            _ if is_ignored_probe(self.exchange, cx) => return None,
            // Servers also use this code, wrongly, for an unknown tool.
            code::METHOD_NOT_FOUND if request.target().is_none() => 404,
            code::INVALID_PARAMS if lacks_meta => 400,
            _ => return None,
        };
        // The status went out before a handler found the fault.
        let is_late =
            self.exchange.is_event_stream() && matches!(code, code::MISSING_CLIENT_CAPABILITY | code::METHOD_NOT_FOUND);
        if is_late && self.exchange.events > 0 {
            return None;
        }
        out.report_if(self.status != wanted, Rule::ErrorStatusWrong, self.head, || {
            format!("error {code} was sent with status {} instead of {wanted}", self.status)
        })
        .topic(code.to_string())
        .related(error.at_path(&["error", "code"]), "the error")
        .at_most(if is_late { Level::Should } else { Level::Must });
        Some(())
    }
}
