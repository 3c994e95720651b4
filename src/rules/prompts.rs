use std::rc::Rc;

use super::refusal::{expect_invalid_params, verdict_code};
use super::registry::PerRun;
use super::{Check, Findings};
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Of one prompt. Further ones are not looked for in a request.
const MAX_ARGUMENTS: usize = 256;

pub type Checks = PerRun<Prompts>;

#[derive(Default)]
pub struct Prompts;

impl Check for Prompts {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if request.method() == "prompts/get"
            && let Some(name) = request.param("name")
        {
            unknown_prompt(Rule::UnknownPromptNotRefused, name, request, response, cx, out);
            missing_argument(request, response, cx, out);
        }
    }
}

/// Judges the answer to a request whose `name` is that of no prompt.
pub(super) fn unknown_prompt(
    rule: Rule,
    name: Value,
    request: &Message,
    response: &Message,
    cx: &Context,
    out: &mut Findings,
) -> Option<()> {
    let text = name.as_str()?;
    let is_unlisted =
        cx.session.catalog.whole_at(ListKind::Prompts, &request.location).is_some_and(|all| all.lacks(text));
    if is_unlisted || ErrorCause::of(response) == ErrorCause::PromptMissing {
        let described = format!("`{}` for the unknown prompt {}", request.method(), quote(text));
        // A prompt that returns something exists, listed or not.
        let result = response.result();
        let returned = result.and_then(|result| result.get("messages").or(result.path(&["completion", "values"])));
        let exists = returned.is_some_and(|list| list.items().next().is_some());
        let if_served = if exists { Level::Advice } else { Level::Should };
        expect_invalid_params(rule, response, (&described, request.at(name)), if_served, cx, out);
    } else if !cx.session.catalog.listing(ListKind::Prompts).has(text)
        && verdict_code(response, cx).is_some_and(|code| code != code::INVALID_PARAMS)
    {
        out.undecided(rule);
    }
    Some(())
}

fn missing_argument(request: &Message, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let (prompts, name) = (cx.session.catalog.listing(ListKind::Prompts), request.target()?);
    let is_in_force = prompts.was_asked_before(&request.location) && !prompts.may_be_stale(&request.location);
    let prompt = &prompts.get(name).filter(|_| is_in_force && !cx.session.took_input_for(request))?.definition;
    let given = request.param("arguments");
    let declared = prompt.value().get("arguments")?.items().take(MAX_ARGUMENTS);
    let mut required = declared.filter(|argument| argument.get("required").and_then(Value::as_bool) == Some(true));
    let missing = required.find_map(|argument| {
        argument.get_str("name").filter(|name| given.is_none_or(|given| given.get(name).is_none()))
    })?;
    let described = format!("`prompts/get` for {} without the required argument {}", quote(name), quote(missing));
    let cause = (described.as_str(), request.at_path(&["params", "arguments"]));
    expect_invalid_params(Rule::PromptArgumentUnchecked, response, cause, Level::Should, cx, out);
    Some(())
}
