//! What the fields of a HAR entry prove, given who recorded them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::IgnoredAny;

use super::model::{self, Content, Pair};
use crate::capture::record::{End, EndReason, Header, HeadersKnown, value_of};
use crate::capture::redact::is_placeholder;
use crate::protocol::Side;
use crate::protocol::names::header;

/// Firefox keeps this much of a body, less a character that would be split.
const FIREFOX_BODY_BYTES: usize = 1024 * 1024 - 4;
const STRIPPED_BY_BROWSERS: [&str; 3] = [header::AUTHORIZATION, "Cookie", "Set-Cookie"];

const ADDED_BY_FETCH: [&str; 7] =
    [header::ACCEPT, "Accept-Encoding", "Content-Length", "Cookie", "Host", "Origin", "User-Agent"];

/// The program that wrote the file, as far as its habits matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Recorder {
    /// Strips credentials, and drops or cuts bodies without saying so.
    Browser,
    /// The same, but it reads every event stream as UTF-8.
    Firefox,
    /// Writes a body that it streamed as an empty one.
    Mitmproxy,
    /// Sees only what passes through `fetch`.
    Script,
    Other,
}

impl Recorder {
    pub fn named(name: &str) -> Recorder {
        let name = name.to_lowercase();
        match ["inspector", "chrom", "playwright", "devtools"].iter().any(|browser| name.contains(browser)) {
            true => Recorder::Browser,
            false if name.contains("firefox") => Recorder::Firefox,
            false if name.contains("mitmproxy") => Recorder::Mitmproxy,
            false => Recorder::Other,
        }
    }

    pub fn is_browser(self) -> bool {
        matches!(self, Recorder::Browser | Recorder::Firefox)
    }

    /// Whether it may have read a stream of this media type as Latin-1.
    pub fn may_misread(self, media_type: &str) -> bool {
        matches!(self, Recorder::Browser | Recorder::Mitmproxy) && !media_type.to_ascii_lowercase().contains("utf-8")
    }
}

pub fn after(start: i64, milliseconds: f64) -> i64 {
    start.saturating_add((milliseconds.max(0.0) * 1000.0).round() as i64)
}

/// HAR writes -1 for a size that is unknown.
pub fn size(stated: Option<f64>) -> Option<usize> {
    stated.filter(|size| *size >= 0.0).map(|size| size as usize)
}

pub fn declared_length(headers: &[Header]) -> Option<usize> {
    value_of(headers, "Content-Length")?.trim().parse().ok()
}

/// An HTTP+SSE session is named by the end of its endpoint's URL, however much of it is spelled out.
pub fn session_in(url: &str) -> String {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    format!("{}?{query}", path.rsplit('/').next().unwrap_or_default())
}

pub fn listed_headers(listed: &[Pair]) -> Vec<Header> {
    let header = |Pair { name, value }: &Pair| {
        let value = value.as_ref().map(model::Text::lossy).unwrap_or_default();
        match name.0.trim_ascii() {
            b":authority" => Some(Header::new("Host", value)),
            [b':', ..] => None,
            _ => Some(Header::new(name.lossy().trim(), value)),
        }
    };
    listed.iter().filter_map(header).collect()
}

pub fn headers_of(listed: Option<Vec<Pair>>, recorder: Recorder) -> (Vec<Header>, HeadersKnown) {
    let Some(listed) = listed.filter(|listed| !listed.is_empty() || recorder == Recorder::Other) else {
        return (Vec::new(), HeadersKnown::Only(Vec::new()));
    };
    let mut headers = listed_headers(&listed);
    let unseen: &[&str] = match recorder {
        Recorder::Browser | Recorder::Firefox => &STRIPPED_BY_BROWSERS,
        Recorder::Script => &ADDED_BY_FETCH,
        Recorder::Mitmproxy | Recorder::Other => &[],
    };
    let blanked = headers.extract_if(.., |sent| is_placeholder(&sent.value)).map(|sent| sent.name.into());
    let unknown: Vec<String> = blanked.chain(unseen.iter().map(|&name| name.to_owned())).collect();
    (headers, if unknown.is_empty() { HeadersKnown::All } else { HeadersKnown::Except(unknown) })
}

pub fn bytes_of(content: Content) -> Option<Vec<u8>> {
    let mut text = content.text?.0;
    if !content.encoding.is_some_and(|name| name.eq_ignore_ascii_case("base64")) {
        return Some(text);
    }
    text.retain(|byte| !byte.is_ascii_whitespace());
    BASE64.decode(text).ok()
}

pub fn form_of(params: &[Pair]) -> String {
    let pairs =
        params.iter().map(|pair| (pair.name.lossy(), pair.value.as_ref().map(model::Text::lossy).unwrap_or_default()));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// Whether the recorder kept only the start of a body. A stated size alone does not prove it, since
/// people edit these files.
pub fn is_cut(bytes: &[u8], length: Option<usize>, recorder: Recorder) -> bool {
    let is_short = length.is_some_and(|length| bytes.len() < length);
    let is_at_limit = recorder.is_browser()
        && bytes.len() >= FIREFOX_BODY_BYTES
        && length.is_none_or(|length| length <= FIREFOX_BODY_BYTES + 4);
    let ends_event = || recorder == Recorder::Other && (bytes.ends_with(b"\n\n") || bytes.ends_with(b"\r\n\r\n"));
    (is_short || is_at_limit) && !ends_event() && serde_json::from_slice::<IgnoredAny>(bytes).is_err()
}

/// How the exchange ended, if the recorder says that it was not by the server finishing.
pub fn stated_end(response: &model::Response) -> Option<End> {
    let error = response.error.as_ref().and_then(|error| error.as_str()).filter(|error| !error.is_empty());
    let (reason, by) = match (response.aborted.as_deref(), error) {
        (None, None) => return None,
        (Some("client"), _) | (_, Some("net::ERR_ABORTED")) => (EndReason::Aborted, Some(Side::Client)),
        (Some("server"), _) => (EndReason::Aborted, Some(Side::Server)),
        (_, Some("net::ERR_CONNECTION_REFUSED" | "net::ERR_NAME_NOT_RESOLVED")) => (EndReason::Undelivered, None),
        (_, Some("net::ERR_EMPTY_RESPONSE")) => (EndReason::Aborted, Some(Side::Server)),
        _ => (EndReason::Unknown, None),
    };
    Some(End { detail: error.map(str::to_owned), ..End::new(reason, by) })
}
