//! Explains what CORS keeps a client in a web page from doing, which only the server can change.

use crate::protocol::names::header;
use crate::state::cors::{self, ALLOW_HEADERS, ALLOW_ORIGIN, EXPOSE_HEADERS, REQUEST_HEADERS};
use crate::state::{Diagnosis, Exchange};
use crate::syntax::text::quote;

/// Explains why the browser will not send the request that this preflight asks about.
pub fn preflight_refused(exchange: &Exchange, origin: &str) -> Option<Diagnosis> {
    let (head, status) = (exchange.response_head()?, exchange.status()?);
    if !exchange.succeeded() {
        let cause = format!("the CORS preflight from {} got HTTP {status}", quote(origin));
        let cure =
            "Answer OPTIONS with 204 and the CORS headers, before any check of credentials and without a redirect.";
        return Some(Diagnosis::new("preflight", head, cause, cure));
    }
    origin_not_allowed(exchange, origin).or_else(|| {
        let asked = exchange.request_head().get(REQUEST_HEADERS)?;
        let mut names = asked.split(',').map(str::trim).filter(|name| !name.is_empty());
        let name = quote(names.find(|name| cors::omits(head, ALLOW_HEADERS, name))?);
        let cause = format!("the CORS preflight does not allow the header {name}, so the browser sends no request");
        let cure = format!("Add {name} to `{ALLOW_HEADERS}`, and every other header that MCP clients send.");
        let diagnosis = Diagnosis::new("header not allowed", head.at(ALLOW_HEADERS), cause, cure);
        Some(diagnosis.related(exchange.request_head().at(REQUEST_HEADERS), "asked for here"))
    })
}

pub fn origin_not_allowed(exchange: &Exchange, origin: &str) -> Option<Diagnosis> {
    let head = exchange.response_head().filter(|head| cors::shuts_out(*head, origin))?;
    let cause = format!("CORS does not admit {}, so the browser keeps the response from the page", quote(origin));
    let cure =
        format!("Name that origin in `{ALLOW_ORIGIN}`, on the preflight and on every response, errors included.");
    Some(Diagnosis::new("origin not allowed", head.at(ALLOW_ORIGIN), cause, cure))
}

pub fn session_id_hidden(exchange: &Exchange) -> Option<Diagnosis> {
    let head = exchange.response_head().filter(|_| cors::hides(exchange, header::SESSION_ID))?;
    let cause = format!("CORS hides `{}` from the page, so the client cannot send it back", header::SESSION_ID);
    let cure = format!(
        "Add `{EXPOSE_HEADERS}: {}, {}` to the server's responses.",
        header::SESSION_ID,
        header::WWW_AUTHENTICATE
    );
    // The status line stands for the head, since the header's value would let anyone into the session.
    Some(Diagnosis::new("header hidden", head, cause, cure))
}
