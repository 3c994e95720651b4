//! What the reviews of the Claude and ChatGPT directories publish. These run only if `--host` names a directory.

mod tools;
mod views;

use std::rc::Rc;

use url::Url;

use super::apps::Read;
use super::definitions::listed;
use super::{Check, Findings};
use crate::protocol::locality::is_internal;
use crate::rulebook::Rule;
use crate::state::{Call, Context, Evidence, Excerpt, Exchange, ListKind, Message};
use crate::syntax::json::{Document, Value};

const METHODS: &str = "code_challenge_methods_supported";

pub struct Directories;

impl Check for Directories {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if let Some(tools) = listed(response, ListKind::Tools) {
            tools.items().filter(|tool| tool.is_object()).for_each(|tool| tools::judge(tool, response, out));
        } else if let Some(read) = Read::of(response, cx) {
            views::judge(&read, cx, out);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        directory_url_not_https(exchange, out);
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let is_metadata = |url: &Url| {
            ["oauth-authorization-server", "openid-configuration"]
                .iter()
                .any(|name| url.path().contains(&format!("/.well-known/{name}")))
        };
        if exchange.succeeded() && exchange.url.as_ref().is_some_and(is_metadata) {
            directory_pkce_missing(exchange, out);
        }
    }
}

/// A run on a developer's machine or network says nothing of the URL that will be submitted.
fn directory_url_not_https(exchange: &Exchange, out: &mut Findings) {
    let url = exchange.url.as_ref().filter(|url| exchange.succeeded() && !is_internal(url));
    let Some(url) = url else { return out.abstained(Rule::DirectoryUrlNotHttps) };
    let text = || "the server is reached over plain http, and a directory takes only an https URL";
    out.report_if(url.scheme() != "https", Rule::DirectoryUrlNotHttps, exchange.request_head(), text);
}

fn directory_pkce_missing(exchange: &Exchange, out: &mut Findings) {
    let Some(body) = &exchange.response_text else { return };
    let Ok(document) = Document::parse(body.text.clone()) else { return };
    let metadata = document.root();
    if metadata.get("issuer").or(metadata.get("token_endpoint")).is_none() {
        return out.abstained(Rule::DirectoryPkceMissing);
    }
    let (methods, at) = (metadata.get(METHODS), metadata.get(METHODS).unwrap_or(metadata));
    let place = Evidence { pointer: at.pointer(), ..Evidence::new(body.location, Excerpt::new(&body.text, at.span())) };
    let is_missing = !methods.into_iter().flat_map(Value::items).any(|method| method.spells("S256"));
    let text = || format!("the authorization server does not list `S256` under `{METHODS}`");
    out.report_if(is_missing, Rule::DirectoryPkceMissing, place, text);
}
