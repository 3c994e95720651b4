//! Bodies that any web page can post.

use crate::protocol::names::header;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Purpose};

const WITHOUT_PREFLIGHT: [&str; 3] = ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"];

#[derive(Default)]
pub struct ContentTypes;

impl Check for ContentTypes {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let request = exchange.request_head();
        if exchange.purpose == Purpose::Post
            && let Some(kind) = WITHOUT_PREFLIGHT.iter().find(|kind| request.has_media_type(kind))
            && let Some(response) = exchange.response_head().filter(|_| !exchange.calls.is_empty())
        {
            out.report_if(exchange.succeeded(), Rule::ContentTypeUnchecked, response, || {
                format!("the server served a request that was posted as `{kind}`")
            })
            .related(request.at(header::CONTENT_TYPE), "the type");
        }
    }
}
