//! The changes that a server has to make.

use serde_json::{Value as Json, json};

use super::{Checklist, HTTP_PAGE, Step, TARGET, TASKS_PAGE, abridge, deprecated, required, with_era};
use crate::protocol::names::{code, header, meta};
use crate::state::{Context, Exchange, ListKind, Locate, Message, MessageKind, Purpose};

const DISCOVER: Step = required(
    "discover",
    "server/discover",
    "Answer server/discover, and take the version and the client's capabilities from each request",
);
const RESULT_TYPE: Step = required("result-type", "basic#result-responses", "Give every result a resultType");
const CACHE_HINTS: Step =
    required("cache-hints", "server/utilities/caching", "Give ttlMs and cacheScope with every list and resource read");
const NO_SESSION: Step = with_era(required(
    "no-session",
    HTTP_PAGE,
    "Stop issuing sessions; hand out explicit handles for state that spans calls",
));
const CHECK_HEADERS: Step = with_era(required(
    "check-headers",
    HTTP_PAGE,
    "Refuse a request whose MCP headers are missing or differ from its body",
));
const LISTEN: Step = required(
    "listen",
    "basic/patterns/subscriptions",
    "Send change notifications only on a subscriptions/listen stream that asked for them",
);
/// SDKs open the GET stream whether or not anything is sent on it.
const NO_GET_STREAM: Step = with_era(LISTEN);
const NO_RESUMPTION: Step =
    with_era(required("no-resumption", HTTP_PAGE, "Treat a closed stream as a cancellation, and replay nothing"));
const INPUT_REQUIRED: Step = required(
    "input-required",
    "basic/patterns/mrtr",
    "Ask the client by returning input_required, never by a request of your own",
);
const LOG_ON_REQUEST: Step = required(
    "log-on-request",
    "server/utilities/logging",
    "Log only for a request that set a level, in that request's own response",
);
const NO_ELICITATION_ID: Step = required(
    "no-elicitation-id",
    "client/elicitation",
    "Drop elicitationId and its completion notice; carry your own id in requestState",
);
const NOT_FOUND_CODE: Step =
    required("not-found-code", "server/resources#error-handling", "Report a missing resource as -32602");
const RESERVED_CODES: Step =
    required("reserved-codes", "basic#error-codes", "Leave the error codes from -32020 to -32099 to the specification");
const UNKNOWN_METHOD_STATUS: Step =
    with_era(required("unknown-method-status", HTTP_PAGE, "Answer an unknown method with HTTP 404"));
const TASKS: Step = required(
    "tasks-extension",
    TASKS_PAGE,
    "Return a task as a flat result, only to clients that declare the extension",
);
const POLL_TASKS: Step = required(
    "poll-tasks",
    TASKS_PAGE,
    "Put a finished task's result in tasks/get, and drop tasks/result and tasks/list",
);
const SAMPLING: Step = deprecated("sampling", "Sampling is deprecated; call a model provider yourself");
const ROOTS: Step = deprecated("roots", "Roots are deprecated; take folders as tool arguments or configuration");
const LOGGING: Step = deprecated("logging", "Protocol logging is deprecated; use stderr or OpenTelemetry");

pub fn message(list: &mut Checklist, message: &Message, cx: &Context) {
    match message.kind {
        MessageKind::Request => request(list, message),
        MessageKind::Notification => notification(list, message),
        MessageKind::Result => result(list, message),
        MessageKind::Error => error(list, message, cx),
        MessageKind::Batch | MessageKind::Invalid => {}
    }
}

fn input_required(method: &Json, params: &Json) -> String {
    let asked = json!({"<a key>": {"method": method, "params": params}});
    json!({"id": "<of the client's request>", "result": {"resultType": "input_required", "inputRequests": asked}})
        .to_string()
}

fn request(list: &mut Checklist, request: &Message) {
    match request.method() {
        "sampling/createMessage" => list.replace(&SAMPLING, request, "a call to the provider's own API"),
        "roots/list" => list.replace(&ROOTS, request, "the folder as an argument of the tool that needs it"),
        "elicitation/create" if request.param("elicitationId").is_some() => {
            list.rewrite(&NO_ELICITATION_ID, request, |before| {
                abridge::with(before, json!({"params": {"elicitationId": null}}))
            });
        }
        "elicitation/create" => {}
        _ => return,
    }
    list.rewrite(&INPUT_REQUIRED, request, |before| {
        input_required(&before["method"], &abridge::of_optional(request.params()))
    });
}

