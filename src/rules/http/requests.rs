//! The client's choice of HTTP method, `Accept` and body.

use super::is_established;
use crate::capture::record::{End, EndReason};
use crate::protocol::names::{header, media};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{BodyState, Context, ErrorCause, Exchange, Field, Locate, Purpose, WireLocation};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Requests;

impl Check for Requests {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        accept_incomplete(exchange, exchange.revisions, false, cx, out);
        if !exchange.posted.is_empty() {
            let is_wrong = exchange.purpose == Purpose::WrongMethod;
            out.report_if(is_wrong, Rule::MessageNotPosted, exchange.request_head(), || {
                format!("a message was sent with {} instead of POST", quote(exchange.http_method()))
            });
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        // Only the response may have shown that this is Streamable HTTP.
        if !exchange.faults.has(Rule::AcceptIncomplete) && !exchange.request_head().accepts(media::EVENT_STREAM) {
            accept_incomplete(exchange, exchange.revisions, false, cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        // Some servers refuse it with 400, which only by its words rules out HTTP+SSE.
        if exchange.status() == Some(400)
            && !exchange.faults.has(Rule::AcceptIncomplete)
            && exchange.refusal_cause() == ErrorCause::Accept
        {
            accept_incomplete(exchange, exchange.revisions.and(Revisions::since(Revision::V2025_03_26)), true, cx, out);
        }
        // An empty POST is a common way to ask for the authorization challenge.
        if exchange.purpose == Purpose::Post && end.reason == EndReason::Complete && !exchange.was_turned_away() {
            let is_empty = exchange.request_body == BodyState::Empty;
            let head = exchange.request_head();
            let may_be_knock = exchange.session_id().is_none() && head.get(header::PROTOCOL_VERSION).is_none();
            out.report_if(is_empty, Rule::PostBodyEmpty, head, || "the POST holds no message")
                .at_most(if may_be_knock { Level::Should } else { Level::Must });
        }
    }
}

fn accept_incomplete(exchange: &Exchange, revisions: Revisions, by_wording: bool, cx: &Context, out: &mut Findings) {
    let needed: &[&str] = match exchange.purpose {
        Purpose::Post if exchange.request_body != BodyState::Empty => &[media::JSON, media::EVENT_STREAM],
        Purpose::Get if is_established(cx) && exchange.revisions.is_handshake() => &[media::EVENT_STREAM],
        _ => return,
    };
    let head = exchange.request_head().at(header::ACCEPT);
    let list = match head.field(header::ACCEPT) {
        Field::Present(list) => list,
        Field::Absent => {
            let message =
                format!("the {} has no Accept header; it must list {}", exchange.http_method(), needed.join(" and "));
            out.report(Rule::AcceptIncomplete, head.under(revisions), message)
                .topic(exchange.http_method())
                .doubtful_if(by_wording);
            return;
        }
        Field::Unknown => return,
    };
    let missing: Vec<&str> = needed.iter().copied().filter(|wanted| !lists(&list, wanted)).collect();
    let has_wildcard = |wanted: &&str| {
        lists(&list, "*/*") || wanted.split_once('/').is_some_and(|(kind, _)| lists(&list, &format!("{kind}/*")))
    };
    let is_admitted = missing.iter().all(has_wildcard);
    out.report_if(!missing.is_empty(), Rule::AcceptIncomplete, head.under(revisions), || {
        let how = if is_admitted { "admits only by wildcard" } else { "does not list" };
        format!("Accept is {}, which {how} {}", quote(&list), missing.join(" and "))
    })
    .topic(exchange.http_method())
    .doubtful_if(by_wording)
    .at_most(if is_admitted { Level::Should } else { Level::Must });
}

/// A weight of zero names a type in order to refuse it.
fn lists(accept: &str, wanted: &str) -> bool {
    let is_refusal = |parameter: &str| {
        parameter.strip_prefix(['q', 'Q']).and_then(|rest| rest.strip_prefix('=')?.parse().ok()) == Some(0.0f32)
    };
    if !accept.as_bytes().contains(&b';') {
        return crate::syntax::media::lists(accept, wanted);
    }
    accept.split(',').any(|item| {
        let mut parts = item.split(';').map(str::trim);
        parts.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)) && !parts.any(is_refusal)
    })
}
