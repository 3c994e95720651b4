//! What follows a DELETE, or a 404 for a session.

use crate::capture::record::End;
use crate::protocol::names::{
    code,
    header::{LAST_EVENT_ID, SESSION_ID},
};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Context, ErrorCause, Evidence, Exchange, Head, Id, Locate, Purpose, Table, WireLocation, timing};

#[derive(Default)]
pub struct Expiry {
    /// By endpoint and session id.
    ended: Table<(u64, Id), Ending, 4096>,
}

struct Ending {
    cause: Cause,
    response: Evidence,
    /// Known only where a proxy, and not the client itself, kept the time.
    connection: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Deleted,
    NotFound,
    /// A 404 for a GET, which servers also send when they have no route for it.
    GetNotFound,
    /// The same, for a GET that resumed nothing and in words that do not blame the session.
    GetUnrouted,
    /// A 400 that blames the session, as many servers send in place of 404.
    Disowned,
}

impl Check for Expiry {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if self.ended.is_empty() || exchange.was_turned_away() {
            return;
        }
        let (Some(key), Some(head)) = (key(exchange, cx), exchange.response_head()) else { return };
        let ending = self.ended.get(&key).filter(|ending| ending.response.location.precedes(&exchange.request.0));
        let Some(ending) = ending else { return };
        if ending.cause == Cause::NotFound {
            ending.reused(exchange, cx, out);
        }
        if exchange.is_initialize() {
            return;
        }
        if ending.cause == Cause::Deleted {
            ending.not_404(exchange, head, out);
        } else if exchange.succeeded() && exchange.purpose == Purpose::Post {
            ending.revived(head, out);
            self.ended.remove(&key);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(head) = exchange.response_head().filter(|_| exchange.revisions.is_handshake()) else { return };
        if exchange.is_initialize() {
            if exchange.succeeded() {
                out.exercised(Rule::SessionReusedAfter404, exchange.request_head());
            }
            // A server may give out the same id again.
            if let Some(id) = head.get(SESSION_ID).filter(|_| exchange.succeeded()) {
                self.ended.remove(&(cx.endpoint.number, Id::from(&*id)));
            }
            return;
        }
        let is_deleted = |key| self.ended.get(&key).is_some_and(|ending| ending.cause == Cause::Deleted);
        if (exchange.purpose, exchange.status()) == (Purpose::Post, Some(400))
            && key(exchange, cx).is_some_and(|key| !is_deleted(key))
        {
            disowned_with_400(exchange, head, cx, out);
        }
        let Some((cause, key)) = cause(exchange).and_then(|cause| Some((cause, key(exchange, cx)?))) else {
            if cx.session.id.is_some() && exchange.succeeded() {
                out.exercised(Rule::SessionSometimesUnknown, head);
            }
            return;
        };
        let is_settled = |ending: &Ending| ending.cause == Cause::Deleted || ending.cause == cause;
        if !self.ended.get(&key).is_some_and(is_settled) {
            let connection = exchange.request.1.connection.clone();
            self.ended.insert(key, Ending { cause, response: head.evidence(), connection });
        }
    }
}

fn key(exchange: &Exchange, cx: &Context) -> Option<(u64, Id)> {
    let id = exchange.session_id().filter(|_| exchange.revisions.is_handshake())?;
    Some((cx.endpoint.number, Id::from(&*id)))
}

fn is_about_request(exchange: &Exchange) -> bool {
    exchange.answer.as_ref().is_some_and(|answer| {
        matches!(answer.error_code(), Some(code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND))
    })
}

fn cause(exchange: &Exchange) -> Option<Cause> {
    match (exchange.purpose, exchange.status()?) {
        (Purpose::Delete, 200..300) => Some(Cause::Deleted),
        (Purpose::Get, 404)
            if exchange.request_head().lacks(LAST_EVENT_ID) && !exchange.refusal_cause().is_about_session() =>
        {
            Some(Cause::GetUnrouted)
        }
        (Purpose::Get, 404) => Some(Cause::GetNotFound),
        (Purpose::Post, 404) if !is_about_request(exchange) => Some(Cause::NotFound),
        (Purpose::Post, 400) if exchange.refusal_cause().is_about_session() => Some(Cause::Disowned),
        _ => None,
    }
}

/// The server's own word that it no longer has a session that it was seen to open.
fn disowned_with_400(exchange: &Exchange, head: Head, cx: &Context, out: &mut Findings) {
    if let Some(opening) = &cx.session.handshake.result
        && !is_about_request(exchange)
    {
        out.report_if_likely(
            exchange.refusal_cause().is(ErrorCause::SessionGone),
            Rule::EndedSessionNot404,
            head,
            || "the server no longer knows a session that it opened, but said so with 400 instead of 404",
        )
        .related(opening, "the session began here");
    }
}

impl Ending {
    fn reused(&self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let has_crossed =
            cx.now.is_some() && exchange.request.0.at < self.response.location.at + timing::LOCAL_CROSSING;
        let is_new_work =
            exchange.is_initialize() || !exchange.calls.is_empty() && exchange.status() == Some(404) && !has_crossed;
        let (location, request) = &exchange.request;
        let is_in_turn = request.connection == self.connection && request.http_version != "HTTP/2";
        let may_have_crossed = request.connection.is_some()
            && !is_in_turn
            && !exchange.is_initialize()
            && location.at < self.response.location.at + timing::NETWORK_CROSSING;
        if is_new_work {
            let message = match exchange.is_initialize() {
                true => "the new initialize still carries the session id that got 404",
                false => "the client sent the session id again after a 404, instead of a new initialize",
            };
            out.report(Rule::SessionReusedAfter404, exchange.request_head().at(SESSION_ID), message)
                .related(&self.response, "the session ended here")
                .at_most(if may_have_crossed { Level::Should } else { Level::Must });
        }
    }

    fn not_404(&self, exchange: &Exchange, head: Head, out: &mut Findings) {
        let Some(status) = exchange.status().filter(|status| !matches!(status, 405 | 406 | 415)) else { return };
        out.report_if(status != 404, Rule::EndedSessionNot404, head, || {
            format!("a request in a deleted session got {status} instead of 404")
        })
        .related(&self.response, "the session was deleted here");
    }

    fn revived(&self, head: Head, out: &mut Findings) {
        let draft = if matches!(self.cause, Cause::GetNotFound | Cause::GetUnrouted) {
            let message = "the GET got 404 although its session was alive; a server that has no stream answers 405";
            out.report(Rule::GetNotStream, &self.response, message).at_most(if self.cause == Cause::GetUnrouted {
                Level::Must
            } else {
                Level::Should
            })
        } else {
            out.report(
                Rule::SessionSometimesUnknown,
                &self.response,
                "the server did not know this session, yet served it afterwards",
            )
        };
        draft.related(head, "served here");
    }
}
