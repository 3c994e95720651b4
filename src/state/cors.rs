//! What a browser lets a web page send to, and read from, a server at another origin.

use std::borrow::Cow;

use url::{Position, Url};

use super::{Exchange, Head};
use crate::protocol::names::header;

pub const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";
pub const ALLOW_HEADERS: &str = "Access-Control-Allow-Headers";
pub const EXPOSE_HEADERS: &str = "Access-Control-Expose-Headers";
pub const REQUEST_HEADERS: &str = "Access-Control-Request-Headers";
pub const REQUEST_METHOD: &str = "Access-Control-Request-Method";

/// The `Origin` of a request to which CORS applies. Browser extensions are exempt.
pub fn foreign_origin(exchange: &Exchange) -> Option<Cow<'_, str>> {
    let request = exchange.request_head();
    let origin = request.get(header::ORIGIN)?;
    if origin == "null" {
        return Some(origin);
    }
    let page = Url::parse(&origin).ok().filter(|page| matches!(page.scheme(), "http" | "https"))?;
    // Through a reverse proxy, only `Host` tells which origin the page dialled.
    let is_same = exchange.url.as_ref().is_some_and(|url| url.origin() == page.origin())
        || request.get("Host").is_some_and(|host| host == page[Position::BeforeHost..Position::AfterPort])
        || request.get("Sec-Fetch-Site").is_some_and(|site| site == "same-origin");
    (!is_same).then_some(origin)
}

/// Node's `fetch` also sends `Sec-Fetch-Mode`, so that header proves nothing.
pub fn is_from_browser(exchange: &Exchange) -> bool {
    let request = exchange.request_head();
    request.get("Sec-Fetch-Site").is_some()
        || request.get("User-Agent").is_some_and(|agent| agent.starts_with("Mozilla/"))
}

/// Returns true if the response is certain not to admit a page from `origin`.
pub fn shuts_out(response: Head, origin: &str) -> bool {
    response.lacks(ALLOW_ORIGIN)
        || response.get(ALLOW_ORIGIN).is_some_and(|allowed| allowed != "*" && allowed != origin)
}

/// Returns true if the list in the header `list` is certain to leave `name` out.
pub fn omits(response: Head, list: &str, name: &str) -> bool {
    let has_name =
        |names: Cow<str>| names.split(',').map(str::trim).any(|one| one == "*" || one.eq_ignore_ascii_case(name));
    response.lacks(list) || response.get(list).is_some_and(|names| !has_name(names))
}

/// Returns true if the response admits a web page, and has the header `name`, but keeps the page from reading it.
pub fn hides(exchange: &Exchange, name: &str) -> bool {
    exchange.response_head().is_some_and(|response| {
        response.get(ALLOW_ORIGIN).is_some()
            && response.get(name).is_some()
            && omits(response, EXPOSE_HEADERS, name)
            && foreign_origin(exchange).is_some()
    })
}