fn notification(list: &mut Checklist, notification: &Message) {
    let method = notification.method();
    let tagged = |before| {
        abridge::with(before, json!({"params": {"_meta": {meta::SUBSCRIPTION_ID: "<the listen request's id>"}}}))
    };
    match method {
        "notifications/message" => {
            list.replace(
                &LOG_ON_REQUEST,
                notification,
                &format!("the same, but only while answering a request with {}", meta::LOG_LEVEL),
            );
            list.replace(&LOGGING, notification, "a line on stderr, or an OpenTelemetry log record");
        }
        "notifications/elicitation/complete" => {
            list.replace(&NO_ELICITATION_ID, notification, "nothing; the client's retry finds the outcome")
        }
        "notifications/resources/updated" => list.rewrite(&LISTEN, notification, tagged),
        _ if ListKind::ALL.iter().any(|kind| kind.changed_notification() == method) => {
            list.rewrite(&LISTEN, notification, tagged)
        }
        _ => {}
    }
}

fn result(list: &mut Checklist, response: &Message) {
    let Some(result) = response.result() else { return };
    let method = response.method();
    let is_task = response.request.as_ref().is_some_and(|request| request.param("task").is_some());
    match (method, result.get("task").filter(|_| is_task)) {
        ("initialize", _) => list.rewrite(&DISCOVER, response, |before| {
            let discovery = json!({
                "resultType": "complete", "supportedVersions": [TARGET], "capabilities": abridge::capabilities(result.get("capabilities")),
                "ttlMs": 0, "cacheScope": "private", "_meta": {meta::SERVER_INFO: abridge::of_optional(result.get("serverInfo"))},
            });
            json!({"jsonrpc": "2.0", "id": before["id"], "result": discovery}).to_string()
        }),
        ("ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe", _) => {}
        ("tasks/result" | "tasks/list", _) => list.rewrite(&POLL_TASKS, response, |before| {
            json!({"result": {"resultType": "complete", "taskId": "…", "status": "completed", "result": before["result"]}}).to_string()
        }),
        (_, Some(task)) => list.add(&TASKS, response.location, || {
            let renamed = json!({
                "resultType": "task", "ttl": null, "ttlMs": task.get("ttl").map(abridge::of),
                "pollInterval": null, "pollIntervalMs": task.get("pollInterval").map(abridge::of),
            });
            (json!({"task": abridge::of(task)}).to_string(), abridge::with(abridge::of(task), renamed))
        }),
        _ => {
            let lacks = |name| result.get(name).is_none();
            if lacks("resultType") {
                list.rewrite(&RESULT_TYPE, response, |before| abridge::with(before, json!({"result": {"resultType": "complete"}})));
            }
            if (ListKind::listed_by(method).is_some() || method == "resources/read") && (lacks("ttlMs") || lacks("cacheScope")) {
                list.rewrite(&CACHE_HINTS, response, |before| abridge::with(before, json!({"result": {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}})));
            }
        }
    }
}

fn error(list: &mut Checklist, response: &Message, cx: &Context) {
    let recoded = |code: Json| move |before| abridge::with(before, json!({"error": {"code": code}}));
    match response.error_code() {
        Some(code::RESOURCE_NOT_FOUND) if response.method() == "resources/read" => {
            list.rewrite(&NOT_FOUND_CODE, response, recoded(json!(code::INVALID_PARAMS)));
        }
        Some(code::URL_ELICITATION_REQUIRED) => list.rewrite(&INPUT_REQUIRED, response, |_| {
            input_required(&json!("elicitation/create"), &json!({"mode": "url", "url": "…", "message": "…"}))
        }),
        Some(code::RESOURCE_NOT_FOUND | -32099..=code::HEADER_MISMATCH) => {
            list.rewrite(&RESERVED_CODES, response, recoded(json!("<outside -32768 to -32000>")));
        }
        Some(code::METHOD_NOT_FOUND) if cx.status() == Some(200) => {
            list.add(&UNKNOWN_METHOD_STATUS, response.location, || {
                ("HTTP 200 with error -32601".into(), "HTTP 404 with error -32601".into())
            });
        }
        _ => {}
    }
}

pub fn exchange(list: &mut Checklist, exchange: &Exchange) {
    let Some(head) = exchange.response_head().filter(|_| exchange.succeeded()) else { return };
    let mut add = |step, before: &str, after: &str| list.add(step, head.location(), || (before.into(), after.into()));
    if head.get(header::SESSION_ID).is_some() {
        add(
            &NO_SESSION,
            "Mcp-Session-Id: …",
            "no such header; a tool returns a handle, which later calls pass as an argument",
        );
    }
    if !exchange.calls.is_empty() && exchange.request_head().lacks(header::METHOD) {
        add(&CHECK_HEADERS, "a POST without Mcp-Method is served", "HTTP 400 with error -32020");
    }
    if exchange.purpose == Purpose::Get && exchange.request_head().get(header::LAST_EVENT_ID).is_some() {
        add(
            &NO_RESUMPTION,
            "a GET with Last-Event-ID resumes the stream",
            "HTTP 405; the work stopped when the stream closed",
        );
    } else if exchange.purpose == Purpose::Get && exchange.is_event_stream() {
        add(
            &NO_GET_STREAM,
            "a GET opens a stream",
            "HTTP 405; subscriptions/listen opens one, with notifications/subscriptions/acknowledged first",
        );
    }
}
