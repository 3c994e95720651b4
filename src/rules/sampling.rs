//! Requests for a completion from the client's model.

mod history;

use std::rc::Rc;

use super::input::ask::{Ask, AskKind};
use super::input::capability::needed_feature;
use super::registry::{PerSession, SkipPlainCalls};
use super::{Check, Findings};
use crate::rulebook::{Level, Rule};
use crate::state::{Context, Evidence, Id, Locate, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;
use history::blocks_of_type;

pub type Checks = SkipPlainCalls<PerSession<ToolMeta>>;

pub fn judge_ask(ask: &Ask, cx: &Context, out: &mut Findings) {
    let context = ask.param("includeContext").filter(|it| matches!(it.as_str(), Some("thisServer" | "allServers")));
    include_context_undeclared(ask, context, cx, out);
    include_context_deprecated(ask, context, cx, out);
    history::judge(ask, out);
}

pub fn sampling_deprecated(ask: &Ask, out: &mut Findings) {
    let text = || "the server asks for sampling, a deprecated feature";
    out.report_if(ask.kind == AskKind::Sampling, Rule::SamplingDeprecated, ask.place(), text);
}

pub fn sampling_tools_undeclared(ask: &Ask, cx: &Context, out: &mut Findings) {
    let Some(("tools", is_declared)) = needed_feature(ask, cx) else {
        return out.abstained(Rule::SamplingToolsUndeclared);
    };
    let place = ask.at_or_place(ask.param("tools").or(ask.param("toolChoice")));
    let text = || "the request needs sampling.tools, which the client did not declare";
    out.report_if(!is_declared, Rule::SamplingToolsUndeclared, place, text);
}

fn include_context_undeclared(ask: &Ask, context: Option<Value>, cx: &Context, out: &mut Findings) {
    let facts = context.zip(declares_context(ask, cx));
    let Some((context, is_declared)) = facts else { return out.abstained(Rule::IncludeContextUndeclared) };
    let name = quote(context.as_str().unwrap_or_default());
    let text = || format!("includeContext is {name}, but the client did not declare sampling.context");
    out.report_if(!is_declared, Rule::IncludeContextUndeclared, ask.at(context), text);
}

fn include_context_deprecated(ask: &Ask, context: Option<Value>, cx: &Context, out: &mut Findings) {
    if context.is_none() || declares_context(ask, cx) != Some(false) {
        let text = || format!("includeContext {} is deprecated", quote(context.and_then(Value::as_str).unwrap_or("")));
        out.report_if(context.is_some(), Rule::IncludeContextDeprecated, ask.at_or_place(context), text);
    }
}

/// Returns `None` unless the client is known to have declared sampling.
fn declares_context(ask: &Ask, cx: &Context) -> Option<bool> {
    ask.is_declared(cx, |_| true)?.then(|| ask.is_declared(cx, |sampling| sampling.get("context").is_some()))?
}

pub fn judge_answer(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) {
    if !sampling_failure_as_result(message, answer, out) && answer.get("content").is_some() {
        sampling_invalid_served(ask, message, answer, out);
        tool_choice_ignored(ask, message, answer, out);
    }
}

/// Returns true if `answer` is a failure.
fn sampling_failure_as_result(message: &Message, answer: Value, out: &mut Findings) -> bool {
    let failure = answer.get("isError").filter(|flag| flag.as_bool() == Some(true));
    let failure = failure.or(answer.get("error").filter(|error| !error.is_null()));
    let text = || "the client reports a failed sampling request inside a result";
    out.report_if(failure.is_some(), Rule::SamplingFailureAsResult, message.at(failure.unwrap_or(answer)), text);
    failure.is_some()
}

fn sampling_invalid_served(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) {
    let has_unknown_role = |turn: Value| !matches!(turn.get_str("role"), Some("user" | "assistant"));
    let is_unanswered = ask.message.faults.has(Rule::SamplingToolUseUnanswered);
    let is_mixed = ask.message.faults.has(Rule::SamplingToolResultsMixed);
    let flaw = if is_unanswered {
        Some("a tool use without its result")
    } else if is_mixed {
        Some("tool results mixed with other content")
    } else {
        history::turns(ask).any(has_unknown_role).then_some("a message from neither user nor assistant")
    };
    let text = || format!("the client runs a sampling request that has {}", flaw.unwrap_or_default());
    out.report_if(flaw.is_some(), Rule::SamplingInvalidServed, message.at(answer), text)
        .related(ask.place(), "the request")
        .clause_if(is_unanswered, "sampling.missing-tool-result-error")
        .clause_if(is_mixed, "sampling.mixed-tool-result-error");
}

fn tool_choice_ignored(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) {
    let Some(mode) = ask.param("toolChoice").and_then(|choice| choice.get("mode")) else { return };
    let (tool_use, stop) = (blocks_of_type(answer, "tool_use").next(), answer.get_str("stopReason"));
    let has_tools = ask.param("tools").is_some_and(|tools| tools.items().next().is_some());
    let (is_broken, what, level) = match mode.as_str().unwrap_or_default() {
        "none" => (tool_use.is_some(), "uses a tool although toolChoice is `none`", Level::Must),
        // Any other reason to stop may have cut the reply short.
        "required" if has_tools && matches!(stop, None | Some("endTurn" | "toolUse" | "end_turn" | "stop")) => {
            let level = if matches!(stop, Some("endTurn" | "toolUse")) { Level::Must } else { Level::Should };
            (tool_use.is_none(), "uses no tool although toolChoice is `required`", level)
        }
        _ => return out.abstained(Rule::ToolChoiceIgnored),
    };
    let (place, text) = (message.at(tool_use.unwrap_or(answer)), || format!("the reply {what}"));
    out.report_if(is_broken, Rule::ToolChoiceIgnored, place, text).related(ask.at(mode), "the choice").at_most(level);
}

#[derive(Default)]
pub struct ToolMeta {
    /// By id, the tool uses that came from the client with `_meta`. A forgotten one is not compared when it is sent
    /// back.
    uses: Table<Id, Evidence, 256>,
    /// By the id of their tool use, the results that were first sent with `_meta`.
    results: Table<Id, Evidence, 256>,
}

impl Check for ToolMeta {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        super::input::ask::input_responses(message).for_each(|(_, answer)| self.note(message, answer));
        for ask in Ask::all_in(message).into_iter().filter(|ask| ask.kind == AskKind::Sampling) {
            for turn in history::turns(&ask) {
                for block in blocks_of_type(turn, "tool_use") {
                    tool_use_meta_dropped(&ask, block, block.get("id").and_then(|id| self.uses.get(&Id::of(id))), out);
                }
                for block in blocks_of_type(turn, "tool_result") {
                    let Some(id) = block.get("toolUseId").map(Id::of) else { continue };
                    tool_use_meta_dropped(&ask, block, self.results.get(&id), out);
                    if let Some(meta) = filled_meta(block) {
                        self.results.get_or_insert_with(id, || message.at(meta).evidence());
                    }
                }
            }
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        if request.method() == "sampling/createMessage" {
            self.note(message, result);
        }
    }
}

impl ToolMeta {
    fn note(&mut self, message: &Message, answer: Value) {
        for block in blocks_of_type(answer, "tool_use") {
            let Some(id) = block.get("id").map(Id::of) else { continue };
            self.results.remove(&id);
            match filled_meta(block) {
                Some(meta) => self.uses.insert(id, message.at(meta).evidence()),
                None => self.uses.remove(&id),
            };
        }
    }
}

fn filled_meta(block: Value<'_>) -> Option<Value<'_>> {
    block.get("_meta").filter(|meta| meta.members().next().is_some())
}

fn tool_use_meta_dropped(ask: &Ask, block: Value, original: Option<&Evidence>, out: &mut Findings) {
    let Some(original) = original else { return out.abstained(Rule::ToolUseMetaDropped) };
    out.report_if(block.get("_meta").is_none(), Rule::ToolUseMetaDropped, ask.at(block), || {
        format!("a {} block is sent again without its _meta", quote(block.get_str("type").unwrap_or_default()))
    })
    .related(original, "as it was first sent");
}
