//! Questions for the user: forms, and URLs to visit.

mod form;
mod link;
mod visit;

use std::rc::Rc;

use super::input::ask::{Ask, AskKind, input_responses, is_success};
use super::input::capability::needed_feature;
use super::registry::{PerRun, PerSession, registry};
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Evidence, Exchange, Locate, Message};
use crate::syntax::json::Value;
pub use form::judge_answer;

pub type Checks = registry![PerRun<Modes>, PerSession<InvalidAnswers>, PerRun<visit::Visits>];

pub fn judge_ask(ask: &Ask, out: &mut Findings) {
    match ask.mode() {
        "form" => form::judge(ask, out),
        "url" => link::judge(ask, out),
        _ => {}
    }
}

pub fn elicitation_mode_undeclared(ask: &Ask, cx: &Context, out: &mut Findings) {
    let (AskKind::Elicitation, Some((mode, is_declared))) = (ask.kind, needed_feature(ask, cx)) else { return };
    let text = || format!("the request needs elicitation.{mode}, which the client did not declare");
    out.report_if(!is_declared, Rule::ElicitationModeUndeclared, ask.at_or_place(ask.param("mode")), text);
}

/// `response` ends the call that was given the invalid `answer`, which is `None` if the server may have asked again.
pub fn elicitation_answer_unchecked(answer: Option<impl Locate>, response: &Message, out: &mut Findings) {
    let Some(answer) = answer else { return out.abstained(Rule::ElicitationAnswerUnchecked) };
    let text = || "the call succeeds although the form's answer did not fit its schema";
    out.report_if(is_success(response), Rule::ElicitationAnswerUnchecked, response, text)
        .related(answer, "the invalid answer");
}

/// `response` is `None` for a retry that got no JSON-RPC response at all.
pub fn elicitation_refusal_unhandled(retry: &Message, response: Option<&Message>, cx: &Context, out: &mut Findings) {
    let (rule, Some(refusal)) = (Rule::ElicitationRefusalUnhandled, user_refusal(retry)) else { return };
    if let Some(response) = response {
        out.exercised(rule, response);
    } else if let Some(head) = cx.exchange.and_then(Exchange::response_head).filter(|_| cx.status() == Some(500)) {
        let text = "the server fails with HTTP 500 when the user says no";
        out.report(rule, head, text).related(retry.at(refusal), "the user's answer");
    }
}

/// Returns the `action` with which a retry says that the user declined or cancelled.
pub fn user_refusal(retry: &Message) -> Option<Value<'_>> {
    let mut actions = input_responses(retry).filter_map(|(_, answer)| answer.get("action"));
    actions.find(|action| matches!(action.as_str(), Some("decline" | "cancel")))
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
        if let Some(capability) = declared.and_then(|declared| declared.get("elicitation")) {
            elicitation_without_mode(request, Support::Declared(capability), cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(ask) = elicitation_in(&call.request) else { return };
        elicitation_without_mode(response, Support::Answered(ask), cx, out);
        elicitation_mode_not_defaulted(&ask, response, cx, out);
    }
}

/// How a message shows the client's support for elicitation.
enum Support<'a> {
    Declared(Value<'a>),
    Answered(Ask<'a>),
}

fn elicitation_without_mode(message: &Message, support: Support, cx: &Context, out: &mut Findings) {
    let rule = Rule::ElicitationWithoutMode;
    match support {
        Support::Declared(modes) => {
            let names_none = modes.members().next().is_some() && modes.get("form").or(modes.get("url")).is_none();
            let text = || "the elicitation capability is not empty, yet has neither `form` nor `url`";
            out.report_if(names_none, rule, message.at(modes), text).at_most(Level::Should);
        }
        Support::Answered(ask) if is_supported(&ask, cx) => {
            let code = message.error_code().filter(|_| ask.param("task").is_none());
            let is_unknown = code == Some(code::METHOD_NOT_FOUND);
            let is_refused = is_unknown
                || code == Some(code::INVALID_REQUEST)
                    && !ask.message.faults.has_must_violation(ask.message.location.revisions);
            // A client that refuses URLs may still handle forms.
            let has_other_mode =
                ask.mode() == "url" && ask.is_declared(cx, |modes| modes.get("form").is_some()) == Some(true);
            let what = if is_unknown { "method not found" } else { "invalid request" };
            let text = || format!("the client declared elicitation, but answers elicitation/create with {what}");
            out.report_if(is_refused, rule, message.at_path(&["error", "code"]), text)
                .topic("refused")
                .should_unless(is_unknown && !has_other_mode);
        }
        Support::Answered(_) => {}
    }
}

fn elicitation_mode_not_defaulted(ask: &Ask, response: &Message, cx: &Context, out: &mut Findings) {
    if !is_supported(ask, cx) || ask.param("mode").is_some() || ask.param("requestedSchema").is_none() {
        return out.abstained(Rule::ElicitationModeNotDefaulted);
    }
    let is_refused = response.error_code().is_some_and(|code| code != code::METHOD_NOT_FOUND);
    let wants_mode = if is_refused { ErrorCause::of(response).is(ErrorCause::ModeMissing) } else { Some(false) };
    let text = || "the client refuses an elicitation for having no mode, which means a form";
    out.report_if_likely(wants_mode, Rule::ElicitationModeNotDefaulted, response.at_path(&["error", "code"]), text)
        .related(ask.place(), "the request");
}

fn is_supported(ask: &Ask, cx: &Context) -> bool {
    ask.is_declared(cx, |_| true) == Some(true) && !ask.message.faults.has(Rule::ElicitationModeUndeclared)
}

/// In the handshake era nothing ties an elicitation to a call, unless only one call is open.
#[derive(Default)]
pub struct InvalidAnswers {
    /// The call's number, and the invalid answer until the server asks again.
    latest: Option<(u64, Option<Evidence>)>,
}

impl Check for InvalidAnswers {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some((_, answer)) = self.latest.as_mut().filter(|_| elicitation_in(request).is_some()) {
            *answer = None;
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some((_, answer)) = self.latest.take_if(|(number, _)| *number == call.number) else { return };
        let answer = answer.filter(|answer| !cx.session.missed_since(Side::Server, &answer.location));
        elicitation_answer_unchecked(answer, response, out);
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
            self.latest = Some((call.number, Some(message.at(answer).evidence())));
        }
    }
}
