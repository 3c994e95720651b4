//! What a client owes when it retries a call that was answered with `input_required`.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::ask::{Ask, input_responses};
use super::invalid_result::{Basis, invalid_result_acted_on};
use super::may_need_input;
use super::reaction::Retry;
use super::rounds::{Link, Round, Rounds, request_state};
use crate::capture::record::End;
use crate::protocol::names::TASKS_EXTENSION;
use crate::protocol::{Side, apps};
use crate::rulebook::{Level, Rule};
use crate::rules::elicitation::elicitation_refusal_unhandled;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const STATE: &str = "requestState";

#[derive(Default)]
pub struct Retries {
    rounds: Rounds,
    /// Retries that await their response, by the sequence number of the request. The response to a forgotten one is not
    /// judged.
    pending: Table<u64, (Link, Rc<Round>), 256>,
}

impl Check for Retries {
    fn request(&mut self, retry: &Rc<Message>, cx: &Context, out: &mut Findings) {
        // A task has keys of its own, which may be spelt like those of a round.
        let is_retry = retry.location.from == Side::Client
            && retry.method() != "tasks/update"
            && retry.location.revisions.is_stateless()
            && (request_state(retry.params()).is_some()
                || retry.param("inputResponses").is_some_and(|inputs| !inputs.is_null()));
        let Some((link, round)) = is_retry.then(|| self.rounds.link(retry, cx)).flatten() else { return };
        if round.response.result_type() != Some("input_required") {
            return invalid_result_acted_on(retry, Basis::Retried(&round.response), out);
        }
        input_on_other_request(retry, link, &round, cx, out);
        if link != Link::OtherCall {
            invalid_result_acted_on(retry, Basis::Retried(&round.response), out);
            retry_reuses_id(retry, &round, out);
            request_state_invented(retry, link, &round, cx, out);
            request_state_not_echoed(retry, link, &round, cx, out);
            // Other state may be that of an identical call from before the capture, which was asked other things.
            if link == Link::Continues || request_state(retry.params()).is_none() || round.is_after_opening(cx) {
                judge_inputs(retry, &round, cx, out);
            }
        }
        self.pending.insert(retry.location.sequence, (link, round));
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if !response.location.revisions.is_stateless() {
            return;
        }
        if let Some((link, round)) = self.pending.remove(&call.request.location.sequence) {
            if link != Link::OtherCall && response.result().is_some() {
                round.is_open.set(false);
            }
            let uses_state = link == Link::OtherCall && self.rounds.uses_state(&call.request, cx);
            Retry { request: &call.request, link, round: &round }.judge_response(response, uses_state, cx, out);
        }
        if may_need_input(response.method()) && asks_for_retry(response, cx) {
            self.rounds.add(&call.request, response, cx);
        }
    }

    fn unanswered(&mut self, call: &Call, _: &End, cx: &Context, out: &mut Findings) {
        if let Some((Link::Continues, _)) = self.pending.remove(&call.request.location.sequence) {
            elicitation_refusal_unhandled(&call.request, None, cx, out);
        }
    }
}

/// A result of an undefined type also counts if it has a `requestState` or `inputRequests`.
fn asks_for_retry(response: &Message, cx: &Context) -> bool {
    let has_other_extension = || {
        let extensions = cx.capabilities(Side::Client, response).and_then(|declared| declared.get("extensions"));
        extensions
            .into_iter()
            .flat_map(Value::members)
            .any(|(name, _)| name != TASKS_EXTENSION && name != apps::EXTENSION)
    };
    match response.result_type() {
        Some("input_required") => true,
        None | Some("complete" | "task") => false,
        Some(_) => {
            let asks = response.result().and_then(|result| result.get("inputRequests"));
            request_state(response.result()).or(asks).is_some() && !has_other_extension()
        }
    }
}

