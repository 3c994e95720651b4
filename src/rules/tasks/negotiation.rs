//! Whether a request of 2025-11-25 may, or must, run as a task.

use std::rc::Rc;

use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::input::ask::is_success;
use crate::rules::refusal::is_turned_away;
use crate::rules::{Check, Findings};
use crate::state::tasks::Snapshot;
use crate::state::{Call, Context, ErrorCause, ErrorText, Kept, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Negotiation;

impl Check for Negotiation {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let usage = TaskUse::of(request, cx);
        usage.iter().filter(|usage| usage.is_used).for_each(|usage| task_request_undeclared(usage, out));
        task_support_ignored(usage, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_support_ignored = call.request.faults.has(Rule::TaskSupportIgnored);
        if response.is_plain_call && !is_support_ignored {
            return;
        }
        task_handle_unrequested(response, &call.request, out);
        let Some(usage) = TaskUse::of(&call.request, cx) else { return };
        if is_support_ignored {
            task_support_unenforced(&usage, response, cx, out);
        } else if usage.is_used {
            task_served_undeclared(&usage, response, out);
            task_handle_missing(&usage, response, cx, out);
        }
    }
}

fn task_request_undeclared(usage: &TaskUse, out: &mut Findings) {
    let request = usage.request;
    let place = task_member(request).map_or(request.at_path(&["method"]), |task| request.at(task.key()));
    let (level, clause) = match request.method() {
        "tools/call" => (Level::Must, "tasks.tool-call-needs-capability"),
        "tasks/list" | "tasks/cancel" => (Level::Must, "lifecycle.negotiated-capabilities"),
        _ => (Level::Should, "tasks.augment-only-if-declared"),
    };
    let text = || format!("the {} did not declare {}", request.location.from.peer(), usage.name());
    out.report_if(!usage.is_declared, Rule::TaskRequestUndeclared, place, text).at_most(level).clause(clause);
}

fn task_support_ignored(usage: Option<TaskUse>, cx: &Context, out: &mut Findings) {
    let support = usage.as_ref().and_then(|usage| usage.tool_support(cx));
    let (Some(usage), Some((tool, support))) = (usage, support) else { return out.abstained(Rule::TaskSupportIgnored) };
    let (against, how) = if usage.is_used { ("forbidden", "as") } else { ("required", "without") };
    let (name, place) = (usage.request.target().unwrap_or_default(), usage.request.at_path(&["params", "task"]));
    let text = || format!("{} is called {how} a task, though its taskSupport is {support}", quote(name));
    out.report_if(support == against, Rule::TaskSupportIgnored, place, text).related(tool, "the tool");
}

fn task_support_unenforced(usage: &TaskUse, response: &Message, cx: &Context, out: &mut Findings) {
    let (Some((tool, support)), sent) = (usage.tool_support(cx), response.error_code()) else { return };
    if is_turned_away(response, cx) {
        return out.abstained(Rule::TaskSupportUnenforced);
    }
    // The same page also offers -32600 for a call that needed to be a task.
    let is_right = sent == Some(code::METHOD_NOT_FOUND) || !usage.is_used && sent == Some(code::INVALID_REQUEST);
    // Another error may be about something else that is wrong with the call.
    let level = if usage.is_used || sent.is_some() { Level::Should } else { Level::Must };
    let text = || format!("a call against the tool's taskSupport of {} is not refused with -32601", quote(support));
    let place = response.at_path(&["error", "code"]);
    out.report_if(!is_right, Rule::TaskSupportUnenforced, place, text).related(tool, "the tool").at_most(level);
}

fn task_served_undeclared(usage: &TaskUse, response: &Rc<Message>, out: &mut Findings) {
    let (from, is_operation) = (response.location.from, response.method().starts_with("tasks/"));
    let blames_task = |text: ErrorText| text.cause() == ErrorCause::UnknownParameter && text.names("task");
    if !usage.is_declared && !is_operation && response.error().is_some() {
        let is_refused = ErrorText::of(response).is_some_and(blames_task).then_some(true);
        let text = || format!("the {from} refuses the `task` member instead of ignoring it");
        out.report_if_likely(is_refused, Rule::TaskServedUndeclared, response, text);
        return;
    }
    let is_served = Snapshot::handle(response).is_some() || is_operation && response.result().is_some();
    let text = || format!("the {from} serves this as a task request without having declared {}", usage.name());
    out.report_if(is_served && !usage.is_declared, Rule::TaskServedUndeclared, response, text)
        .clause_if(is_operation, "tasks.capability-declared");
}

fn task_handle_missing(usage: &TaskUse, response: &Message, cx: &Context, out: &mut Findings) {
    if !usage.is_declared || response.method().starts_with("tasks/") || !is_success(response) {
        return out.abstained(Rule::TaskHandleMissing);
    }
    // A tool whose definition is unknown may not support tasks.
    let is_certain = response.method() != "tools/call" || usage.tool_support(cx).is_some();
    let has_task = response.result().is_some_and(|result| result.get("task").is_some());
    let text = "a request to run as a task is answered without a `task` member";
    out.report_if(!has_task, Rule::TaskHandleMissing, response.at_path(&["result"]), || text)
        .related(usage.request.at_path(&["params", "task"]), "asked for here")
        .at_most(if is_certain { Level::Must } else { Level::Should });
}

fn task_handle_unrequested(response: &Rc<Message>, request: &Message, out: &mut Findings) {
    let method @ ("tools/call" | "sampling/createMessage" | "elicitation/create") = request.method() else { return };
    let Some(result) = response.result().filter(|_| response.location.revisions.is_handshake()) else { return };
    let Some(task) = result.get("task").filter(|task| task.get("taskId").is_some()) else { return };
    // Beside the ordinary result, `task` is only an unknown member.
    let is_whole = Snapshot::new(response, task).is_some() && task.get("createdAt").is_some();
    let is_placeholder = |member: Value| is_whole && member.is_array() && member.items().next().is_none();
    let is_handle = ["content", "action"].iter().all(|member| result.get(member).is_none_or(is_placeholder));
    let (method, place) = (quote(method), response.at(task.key()));
    let text = || format!("{method} did not ask to run as a task, but is answered with one in place of its result");
    out.report_if(
        is_handle && request.param("task").is_none_or(Value::is_null),
        Rule::TaskHandleUnrequested,
        place,
        text,
    )
    .related(request.at_path(&["params"]), "no `task` here");
}

fn task_member(request: &Message) -> Option<Value<'_>> {
    // Some SDKs repeat it on the requests that follow a task, where it means nothing.
    request.param("task").filter(|task| task.is_object() && !request.method().starts_with("tasks/"))
}

