use std::rc::Rc;
use std::time::Duration;

use super::prompts::unknown_prompt;
use super::refusal::expect_invalid_params;
use super::registry::PerSession;
use super::{Check, Findings};
use crate::protocol::Revision;
use crate::rulebook::{Level, Rule};
use crate::state::{Burst, Call, Context, Id, Message};
use crate::syntax::json::Value;

const METHOD: &str = "completion/complete";
/// For one argument. Debounced typing stays well below it.
const MOST_PER_SECOND: u32 = 8;

pub type Checks = PerSession<Completion>;

#[derive(Default)]
pub struct Completion {
    /// The argument that is being completed.
    argument: Option<Id>,
    requests: Burst,
}

impl Check for Completion {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() != METHOD || cx.session.shared {
            return;
        }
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

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if request.method() != METHOD {
            return;
        }
        if let Some(member) = unusable_member(request.params()) {
            // An empty list may be the server's way to refuse.
            let values = response.result().and_then(|result| result.path(&["completion", "values"]));
            let if_served =
                if values.is_some_and(|list| list.items().next().is_some()) { Level::Must } else { Level::Should };
            // 2024-11-05 names no error for it, so any way to refuse will do.
            if if_served != Level::Must && response.location.revisions.contains(Revision::V2024_11_05) {
                return;
            }
            let described = format!("a completion request without a valid `{member}`");
            let cause = (described.as_str(), request.at_path(&["params"]));
            expect_invalid_params(Rule::CompletionInputUnchecked, response, cause, if_served, cx, out);
        } else if let Some(name) = prompt_of(request) {
            unknown_prompt(Rule::UnknownPromptCompleted, name, request, response, cx, out);
        }
    }
}

fn prompt_of(request: &Message) -> Option<Value<'_>> {
    request.param("ref").filter(|reference| reference.get_str("type") == Some("ref/prompt"))?.get("name")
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
