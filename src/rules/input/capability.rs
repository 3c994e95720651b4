//! Asks that the client never declared support for, and what it did about them.

use super::ask::{Ask, AskKind};
use crate::protocol::Revision;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Context, ErrorCause, Message};
use crate::syntax::json::Value;

/// A part of a capability that an ask depends on.
struct Feature<'a> {
    name: &'static str,
    rule: Rule,
    used_by: Option<Value<'a>>,
    is_declared: bool,
}

fn feature<'a>(ask: &Ask<'a>, cx: &Context) -> Option<Feature<'a>> {
    if ask.message.location.revisions.iter().any(|revision| revision < Revision::V2025_11_25) {
        return None;
    }
    let has = |capability: Value, name| capability.get(name).is_some_and(|member| !member.is_null());
    let (name, rule, used_by) = match (ask.kind, ask.mode()) {
        (AskKind::Elicitation, "form") => ("form", Rule::ElicitationModeUndeclared, ask.param("mode")),
        (AskKind::Elicitation, "url") => ("url", Rule::ElicitationModeUndeclared, ask.param("mode")),
        (AskKind::Sampling, _) => {
            ("tools", Rule::SamplingToolsUndeclared, Some(ask.param("tools").or(ask.param("toolChoice"))?))
        }
        _ => return None,
    };
    // A capability that names no mode stands for forms.
    let is_declared = ask.is_declared(cx, |declared| has(declared, name) || name == "form" && !has(declared, "url"))?;
    Some(Feature { name, rule, used_by, is_declared })
}

pub fn undeclared(ask: &Ask, cx: &Context, out: &mut Findings) -> Option<()> {
    let (capability, is_declared) = (ask.kind.capability(), ask.is_declared(cx, |_| true)?);
    out.report_if(!is_declared, Rule::InputUndeclared, ask.place(), || {
        format!("the server asks for {capability}, which the client did not declare")
    })
    .topic(capability);
    let Feature { name, rule, used_by, is_declared } = feature(ask, cx).filter(|_| is_declared)?;
    out.report_if(!is_declared, rule, ask.at_or_place(used_by), || {
        format!("the request needs {capability}.{name}, which the client did not declare")
    });
    Some(())
}

pub fn served_undeclared(ask: &Ask, message: &Message, answer: Value, cx: &Context, out: &mut Findings) -> Option<()> {
    let (capability, has_kind) = (ask.kind.capability(), ask.is_declared(cx, |_| true)?);
    let lacking = feature(ask, cx).filter(|feature| has_kind && !feature.is_declared);
    let is_refusal = ask.kind == AskKind::Elicitation && answer.get_str("action") != Some("accept");
    let is_stateless = message.location.revisions.is_stateless();
    // A retry has no way to carry an error, and may declare what the first call did not.
    if is_stateless && (is_refusal || declares_now(ask, lacking.as_ref(), message, cx)) {
        out.exercised(Rule::InputServedUndeclared, message);
        return None;
    }
    out.report_if(!has_kind || lacking.is_some(), Rule::InputServedUndeclared, message.at(answer), || {
        let part = lacking.as_ref().map(|feature| format!(".{}", feature.name)).unwrap_or_default();
        format!("the client answers a request that needs {capability}{part} without having declared that")
    })
    .related(ask.place(), "the request")
    .topic(capability)
    .at_most(if is_refusal && !has_kind { Level::Should } else { Level::Must });
    Some(())
}

fn declares_now(ask: &Ask, feature: Option<&Feature>, retry: &Message, cx: &Context) -> bool {
    cx.capabilities(retry.location.from, retry).is_none_or(|declared| {
        let capability = declared.get(ask.kind.capability());
        capability.is_some_and(|capability| feature.is_none_or(|feature| capability.get(feature.name).is_some()))
    })
}

pub fn error_code_wrong(ask: &Ask, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    const USER_REJECTED: i64 = -1;
    let (sent, faults) = (response.error_code()?, &ask.message.faults);
    let is_unbalanced = faults.has_any(&[Rule::SamplingToolResultsMixed, Rule::SamplingToolUseUnanswered]);
    let has_tools = ask.is_declared(cx, |sampling| sampling.get("tools").is_some()) == Some(true);
    let has_codes = response.location.revisions.single() == Some(Revision::V2025_11_25);
    let (cause, expected, level) = match ask.kind {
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
        AskKind::Sampling if has_codes => {
            if sent == USER_REJECTED {
                out.exercised(Rule::InputErrorCodeWrong, response)
            } else {
                out.undecided(Rule::InputErrorCodeWrong)
            }
            return None;
        }
        _ => return None,
    };
    out.report_if(sent != expected, Rule::InputErrorCodeWrong, response.at_path(&["error", "code"]), || {
        format!("the client answers {cause} with {sent} instead of {expected}")
    })
    .related(ask.place(), "the request")
    .topic(ask.kind.capability())
    .at_most(level);
    Some(())
}
