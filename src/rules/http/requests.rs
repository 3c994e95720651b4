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

/// How much of an exchange has been seen.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Request,
    Response,
    End,
}

impl Check for Requests {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        accept_incomplete(exchange, Stage::Request, cx, out);
        message_not_posted(exchange, out);
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        accept_incomplete(exchange, Stage::Response, cx, out);
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        accept_incomplete(exchange, Stage::End, cx, out);
        post_body_empty(exchange, end, out);
    }
}

fn message_not_posted(exchange: &Exchange, out: &mut Findings) {
    if !exchange.posted.is_empty() {
        let text = || format!("a message was sent with {} instead of POST", quote(exchange.http_method()));
        out.report_if(exchange.http_method() != "POST", Rule::MessageNotPosted, exchange.request_head(), text);
    }
}

fn post_body_empty(exchange: &Exchange, end: &End, out: &mut Findings) {
    let is_seen = end.reason == EndReason::Complete && exchange.request_body != BodyState::Unknown;
    if exchange.purpose == Purpose::Post && is_seen && !exchange.was_turned_away() {
        let (head, is_empty) = (exchange.request_head(), exchange.request_body == BodyState::Empty);
        // An empty POST is a common way to ask for the authorization challenge.
        let may_want_challenge = exchange.session_id().is_none() && head.get(header::PROTOCOL_VERSION).is_none();
        out.report_if(is_empty, Rule::PostBodyEmpty, head, || "the POST holds no message")
            .at_most(if may_want_challenge { Level::Should } else { Level::Must });
    }
}

fn accept_incomplete(exchange: &Exchange, stage: Stage, cx: &Context, out: &mut Findings) {
    let (rule, head, method) = (Rule::AcceptIncomplete, exchange.request_head(), exchange.http_method());
    let revisions = match stage {
        Stage::Request => exchange.revisions,
        _ if exchange.faults.has_any_so_far(&[rule]) => return,
        // Only the response may have shown that this is Streamable HTTP.
        Stage::Response if !head.accepts(media::EVENT_STREAM) => exchange.revisions,
        // Some servers refuse it with 400, which only by its words rules out HTTP+SSE.
        Stage::End if exchange.status() == Some(400) && exchange.refusal_cause() == ErrorCause::Accept => {
            exchange.revisions.and(Revisions::since(Revision::V2025_03_26))
        }
        _ => return,
    };
    let needed: &[&str] = match exchange.purpose {
        Purpose::Post if exchange.request_body != BodyState::Empty => &[media::JSON, media::EVENT_STREAM],
        Purpose::Get if is_established(cx) && exchange.revisions.is_handshake() => &[media::EVENT_STREAM],
        _ => return out.abstained(rule),
    };
    let place = head.at(header::ACCEPT).under(revisions);
    let draft = match head.field(header::ACCEPT) {
        Field::Unknown => return,
        Field::Absent => {
            out.report(rule, place, format!("the {method} has no Accept header; it must list {}", needed.join(" and ")))
        }
        Field::Present(list) => {
            let missing: Vec<&str> = needed.iter().copied().filter(|wanted| !lists(&list, wanted)).collect();
            let has_wildcard =
                |wanted: &str| wanted.split_once('/').is_some_and(|(kind, _)| lists(&list, &format!("{kind}/*")));
            let is_admitted = missing.iter().all(|wanted| lists(&list, "*/*") || has_wildcard(wanted));
            let how = if is_admitted { "admits only by wildcard" } else { "does not list" };
            let text = || format!("Accept is {}, which {how} {}", quote(&list), missing.join(" and "));
            out.report_if(!missing.is_empty(), rule, place, text).at_most(if is_admitted {
                Level::Should
            } else {
                Level::Must
            })
        }
    };
    draft.topic(method).doubtful_if(stage == Stage::End).clause_if(method == "GET", "transports.get-accept");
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
