//! Who may be given a task under the extension, and the `resultType` of each of its results.

use std::rc::Rc;

use crate::protocol::names::{TASKS_EXTENSION, code, meta};
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::refusal::verdict_code;
use crate::rules::{Check, Findings};
use crate::state::subscriptions::ACKNOWLEDGED;
use crate::state::tasks::{Snapshot, subscribed_tasks};
use crate::state::{Call, Context, Id, Locate, Message, MessageKind};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Extension;

impl Check for Extension {
    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        // A log on any subscription is `log-on-subscription`.
        let is_relevant = matches!(notification.method(), "notifications/progress" | ACKNOWLEDGED);
        if is_relevant && notification.location.from == Side::Server && notification.location.revisions.is_stateless() {
            let listen = task_subscription(notification, cx);
            task_subscription_chatter(notification, listen, out);
            listen.into_iter().for_each(|listen| task_method_served(notification, listen, cx, out));
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() != Side::Client {
            return;
        }
        task_unrequested(response, &call.request, cx, out);
        legacy_tasks_advertised(response, out);
        if response.location.revisions.is_stateless() {
            task_method_served(response, &call.request, cx, out);
            let Some(result) = response.result() else { return };
            task_result_type_wrong(response, result, out);
            task_acknowledgement_not_empty(response, result, out);
            task_with_request_state(response, result, out);
        }
    }
}

fn declares_extension(request: &Message, cx: &Context) -> Option<bool> {
    let declared = cx.capabilities(Side::Client, request)?;
    Some(declared.path(&["extensions", TASKS_EXTENSION]).is_some_and(|value| !value.is_null()))
}

fn declares_legacy(request: &Message, cx: &Context) -> bool {
    cx.capabilities(Side::Client, request).is_some_and(|declared| declared.get("tasks").is_some())
}

/// The open `subscriptions/listen` for tasks that a notification was sent on.
fn task_subscription<'a>(notification: &Message, cx: &Context<'a>) -> Option<&'a Message> {
    let call = match cx.exchange {
        Some(exchange) => exchange.calls.first(),
        None => cx.session.calls.open_with_id(Side::Client, &Id::of(notification.meta(meta::SUBSCRIPTION_ID)?)).next(),
    };
    Some(&*call?.request).filter(|request| subscribed_tasks(request).next().is_some())
}

fn task_subscription_chatter(notification: &Message, listen: Option<&Message>, out: &mut Findings) {
    let Some(listen) = listen else { return out.abstained(Rule::TaskSubscriptionChatter) };
    let (method, place) = (notification.method(), notification.at_path(&["method"]));
    let text = || format!("{method} is sent on a subscription to tasks");
    out.report_if(method != ACKNOWLEDGED, Rule::TaskSubscriptionChatter, place, text)
        .related(listen, "the subscription");
}

fn task_unrequested(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    if response.result_type() != Some("task") || response.method().starts_with("tasks/") {
        return out.abstained(Rule::TaskUnrequested);
    }
    let Some(is_declared) = declares_extension(request, cx) else { return };
    let place = response.at_path(&["result", "resultType"]);
    if !response.location.revisions.is_stateless() {
        // The clause belongs to the extension, whatever revision it was wrongly used in.
        let text = "the server uses the tasks extension in a revision that does not have it";
        out.report_if(is_declared, Rule::TaskUnrequested, place.under(Revisions::STATELESS), || text)
            .topic("revision")
            .clause("tasks.not-under-legacy-version");
        return;
    }
    let hint = match request.param("task") {
        Some(_) => "; the `task` parameter no longer opts in",
        None if declares_legacy(request, cx) => "; the `tasks` capability of 2025-11-25 does not count",
        None => "",
    };
    let text = || format!("a task is returned for a request that did not declare {TASKS_EXTENSION}{hint}");
    out.report_if(!is_declared, Rule::TaskUnrequested, place, text)
        .related(request.at_path(&["params", "_meta", meta::CLIENT_CAPABILITIES]), "what the request declared")
        .clause_if(!hint.is_empty(), "tasks.legacy-capability-not-enough");
}

