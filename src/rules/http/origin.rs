//! Which web pages a server lets in.

use std::net::IpAddr;

use url::Url;

use crate::capture::record::End;
use crate::protocol::locality::{is_internal, is_this_machine};
use crate::protocol::markers::FOREIGN_SITE;
use crate::protocol::names::{code, header};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    Caller, Context, ErrorCause, Evidence, Exchange, Head, Id, Locate, Purpose, Table, WireLocation, cors,
};
use crate::syntax::text::quote;

const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";
/// Any web page can post a body of these types.
const WITHOUT_PREFLIGHT: [&str; 3] = ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"];

#[derive(Default)]
pub struct Origins {
    /// By endpoint, for those that were sent an `Origin`.
    endpoints: Table<u64, Admissions, 256>,
}

/// What one server has shown of its policy. Origins are kept as digests.
#[derive(Default)]
struct Admissions {
    served: Option<u64>,
    refused: Option<u64>,
    checks_host: bool,
    /// The worst that the prober found. It waits for the end, when it is known whether `Host` is checked.
    held: Option<Admission>,
}

/// A request from a foreign site that was served.
struct Admission {
    response: Evidence,
    origin: Evidence,
    text: String,
    level: Level,
}

impl Check for Origins {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if let Some(origin) = exchange.request_head().get(header::ORIGIN) {
            let known = self.endpoints.get_or_insert_with(cx.endpoint.number, Admissions::default);
            known.origin_not_validated(Some((exchange, &origin)), cx, out);
            match exchange.status() {
                Some(200..300) => known.served = Some(Id::digest(&origin)),
                Some(400 | 403) if known.served != Some(Id::digest(&origin)) => {
                    known.refused = Some(Id::digest(&origin))
                }
                _ => {}
            }
        } else if cx.is_probed && is_host_refused(exchange) {
            self.endpoints.get_or_insert_with(cx.endpoint.number, Admissions::default).checks_host = true;
        }
        cors_wildcard(exchange, cx, out);
        content_type_unchecked(exchange, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let served = self.endpoints.get(&cx.endpoint.number).and_then(|known| known.served);
        origin_refusal_not_403(exchange, served, out);
    }

    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        cors_wildcard(exchange, cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.endpoints.values_mut().for_each(|known| known.origin_not_validated(None, cx, out));
    }
}

impl Admissions {
    /// `sent` is an exchange and its origin, or `None` at the end of the capture.
    fn origin_not_validated(&mut self, sent: Option<(&Exchange, &str)>, cx: &Context, out: &mut Findings) {
        let rule = Rule::OriginNotValidated;
        if let Some((exchange, origin)) = sent {
            let foreign = self.foreign_sender(exchange, origin).zip(exchange.response_head());
            let Some(((sender, level), response)) = foreign else { return out.abstained(rule) };
            if !exchange.succeeded() {
                return out.exercised(rule, response);
            }
            if self.held.as_ref().is_none_or(|worst| worst.level < level) {
                let text = format!("a server on this machine served a request from {sender} {}", quote(origin));
                let origin = exchange.request_head().at(header::ORIGIN).evidence();
                self.held = Some(Admission { response: response.evidence(), origin, text, level });
            }
        }
        let Some(mut found) = self.held.take_if(|_| sent.is_none() || !cx.is_probed) else { return };
        if self.checks_host {
            found.text += "; it does check `Host`, which stops DNS rebinding but not a page that calls it directly";
        }
        out.report(rule, found.response, found.text).related(found.origin, "the foreign origin").at_most(found.level);
    }

    /// Says who sent a request that a local server should refuse, and how certain that is.
    fn foreign_sender(&self, exchange: &Exchange, origin: &str) -> Option<(&'static str, Level)> {
        let is_same_name = cors::foreign_origin(exchange).is_none();
        if !(is_local(exchange) || is_same_name && is_rebound(exchange)) || is_published(exchange.request_head()) {
            return None;
        }
        // Any site can send this from a sandboxed frame, but so does a page opened from disk.
        if origin == "null" {
            return Some(("a page that hides its site, with the origin", Level::Should));
        }
        // The server's owner may well be serving a page on a private network.
        let site =
            Url::parse(origin).ok().filter(|site| matches!(site.scheme(), "http" | "https") && !is_internal(site))?;
        let allowed = exchange.response_head()?.get(ALLOW_ORIGIN);
        let is_named_back = allowed.as_deref() == Some(origin);
        let has_list = self.refused.is_some_and(|refused| refused != Id::digest(origin));
        let is_test_name = site.domain().is_some_and(|name| name.ends_with(".test"));
        let level = match allowed.as_deref() {
            // A server that only compares `Origin` with `Host` refuses other sites, and is still open to rebinding.
            _ if has_list && !is_same_name && origin != FOREIGN_SITE && exchange.succeeded() => return None,
            _ if is_reserved(&site) => Level::Must,
            _ if is_named_back => Level::Advice,
            // Developers point names of their own at their machine.
            _ if is_same_name => Level::Should,
            Some("*") => Level::Must,
            _ if is_test_name => Level::Must,
            // Somebody owns the name, so it may be on the server's list.
            _ => Level::Should,
        };
        Some(("the web site", level))
    }
}

/// A tunnel or reverse proxy has made it a remote server, whose origins are its own policy.
fn is_published(request: Head) -> bool {
    ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host"].iter().any(|name| request.get(name).is_some())
}

/// Returns true if the URL's name led to loopback. A rebound name has no certificate, so with TLS that is a proxy.
fn is_rebound(exchange: &Exchange) -> bool {
    let address = exchange.request.1.server_address.as_deref().unwrap_or_default().trim_matches(['[', ']']);
    address.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
        && exchange.url.as_ref().is_some_and(|url| url.scheme() == "http")
}

fn is_host_refused(exchange: &Exchange) -> bool {
    matches!(exchange.status(), Some(400 | 403 | 404 | 421))
        && exchange.request_head().get("Host").is_some_and(|host| host.ends_with(".invalid"))
}

/// `served` is the digest of the latest origin that the server let in.
fn origin_refusal_not_403(exchange: &Exchange, served: Option<u64>, out: &mut Findings) {
    let (Some(status @ (400 | 402..=500)), Some(head)) = (exchange.status(), exchange.response_head()) else { return };
    let Some(origin) = exchange.request_head().get(header::ORIGIN) else { return };
    // A tool's argument or a Git remote may be called `origin` too.
    let was_dispatched = exchange.answer.as_ref().is_some_and(|answer| {
        answer.id.as_ref().is_some_and(|id| !id.is_null())
            && matches!(answer.error_code(), Some(code::INVALID_PARAMS | code::INTERNAL_ERROR))
    });
    let has_other_cause =
        was_dispatched || served == Some(Id::digest(&origin)) || status == 405 && exchange.purpose != Purpose::Post;
    // The prober's request differs only in its Origin from one that was served, unless its session has ended.
    let may_be_session = status == 404 && exchange.session_id().is_some();
    let is_certain = origin == FOREIGN_SITE && !exchange.was_turned_away() && !may_be_session;
    let is_wrong = match status {
        403 => Some(false),
        _ if has_other_cause => return out.abstained(Rule::OriginRefusalNot403),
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
