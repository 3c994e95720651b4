//! Batches: where they are allowed, what they may hold, and how they are answered.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{ENVELOPE_FAULTS, is_anonymous_error};
use crate::capture::record::End;
use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{BodyState, Context, ErrorCause, Exchange, Id, Locate, Message, MessageKind, Pairing, WireLocation};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Batches {
    /// The client's latest message, if that was a well-formed batch. Plain pings are skipped.
    latest: Option<Rc<Message>>,
    /// By side, it has sent a batch.
    has_batched: [bool; 2],
}

impl Check for Batches {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let from = message.location.from;
        if message.is_batched() {
            let is_broken = message.kind == MessageKind::Invalid || message.faults.has_any(ENVELOPE_FAULTS);
            self.latest.take_if(|_| from == Side::Client && (is_broken || message.method() == "initialize"));
            return;
        }
        let own = usize::from(from != Side::Client);
        batch_not_allowed(message, self.has_batched[1 - own], out);
        self.has_batched[own] |= message.kind == MessageKind::Batch;
        let is_well_formed = message.kind == MessageKind::Batch && batch_malformed(message, cx, out);
        if from == Side::Client && !is_plain_ping(message) {
            self.latest = is_well_formed.then(|| Rc::clone(message));
        } else if is_well_formed {
            batch_answer_incomplete(message, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        if let Some(batch) = self.latest.as_ref().filter(|_| response.location.from == Side::Server) {
            batch_refused(Some((response, pairing)), batch, cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if let Some(batch) = self.latest.as_ref().filter(|_| exchange.answer.is_none() && cx.is_refused()) {
            batch_refused(None, batch, cx, out);
        }
    }
}

fn batch_not_allowed(message: &Message, has_peer_batched: bool, out: &mut Findings) {
    let is_batch = message.kind == MessageKind::Batch && message.value().items().all(Value::is_object);
    // The fault is that of the peer, which asked in this form.
    if is_batch && has_peer_batched && message.value().items().all(|item| MessageKind::of(item).is_response()) {
        return out.abstained(Rule::BatchNotAllowed);
    }
    let text = || format!("the {} sent a batch, which only {} allows", message.location.from, Revision::V2025_03_26);
    out.report_if(is_batch, Rule::BatchNotAllowed, message, text);
}

/// `reply` is `None` if the batch got only an HTTP status.
fn batch_refused(reply: Option<(&Message, &Pairing)>, batch: &Message, cx: &Context, out: &mut Findings) {
    if batch.location.exchange != cx.exchange.map(|exchange| exchange.number) || !cx.is_valid(batch) {
        return;
    }
    let head = cx.exchange.and_then(Exchange::response_head);
    let (place, code): (&dyn Locate, _) = match (reply, &head) {
        (Some((response, _)), _) => (response, response.error_code()),
        (None, Some(head)) => (head, None),
        (None, None) => return,
    };
    let is_malformed_code = matches!(code, Some(code::INVALID_REQUEST | code::PARSE_ERROR));
    let is_rejection = matches!(cx.status(), None | Some(200 | 400 | 422 | 500 | 501))
        && reply.is_none_or(|(response, pairing)| match pairing {
            Pairing::Answers(call) => is_malformed_code && call.request.is_batched() && cx.is_valid(&call.request),
            _ => {
                is_anonymous_error(response)
                    && !response.is_batched()
                    && (cx.exchange.is_some() || cx.session.heard_all_from(Side::Client))
            }
        });
    // Some servers refuse a lost session in the same way.
    let may_be_session = cx.status() == Some(400)
        && code != Some(code::PARSE_ERROR)
        && cx.exchange.is_some_and(|exchange| exchange.session_id().is_some());
    let cause = || reply.map(|(error, _)| ErrorCause::of(error)).or(cx.exchange.map(Exchange::refusal_cause));
    if is_rejection && cause().is_some_and(ErrorCause::is_about_session) {
        return out.undecided(Rule::BatchRefused);
    }
    let is_failure = code == Some(code::INTERNAL_ERROR) || cx.status() == Some(500);
    out.report_if(is_rejection, Rule::BatchRefused, place, || "the server refused a well-formed batch")
        .related(batch, "the batch")
        .doubtful_if(may_be_session || is_failure);
}

/// No server answers a plain ping with an error that names no request.
fn is_plain_ping(message: &Message) -> bool {
    message.kind == MessageKind::Request
        && message.method() == "ping"
        && message.is_bare()
        && !message.faults.has_any(ENVELOPE_FAULTS)
}

/// Returns true if the batch is well-formed.
fn batch_malformed(batch: &Message, cx: &Context, out: &mut Findings) -> bool {
    let mut kinds = batch.value().items().map(MessageKind::of).filter(|kind| *kind != MessageKind::Invalid);
    let first_is_response = kinds.next().map(MessageKind::is_response);
    let answers_nothing = cx.exchange.is_some_and(|exchange| match exchange.request_body {
        BodyState::Present | BodyState::Unreadable => exchange.posted.is_empty() && exchange.http_method() == "POST",
        BodyState::Empty | BodyState::Unknown => false,
    });
    let (topic, text) = if batch.value().items().next().is_none() {
        ("empty", "the batch is empty")
    } else if kinds.any(|kind| Some(kind.is_response()) != first_is_response) {
        ("mixed", "the batch mixes responses with requests or notifications")
    } else if batch.location.from == Side::Server && answers_nothing {
        ("wrapped", "an empty or unreadable batch got an array instead of one error")
    } else {
        out.exercised(Rule::BatchMalformed, batch);
        return true;
    };
    out.report(Rule::BatchMalformed, batch, text).topic(topic);
    false
}

/// A JSON body is all that its POST will get. A stream or a pipe may bring the rest later.
fn batch_answer_incomplete(answers: &Message, cx: &Context, out: &mut Findings) {
    let post = cx.exchange.filter(|post| post.succeeded() && !post.is_event_stream());
    let Some(exchange) = post else { return out.abstained(Rule::BatchAnswerIncomplete) };
    let answered: BTreeSet<Id> = answers.value().items().filter_map(|item| item.get("id")).map(Id::of).collect();
    let owed = exchange.calls.iter().filter(|call| call.cancelled.get().is_none() && cx.is_valid(&call.request));
    for call in owed {
        let text = || format!("the answer to the batch has no response to request {}", call.id);
        out.report_if(!answered.contains(&call.id), Rule::BatchAnswerIncomplete, answers, text)
            .related(&call.request, "the request");
    }
}
