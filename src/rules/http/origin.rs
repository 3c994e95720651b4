//! Which web pages a server lets in.

use url::Url;

use crate::capture::record::End;
use crate::protocol::locality::{is_internal, is_this_machine};
use crate::protocol::markers::FOREIGN_SITE;
use crate::protocol::names::{code, header};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Caller, Context, ErrorCause, Exchange, Head, Purpose, WireLocation};
use crate::syntax::text::quote;

const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";
/// Any web page can post a body of these types.
const WITHOUT_PREFLIGHT: [&str; 3] = ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"];

#[derive(Default)]
pub struct Origins;

impl Check for Origins {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        origin_not_validated(exchange, out);
        cors_wildcard(exchange, cx, out);
        content_type_unchecked(exchange, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, out: &mut Findings) {
        origin_refusal_not_403(exchange, out);
    }

    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        cors_wildcard(exchange, cx, out);
    }
}

fn origin_not_validated(exchange: &Exchange, out: &mut Findings) {
    let request = exchange.request_head();
    let origin = request.get(header::ORIGIN).filter(|_| is_local(exchange) && !is_published(request));
    let Some(origin) = origin else { return out.abstained(Rule::OriginNotValidated) };
    let Some(response) = exchange.response_head() else { return };
    let is_named_back = response.get(ALLOW_ORIGIN).as_ref() == Some(&origin);
    let (sender, level) = match Url::parse(&origin) {
        // Any site can send this from a sandboxed frame, but so does a page opened from disk.
        _ if origin == "null" => ("a page that hides its site, with the origin", Level::Should),
        // The server's owner may well be serving a page on a private network.
        Ok(site) if matches!(site.scheme(), "http" | "https") && !is_internal(&site) => {
            // Naming the origin back may be a policy, unless nobody can own the name.
            ("the web site", if is_named_back && !is_reserved(&site) { Level::Advice } else { Level::Must })
        }
        _ => return out.abstained(Rule::OriginNotValidated),
    };
    let text = || format!("a server on this machine served a request from {sender} {}", quote(&origin));
    out.report_if(exchange.succeeded(), Rule::OriginNotValidated, response, text)
        .related(request.at(header::ORIGIN), "the foreign origin")
        .at_most(level);
}

/// A tunnel or reverse proxy has made it a remote server, whose origins are its own policy.
fn is_published(request: Head) -> bool {
    ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host"].iter().any(|name| request.get(name).is_some())
}

fn origin_refusal_not_403(exchange: &Exchange, out: &mut Findings) {
    let (Some(status @ (400 | 402..=500)), Some(head)) = (exchange.status(), exchange.response_head()) else { return };
    let Some(origin) = exchange.request_head().get(header::ORIGIN) else { return };
    // A tool's argument or a Git remote may be called `origin` too.
    let was_dispatched = exchange.answer.as_ref().is_some_and(|answer| {
        answer.id.as_ref().is_some_and(|id| !id.is_null())
            && matches!(answer.error_code(), Some(code::INVALID_PARAMS | code::INTERNAL_ERROR))
    });
    // The prober's request differs only in its Origin from one that was served.
    let is_certain = origin == FOREIGN_SITE && status == 400;
    let is_wrong = match status {
        403 => Some(false),
        _ if was_dispatched => return out.abstained(Rule::OriginRefusalNot403),
        _ if is_certain => Some(true),
        _ => exchange.refusal_cause().is(ErrorCause::Origin),
    };
    let text = || format!("the server refused the Origin with status {status} instead of 403");
    out.report_if_likely(is_wrong, Rule::OriginRefusalNot403, head, text).doubtful_if(!is_certain);
}

fn cors_wildcard(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let Some(head) = exchange.response_head().filter(|_| exchange.succeeded()) else { return };
    let Some(allowed) = head.get(ALLOW_ORIGIN) else { return };
    if exchange.purpose != Purpose::Other {
        // Browsers honour no wildcard on a request with cookies, so a page gets only what anyone gets.
        let is_exposed = Caller::of(cx) == Caller::Anonymous || is_local(exchange);
        let text = || "every web page may call this server and read its replies";
        out.report_if(allowed == "*" && is_exposed, Rule::CorsWildcard, head.at(ALLOW_ORIGIN), text);
    } else if allowed == "*" && exchange.http_method() == "OPTIONS" {
        let asked = exchange.request_head().get("Access-Control-Request-Headers").unwrap_or_default().to_lowercase();
        // Discovery documents are meant for every page to read.
        let is_discovery = exchange.url.as_ref().is_some_and(|url| url.path().contains("/.well-known/"));
        if asked.contains("mcp-") && !is_discovery && (!asked.contains("authorization") || is_local(exchange)) {
            let text = "the preflight lets every web page send MCP requests";
            out.report(Rule::CorsWildcard, head.at(ALLOW_ORIGIN), text);
        }
    }
}

fn content_type_unchecked(exchange: &Exchange, out: &mut Findings) {
    let (request, is_call) = (exchange.request_head(), exchange.purpose == Purpose::Post && !exchange.calls.is_empty());
    let kind = WITHOUT_PREFLIGHT.iter().find(|kind| is_call && request.has_media_type(kind));
    let Some(kind) = kind else { return out.abstained(Rule::ContentTypeUnchecked) };
    let Some(response) = exchange.response_head() else { return };
    let text = || format!("the server served a request that was posted as `{kind}`");
    out.report_if(exchange.succeeded(), Rule::ContentTypeUnchecked, response, text)
        .related(request.at(header::CONTENT_TYPE), "the type");
}

/// Returns true if the request went to loopback. A source without URLs may still have `Host`.
fn is_local(exchange: &Exchange) -> bool {
    let host = || Url::parse(&format!("http://{}", exchange.request_head().get("Host")?)).ok();
    exchange.url.as_ref().map_or_else(|| host().is_some_and(|url| is_this_machine(&url)), is_this_machine)
}

/// Returns true for a name that RFC 2606 keeps for examples.
fn is_reserved(site: &Url) -> bool {
    site.domain().is_some_and(|name| name.rsplit('.').take(2).any(|label| matches!(label, "example" | "invalid")))
}
