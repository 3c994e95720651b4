//! Asks that the client never declared support for, and what it did about them.

use super::ask::{Ask, AskKind};
use crate::protocol::Revision;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Call, Context, ErrorCause, Message};
use crate::syntax::json::Value;

/// Returns the part of a declared capability that `ask` needs, and whether the client declared that part too.
pub fn needed_feature(ask: &Ask, cx: &Context) -> Option<(&'static str, bool)> {
    let name = match (ask.kind, ask.mode()) {
        _ if ask.message.location.revisions.iter().any(|revision| revision < Revision::V2025_11_25) => return None,
        (AskKind::Elicitation, "form") => "form",
        (AskKind::Elicitation, "url") => "url",
        (AskKind::Sampling, _) if ask.param("tools").or(ask.param("toolChoice")).is_some() => "tools",
        _ => return None,
    };
    let has = |capability: Value, name| capability.get(name).is_some_and(|member| !member.is_null());
    // A capability that names no mode stands for forms.
    let is_declared = ask.is_declared(cx, |declared| has(declared, name) || name == "form" && !has(declared, "url"))?;
    ask.is_declared(cx, |_| true)?.then_some((name, is_declared))
}

pub fn input_undeclared(ask: &Ask, cx: &Context, out: &mut Findings) {
    let Some(is_declared) = ask.is_declared(cx, |_| true) else { return out.abstained(Rule::InputUndeclared) };
    let text = || format!("the server asks for {}, which the client did not declare", ask.kind.capability());
    out.report_if(!is_declared, Rule::InputUndeclared, ask.place(), text).topic(ask.kind.capability());
}

pub fn input_served_undeclared(ask: &Ask, message: &Message, answer: Value, cx: &Context, out: &mut Findings) {
    let (capability, Some(has_kind)) = (ask.kind.capability(), ask.is_declared(cx, |_| true)) else { return };
    let lacking = needed_feature(ask, cx).and_then(|(name, is_declared)| (!is_declared).then_some(name));
    let is_refusal = ask.kind == AskKind::Elicitation && answer.get_str("action") != Some("accept");
    let declares = |all: Value| all.get(capability).is_some_and(|it| lacking.is_none_or(|name| it.get(name).is_some()));
    // A retry has no way to carry an error, and may declare what the first call did not.
    let is_excused = is_refusal || cx.capabilities(message.location.from, message).is_none_or(declares);
    let is_broken = (!has_kind || lacking.is_some()) && !(message.location.revisions.is_stateless() && is_excused);
    out.report_if(is_broken, Rule::InputServedUndeclared, message.at(answer), || {
        let part = lacking.map(|name| format!(".{name}")).unwrap_or_default();
        format!("the client answers a request that needs {capability}{part} without having declared that")
    })
    .related(ask.place(), "the request")
    .topic(capability)
    .clause(match ask.kind {
        AskKind::Elicitation => "elicitation.capability-declared",
        AskKind::Sampling if has_kind => "sampling.tools-capability-declared",
        AskKind::Sampling => "sampling.capability-declared",
        AskKind::Roots => "roots.capability-declared",
    })
    .at_most(if is_refusal && !has_kind { Level::Should } else { Level::Must });
}

pub fn input_error_code_wrong(ask: &Ask, call: &Call, response: &Message, cx: &Context, out: &mut Findings) {
    const USER_REJECTED: i64 = -1;
    let Some(sent) = response.error_code() else { return };
    let (rule, faults) = (Rule::InputErrorCodeWrong, &ask.message.faults);
    let is_unbalanced = faults.has_any(&[Rule::SamplingToolResultsMixed, Rule::SamplingToolUseUnanswered]);
    let has_tools = ask.is_declared(cx, |sampling| sampling.get("tools").is_some()) == Some(true);
    let has_codes = response.location.revisions.single() == Some(Revision::V2025_11_25);
    let (cause, expected, level) = match ask.kind {
        // The error may only say that the server's cancellation was heard.
        _ if call.cancelled.get().is_some() => return out.abstained(rule),
        AskKind::Roots if faults.has(Rule::InputUndeclared) => {
            ("roots/list without the roots capability", code::METHOD_NOT_FOUND, Level::Should)
        }
        AskKind::Elicitation if faults.has(Rule::ElicitationModeUndeclared) => {
            ("an elicitation in an undeclared mode", code::INVALID_PARAMS, Level::Must)
        }
        AskKind::Sampling if has_codes && ErrorCause::of(response) == ErrorCause::UserRejected => {
            ("a sampling request that the user rejected", USER_REJECTED, Level::Should)
        }
        AskKind::Sampling if is_unbalanced && has_tools && sent != USER_REJECTED => {
            ("a history with missing or mixed tool results", code::INVALID_PARAMS, Level::Should)
        }
        AskKind::Sampling if has_codes && sent == USER_REJECTED => return out.exercised(rule, response),
        AskKind::Sampling if has_codes => return out.undecided(rule),
        _ => return,
    };
    let clause = match ask.kind {
        AskKind::Roots => "roots.unsupported-error",
        AskKind::Elicitation => "elicitation.undeclared-mode-error",
        AskKind::Sampling if expected == USER_REJECTED => "sampling.rejection-code",
        AskKind::Sampling => "sampling.missing-tool-result-error",
    };
    let text = || format!("the client answers {cause} with {sent} instead of {expected}");
    let draft = out.report_if(sent != expected, rule, response.at_path(&["error", "code"]), text);
    draft.related(ask.place(), "the request").topic(ask.kind.capability()).at_most(level).clause(clause);
}