/// `reply` is the response to `request` or, if that is a subscription to tasks, a notification on it.
fn task_method_served(reply: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    let (method, is_undeclared) = (request.method(), || declares_extension(request, cx) == Some(false));
    let (expected, why) = match method {
        _ if reply.kind == MessageKind::Notification => {
            let granted = reply.param("notifications").and_then(|filter| filter.get("taskIds")?.items().next());
            let Some(granted) = granted.filter(|_| is_undeclared()) else { return };
            let text = "the server grants a subscription to tasks for a client that did not declare the extension";
            out.report(Rule::TaskMethodServed, reply.at(granted), text)
                .related(request, "the request")
                .clause("tasks.listen-needs-capability");
            return;
        }
        "tasks/result" => (code::METHOD_NOT_FOUND, "it was removed"),
        "tasks/get" | "tasks/update" | "tasks/cancel" if is_undeclared() => {
            let Some(id) = request.param("taskId") else { return };
            // A client of the older design may still reach the tasks that it made then.
            let made_here = cx.session.tasks.get(&(Side::Server, Id::of(id)));
            if declares_legacy(request, cx) && made_here.is_none_or(|call| !call.location.revisions.is_stateless()) {
                return out.abstained(Rule::TaskMethodServed);
            }
            (code::MISSING_CLIENT_CAPABILITY, "the request did not declare the tasks extension")
        }
        _ => return,
    };
    let Some(duty) = cx.stateless_duty(reply) else { return };
    // A server may look for the task first, so only for one that it made is another error wrong.
    let is_known = |id: Value| cx.session.tasks.contains(&(Side::Server, Id::of(id)));
    let other_code = verdict_code(reply, cx).filter(|_| request.param("taskId").is_some_and(is_known));
    let draft = out.report_if(reply.result().is_some() || other_code.is_some(), Rule::TaskMethodServed, reply, || {
        match other_code {
            Some(sent) => format!("{method} fails with {sent} instead of {expected}, though {why}"),
            None => format!("{method} is served instead of failing with {expected}, though {why}"),
        }
    });
    let level = if other_code.is_some() { duty.min(Level::Should) } else { duty };
    draft
        .related(request, "the request")
        .topic(method)
        .at_most(level)
        .clause_if(method == "tasks/result", "tasks.result-method-removed");
}

/// A result with no `resultType` at all is another rule's fault.
fn task_result_type_wrong(response: &Rc<Message>, result: Value, out: &mut Findings) {
    let (Some(value), method) = (result.get("resultType"), response.method()) else { return };
    let is_handle = |task: Value| Snapshot::new(response, task).is_some() && task.get("createdAt").is_some();
    let (is_broken, expected) = match (method, value.as_str()) {
        ("tasks/get" | "tasks/update" | "tasks/cancel", Some(kind)) => (kind != "complete", "`complete`"),
        ("tools/call", Some("task")) => {
            (result.get("taskId").is_none() && result.get("content").is_some(), "`complete` for a tool's result")
        }
        ("tools/call", Some("complete")) if result.get("content").is_none_or(|all| all.items().next().is_none()) => {
            (is_handle(result) || result.get("task").is_some_and(is_handle), "`task` for a task handle")
        }
        (_, Some("task")) => (true, "`complete`, since only tools/call can become a task"),
        _ => return,
    };
    let text = || format!("the result of {} has the resultType {}; expected {expected}", quote(method), Id::of(value));
    out.report_if(is_broken, Rule::TaskResultTypeWrong, response.at(value), text)
        .clause_if(method == "tasks/get", "tasks.get-result-type");
}

fn task_acknowledgement_not_empty(response: &Message, result: Value, out: &mut Findings) {
    const TASK_MEMBERS: [&str; 6] = ["taskId", "status", "task", "result", "error", "inputRequests"];
    let method @ ("tasks/update" | "tasks/cancel") = response.method() else { return };
    let extra = result.members().find(|(name, value)| TASK_MEMBERS.contains(name) && !value.is_null());
    let extra = extra.map(|(_, value)| value.key());
    let text = || format!("the result of {method} carries the task's state instead of being empty");
    out.report_if(extra.is_some(), Rule::TaskAcknowledgementNotEmpty, response.at(extra.unwrap_or(result)), text)
        .clause_if(method == "tasks/update", "tasks.update-ack");
}

fn task_with_request_state(response: &Message, result: Value, out: &mut Findings) {
    if response.method() == "tools/call" && response.result_type() == Some("task") {
        let place = response.at_path(&["result", "requestState"]);
        let text = "the task handle has a requestState, as if the call's rounds of input were not over";
        out.report_if(result.get_str("requestState").is_some(), Rule::TaskWithRequestState, place, || text);
    }
}

fn legacy_tasks_advertised(response: &Message, out: &mut Findings) {
    let is_discovery = response.method() == "server/discover" && response.location.revisions.is_stateless();
    let (true, Some(result)) = (is_discovery, response.result()) else {
        return out.abstained(Rule::LegacyTasksAdvertised);
    };
    let legacy = result.path(&["capabilities", "tasks"]).filter(|tasks| tasks.is_object()).map(Value::key);
    let text = "server/discover advertises the `tasks` capability of 2025-11-25";
    out.report_if(legacy.is_some(), Rule::LegacyTasksAdvertised, response.at(legacy.unwrap_or(result)), || text);
}
