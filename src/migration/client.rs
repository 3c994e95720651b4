//! The changes that a client has to make.

use serde_json::json;

use super::{Checklist, HTTP_PAGE, Step, TARGET, TASKS_PAGE, abridge, deprecated, required, with_era};
use crate::protocol::names::{TASKS_EXTENSION, header, meta};
use crate::protocol::{Side, mirror};
use crate::state::{Context, Exchange, Head, Locate, Message, MessageKind, Purpose, Transport};
use crate::syntax::json::Document;
use crate::syntax::text::shorten;

const NO_HANDSHAKE: Step = with_era(required(
    "no-handshake",
    "basic/versioning",
    "Drop initialize and notifications/initialized; ask server/discover if you need the server's capabilities",
));
const REQUEST_META: Step =
    required("request-meta", "basic#general-fields", "State the version and your capabilities in every request");
const ROUTING_HEADERS: Step = required(
    "routing-headers",
    HTTP_PAGE,
    "Mirror the version, method and name in headers, and any x-mcp-header argument in Mcp-Param-*",
);
const NO_SESSION: Step = with_era(required("no-session", HTTP_PAGE, "Stop sending Mcp-Session-Id and DELETE"));
const LISTEN: Step =
    required("listen", "basic/patterns/subscriptions", "Ask for change notifications with subscriptions/listen");
/// SDKs open the GET stream whether or not anything is sent on it.
const NO_GET_STREAM: Step = with_era(LISTEN);
const NO_RESUMPTION: Step =
    with_era(required("no-resumption", HTTP_PAGE, "Send a request again when its stream breaks"));
const ANSWER_BY_RETRY: Step = required(
    "answer-by-retry",
    "basic/patterns/mrtr",
    "Answer the server's questions by repeating your request with inputResponses",
);
const LOG_LEVEL: Step =
    required("log-level", "server/utilities/logging", "Set the log level on each request that you want logs for");
const CANCEL_BY_CLOSING: Step = with_era(required(
    "cancel-by-closing",
    "basic/patterns/cancellation",
    "Cancel a request by closing its HTTP response",
));
const NO_ROOTS_CHANGED: Step =
    with_era(required("no-roots-changed", "client/roots", "Stop announcing changes of roots"));
const TASKS: Step =
    required("tasks-extension", TASKS_PAGE, "Declare the tasks extension, and be ready for a task from any tool call");
const POLL_TASKS: Step =
    required("poll-tasks", TASKS_PAGE, "Take a task's result from tasks/get, and keep your own list of tasks");
const APPLICATION_TYPE: Step =
    required("application-type", "basic/authorization/client-registration", "State application_type when you register");
const ROOTS: Step = deprecated("roots", "Roots are deprecated; pass folders as tool arguments or configuration");

pub fn message(list: &mut Checklist, message: &Message, cx: &Context) {
    let param = |name| abridge::of_optional(message.param(name));
    match (message.kind, message.method()) {
        (MessageKind::Request, "initialize") => list.rewrite(&NO_HANDSHAKE, message, |before| {
            json!({"jsonrpc": "2.0", "id": before["id"], "method": "server/discover", "params": {"_meta": "…"}})
                .to_string()
        }),
        (MessageKind::Request, "logging/setLevel") => {
            list.rewrite(&LOG_LEVEL, message, |_| {
                json!({"method": "tools/call", "params": {"_meta": {meta::LOG_LEVEL: param("level")}}}).to_string()
            });
        }
        (MessageKind::Request, "resources/subscribe" | "resources/unsubscribe") => {
            list.rewrite(&LISTEN, message, |_| listen(&json!({"resourceSubscriptions": [param("uri")]})));
        }
        (MessageKind::Request, "tasks/result" | "tasks/list") => {
            list.rewrite(&POLL_TASKS, message, |before| abridge::with(before, json!({"method": "tasks/get"})));
        }
        (MessageKind::Request, _) => request(list, message, cx),
        (MessageKind::Notification, "notifications/cancelled") if cx.session.transport != Transport::Stdio => {
            list.replace(&CANCEL_BY_CLOSING, message, "no message; close the response to that request's POST");
        }
        (MessageKind::Notification, "notifications/roots/list_changed") => {
            list.replace(&NO_ROOTS_CHANGED, message, "nothing; a server asks for roots each time it needs them");
        }
        (MessageKind::Result, method @ ("elicitation/create" | "sampling/createMessage" | "roots/list")) => {
            list.rewrite(&ANSWER_BY_RETRY, message, |before| {
                let params =
                    json!({"inputResponses": {"<its key>": before["result"]}, "requestState": "<as received>"});
                json!({"id": "<a new id>", "method": "<as before>", "params": params}).to_string()
            });
            if method == "roots/list" {
                list.replace(&ROOTS, message, "the folder as an argument of the tool that needs it");
            }
        }
        _ => {}
    }
}

