//! How a server answers `prompts/get`.

use std::rc::Rc;

use super::disguised::{failure_in, sole_item};
use super::refusal::{expect_invalid_params, is_turned_away, verdict_code};
use super::registry::{PerRun, SkipPlainCalls};
use super::{Check, Findings};
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Failure, ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// A request is checked for this many of a prompt's arguments.
const MAX_ARGUMENTS: usize = 256;

pub type Checks = SkipPlainCalls<PerRun<Prompts>>;

#[derive(Default)]
pub struct Prompts;

impl Check for Prompts {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.request.method() == "prompts/get" && !missing_prompt_sent_as_content(&call.request, response, cx, out) {
            unknown_prompt_not_refused(&call.request, response, cx, out);
            prompt_argument_unchecked(&call.request, response, cx, out);
        }
    }
}

/// Returns true if it reported `response`.
fn missing_prompt_sent_as_content(request: &Message, response: &Message, cx: &Context, out: &mut Findings) -> bool {
    let (rule, name) = (Rule::MissingPromptSentAsContent, request.target().unwrap_or_default());
    let message = sole_item(response.result().and_then(|result| result.get("messages")));
    let Some((text, Failure::NotFound)) = failure_in(message.and_then(|message| message.get("content")), request)
    else {
        if response.error_code() == Some(code::INVALID_PARAMS) {
            out.exercised(rule, response)
        } else {
            out.abstained(rule)
        }
        return false;
    };
    // If the prompt exists, what is missing is something that its arguments name.
    let level = if cx.session.catalog.listing(ListKind::Prompts).has(name) { Level::Advice } else { Level::Should };
    let said =
        format!("prompt {} returns a message that says something was not found, instead of an error", quote(name));
    out.report(rule, response.at(text), said).at_most(level).doubtful_if(true);
    level == Level::Should
}

fn unknown_prompt_not_refused(request: &Message, response: &Message, cx: &Context, out: &mut Findings) {
    expect_refusal_if_unknown(Rule::UnknownPromptNotRefused, request.param("name"), response, cx, out);
}

/// Expects -32602 if `name`, a part of the request that `response` answers, is that of no prompt.
pub fn expect_refusal_if_unknown(
    rule: Rule,
    name: Option<Value>,
    response: &Message,
    cx: &Context,
    out: &mut Findings,
) {
    let (Some(request), Some(name), Some(text)) = (&response.request, name, name.and_then(Value::as_str)) else {
        return;
    };
    let prompts = cx.session.catalog.whole_at(ListKind::Prompts, &request.location);
    let is_listed = cx.session.catalog.listing(ListKind::Prompts).has(text);
    if prompts.is_some_and(|all| all.lacks(text)) || ErrorCause::of(response) == ErrorCause::PromptMissing {
        let described = format!("`{}` for the unknown prompt {}", request.method(), quote(text));
        // A prompt that returns something exists, listed or not.
        let result = response.result();
        let returned = result.and_then(|result| result.get("messages").or(result.path(&["completion", "values"])));
        let if_served =
            if returned.is_some_and(|list| list.items().next().is_some()) { Level::Advice } else { Level::Should };
        let draft = expect_invalid_params(rule, response, (&described, request.at(name)), if_served, cx, out);
        // A correct client asks for what is listed.
        if let Some(draft) = draft.filter(|_| is_listed) {
            draft.topic("listed").help("The server lists this prompt. Serve it, or stop listing it.");
        }
    } else if is_listed {
        out.abstained(rule);
    } else if verdict_code(response, cx).is_some_and(|code| code != code::INVALID_PARAMS) {
        out.undecided(rule);
    }
}

fn prompt_argument_unchecked(request: &Message, response: &Message, cx: &Context, out: &mut Findings) {
    let (rule, prompts) = (Rule::PromptArgumentUnchecked, cx.session.catalog.listing(ListKind::Prompts));
    let is_in_force = prompts.was_asked_before(&request.location) && !prompts.may_be_stale(&request.location);
    let Some(name) = request.target() else { return };
    let prompt = prompts.get(name).filter(|_| is_in_force && !cx.session.took_input_for(request));
    let Some(prompt) = prompt.filter(|_| !is_turned_away(response, cx)) else { return out.abstained(rule) };
    let declared = prompt.definition.value().get("arguments").into_iter().flat_map(Value::items).take(MAX_ARGUMENTS);
    let required = declared.filter(|argument| argument.get("required").and_then(Value::as_bool) == Some(true));
    let is_missing = |name: &&str| request.param("arguments").is_none_or(|given| given.get(name).is_none());
    let missing = required.filter_map(|argument| argument.get_str("name")).find(is_missing);
    let Some(missing) = missing else { return out.abstained(rule) };
    let described = format!("`prompts/get` for {} without the required argument {}", quote(name), quote(missing));
    let cause = (described.as_str(), request.at_path(&["params", "arguments"]));
    expect_invalid_params(rule, response, cause, Level::Should, cx, out);
}
