//! The limits on a message's head, and how its headers are read and recorded.

use http::header::{AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderValue, Request, Version};
use url::{Position, Url};

use crate::capture::record::{self, Header};
use crate::capture::recorder::is_event_stream;

/// In one HTTP/1 head. Past this or `MAX_HEAD_BYTES`, a request gets 431 and a response becomes 502.
pub const MAX_HEADERS: usize = 256;
/// In one head. It is about what hyper allows in HTTP/1, where it cannot be set.
pub const MAX_HEAD_BYTES: u32 = 400 * 1024;
/// How far an HTTP/2 sender may run ahead of the receiver on the proxy's other side.
pub const STREAM_WINDOW: u32 = 1024 * 1024;
/// Large, so that stalled streams do not hold up the others.
pub const CONNECTION_WINDOW: u32 = 256 * 1024 * 1024;

/// The values of a header that are visible ASCII.
pub fn values(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

/// Returns true for an event stream without a content coding.
pub fn is_plain_event_stream(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).is_some_and(is_event_stream)
        && headers.get(CONTENT_ENCODING).is_none_or(|coding| coding == "identity")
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

/// Names are in lower case: hyper forwards their letter case, but does not reveal it.
pub fn recorded(headers: &HeaderMap) -> Vec<Header> {
    headers.iter().map(|(name, value)| recorded_line(name.as_str(), value.as_bytes())).collect()
}

/// The head of a request that mcplint itself sends to `url`.
pub fn recorded_request<B>(request: &Request<B>, url: &Url) -> record::Request {
    record::Request {
        method: request.method().to_string(),
        url: url[..Position::AfterQuery].to_owned(),
        http_version: version_name(request.version()).to_owned(),
        headers: recorded(request.headers()),
        ..record::Request::default()
    }
}

pub fn recorded_line(name: &str, value: &[u8]) -> Header {
    let mut line =
        str::from_utf8(value).map_or_else(|_| Header::new(name, text_of(value)), |text| Header::new(name, text));
    line.name.make_ascii_lowercase();
    line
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
