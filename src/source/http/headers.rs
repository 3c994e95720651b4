//! What happens to a message's head between two connections.

use http::header::{CONNECTION, COOKIE, HeaderName, TE, UPGRADE};
use http::{HeaderMap, HeaderValue, Version};

use crate::capture::record::Header;

/// In one HTTP/1 head.
pub const MAX_HEADERS: usize = 256;
/// In one HTTP/2 head; about what hyper allows an HTTP/1 head.
pub const MAX_HEAD_BYTES: u32 = 400 * 1024;
/// How far an HTTP/2 sender may run ahead of the receiver on the proxy's other side.
pub const STREAM_WINDOW: u32 = 1024 * 1024;
/// Large, so that stalled streams do not hold up the others.
pub const CONNECTION_WINDOW: u32 = 256 * 1024 * 1024;

/// `Transfer-Encoding` is left to hyper, which keeps it true of each connection.
pub fn belongs_to_connection(name: &HeaderName) -> bool {
    is_routine(name) || name == UPGRADE || name == TE || name == "proxy-connection"
}

fn is_routine(name: &HeaderName) -> bool {
    name == CONNECTION || name == "keep-alive"
}

/// Removes the headers that were meant for one connection only. Returns the names of those that
/// said more than whether to keep it open.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) -> Option<String> {
    if !headers.keys().any(belongs_to_connection) {
        return None;
    }
    let options = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<&str> = options.flat_map(|list| list.split(',')).map(str::trim).collect();
    // `HeaderMap::remove` would reorder the rest.
    let (mut kept, mut removed) = (HeaderMap::with_capacity(headers.len()), Vec::new());
    for (name, value) in &*headers {
        let is_listed = listed.iter().any(|listed| listed.eq_ignore_ascii_case(name.as_str()));
        if name == TE && value == "trailers" || !(is_listed || belongs_to_connection(name)) {
            kept.append(name, value.clone());
        } else if !is_routine(name) {
            removed.push(name.as_str());
        }
    }
    let removed = (!removed.is_empty()).then(|| removed.join(", "));
    *headers = kept;
    removed
}

/// HTTP/2 may split the one `Cookie` line that HTTP/1 allows.
pub fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if crumbs.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

/// Names are in lower case: hyper forwards their spelling, but does not reveal it.
pub fn recorded(headers: &HeaderMap) -> Vec<Header> {
    let mut list = Vec::with_capacity(headers.len());
    list.extend(headers.iter().map(|(name, value)| match value.to_str() {
        Ok(ascii) => Header::new(name.as_str(), ascii),
        Err(_) => Header::new(name.as_str(), text_of(value.as_bytes())),
    }));
    list
}

pub fn text_of(value: &[u8]) -> String {
    str::from_utf8(value).map_or_else(|_| value.iter().copied().map(char::from).collect(), str::to_owned)
}

pub fn version_name(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "HTTP/1.0",
        Version::HTTP_2 => "HTTP/2",
        _ => "HTTP/1.1",
    }
}
