//! Questions for the user: forms, and URLs to visit.

mod form;
mod link;
mod visit;

use std::rc::Rc;

use super::input::ask::{Ask, AskKind, is_success};
use super::registry::{PerRun, PerSession, registry};
use super::shape::is_malformed;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Evidence, Locate, Message};
use crate::syntax::json::Value;

pub type Checks = registry![PerRun<Modes>, PerSession<InvalidAnswers>, PerRun<visit::Visits>];

pub fn judge_ask(ask: &Ask, out: &mut Findings) {
    match ask.mode() {
        "form" => form::judge(ask, out),
        "url" => link::judge(ask, out),
        _ => {}
    }
}

pub fn judge_answer(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) {
    if ask.mode() == "form" && answer.get_str("action") == Some("accept") && !is_malformed(message) {
        form::judge_answer(ask, message, answer, out);
    }
}

/// `response` ends the call that was given the invalid `answer`.
pub fn answer_unchecked(answer: impl Locate, response: &Message, out: &mut Findings) {
    out.report_if(
        is_success(response),
        Rule::ElicitationAnswerUnchecked,
        response,
        || "the call succeeds although the form's answer did not fit its schema",
    )
    .related(answer, "the invalid answer");
}

fn elicitation_in(request: &Message) -> Option<Ask<'_>> {
    Ask::from_request(request).filter(|ask| ask.kind == AskKind::Elicitation)
}

/// Whether the client handles the modes that it declares.
#[derive(Default)]
pub struct Modes;

impl Check for Modes {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let declared = match request.location.from {
            Side::Client if request.location.revisions.is_stateless() => cx.capabilities(Side::Client, request),
            Side::Client if request.method() == "initialize" => request.param("capabilities"),
            _ => None,
        };
        let Some(capability) = declared.and_then(|declared| declared.get("elicitation")) else { return };
        let names_no_mode =
            capability.members().next().is_some() && capability.get("form").or(capability.get("url")).is_none();
        out.report_if(
            names_no_mode,
            Rule::ElicitationWithoutMode,
            request.at(capability),
            || "the elicitation capability is not empty, yet has neither `form` nor `url`",
        )
        .at_most(Level::Should);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(ask) = elicitation_in(&call.request) else { return };
        if ask.is_declared(cx, |_| true) != Some(true) || call.request.faults.has(Rule::ElicitationModeUndeclared) {
            return;
        }
        let place = response.at_path(&["error", "code"]);
        let is_unknown = response.error_code() == Some(code::METHOD_NOT_FOUND);
        out.report_if(
            is_unknown && ask.param("task").is_none(),
            Rule::ElicitationWithoutMode,
            place,
            || "the client declared elicitation, but answers elicitation/create with method not found",
        )
        .topic("refused");
        if ask.param("mode").is_none() && ask.param("requestedSchema").is_some() {
            let wants_mode = match response.error_code() {
                Some(code::INVALID_PARAMS) => ErrorCause::of(response).is(ErrorCause::ModeMissing),
                _ => Some(false),
            };
            out.report_if_likely(
                wants_mode,
                Rule::ElicitationModeNotDefaulted,
                place,
                || "the client refuses an elicitation for having no mode, which means a form",
            )
            .related(ask.place(), "the request");
        }
    }
}

/// In the handshake era nothing ties an elicitation to a call, unless only one call is open.
#[derive(Default)]
pub struct InvalidAnswers {
    /// The call's number, and the answer.
    latest: Option<(u64, Evidence)>,
}

impl Check for InvalidAnswers {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if self.latest.is_some() && elicitation_in(request).is_some() {
            self.latest = None;
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some((_, answer)) = self.latest.take_if(|(number, _)| *number == call.number) else { return };
        if !cx.session.missed_since(Side::Server, &answer.location) {
            answer_unchecked(answer, response, out);
        }
    }

    fn outcome(&mut self, ask: &Message, answer: Value, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if !message.faults.has(Rule::ElicitationAnswerInvalid) || !cx.session.is_seen_whole() {
            return;
        }
        let mut open = cx.session.calls.open().filter(|call| call.sender() == Side::Client);
        if let (Some(call), None) = (open.next(), open.next())
            && call.request.method() == "tools/call"
            && call.request.location.precedes(&ask.location)
        {
            self.latest = Some((call.number, message.at(answer).evidence()));
        }
    }
}
