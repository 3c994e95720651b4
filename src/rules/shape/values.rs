//! Demands on a response's members that depend on its request, and so do not fit in the tables.

use std::rc::Rc;

use crate::protocol::names::{code, header, meta};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Message};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Values;

impl Check for Values {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.error_code() == Some(code::UNSUPPORTED_VERSION) {
            refused_version_misnamed(response, call, cx, out);
        }
        match response.method() {
            "subscriptions/listen" => listen_result_names_other_id(response, call, out),
            "prompts/get" => prompt_resource_untyped(response, out),
            _ => None,
        };
    }
}

fn refused_version_misnamed(error: &Message, call: &Call, cx: &Context, out: &mut Findings) -> Option<()> {
    let requested = error.error()?.path(&["data", "requested"])?;
    let (named, sent) = (requested.as_str()?, call.request.meta(meta::PROTOCOL_VERSION)?);
    let version = sent.as_str()?;
    let in_header = cx.exchange.is_some_and(|exchange| {
        let head = exchange.request_head();
        !head.lacks(header::PROTOCOL_VERSION) && head.get(header::PROTOCOL_VERSION).is_none_or(|sent| sent == named)
    });
    out.report_if(named != version && !in_header, Rule::RefusedVersionMisnamed, error.at(requested), || {
        format!("error -32022 says that {} was requested, but it was {}", quote(named), quote(version))
    })
    .related(call.request.at(sent), "the version requested");
    Some(())
}

fn listen_result_names_other_id(result: &Message, call: &Call, out: &mut Findings) -> Option<()> {
    let tag = result.meta(meta::SUBSCRIPTION_ID).filter(|_| !super::is_malformed(result))?;
    let named = Id::of(tag);
    out.report_if(named != call.id, Rule::ListenResultNamesOtherId, result.at(tag), || {
        format!("the result that ends subscription {} gives {named} as its id", call.id)
    })
    .related(call.request.at_path(&["id"]), "the request that opened it");
    Some(())
}

fn prompt_resource_untyped(response: &Message, out: &mut Findings) -> Option<()> {
    let blocks = response.result()?.get("messages")?.items().filter_map(|message| message.get("content"));
    let embedded = blocks.filter(|block| block.get_str("type") == Some("resource"));
    for resource in embedded.filter_map(|block| block.get("resource")).filter(|resource| resource.is_object()) {
        let is_untyped = resource.get("mimeType").is_none();
        out.report_if(
            is_untyped,
            Rule::PromptResourceUntyped,
            response.at(resource),
            || "a resource embedded in a prompt has no `mimeType`",
        );
    }
    Some(())
}
