//! What kind of JSON-RPC message a value is, and where its parts lie.

use super::methods::Method;
use super::names::meta;
use crate::syntax::json::{NameFilter, NodeId, Value};

/// What a lenient peer would take a JSON value for. Its envelope may still be at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Request,
    Notification,
    Result,
    Error,
    /// A top-level array, whose items follow as messages of their own.
    Batch,
    /// JSON that is none of these.
    Invalid,
}

impl MessageKind {
    pub fn of(value: Value<'_>) -> MessageKind {
        let has_id = value.get("id").is_some();
        let is_enveloped = has_id || value.get("jsonrpc").is_some();
        match value.get("method").map(Value::as_str) {
            Some(Some(_)) if has_id => MessageKind::Request,
            Some(Some(method)) if is_enveloped || Method::named(method).is_some() => MessageKind::Notification,
            None if is_enveloped && value.get("error").is_some_and(|error| !error.is_null()) => MessageKind::Error,
            None if is_enveloped && value.get("result").is_some() => MessageKind::Result,
            None if value.is_array() && value.id() == NodeId::ROOT => MessageKind::Batch,
            _ => MessageKind::Invalid,
        }
    }

    pub fn is_response(self) -> bool {
        matches!(self, MessageKind::Result | MessageKind::Error)
    }
}

/// The parts that rules ask for again and again. It borrows nothing, so that another thread can find them.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub kind: MessageKind,
    pub id: Option<NodeId>,
    pub integer_id: Option<i64>,
    /// `None` also for a method that MCP does not have.
    pub method: Option<&'static Method>,
    /// `params`, `result` or `error`, whichever the kind calls for.
    pub payload: Option<NodeId>,
    pub meta: Option<NodeId>,
    /// The name of the tool, prompt or resource that the params name.
    pub target: Option<NodeId>,
    /// Of `params` and of `_meta`, most of whose members are asked for in vain.
    pub param_names: NameFilter,
    pub meta_names: NameFilter,
    /// It is a result that says that it is complete, or says nothing.
    pub is_complete: bool,
    /// It is a `tools/call` with only a name and arguments, or a successful result of only text and structured content.
    /// The call's `_meta` may hold anything but a task or a log level.
    pub is_plain: bool,
}

impl Envelope {
    #[inline(never)]
    pub fn of(value: Value<'_>) -> Envelope {
        let (kind, id) = (MessageKind::of(value), value.get("id"));
        let payload = value.get(match kind {
            MessageKind::Result => "result",
            MessageKind::Error => "error",
            _ => "params",
        });
        let (params, result) =
            (payload.filter(|_| !kind.is_response()), payload.filter(|_| kind == MessageKind::Result));
        let (method, meta) = (value.get_str("method").and_then(Method::named), payload.and_then(|it| it.get("_meta")));
        let name = method.map_or("", |method| method.name);
        let target = params.and_then(|params| match name {
            "tools/call" | "prompts/get" => params.get("name"),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => params.get("uri"),
            _ => None,
        });
        let is_complete = result.is_some_and(|result| matches!(result.get_str("resultType"), None | Some("complete")));
        let is_plain = match kind {
            MessageKind::Request if name == "tools/call" => {
                target.and(params).is_some_and(|it| is_plain_call(it, meta))
            }
            _ => is_complete && result.is_some_and(is_plain_result),
        };
        Envelope {
            kind,
            id: id.map(Value::id),
            integer_id: id.and_then(Value::as_i64),
            method,
            payload: payload.map(Value::id),
            meta: meta.map(Value::id),
            target: target.map(Value::id),
            param_names: params.map(Value::names).unwrap_or_default(),
            meta_names: meta.map(Value::names).unwrap_or_default(),
            is_complete,
            is_plain,
        }
    }
}

fn is_plain_call(params: Value, meta: Option<Value>) -> bool {
    params.has_only(&["name", "arguments", "_meta"])
        && meta.is_none_or(|fields| fields.get(meta::RELATED_TASK).or(fields.get(meta::LOG_LEVEL)).is_none())
}

fn is_plain_result(result: Value) -> bool {
    let is_text = |block: Value| block.has_only(&["type", "text"]);
    result.has_only(&["content", "structuredContent", "isError", "resultType", "_meta"])
        && result.get("isError").and_then(Value::as_bool) != Some(true)
        && result.get("content").is_some_and(|blocks| blocks.items().next().is_some() && blocks.items().all(is_text))
}