/// Whether a request uses tasks, and whether its receiver declared the capability for that.
struct TaskUse<'a> {
    request: &'a Message,
    is_used: bool,
    is_declared: bool,
}

impl<'a> TaskUse<'a> {
    fn of(request: &'a Message, cx: &Context) -> Option<TaskUse<'a>> {
        if request.location.revisions.single() != Some(Revision::V2025_11_25) {
            return None;
        }
        let is_used = matches!(request.method(), "tasks/list" | "tasks/cancel") || task_member(request).is_some();
        if !is_used && (request.method() != "tools/call" || request.location.from != Side::Client) {
            return None;
        }
        let declared = cx.capabilities(request.location.from.peer(), request)?;
        if !is_used && declared.get("tasks").is_none() {
            return None;
        }
        let member = path(request.method()).try_fold(declared, |value, name| value.get(name));
        let is_declared = member.is_some_and(|member| !member.is_null() && member.as_bool() != Some(false));
        Some(TaskUse { request, is_used, is_declared })
    }

    fn name(&self) -> String {
        quote(&path(self.request.method()).collect::<Vec<_>>().join("."))
    }

    /// The tool's current definition and its `taskSupport`, which counts only beside the capability.
    fn tool_support<'c>(&self, cx: &Context<'c>) -> Option<(&'c Kept, &'c str)> {
        let name = self.request.target().filter(|_| self.is_declared && self.request.method() == "tools/call")?;
        let tool = cx.session.catalog.tool(name)?;
        let support = tool.value().path(&["execution", "taskSupport"]).and_then(Value::as_str);
        Some((tool, support.unwrap_or("forbidden")))
    }
}

fn path(method: &str) -> impl Iterator<Item = &str> {
    let parents: &[&str] = if method.starts_with("tasks/") { &[] } else { &["tasks", "requests"] };
    parents.iter().copied().chain(method.split('/'))
}
