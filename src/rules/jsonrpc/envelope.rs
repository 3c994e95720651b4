//! The encoding of a message, and the members of its JSON-RPC envelope.

use std::rc::Rc;

use crate::protocol::methods::Method;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Id, Locate, Message, MessageKind, Transport, Unreadable};
use crate::syntax::json::{Kind, Problem};
use crate::syntax::text::quote;

/// Published extensions of JSON-RPC, for which the `rpc.` prefix is meant.
const SYSTEM_EXTENSIONS: &[&str] = &["rpc.discover", "rpc.on", "rpc.off", "rpc.cancel", "rpc.ping"];

#[derive(Default)]
pub struct Envelopes;

impl Check for Envelopes {
    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {
        match text.problem {
            None => invalid_utf8(text, true, out),
            problem => invalid_json(text, problem, cx, out),
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        invalid_utf8(message, false, out);
        invalid_json(message, None, cx, out);
        not_a_message(message, cx, out);
        match message.kind {
            MessageKind::Batch | MessageKind::Invalid => return,
            MessageKind::Request | MessageKind::Notification => {
                params_not_object(message, out);
                method_name_reserved(message, out);
                request_id_invalid(message, out);
                notification_has_id(message, out);
            }
            MessageKind::Result | MessageKind::Error => {
                result_and_error(message, out);
                result_not_object(message, out);
                error_malformed(message, out);
            }
        }
        jsonrpc_version_wrong(message, out);
    }
}

/// Tells a botched message from other JSON, such as a structured log line.
pub fn attempts_json_rpc(message: &Message) -> bool {
    let has = |name| message.value().get(name).is_some();
    has("jsonrpc") || has("id") && has("method")
}

fn invalid_utf8(text: impl Locate, is_invalid: bool, out: &mut Findings) {
    let message = || format!("the {} sent bytes that are not UTF-8", text.location().from);
    out.report_if(is_invalid, Rule::InvalidUtf8, &text, message);
}

fn invalid_json(text: impl Locate, problem: Option<Problem>, cx: &Context, out: &mut Findings) {
    let from = text.location().from;
    match problem {
        // The stdio rules judge lines.
        _ if cx.session.transport == Transport::Stdio => {}
        Some(why) => drop(out.report(Rule::InvalidJson, text, format!("the {from}'s message is not JSON: {why}"))),
        None => out.exercised(Rule::InvalidJson, text),
    }
}

fn not_a_message(message: &Message, cx: &Context, out: &mut Findings) {
    match message.kind {
        MessageKind::Invalid if cx.session.transport != Transport::Stdio || attempts_json_rpc(message) => {}
        MessageKind::Invalid | MessageKind::Batch => return,
        _ => return out.exercised(Rule::NotAMessage, message),
    }
    let value = message.value();
    let (place, topic, why) = match value.get("method") {
        Some(method) if method.kind() != Kind::String => {
            (method, "method", format!("its `method` is {}, not a string", method.kind().described()))
        }
        _ if !value.is_object() => (value, "kind", format!("it is {}, not an object", value.kind().described())),
        _ if attempts_json_rpc(message) || message.id.is_some() => {
            (value, "members", "it has no `method`, `result` or `error`".to_owned())
        }
        _ => (value, "foreign", "it has neither `jsonrpc` nor `id`".to_owned()),
    };
    let text = format!("the {} sent JSON that is not a message: {why}", message.location.from);
    out.report(Rule::NotAMessage, message.at(place), text).topic(topic).clause(if topic == "method" {
        "jsonrpc.method-string"
    } else {
        "basic.result-member"
    });
}

fn jsonrpc_version_wrong(message: &Message, out: &mut Findings) {
    let version = message.value().get("jsonrpc");
    let place = message.at(version.unwrap_or(message.value()));
    let is_wrong = !version.is_some_and(|version| version.spells("2.0"));
    out.report_if(is_wrong, Rule::JsonrpcVersionWrong, place, || match version {
        Some(version) => format!("`jsonrpc` is {}, not the string \"2.0\"", quote(version.raw())),
        None => "the message has no `jsonrpc` member".to_owned(),
    });
}

fn params_not_object(message: &Message, out: &mut Findings) {
    let Some(params) = message.params() else { return out.abstained(Rule::ParamsNotObject) };
    out.report_if(!params.is_object(), Rule::ParamsNotObject, message.at(params), || {
        format!("the `params` of {} is {}, not an object", quote(message.method()), params.kind().described())
    });
}

fn method_name_reserved(message: &Message, out: &mut Findings) {
    let method = message.method();
    let is_reserved = method.starts_with("rpc.") && !SYSTEM_EXTENSIONS.contains(&method);
    let text = || format!("{} has the prefix that JSON-RPC keeps for its own extensions", quote(method));
    out.report_if(is_reserved, Rule::MethodNameReserved, message.at_path(&["method"]), text);
}

fn request_id_invalid(message: &Message, out: &mut Findings) {
    let is_notification = Method::named(message.method()).map(Method::is_notification);
    match (message.id_value(), is_notification) {
        (_, Some(true)) | (None, None) => {}
        (None, Some(false)) => {
            let text = format!("{} is a request, but was sent without an id", quote(message.method()));
            out.report(Rule::RequestIdInvalid, message, text).topic("absent");
        }
        (Some(id), _) => {
            let text = || format!("the request's id is {}, not a string or an integer", quote(id.raw()));
            let is_valid = matches!(message.id, Some(Id::Integer(_) | Id::Text(_))) || id.is_integer();
            out.report_if(!is_valid, Rule::RequestIdInvalid, message.at(id), text);
        }
    }
}

fn notification_has_id(message: &Message, out: &mut Findings) {
    if message.method().starts_with("notifications/") && Method::named(message.method()).is_some() {
        let text = || format!("{} is a notification, but was sent with an id", quote(message.method()));
        out.report_if(message.id.is_some(), Rule::NotificationHasId, message.at_path(&["id"]), text);
    }
}

fn result_and_error(response: &Message, out: &mut Findings) {
    let surplus = response.value().get(if response.kind == MessageKind::Result { "error" } else { "result" });
    let place = response.at(surplus.unwrap_or(response.value()));
    out.report_if(surplus.is_some(), Rule::ResultAndError, place, || "the response has both `result` and `error`");
}

fn result_not_object(response: &Message, out: &mut Findings) {
    let Some(result) = response.result() else { return };
    let text = || format!("`result` is {}, not an object", result.kind().described());
    out.report_if(!result.is_object(), Rule::ResultNotObject, response.at(result), text);
}

fn error_malformed(response: &Message, out: &mut Findings) {
    let Some(error) = response.error() else { return };
    let (place, topic, text) = match (error.get("code"), error.get("message")) {
        _ if !error.is_object() => (error, "error", format!("`error` is {}, not an object", error.kind().described())),
        (None, _) => (error, "code", "the error has no `code`".to_owned()),
        (_, None) => (error, "message", "the error has no `message`".to_owned()),
        (Some(code), _) if !code.is_integer() => {
            (code, "code", format!("the error's `code` is {}, not an integer", quote(code.raw())))
        }
        (_, Some(text)) if text.kind() != Kind::String => {
            (text, "message", format!("the error's `message` is {}, not a string", text.kind().described()))
        }
        _ => return out.exercised(Rule::ErrorMalformed, response),
    };
    out.report(Rule::ErrorMalformed, response.at(place), text).topic(topic);
}
