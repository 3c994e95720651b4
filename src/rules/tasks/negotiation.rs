//! Whether a request of 2025-11-25 may, or must, run as a task.

use std::rc::Rc;

use super::task::Snapshot;
use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::input::ask::is_success;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Kept, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Negotiation;

impl Check for Negotiation {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some(need) = Need::of(request, cx) else { return };
        if need.is_used {
            let place = task_member(request).map_or(request.at_path(&["method"]), |task| request.at(task.key()));
            let is_required = request.method() == "tools/call" || request.method().starts_with("tasks/");
            out.report_if(!need.is_declared, Rule::TaskRequestUndeclared, place, || {
                format!("the {} did not declare {}", request.location.from.peer(), need.name())
            })
            .at_most(if is_required { Level::Must } else { Level::Should });
        }
        if let Some((tool, support)) = need.tool_support(cx) {
            let is_broken = support == if need.is_used { "forbidden" } else { "required" };
            out.report_if(is_broken, Rule::TaskSupportIgnored, request.at_path(&["params", "task"]), || {
                let (name, how) =
                    (quote(request.target().unwrap_or_default()), if need.is_used { "as" } else { "without" });
                format!("{name} is called {how} a task, though its taskSupport is {support}")
            })
            .related(tool, "the tool");
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        task_handle_unrequested(response, &call.request, out);
        let Some(need) = Need::of(&call.request, cx) else { return };
        if call.request.faults.has(Rule::TaskSupportIgnored) {
            return support_unenforced(&need, response, cx, out);
        }
        let is_operation = response.method().starts_with("tasks/");
        let is_served = Snapshot::handle(response).is_some() || is_operation && response.result().is_some();
        if need.is_used {
            out.report_if(is_served && !need.is_declared, Rule::TaskServedUndeclared, response, || {
                format!(
                    "the {} serves this as a task request without having declared {}",
                    response.location.from,
                    need.name()
                )
            });
        }
        if need.is_used && need.is_declared && !is_operation && is_success(response) {
            // A tool whose definition is unknown may not support tasks.
            let is_certain = response.method() != "tools/call" || need.tool_support(cx).is_some();
            let has_task = response.result().is_some_and(|result| result.get("task").is_some());
            out.report_if(
                !has_task,
                Rule::TaskHandleMissing,
                response.at_path(&["result"]),
                || "a request to run as a task is answered without a `task` member",
            )
            .related(call.request.at_path(&["params", "task"]), "asked for here")
            .at_most(if is_certain { Level::Must } else { Level::Should });
        }
    }
}

fn task_handle_unrequested(response: &Message, request: &Message, out: &mut Findings) {
    let can_be_task = matches!(request.method(), "tools/call" | "sampling/createMessage" | "elicitation/create");
    if !can_be_task || !response.location.revisions.is_handshake() {
        return;
    }
    let Some(result) = response.result() else { return };
    let Some(task) = result.get("task").filter(|task| task.get("taskId").is_some()) else { return };
    // Beside the ordinary result, `task` is only an unknown member.
    let is_handle = ["content", "action"].iter().all(|member| result.get(member).is_none());
    out.report_if(
        is_handle && request.param("task").is_none(),
        Rule::TaskHandleUnrequested,
        response.at(task.key()),
        || {
            format!(
                "{} did not ask to run as a task, but is answered with one in place of its result",
                quote(request.method())
            )
        },
    )
    .related(request.at_path(&["params"]), "no `task` here");
}

fn task_member(request: &Message) -> Option<Value<'_>> {
    // Some SDKs repeat it on the requests that follow a task, where it means nothing.
    request.param("task").filter(|task| task.is_object() && !request.method().starts_with("tasks/"))
}

/// The part of its receiver's `tasks` capability that bears on a request.
struct Need<'a> {
    request: &'a Message,
    is_used: bool,
    is_declared: bool,
}

impl<'a> Need<'a> {
    fn of(request: &'a Message, cx: &Context) -> Option<Need<'a>> {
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
        Some(Need { request, is_used, is_declared })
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

fn support_unenforced(need: &Need, response: &Message, cx: &Context, out: &mut Findings) {
    let sent = response.error_code();
    // The same page also offers -32600 for a call that needed to be a task.
    let is_right = sent == Some(code::METHOD_NOT_FOUND) || !need.is_used && sent == Some(code::INVALID_REQUEST);
    // Another error may be about something else that is wrong with the call.
    let level = if need.is_used || sent.is_some() { Level::Should } else { Level::Must };
    if let Some((tool, support)) = need.tool_support(cx) {
        out.report_if(!is_right, Rule::TaskSupportUnenforced, response.at_path(&["error", "code"]), || {
            format!("a call against the tool's taskSupport of {} is not refused with -32601", quote(support))
        })
        .related(tool, "the tool")
        .at_most(level);
    }
}