fn request(list: &mut Checklist, request: &Message, cx: &Context) {
    list.rewrite(&REQUEST_META, request, |before| {
        let info = cx.session.handshake.request.as_ref().and_then(|initialize| initialize.param("clientInfo"));
        let capabilities = abridge::capabilities(cx.capabilities(Side::Client, request));
        let fields = json!({
            meta::PROTOCOL_VERSION: TARGET,
            meta::CLIENT_CAPABILITIES: capabilities,
            meta::CLIENT_INFO: info.map(abridge::of),
        });
        abridge::with(before, json!({"params": {"_meta": fields}}))
    });
    if request.param("task").is_some() {
        let declared = json!({meta::CLIENT_CAPABILITIES: {"extensions": {TASKS_EXTENSION: {}}}});
        list.rewrite(&TASKS, request, |before| {
            abridge::with(before, json!({"params": {"task": null, "_meta": declared}}))
        });
    }
    let is_mirrored = |head: &Head| {
        let has_name = head.get(header::NAME).is_some() || mirror::name_member(request.method()).is_none();
        head.get(header::METHOD).is_some() && has_name
    };
    if let Some(head) = cx.exchange.map(Exchange::request_head).filter(|head| !is_mirrored(head)) {
        list.add(&ROUTING_HEADERS, head.location(), || {
            let version = header::PROTOCOL_VERSION;
            let before =
                head.get(version).map_or(format!("no {version}"), |sent| format!("{version}: {}", shorten(&sent, 40)));
            let name = request
                .target()
                .map_or("<params.name or params.uri, on tools/call, prompts/get and resources/read>".into(), |name| {
                    shorten(name, 60)
                });
            (
                before,
                format!(
                    "{version}: {TARGET}\n{}: {}\n{}: {name}",
                    header::METHOD,
                    shorten(request.method(), 60),
                    header::NAME
                ),
            )
        });
    }
}

pub fn exchange(list: &mut Checklist, exchange: &Exchange) {
    let head = exchange.request_head();
    if head.get(header::SESSION_ID).is_some() {
        list.add(&NO_SESSION, head.location(), || {
            (format!("{}: …", header::SESSION_ID), "no such header; each request stands alone".into())
        });
    }
    if head.get(header::LAST_EVENT_ID).is_some() {
        list.add(&NO_RESUMPTION, head.location(), || {
            (format!("GET with {}: …", header::LAST_EVENT_ID), "POST the request again, under a new id".into())
        });
    } else if exchange.purpose == Purpose::Get && exchange.is_event_stream() {
        list.add(&NO_GET_STREAM, head.location(), || {
            ("GET with Accept: text/event-stream".into(), listen(&json!({"toolsListChanged": true})))
        });
    }
}

pub fn registration(list: &mut Checklist, exchange: &Exchange) {
    let Some(body) = exchange.request_text.as_ref().filter(|body| body.text.contains("redirect_uris")) else { return };
    let Ok(document) = Document::parse(body.text.clone()) else { return };
    let (Some(uris), None) = (document.root().get("redirect_uris"), document.root().get("application_type")) else {
        return;
    };
    list.add(&APPLICATION_TYPE, body.location, || {
        let is_web = uris.items().all(|uri| uri.as_str().is_some_and(|uri| uri.starts_with("https://")));
        let before = json!({"redirect_uris": abridge::of(uris)});
        (before.to_string(), abridge::with(before, json!({"application_type": if is_web { "web" } else { "native" }})))
    });
}

fn listen(filter: &serde_json::Value) -> String {
    json!({"method": "subscriptions/listen", "params": {"notifications": filter}}).to_string()
}
