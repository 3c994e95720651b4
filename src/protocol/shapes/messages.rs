//! Which shape belongs to which message.

use super::common::{BARE_NOTIFICATION, BARE_REQUEST, BARE_RESULT, LIST_REQUEST};
use super::table::Shape;
use super::{asking, features, lifecycle, tasks};
use crate::protocol::Revision::V2025_11_25;
use crate::protocol::Revisions;
use crate::protocol::names::code;
use crate::syntax::json::Value;

/// The params of a request or notification. Of an unknown method only `_meta` is known.
pub fn params_of(method: &str, is_request: bool) -> &'static Shape {
    if is_request { request(method).0 } else { notification(method) }
}

/// The final result of a request, as when a task delivers it.
pub fn delivered_by(method: &str) -> &'static Shape {
    request(method).1
}

/// The answer to an input request, if `method` can be one.
pub fn answer_to(method: &str) -> Option<&'static Shape> {
    matches!(method, "elicitation/create" | "sampling/createMessage" | "roots/list").then(|| delivered_by(method))
}

/// What a result sets out to be: final, a task handle or a request for input. Whether the request
/// allows that kind is for other rules.
pub fn result_of(method: &str, params: Option<Value>, result: Value, revisions: Revisions) -> &'static Shape {
    let has = |name| result.get(name).is_some();
    let lacks_content = || !["content", "contents", "messages", "action"].into_iter().any(has);
    let is_about_task = method.starts_with("tasks/");
    if revisions.overlaps(Revisions::STATELESS) {
        match result.get_str("resultType") {
            Some("input_required") => return &asking::INPUT_REQUIRED,
            Some("task") if revisions.is_stateless() => return &tasks::HANDLE,
            None | Some("complete") if is_about_task => {}
            None if (has("inputRequests") || has("requestState")) && lacks_content() => return &asking::INPUT_REQUIRED,
            None | Some("complete") if method == "tools/call" && has("taskId") && lacks_content() => {
                return &tasks::HANDLE;
            }
            None | Some("complete") => {}
            Some(_) => return &BARE_RESULT,
        }
    }
    if revisions.contains(V2025_11_25)
        && matches!(method, "tools/call" | "sampling/createMessage" | "elicitation/create")
    {
        let asked_for_task = || params.is_some_and(|params| params.get("task").is_some());
        if has("task") && (asked_for_task() || lacks_content()) || has("taskId") && asked_for_task() && lacks_content()
        {
            return &tasks::HANDLE;
        }
    }
    delivered_by(method)
}

/// A server's error whose `data` is defined, and the revisions in which its code means that.
pub fn error_with(code: i64) -> Option<(&'static Shape, Revisions)> {
    match code {
        code::MISSING_CLIENT_CAPABILITY => Some((&lifecycle::MISSING_CAPABILITY, Revisions::STATELESS)),
        code::UNSUPPORTED_VERSION => Some((&lifecycle::UNSUPPORTED_VERSION, Revisions::STATELESS)),
        code::URL_ELICITATION_REQUIRED => Some((&asking::URL_REQUIRED, Revisions::only(V2025_11_25))),
        _ => None,
    }
}

/// Returns the shapes of a request's params and of its final result.
fn request(method: &str) -> (&'static Shape, &'static Shape) {
    match method {
        "tools/call" => (&features::CALL, &features::CALL_RESULT),
        "tools/list" => (&LIST_REQUEST, &features::TOOLS),
        "initialize" => (&lifecycle::INITIALIZE, &lifecycle::INITIALIZE_RESULT),
        "server/discover" => (&BARE_REQUEST, &lifecycle::DISCOVERY),
        "resources/list" => (&LIST_REQUEST, &features::RESOURCES),
        "resources/templates/list" => (&LIST_REQUEST, &features::TEMPLATES),
        "resources/read" => (&features::READ, &features::READ_RESULT),
        "resources/subscribe" | "resources/unsubscribe" => (&features::SUBSCRIBE, &BARE_RESULT),
        "prompts/list" => (&LIST_REQUEST, &features::PROMPTS),
        "prompts/get" => (&features::GET_PROMPT, &features::GET_PROMPT_RESULT),
        "completion/complete" => (&features::COMPLETE, &features::COMPLETE_RESULT),
        "logging/setLevel" => (&features::SET_LEVEL, &BARE_RESULT),
        "subscriptions/listen" => (&lifecycle::LISTEN, &lifecycle::LISTEN_RESULT),
        "sampling/createMessage" => (&asking::SAMPLE, &asking::SAMPLE_RESULT),
        "roots/list" => (&BARE_REQUEST, &asking::ROOTS),
        "elicitation/create" => (&asking::ELICIT, &asking::ELICIT_RESULT),
        "tasks/get" => (&tasks::TASK_REQUEST, &tasks::GET_RESULT),
        "tasks/cancel" => (&tasks::TASK_REQUEST, &tasks::CANCEL_RESULT),
        "tasks/result" => (&tasks::TASK_REQUEST, &BARE_RESULT),
        "tasks/list" => (&LIST_REQUEST, &tasks::TASKS),
        "tasks/update" => (&tasks::UPDATE, &BARE_RESULT),
        _ => (&BARE_REQUEST, &BARE_RESULT),
    }
}

fn notification(method: &str) -> &'static Shape {
    match method {
        "notifications/progress" => &lifecycle::PROGRESS,
        "notifications/message" => &features::LOG,
        "notifications/cancelled" => &lifecycle::CANCELLED,
        "notifications/resources/updated" => &features::UPDATED,
        "notifications/subscriptions/acknowledged" => &lifecycle::ACKNOWLEDGED,
        "notifications/elicitation/complete" => &asking::ELICITATION_COMPLETE,
        "notifications/tasks/status" => &tasks::STATUS,
        "notifications/tasks" => &tasks::DETAILED_STATUS,
        _ => &BARE_NOTIFICATION,
    }
}
