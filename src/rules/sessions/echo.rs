//! Whether a client sends back the id that it was given.
//!
//! A request with no id, or another id, is by that fact not in the session. It is taken for the
//! client's that last shook hands at the endpoint with the same `User-Agent`.

use std::rc::Rc;

use crate::protocol::names::header;
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::http::SESSION_REFUSALS;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Exchange, Id, Locate, Message, Purpose, Table, cors};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Echo {
    /// By endpoint and agent.
    latest: Table<(u64, u64), Grant, 256>,
    /// The sessions whose ids have been seen in use.
    used: Table<u64, (), 4096>,
}

struct Grant {
    session: u64,
    header: Evidence,
    revisions: Revisions,
    /// The client's latest integer request id in the session.
    last_request: Option<i64>,
    initialized: bool,
    /// CORS kept the id from the web page that it was meant for.
    is_hidden: bool,
}

impl Grant {
    /// Whether `message` is what the session's client would have sent next.
    fn is_continued_by(&self, message: &Message) -> bool {
        match message.id {
            Some(Id::Integer(id)) => self.last_request.and_then(|last| last.checked_add(1)) == Some(id),
            _ => !self.initialized && message.method() == "notifications/initialized",
        }
    }
}

impl Check for Echo {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(grant) = self.grant_for(exchange, cx) else { return };
        session_id_missing(exchange, grant, cx, out);
        if grant.session == cx.session.number {
            session_id_invented(exchange, grant, cx, out);
            grant.is_hidden = false;
            for message in exchange.posted.iter().filter(|message| !message.kind.is_response()) {
                grant.last_request = integer_id(message).or(grant.last_request);
                grant.initialized |= message.method() == "notifications/initialized";
            }
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let is_unissued = cx.session.id.is_some() && !cx.session.seen_from_start;
        let is_first_use = is_unissued && self.used.insert(cx.session.number, ()).is_none() && !self.used.forgot();
        if is_first_use && let Some(grant) = self.grant_for(exchange, cx) {
            session_id_invented(exchange, grant, cx, out);
        }
        self.missing_session_not_400(exchange, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, _: &mut Findings) {
        let is_handshake =
            response.method() == "initialize" && response.result().is_some() && call.sender() == Side::Client;
        let Some(exchange) = cx.exchange.filter(|exchange| is_handshake && exchange.purpose == Purpose::Post) else {
            return;
        };
        let Some(head) = exchange.response_head().filter(|_| cx.session.id.is_some()) else { return };
        let grant = Grant {
            session: cx.session.number,
            header: head.at(header::SESSION_ID).evidence(),
            revisions: exchange.revisions,
            last_request: integer_id(&call.request),
            initialized: false,
            is_hidden: cors::hides(exchange, header::SESSION_ID),
        };
        self.latest.insert((cx.endpoint.number, exchange.agent()), grant);
    }
}

impl Echo {
    fn grant_for(&mut self, exchange: &Exchange, cx: &Context) -> Option<&mut Grant> {
        let is_later_request = matches!(exchange.purpose, Purpose::Post | Purpose::Get | Purpose::Delete)
            && !exchange.revisions.is_stateless()
            && !exchange.is_initialize();
        let grant = self.latest.get_mut(&(cx.endpoint.number, is_later_request.then(|| exchange.agent())?))?;
        let granted = grant.header.location;
        (granted.precedes(&exchange.request.0) && cx.endpoint.gap.is_none()).then_some(grant)
    }

    fn missing_session_not_400(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(status @ (400 | 404 | 409 | 410 | 412 | 422 | 500)) = exchange.status() else { return };
        if !exchange.faults.has(Rule::SessionIdMissing) {
            return out.abstained(Rule::MissingSessionNot400);
        }
        let Some((head, grant)) = exchange.response_head().zip(self.grant_for(exchange, cx)) else { return };
        let text = || format!("a request with no session id was refused with {status} instead of 400");
        out.report_if(status != 400, Rule::MissingSessionNot400, head.under(grant.revisions), text);
    }
}

fn session_id_missing(exchange: &Exchange, grant: &Grant, cx: &Context, out: &mut Findings) {
    let head = exchange.request_head().at(header::SESSION_ID);
    if grant.session == cx.session.number {
        return out.exercised(Rule::SessionIdMissing, head);
    }
    let needs_session = match exchange.purpose {
        // Another client that looks the same may ping before its own handshake.
        Purpose::Post
            if exchange.sole_request().is_some_and(|sent| sent.method() == "ping" && !grant.is_continued_by(sent)) =>
        {
            head.get(header::PROTOCOL_VERSION).is_some()
        }
        // A stateless request that has lost its `_meta` needs no session.
        Purpose::Post => {
            !exchange.posted.is_empty() && (cx.endpoint.discovery.is_none() || exchange.revisions.is_handshake())
        }
        // A bare GET may be the start of HTTP+SSE.
        Purpose::Get => head.get(header::PROTOCOL_VERSION).is_some(),
        _ => true,
    };
    let is_always_issued = cx.endpoint.handshakes == cx.endpoint.sessions_issued;
    if head.lacks(header::SESSION_ID) && !grant.is_hidden && needs_session && is_always_issued {
        let text = format!("the {} lacks the session id that the server assigned", exchange.http_method());
        out.report(Rule::SessionIdMissing, head.under(grant.revisions), text).related(&grant.header, "assigned here");
    }
}

/// Judges a request in the granted session, and the first answer in any session that was not seen to open.
fn session_id_invented(exchange: &Exchange, grant: &Grant, cx: &Context, out: &mut Findings) {
    let (rule, head) = (Rule::SessionIdInvented, exchange.request_head().at(header::SESSION_ID));
    if grant.session == cx.session.number && exchange.status().is_none() {
        return out.exercised(rule, head);
    }
    let is_refused = exchange.status().is_some_and(|status| SESSION_REFUSALS.contains(&status));
    let Some(id) = exchange.session_id().filter(|_| is_refused) else { return out.abstained(rule) };
    // Otherwise it may be another client's, from before the capture began.
    let is_same_client = exchange.posted.first().is_some_and(|message| grant.is_continued_by(message));
    let text = format!("session id {} is not the one that the server assigned", quote(&id));
    let level = if is_same_client { Level::Must } else { Level::Advice };
    out.report(rule, head.under(grant.revisions), text).related(&grant.header, "assigned here").at_most(level);
}

fn integer_id(message: &Message) -> Option<i64> {
    if let Some(Id::Integer(id)) = message.id { Some(id) } else { None }
}
