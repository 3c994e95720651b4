//! What follows a DELETE, or a 404 for a session.

use crate::capture::record::End;
use crate::protocol::names::code;
use crate::protocol::names::header::{LAST_EVENT_ID, SESSION_ID};
use crate::rulebook::{Level, Rule};
use crate::rules::http::Reply;
use crate::rules::operations::session_sometimes_unknown;
use crate::rules::{Check, Findings};
use crate::state::{Context, ErrorCause, Evidence, Exchange, Id, Locate, Purpose, Table, WireLocation, timing};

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
        let (Some(key), Some(reply)) = (key(exchange, cx), Reply::of(exchange)) else { return };
        let ending = self.ended.get(&key).filter(|ending| ending.response.location.precedes(&exchange.request.0));
        let Some(ending) = ending else { return };
        session_reused_after_404(exchange, Some(ending), cx, out);
        if exchange.is_initialize() {
            return;
        }
        if ending.cause == Cause::Deleted {
            self.ended_session_not_404(exchange, Some(ending), cx, out);
        } else if exchange.succeeded() && exchange.purpose == Purpose::Post {
            match ending.cause {
                Cause::GetNotFound => reply.get_not_stream(Some((&ending.response, Level::Should)), cx, out),
                Cause::GetUnrouted => reply.get_not_stream(Some((&ending.response, Level::Must)), cx, out),
                _ => session_sometimes_unknown(exchange, Some(&ending.response), cx, out),
            }
            self.ended.remove(&key);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(head) = exchange.response_head().filter(|_| exchange.revisions.is_handshake()) else { return };
        if exchange.is_initialize() {
            if exchange.succeeded() {
                session_reused_after_404(exchange, None, cx, out);
                // A server may give out the same id again.
                head.get(SESSION_ID).and_then(|id| self.ended.remove(&(cx.endpoint.number, Id::from(&*id))));
            }
            return;
        }
        self.ended_session_not_404(exchange, None, cx, out);
        let Some((cause, key)) = cause(exchange).and_then(|cause| Some((cause, key(exchange, cx)?))) else {
            return session_sometimes_unknown(exchange, None, cx, out);
        };
        if self.ended.get(&key).is_none_or(|known| known.cause != Cause::Deleted && known.cause != cause) {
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

impl Expiry {
    /// A request after a `deletion` is judged by its status. Any other is judged at its end, by the server's own word
    /// that it no longer has a session that it was seen to open.
    fn ended_session_not_404(&self, exchange: &Exchange, deletion: Option<&Ending>, cx: &Context, out: &mut Findings) {
        let (rule, Some(head)) = (Rule::EndedSessionNot404, exchange.response_head()) else { return };
        let is_undeleted = |key| self.ended.get(&key).is_none_or(|ending| ending.cause != Cause::Deleted);
        let is_live = || key(exchange, cx).is_some_and(is_undeleted) && !is_about_request(exchange);
        match (deletion, exchange.status(), &cx.session.handshake.result) {
            (Some(deletion), Some(status), _) if !matches!(status, 405 | 406 | 415) => {
                let text = || format!("a request in a deleted session got {status} instead of 404");
                out.report_if(status != 404, rule, head, text)
                    .related(&deletion.response, "the session was deleted here");
            }
            (None, Some(400), Some(opening)) if exchange.purpose == Purpose::Post && is_live() => {
                let text = "the server no longer knows a session that it opened, but said so with 400 instead of 404";
                out.report_if_likely(exchange.refusal_cause().is(ErrorCause::SessionGone), rule, head, || text)
                    .related(opening, "the session began here");
            }
            _ => out.abstained(rule),
        }
    }
}

/// `ending` is `None` for a successful `initialize`, which is the right way to go on.
fn session_reused_after_404(exchange: &Exchange, ending: Option<&Ending>, cx: &Context, out: &mut Findings) {
    let (rule, head, (sent, request)) = (Rule::SessionReusedAfter404, exchange.request_head(), &exchange.request);
    let Some(ending) = ending else { return out.exercised(rule, head) };
    let is_within = |span| sent.at < ending.response.location.at + span;
    let has_crossed = cx.now.is_some() && is_within(timing::LOCAL_CROSSING);
    let is_in_turn = request.connection == ending.connection && request.http_version != "HTTP/2";
    let (text, may_have_crossed) = match ending.cause {
        Cause::NotFound if exchange.is_initialize() => {
            ("the new initialize still carries the session id that got 404", false)
        }
        Cause::NotFound if !exchange.calls.is_empty() && exchange.status() == Some(404) && !has_crossed => (
            "the client sent the session id again after a 404, instead of a new initialize",
            request.connection.is_some() && !is_in_turn && is_within(timing::NETWORK_CROSSING),
        ),
        _ => return out.abstained(rule),
    };
    let level = if may_have_crossed { Level::Should } else { Level::Must };
    out.report(rule, head.at(SESSION_ID), text).related(&ending.response, "the session ended here").at_most(level);
}
