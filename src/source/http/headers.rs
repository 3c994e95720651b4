//! What happens to a message's head between two connections.

use http::header::{CONNECTION, COOKIE};
use http::{HeaderMap, HeaderValue, Version};

use crate::capture::record::Header;
use crate::syntax::equal::same_in_any_case;

/// In one HTTP/1 head.
pub const MAX_HEADERS: usize = 256;
/// In one head. It is about what hyper allows in HTTP/1, where it cannot be set.
pub const MAX_HEAD_BYTES: u32 = 400 * 1024;
/// How far an HTTP/2 sender may run ahead of the receiver on the proxy's other side.
pub const STREAM_WINDOW: u32 = 1024 * 1024;
/// Large, so that stalled streams do not hold up the others.
pub const CONNECTION_WINDOW: u32 = 256 * 1024 * 1024;

/// Of a name in lower case. `Transfer-Encoding` is left to whoever frames the body.
pub fn belongs_to_connection(name: &str) -> bool {
    is_routine(name) || matches!(name, "upgrade" | "te" | "proxy-connection")
}

pub fn frames_body(name: &str) -> bool {
    matches!(name, "content-length" | "transfer-encoding")
}

fn is_routine(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive")
}

/// Picks out the headers of one head that were meant for one connection only.
pub struct HopByHop<'a> {
    /// What `Connection` lists.
    options: Vec<&'a str>,
    dropped: Vec<&'a str>,
}

impl<'a> HopByHop<'a> {
    pub fn new(connection: impl Iterator<Item = &'a str>) -> HopByHop<'a> {
        HopByHop { options: connection.flat_map(|list| list.split(',')).map(str::trim).collect(), dropped: Vec::new() }
    }

    pub fn lists(&self, option: &str) -> bool {
        self.options.iter().any(|listed| same_in_any_case(listed, option))
    }

    /// `name` is in lower case.
    pub fn drops(&mut self, name: &'a str, value: &[u8]) -> bool {
        let is_dropped = (belongs_to_connection(name) || self.lists(name))
            && !(frames_body(name) || name == "te" && value == b"trailers");
        self.dropped.extend((is_dropped && !is_routine(name)).then_some(name));
        is_dropped
    }

    /// The names of those dropped that said more than whether to keep the connection open.
    pub fn notable(self) -> Option<String> {
        (!self.dropped.is_empty()).then(|| self.dropped.join(", "))
    }
}

/// Returns [`HopByHop::notable`].
pub fn strip_hop_by_hop(headers: &mut HeaderMap) -> Option<String> {
    if !headers.keys().any(|name| belongs_to_connection(name.as_str())) {
        return None;
    }
    let mut hop = HopByHop::new(headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok()));
    // `HeaderMap::remove` would reorder the rest.
    let kept = headers.iter().filter(|(name, value)| !hop.drops(name.as_str(), value.as_bytes()));
    let kept = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    let notable = hop.notable();
    *headers = kept;
    notable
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
