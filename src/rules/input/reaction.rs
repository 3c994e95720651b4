//! What a server did about a retry that was altered, replayed, incomplete or malformed.

use std::time::Duration;

use super::ask::{Ask, AskKind, input_responses, is_success};
use super::rounds::{Link, Round, request_state};
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::{Findings, elicitation};
use crate::state::{Caller, Context, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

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
        self.altered_state_accepted(response, out);
        self.replay_accepted(response, uses_state, cx, out);
        if self.link != Link::Continues {
            return;
        }
        if let Some(malformed) = self.malformed_input() {
            return self.malformed_accepted(malformed, response, out);
        }
        if self.request.faults.has(Rule::ElicitationAnswerInvalid) {
            elicitation::answer_unchecked(self.request.at_path(&["params", "inputResponses"]), response, out);
        } else if self.refusal().is_some() {
            out.exercised(Rule::ElicitationRefusalUnhandled, response);
        } else {
            self.needlessly_refused(response, out);
        }
    }

    /// For a retry that got no JSON-RPC response at all.
    pub fn refusal_unhandled(&self, cx: &Context, out: &mut Findings) -> Option<()> {
        let (refusal, head) = (self.refusal()?, cx.exchange?.response_head()?);
        if self.link == Link::Continues && cx.status() == Some(500) {
            out.report(Rule::ElicitationRefusalUnhandled, head, "the server fails with HTTP 500 when the user says no")
                .related(self.request.at(refusal), "the user's answer");
        }
        Some(())
    }

    fn refusal(&self) -> Option<Value<'_>> {
        let mut actions = input_responses(self.request).filter_map(|(_, answer)| answer.get("action"));
        actions.find(|action| matches!(action.as_str(), Some("decline" | "cancel")))
    }

    fn altered_state_accepted(&self, response: &Message, out: &mut Findings) -> Option<()> {
        let (issued, sent) = (self.round.state()?, request_state(self.request.params())?);
        if self.link == Link::WrongState && !may_decode_alike(issued.as_str()?, sent.as_str()?) {
            out.report_if(
                is_success(response),
                Rule::RequestStateUnverified,
                response,
                || "the server completes a call whose requestState is not the one that it issued",
            )
            .related(self.request.at(sent), "the altered state");
        }
        Some(())
    }

    fn replay_accepted(&self, response: &Message, uses_state: bool, cx: &Context, out: &mut Findings) -> Option<()> {
        let issued = self.round.state().filter(|_| request_state(self.request.params()).is_some())?;
        let age = self.request.location.at.saturating_sub(self.round.response.location.at);
        let replay = match self.link {
            Link::OtherCall if uses_state && self.request.target() != self.round.request.target() => {
                "for another request"
            }
            Link::Continues if self.round.has_twin.get() => return None,
            Link::Continues if Caller::of(cx).is_stranger_to(self.round.caller) => {
                "to an authorized caller, from one without credentials"
            }
            Link::Continues if cx.now.is_some() && age > LONGEST_STATE_LIFE => "more than a day ago",
            _ => return None,
        };
        out.report_if(is_success(response), Rule::RequestStateReplayable, response, || {
            format!("the server accepts a requestState that it issued {replay}")
        })
        .related(self.round.response.at(issued), "issued here")
        .topic(replay);
        Some(())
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

    fn malformed_accepted(&self, malformed: Value, response: &Message, out: &mut Findings) {
        out.report_if(
            response.result_type() == Some("complete"),
            Rule::InputResponsesUnchecked,
            response,
            || "malformed inputResponses get a final result instead of a JSON-RPC error or a new request for input",
        )
        .related(self.request.at(malformed), "not a valid answer");
    }

    fn needlessly_refused(&self, response: &Message, out: &mut Findings) {
        let is_refused = matches!(response.error_code(), Some(code::INVALID_PARAMS | code::INVALID_REQUEST));
        let (asks, inputs) = (self.round.asks(), self.request.at_path(&["params", "inputResponses"]));
        if self.request.faults.has(Rule::RetryInputsMissing) {
            out.report_if(
                is_refused,
                Rule::InputNotAskedAgain,
                response,
                || "the server fails a retry that lacks an answer instead of asking for it again",
            )
            .related(inputs, "the incomplete retry");
        } else if let Some((key, _)) = input_responses(self.request).find(|(key, _)| !asks.contains_key(key))
            && !self.request.faults.has_must_violation(response.location.revisions)
        {
            out.report_if(is_refused, Rule::InputExtrasRefused, response, || {
                format!("the server refuses a complete retry that also has the unasked answer {}", quote(key))
            })
            .related(inputs, "the retry");
        }
    }
}

/// Base64 decoders ignore padding, and the spare bits of the last character.
fn may_decode_alike(issued: &str, sent: &str) -> bool {
    let (issued, sent) = (issued.trim_end_matches('=').as_bytes(), sent.trim_end_matches('=').as_bytes());
    issued.len() == sent.len() && issued.split_last().map(|(_, rest)| rest) == sent.split_last().map(|(_, rest)| rest)
}
