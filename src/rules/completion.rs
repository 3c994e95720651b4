//! Requests to complete an argument, and their answers.

use std::rc::Rc;
use std::time::Duration;

use super::prompts::expect_refusal_if_unknown;
use super::refusal::expect_invalid_params;
use super::registry::{PerSession, SkipPlainCalls};
use super::{Check, Findings};
use crate::protocol::Revision;
use crate::rulebook::{Level, Rule};
use crate::state::{Burst, Call, Context, Id, Message};
use crate::syntax::json::Value;

const METHOD: &str = "completion/complete";
/// Debounced typing stays well below this many requests for one argument.
const MOST_PER_SECOND: u32 = 8;

pub type Checks = SkipPlainCalls<PerSession<Completion>>;

#[derive(Default)]
pub struct Completion {
    /// The argument that is being completed.
    argument: Option<Id>,
    requests: Burst,
}

impl Check for Completion {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() == METHOD && !cx.session.shared {
            self.completion_not_debounced(request, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.request.method() == METHOD {
            completion_input_unchecked(&call.request, response, cx, out);
            unknown_prompt_completed(&call.request, response, cx, out);
        }
    }
}

impl Completion {
    fn completion_not_debounced(&mut self, request: &Message, cx: &Context, out: &mut Findings) {
        let argument = request.param("argument").and_then(|argument| argument.get("name")).map(Id::of);
        if argument != self.argument {
            *self = Completion { argument, ..Completion::default() };
        }
        if cx.now.is_some() {
            let overflows = self.requests.count(&request.location, Duration::from_secs(1)) == MOST_PER_SECOND + 1;
            out.report_if(overflows, Rule::CompletionNotDebounced, request, || {
                format!("the client asked to complete one argument more than {MOST_PER_SECOND} times in a second")
            });
        }
    }
}

fn completion_input_unchecked(request: &Message, response: &Message, cx: &Context, out: &mut Findings) {
    // An empty list may be the server's way to refuse.
    let is_served =
        response.result().and_then(|result| result.path(&["completion", "values"])?.items().next()).is_some();
    // 2024-11-05 names no error for it, so any way to refuse will do.
    let is_judged = is_served || !response.location.revisions.contains(Revision::V2024_11_05);
    let member = unusable_member(request.params()).filter(|_| is_judged);
    let Some(member) = member else { return out.abstained(Rule::CompletionInputUnchecked) };
    let described = format!("a completion request without a valid `{member}`");
    // A value may have been converted, or taken as empty.
    let if_served = if is_served && member != "argument.value" { Level::Must } else { Level::Should };
    let cause = (described.as_str(), request.at_path(&["params"]));
    if let Some(draft) = expect_invalid_params(Rule::CompletionInputUnchecked, response, cause, if_served, cx, out) {
        draft
            .clause_if(!is_served, "completion.invalid-params-error")
            .clause_if(!is_served, "completion.missing-argument-error");
    }
}

fn unknown_prompt_completed(request: &Message, response: &Message, cx: &Context, out: &mut Findings) {
    let prompt = request.param("ref").filter(|reference| reference.get_str("type") == Some("ref/prompt"));
    let name = prompt.and_then(|prompt| prompt.get("name")).filter(|_| unusable_member(request.params()).is_none());
    expect_refusal_if_unknown(Rule::UnknownPromptCompleted, name, response, cx, out);
}

/// The first member without which there is nothing to complete.
fn unusable_member(params: Option<Value>) -> Option<&'static str> {
    let text = |object, member| params?.get(object)?.get_str(member);
    match text("ref", "type") {
        Some("ref/prompt") if text("ref", "name").is_none() => Some("ref.name"),
        Some("ref/resource") if text("ref", "uri").is_none() => Some("ref.uri"),
        Some("ref/prompt" | "ref/resource") if text("argument", "name").is_none() => Some("argument.name"),
        Some("ref/prompt" | "ref/resource") => text("argument", "value").is_none().then_some("argument.value"),
        _ => Some("ref.type"),
    }
}
