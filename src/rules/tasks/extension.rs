//! Who may be given a task under the extension, and the `resultType` of each of its results.

use std::rc::Rc;

use super::side_channel::subscribed_tasks;
use super::task::Snapshot;
use crate::protocol::names::{TASKS_EXTENSION, code, meta};
use crate::protocol::{Revisions, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Locate, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Extension;

impl Check for Extension {
    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let method = notification.method();
        // A log on any subscription is `log-on-subscription`.
        let is_relevant = matches!(method, "notifications/progress" | "notifications/subscriptions/acknowledged");
        if !is_relevant || notification.location.from != Side::Server || !notification.location.revisions.is_stateless()
        {
            return;
        }
        let Some(listen) = task_subscription(notification, cx) else { return };
        let is_acknowledgement = method == "notifications/subscriptions/acknowledged";
        out.report_if(!is_acknowledgement, Rule::TaskSubscriptionChatter, notification.at_path(&["method"]), || {
            format!("{method} is sent on a subscription to tasks")
        })
        .related(&listen.request, "the subscription");
        let granted = notification.param("notifications").and_then(|filter| filter.get("taskIds")?.items().next());
        if let Some(granted) = granted.filter(|_| declares(Side::Client, &listen.request, cx) == Some(false)) {
            let message = "the server grants a subscription to tasks for a client that did not declare the extension";
            out.report(Rule::TaskMethodServed, notification.at(granted), message)
                .related(&listen.request, "the request");
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() != Side::Client {
            return;
        }
        if response.result_type() == Some("task") && !response.method().starts_with("tasks/") {
            unrequested(response, &call.request, cx, out);
        }
        if !response.location.revisions.is_stateless() {
            return;
        }
        method_served(response, &call.request, cx, out);
        let Some(result) = response.result() else { return };
        result_type_wrong(response, result, out);
        match response.method() {
            "tasks/update" | "tasks/cancel" => acknowledgement_not_empty(response, result, out),
            "server/discover" => legacy_advertised(response, result, out),
            "tools/call" if response.result_type() == Some("task") => {
                let place = response.at_path(&["result", "requestState"]);
                out.report_if(
                    result.get_str("requestState").is_some(),
                    Rule::TaskWithRequestState,
                    place,
                    || "the task handle has a requestState, as if the call's rounds of input were not over",
                );
            }
            _ => {}
        }
    }
}

fn declares(side: Side, message: &Message, cx: &Context) -> Option<bool> {
    Some(cx.capabilities(side, message)?.path(&["extensions", TASKS_EXTENSION]).is_some_and(|value| !value.is_null()))
}

/// The open `subscriptions/listen` for tasks that a notification was sent on.
fn task_subscription<'a>(notification: &Message, cx: &Context<'a>) -> Option<&'a Rc<Call>> {
    let call = match cx.exchange {
        Some(exchange) => exchange.calls.first(),
        None => cx.session.calls.open_with_id(Side::Client, &Id::of(notification.meta(meta::SUBSCRIPTION_ID)?)).next(),
    };
    call.filter(|call| subscribed_tasks(&call.request).next().is_some())
}

fn unrequested(response: &Message, request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let (is_declared, place) = (declares(Side::Client, request, cx)?, response.at_path(&["result", "resultType"]));
    if !response.location.revisions.is_stateless() {
        // The clause belongs to the extension, whatever revision it was wrongly used in.
        out.report_if(
            is_declared,
            Rule::TaskUnrequested,
            place.under(Revisions::STATELESS),
            || "the server uses the tasks extension in a revision that does not have it",
        )
        .topic("revision");
        return None;
    }
    out.report_if(!is_declared, Rule::TaskUnrequested, place, || {
        let has_legacy =
            || cx.capabilities(Side::Client, request).is_some_and(|declared| declared.get("tasks").is_some());
        let hint = match () {
            () if request.param("task").is_some() => "; the `task` parameter no longer opts in",
            () if has_legacy() => "; the `tasks` capability of 2025-11-25 does not count",
            () => "",
        };
        format!("a task is returned for a request that did not declare {TASKS_EXTENSION}{hint}")
    })
    .related(request.at_path(&["params", "_meta", meta::CLIENT_CAPABILITIES]), "what the request declared");
    Some(())
}

fn method_served(response: &Message, request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let method = request.method();
    let (expected, why) = match method {
        "tasks/result" => (code::METHOD_NOT_FOUND, "it was removed"),
        "tasks/get" | "tasks/update" | "tasks/cancel" if !declares(Side::Client, request, cx)? => {
            // A client of the older design may still reach the tasks that it made then.
            let is_legacy = cx.capabilities(Side::Client, request)?.get("tasks").is_some();
            let made_here = cx.session.tasks.get(&(Side::Server, Id::of(request.param("taskId")?)));
            if is_legacy && made_here.is_none_or(|call| !call.location.revisions.is_stateless()) {
                return None;
            }
            (code::MISSING_CLIENT_CAPABILITY, "the request did not declare the tasks extension")
        }
        _ => return None,
    };
    let duty = cx.stateless_duty(response)?;
    out.report_if(response.result().is_some(), Rule::TaskMethodServed, response, || {
        format!("{method} is served instead of failing with {expected}, though {why}")
    })
    .related(request, "the request")
    .topic(method)
    .at_most(duty);
    Some(())
}

/// A result with no `resultType` at all is another rule's fault.
fn result_type_wrong(response: &Rc<Message>, result: Value, out: &mut Findings) -> Option<()> {
    let (value, method) = (result.get("resultType")?, response.method());
    let is_handle = |task: Value| Snapshot::new(response, task).is_some() && task.get("createdAt").is_some();
    let (is_broken, expected) = match (method, value.as_str()?) {
        ("tasks/get" | "tasks/update" | "tasks/cancel", kind) => (kind != "complete", "`complete`"),
        ("tools/call", "task") => {
            (result.get("taskId").is_none() && result.get("content").is_some(), "`complete` for a tool's result")
        }
        ("tools/call", "complete") if result.get("content").is_none_or(|content| content.items().next().is_none()) => {
            (is_handle(result) || result.get("task").is_some_and(is_handle), "`task` for a task handle")
        }
        (_, "task") => (true, "`complete`, since only tools/call can become a task"),
        _ => return None,
    };
    out.report_if(is_broken, Rule::TaskResultTypeWrong, response.at(value), || {
        format!("the result of {} has the resultType {}; expected {expected}", quote(method), Id::of(value))
    });
    Some(())
}

fn acknowledgement_not_empty(response: &Message, result: Value, out: &mut Findings) {
    const TASK_MEMBERS: [&str; 6] = ["taskId", "status", "task", "result", "error", "inputRequests"];
    let extra = result.members().find(|(name, _)| TASK_MEMBERS.contains(name));
    out.report_if(
        extra.is_some(),
        Rule::TaskAcknowledgementNotEmpty,
        response.at(extra.map_or(result, |(_, value)| value.key())),
        || format!("the result of {} carries the task's state instead of being empty", response.method()),
    );
}

fn legacy_advertised(response: &Message, result: Value, out: &mut Findings) {
    let legacy = result.path(&["capabilities", "tasks"]).filter(|tasks| tasks.is_object());
    out.report_if(
        legacy.is_some(),
        Rule::LegacyTasksAdvertised,
        response.at(legacy.map_or(result, Value::key)),
        || "server/discover advertises the `tasks` capability of 2025-11-25",
    );
}
