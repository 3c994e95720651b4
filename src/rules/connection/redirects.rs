//! Explains what a redirect of the MCP endpoint costs a client.

use url::Url;

use super::refusals::path;
use crate::protocol::locality::is_internal;
use crate::protocol::oauth::address;
use crate::state::{Diagnosis, Exchange};
use crate::syntax::text::quote;

pub struct Redirect {
    pub target: Url,
    /// Following it costs the request its body, its credentials or TLS.
    pub is_lossy: bool,
    pub diagnosis: Diagnosis,
}

pub fn redirect(exchange: &Exchange) -> Option<Redirect> {
    let (head, url) = (exchange.response_head()?, exchange.url.as_ref()?);
    let status = exchange.status().filter(|status| matches!(status, 301..=303 | 307 | 308))?;
    let target = url.join(&head.get("Location")?).ok()?;
    let shown = match target.origin() == url.origin() {
        true => quote(target.path()),
        false => quote(&format!("{}{}", target.origin().ascii_serialization(), target.path())),
    };
    let use_target = format!("Give the client {shown} itself, or serve both URLs without a redirect.");
    let is_only_slash = address(&target) == address(url);
    let (topic, harm, cure) = match () {
        _ if url.scheme() == "https" && target.scheme() == "http" => (
            "redirect to http",
            ", which drops TLS and the credentials",
            "The server does not know that a proxy ends TLS for it. Make it trust `X-Forwarded-Proto` \
             (`--forwarded-allow-ips` in uvicorn), or give the client the path that is not redirected."
                .to_owned(),
        ),
        _ if is_internal(&target) && !is_internal(url) => (
            "redirect to a private address",
            ", which only its own network can reach",
            "Make the proxy pass on `Host`, or tell the server its public URL.".to_owned(),
        ),
        _ if target.path() != url.path() && !is_only_slash && status < 307 && target.query().is_some() => (
            "redirect to a page",
            ", which looks like a login page",
            "Exempt the MCP path from the site's login, and answer a client without credentials with 401.".to_owned(),
        ),
        _ if status < 307 && exchange.http_method() == "POST" => {
            ("redirect of a POST", ", which clients follow with a GET and no body", use_target)
        }
        _ if target.origin() != url.origin() && exchange.credential().is_some() => {
            ("redirect to another origin", ", to which clients send no credentials", use_target)
        }
        _ if is_only_slash => ("trailing slash", "", use_target),
        _ => ("redirect", "", use_target),
    };
    let cause = format!("{} is redirected with {status} to {shown}{harm}", path(exchange));
    let diagnosis = Diagnosis::new(topic, head.at("Location"), cause, cure);
    Some(Redirect { target, is_lossy: !harm.is_empty(), diagnosis })
}
