//! The rules about a message's members that do not fit in the shape tables.

use std::rc::Rc;

use crate::protocol::names::{code, header, meta};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Id, Message, MessageKind};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Values;

impl Check for Values {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if !matches!(message.kind, MessageKind::Batch | MessageKind::Invalid) {
            duplicate_key(message, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.error_code() == Some(code::UNSUPPORTED_VERSION) {
            refused_version_misnamed(response, call, cx, out);
        }
        match response.method() {
            "subscriptions/listen" => listen_result_names_other_id(response, call, out),
            "prompts/get" => prompt_resource_untyped(response, out),
            _ => {}
        }
    }
}

fn duplicate_key(message: &Message, out: &mut Findings) {
    out.exercised(Rule::DuplicateKey, message);
    if !message.value().document().may_repeat_names() {
        return;
    }
    // A repeated key in `inputRequests` is left to `input-key-repeated`.
    let is_inputs =
        |object: &Value| message.location.revisions.is_stateless() && object.key().as_str() == Some("inputRequests");
    let objects = message.value().descendants().filter(|value| value.is_object() && !is_inputs(value));
    for (name, value) in objects.flat_map(Value::repeated_members) {
        let text = format!("an object has the key {} more than once", quote(name));
        out.report(Rule::DuplicateKey, message.at(value.key()), text);
    }
}

fn refused_version_misnamed(error: &Message, call: &Call, cx: &Context, out: &mut Findings) {
    let requested = error.error().and_then(|error| error.path(&["data", "requested"]));
    let Some((requested, sent)) = requested.zip(call.request.meta(meta::PROTOCOL_VERSION)) else { return };
    let Some((named, version)) = requested.as_str().zip(sent.as_str()) else { return };
    let in_header = cx.exchange.map(Exchange::request_head).is_some_and(|head| {
        !head.lacks(header::PROTOCOL_VERSION) && head.get(header::PROTOCOL_VERSION).is_none_or(|sent| sent == named)
    });
    let text = || format!("error -32022 says that {} was requested, but it was {}", quote(named), quote(version));
    out.report_if(named != version && !in_header, Rule::RefusedVersionMisnamed, error.at(requested), text)
        .related(call.request.at(sent), "the version requested");
}

fn listen_result_names_other_id(result: &Message, call: &Call, out: &mut Findings) {
    let tag = result.meta(meta::SUBSCRIPTION_ID).filter(|_| !super::is_malformed(result));
    let Some(tag) = tag else { return out.abstained(Rule::ListenResultNamesOtherId) };
    let text = || format!("the result that ends subscription {} gives {} as its id", call.id, Id::of(tag));
    out.report_if(Id::of(tag) != call.id, Rule::ListenResultNamesOtherId, result.at(tag), text)
        .related(call.request.at_path(&["id"]), "the request that opened it");
}

fn prompt_resource_untyped(response: &Message, out: &mut Findings) {
    let Some(messages) = response.result().and_then(|result| result.get("messages")) else { return };
    let blocks = messages.items().filter_map(|message| message.get("content"));
    let embedded = blocks.filter(|block| block.get_str("type") == Some("resource"));
    for resource in embedded.filter_map(|block| block.get("resource")).filter(|resource| resource.is_object()) {
        let text = || "a resource embedded in a prompt has no `mimeType`";
        out.report_if(resource.get("mimeType").is_none(), Rule::PromptResourceUntyped, response.at(resource), text);
    }
}