fn input_on_other_request(retry: &Message, link: Link, round: &Round, cx: &Context, out: &mut Findings) {
    /// Shorter state may be a constant that the server also gave this call, before the capture began.
    const UNIQUE_STATE_BYTES: usize = 32;
    let state = request_state(retry.params());
    let member = if state.is_some() { "requestState" } else { "inputResponses" };
    let is_certain = round.is_after_opening(cx) || state.is_some_and(|state| state.raw().len() >= UNIQUE_STATE_BYTES);
    out.report_if(link == Link::OtherCall, Rule::InputOnOtherRequest, retry.at_path(&["params", member]), || {
        let difference = if retry.target() == round.request.target() { "other arguments" } else { "another target" };
        format!("this request has the {member} that belongs to a call with {difference}")
    })
    .related(&round.request, "the call that it belongs to")
    .at_most(if is_certain { Level::Must } else { Level::Should });
}

fn retry_reuses_id(retry: &Message, round: &Round, out: &mut Findings) {
    let Some(id) = retry.id.as_ref().filter(|_| !round.has_twin.get()) else {
        return out.abstained(Rule::RetryReusesId);
    };
    let text = || format!("the retry has the id {id} of the request that it repeats");
    out.report_if(retry.id == round.request.id, Rule::RetryReusesId, retry.at_path(&["id"]), text)
        .related(round.request.at_path(&["id"]), "the request that got input_required");
}

fn request_state_invented(retry: &Message, link: Link, round: &Round, cx: &Context, out: &mut Findings) {
    let None = round.state() else { return out.abstained(Rule::RequestStateInvented) };
    let text = || "the retry has a requestState, but the latest result had none";
    // The state may be that of an identical call, made before the capture began.
    let is_certain = request_state(retry.params()).is_none() || round.is_after_opening(cx);
    out.report_if(link == Link::WrongState, Rule::RequestStateInvented, retry.at_path(&["params", STATE]), text)
        .related(round.response.at_path(&["result", STATE]), "the result that asked for the retry")
        .at_most(if is_certain { Level::Must } else { Level::Should });
}

fn request_state_not_echoed(retry: &Message, link: Link, round: &Round, cx: &Context, out: &mut Findings) {
    let (Some(issued), sent) = (round.state(), request_state(retry.params())) else { return };
    let texts = issued.as_str().zip(sent.and_then(Value::as_str)).filter(|_| link == Link::WrongState);
    let is_edited = texts.is_some_and(|(issued, sent)| issued.contains(sent) || sent.contains(issued));
    // Unrelated state may be that of an identical call, made before the capture began.
    let is_certain = sent.is_none() || round.is_after_opening(cx) || is_edited;
    let text = || match sent {
        None => "the retry leaves out the requestState that the server sent",
        Some(_) => "the retry's requestState differs from the one that the server sent",
    };
    out.report_if(link == Link::WrongState, Rule::RequestStateNotEchoed, retry.at_path(&["params", STATE]), text)
        .related(round.response.at_path(&["result", STATE]), "the result that asked for the retry")
        .at_most(if is_certain { Level::Must } else { Level::Should });
}

fn judge_inputs(retry: &Message, round: &Round, cx: &Context, out: &mut Findings) {
    let asks = round.asks();
    if asks.is_empty() || retry.param("inputResponses").is_some_and(|inputs| !inputs.is_object()) {
        return;
    }
    let mut answered = BTreeSet::new();
    for (key, answer) in input_responses(retry) {
        let Some(request) = asks.get(key).filter(|_| answered.insert(key)) else { continue };
        if let Some(ask) = Ask::new(&round.response, *request).filter(|_| answer.is_object()) {
            ask.judge_answer(retry, answer, cx, out);
        }
    }
    retry_inputs_missing(retry, round, &answered, out);
}

fn retry_inputs_missing(retry: &Message, round: &Round, answered: &BTreeSet<&str>, out: &mut Findings) {
    let place = retry.at_path(&["params", "inputResponses"]);
    let missing = round.asks().into_iter().find(|(key, _)| !answered.contains(key));
    let Some((key, request)) = missing else { return out.exercised(Rule::RetryInputsMissing, place) };
    // The server is told to meet a partial answer by asking again, so that case is in doubt.
    out.report(Rule::RetryInputsMissing, place, format!("the retry has no answer for the input {}", quote(key)))
        .related(round.response.at(request), "asked for here")
        .at_most(if answered.is_empty() { Level::Must } else { Level::Should });
}
