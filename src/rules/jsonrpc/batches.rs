//! Batches: where they are allowed, what they may hold, and how they are answered.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{ENVELOPE_FAULTS, is_anonymous_error};
use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{BodyState, Context, ErrorCause, Id, Message, MessageKind, Pairing};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Batches {
    /// The client's latest message, if that was a well-formed batch. Plain pings are skipped.
    latest: Option<Rc<Message>>,
}

impl Check for Batches {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let from = message.location.from;
        if message.is_batched() {
            let is_broken = message.kind == MessageKind::Invalid || message.faults.has_any(ENVELOPE_FAULTS);
            self.latest.take_if(|_| from == Side::Client && (is_broken || message.method() == "initialize"));
            return;
        }
        batch_not_allowed(message, out);
        let is_well_formed = message.kind == MessageKind::Batch && batch_malformed(message, cx, out);
        if from == Side::Client && !is_plain_ping(message) {
            self.latest = is_well_formed.then(|| Rc::clone(message));
        } else if is_well_formed {
            batch_answer_incomplete(message, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        if let Some(batch) = self.latest.as_ref().filter(|_| response.location.from == Side::Server) {
            batch_refused(response, pairing, batch, cx, out);
        }
    }
}

fn batch_not_allowed(message: &Message, out: &mut Findings) {
    let is_batch = message.kind == MessageKind::Batch && message.value().items().all(Value::is_object);
    let text = || format!("the {} sent a batch, which only {} allows", message.location.from, Revision::V2025_03_26);
    out.report_if(is_batch, Rule::BatchNotAllowed, message, text);
}

fn batch_refused(response: &Message, pairing: &Pairing, batch: &Message, cx: &Context, out: &mut Findings) {
    if batch.location.exchange != response.location.exchange || !cx.is_valid(batch) {
        return;
    }
    let is_rejection = is_anonymous_error(response)
        && !response.is_batched()
        && !matches!(pairing, Pairing::Answers(_))
        && matches!(response.error_code(), Some(code::INVALID_REQUEST | code::PARSE_ERROR))
        && matches!(cx.status(), None | Some(200 | 400))
        && (cx.exchange.is_some() || cx.session.heard_all_from(Side::Client));
    // Some servers refuse a lost session in the same way.
    let may_be_session = cx.status() == Some(400)
        && response.error_code() == Some(code::INVALID_REQUEST)
        && cx.exchange.is_some_and(|exchange| exchange.session_id().is_some());
    if is_rejection && ErrorCause::of(response).is_about_session() {
        return out.undecided(Rule::BatchRefused);
    }
    out.report_if(is_rejection, Rule::BatchRefused, response, || "the server refused a well-formed batch as a whole")
        .related(batch, "the batch")
        .doubtful_if(may_be_session);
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
