//! What a server did about a retry that was altered, replayed, incomplete or malformed.

use std::time::Duration;

use super::ask::{Ask, AskKind, input_responses, is_success};
use super::rounds::{Link, Round, request_state};
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::elicitation::{elicitation_answer_unchecked, elicitation_refusal_unhandled, user_refusal};
use crate::state::{Caller, Context, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const INPUTS: [&str; 2] = ["params", "inputResponses"];
/// No reading of "a short expiry" is as long as this.
const LONGEST_STATE_LIFE: Duration = Duration::from_hours(24);

pub struct Retry<'a> {
    pub request: &'a Message,
    pub link: Link,
    pub round: &'a Round,
}

impl Retry<'_> {
    /// `uses_state` says that the retry's own target is known to depend on state.
    pub fn judge_response(&self, response: &Message, uses_state: bool, cx: &Context, out: &mut Findings) {
        self.request_state_unverified(response, out);
        self.request_state_replayable(response, uses_state, cx, out);
        if self.link != Link::Continues {
            return;
        }
        if let Some(malformed) = self.malformed_input() {
            self.input_responses_unchecked(malformed, response, out);
        } else if self.request.faults.has(Rule::ElicitationAnswerInvalid) {
            elicitation_answer_unchecked(Some(self.request.at_path(&INPUTS)), response, out);
        } else {
            elicitation_refusal_unhandled(self.request, Some(response), cx, out);
            self.input_not_asked_again(response, out);
            self.input_extras_refused(response, out);
        }
    }

    fn request_state_unverified(&self, response: &Message, out: &mut Findings) {
        let Some((issued, sent)) = self.round.state().zip(request_state(self.request.params())) else { return };
        let is_altered =
            issued.as_str().zip(sent.as_str()).is_some_and(|(issued, sent)| !may_decode_alike(issued, sent));
        if self.link != Link::WrongState || !is_altered {
            return out.abstained(Rule::RequestStateUnverified);
        }
        let text = || "the server completes a call whose requestState is not the one that it issued";
        out.report_if(is_success(response), Rule::RequestStateUnverified, response, text)
            .related(self.request.at(sent), "the altered state");
    }

    fn request_state_replayable(&self, response: &Message, uses_state: bool, cx: &Context, out: &mut Findings) {
        let (Some(issued), Some(_)) = (self.round.state(), request_state(self.request.params())) else { return };
        let age = self.request.location.at.saturating_sub(self.round.response.location.at);
        let is_other_target = self.request.target() != self.round.request.target();
        let replay = match self.link {
            Link::OtherCall if uses_state && is_other_target => "for another request",
            Link::Continues if self.round.has_twin.get() => return,
            Link::Continues if Caller::of(cx).is_stranger_to(self.round.caller) => {
                "to an authorized caller, from one without credentials"
            }
            Link::Continues if cx.now.is_some() && age > LONGEST_STATE_LIFE => "more than a day ago",
            _ => return out.abstained(Rule::RequestStateReplayable),
        };
        let text = || format!("the server accepts a requestState that it issued {replay}");
        let draft = out.report_if(is_success(response), Rule::RequestStateReplayable, response, text);
        draft.related(self.round.response.at(issued), "issued here").topic(replay);
    }

    /// The whole of `inputResponses`, or an answer that the server needs, if it cannot be read as one.
    fn malformed_input(&self) -> Option<Value<'_>> {
        let (inputs, asks) = (self.request.param("inputResponses")?, self.round.asks());
        if !inputs.is_object() {
            return Some(inputs).filter(|_| !asks.is_empty());
        }
        inputs.members().find_map(|(key, answer)| {
            let essential = match Ask::new(&self.round.response, *asks.get(key)?)?.kind {
                AskKind::Elicitation => "action",
                AskKind::Sampling => "content",
                AskKind::Roots => "roots",
            };
            answer.get(essential).is_none().then_some(answer)
        })
    }

    fn input_responses_unchecked(&self, malformed: Value, response: &Message, out: &mut Findings) {
        let text =
            || "malformed inputResponses get a final result instead of a JSON-RPC error or a new request for input";
        out.report_if(response.result_type() == Some("complete"), Rule::InputResponsesUnchecked, response, text)
            .related(self.request.at(malformed), "not a valid answer");
    }

    fn input_not_asked_again(&self, response: &Message, out: &mut Findings) {
        if user_refusal(self.request).is_none() && self.request.faults.has(Rule::RetryInputsMissing) {
            let text = || "the server fails a retry that lacks an answer instead of asking for it again";
            out.report_if(is_refusal(response), Rule::InputNotAskedAgain, response, text)
                .related(self.request.at_path(&INPUTS), "the incomplete retry");
        }
    }

    fn input_extras_refused(&self, response: &Message, out: &mut Findings) {
        let (asks, faults) = (self.round.asks(), &self.request.faults);
        let Some((key, _)) = input_responses(self.request).find(|(key, _)| !asks.contains_key(key)) else { return };
        let is_faulty = faults.has(Rule::RetryInputsMissing) || faults.has_must_violation(response.location.revisions);
        if is_faulty || user_refusal(self.request).is_some() {
            return out.abstained(Rule::InputExtrasRefused);
        }
        let text = || format!("the server refuses a complete retry that also has the unasked answer {}", quote(key));
        out.report_if(is_refusal(response), Rule::InputExtrasRefused, response, text)
            .related(self.request.at_path(&INPUTS), "the retry");
    }
}

fn is_refusal(response: &Message) -> bool {
    matches!(response.error_code(), Some(code::INVALID_PARAMS | code::INVALID_REQUEST))
}

/// Base64 decoders ignore padding, and the spare bits of the last character.
fn may_decode_alike(issued: &str, sent: &str) -> bool {
    let (issued, sent) = (issued.trim_end_matches('=').as_bytes(), sent.trim_end_matches('=').as_bytes());
    issued.len() == sent.len() && issued.split_last().map(|(_, rest)| rest) == sent.split_last().map(|(_, rest)| rest)
}
