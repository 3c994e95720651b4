//! Reads the head of any response that hyper would, records it, and makes the one that the client gets.

use std::borrow::Cow;
use std::time::Instant;

use http::header::{CONNECTION, CONTENT_LENGTH, LOCATION, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode, Version};
use http_body_util::BodyExt;
use httparse::{ParserConfig, Status};

use super::body::Framing;
use super::head::{self, HeadScanner, write_line};
use crate::capture::record::Header;
use crate::capture::recorder::ExchangeTap;
use crate::source::http::failure::Failure;
use crate::source::http::header_policy::{self, HeaderPolicy, HopByHop, Line, REWRITTEN};
use crate::source::http::headers::MAX_HEAD_BYTES;
use crate::source::http::relay::{self, Answer};
use crate::source::http::{discovery, keep_alive};
use crate::syntax::chunked::Chunked;

/// [`super::FastPathHandler::rewrite`], for the request at hand.
pub type Rewrite<'a> = &'a dyn Fn(StatusCode, &mut HeaderMap, &ExchangeTap);

pub struct Head {
    /// The head that the client gets.
    pub outgoing: Vec<u8>,
    pub framing: Framing,
    /// Until when the server will take another request on this connection, if at all.
    pub reuse_deadline: Option<Instant>,
    /// It tells the client that its connection ends too.
    pub closes_client: bool,
}

/// `None` until a final response's head is whole. Interim responses are dropped.
/// With `is_early`, the client has not yet sent its whole request.
pub fn read(
    bytes: &mut &[u8],
    scanner: &mut HeadScanner,
    tap: &ExchangeTap,
    rewrite: Rewrite,
    is_early: bool,
) -> Result<Option<Head>, Failure> {
    let mut config = ParserConfig::default();
    config.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
    loop {
        let (mut buffer, mut parsed) = (head::field_buffer(), httparse::Response::new(&mut []));
        let is_worth_parsing = scanner.is_worth_parsing(bytes);
        let size = match is_worth_parsing
            .then(|| config.parse_response_with_uninit_headers(&mut parsed, bytes, &mut buffer))
        {
            Some(Ok(Status::Complete(size))) => size,
            Some(Err(error)) => return Err(malformed(error)),
            _ if bytes.len() > MAX_HEAD_BYTES as usize => return Err(malformed("its head is too large")),
            _ => return Ok(None),
        };
        *bytes = &bytes[size..];
        match StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(malformed)? {
            StatusCode::SWITCHING_PROTOCOLS => return Err(malformed("it switched protocols unasked")),
            status if status.is_informational() => *scanner = HeadScanner::default(),
            status => return pass(status, &parsed, size, tap, rewrite, is_early).map(Some),
        }
    }
}

fn malformed(cause: impl ToString) -> Failure {
    Failure::Malformed(cause.to_string())
}

fn pass(
    status: StatusCode,
    parsed: &httparse::Response,
    size: usize,
    tap: &ExchangeTap,
    rewrite: Rewrite,
    is_early: bool,
) -> Result<Head, Failure> {
    let version = if parsed.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
    let values: Vec<Cow<[u8]>> = parsed.headers.iter().map(|field| unfolded(field.value)).collect();
    let fields: Vec<_> =
        parsed.headers.iter().zip(&values).map(|(field, value)| httparse::Header { name: field.name, value }).collect();
    let recorded = head::recorded(&fields);
    let has_no_body = matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let framing = if has_no_body { Framing::Sized(0) } else { framing_of(&recorded, version).map_err(malformed)? };
    let is_coded = head::values(&recorded, TRANSFER_ENCODING.as_str()).next().is_some();
    // A server that describes a body where none belongs may send it too.
    let may_send_more = has_no_body && (is_coded || head::values(&recorded, "content-length").any(|size| size != "0"));

    let hop = HopByHop::new(head::values(&recorded, "connection"));
    let stays_open = hop.stays_open(version);
    let reuse_deadline =
        (stays_open && !may_send_more).then(|| keep_alive::deadline(head::values(&recorded, keep_alive::HEADER)));
    let closes_client = is_early && !stays_open;
    let mut kept = Vec::with_capacity(fields.len());
    let keep = |line| kept.extend(if let Line::Kept(field) = line { Some(field) } else { None });
    // `Transfer-Encoding` overrides `Content-Length`.
    let lines = || head::lines(&fields, &recorded).filter(|(name, ..)| !(is_coded && *name == "content-length"));
    let dropped = HeaderPolicy::default().apply(&hop, lines, keep);
    let is_rewritten = discovery::may_challenge(status) || head::values(&recorded, LOCATION.as_str()).next().is_some();
    tap.response(relay::describe_response(status, version, recorded));
    header_policy::record_dropped(dropped, tap);

    let mut outgoing = status_line(status, parsed.reason.unwrap_or_default(), size);
    if is_rewritten {
        write_rewritten(&kept, |headers| rewrite(status, headers, tap), &mut outgoing);
    } else {
        kept.iter().for_each(|field| write_line(field.name, field.value, &mut outgoing));
    }
    if closes_client {
        write_line(CONNECTION.as_str(), b"close", &mut outgoing);
    }
    if framing == Framing::UntilClose {
        write_line(TRANSFER_ENCODING.as_str(), b"chunked", &mut outgoing);
    }
    outgoing.extend_from_slice(b"\r\n");
    Ok(Head { outgoing, framing, reuse_deadline, closes_client })
}

fn framing_of(recorded: &[Header], version: Version) -> Result<Framing, &'static str> {
    let items = |name| head::values(recorded, name).flat_map(|list| list.split(',')).map(str::trim_ascii);
    let mut lengths = items("content-length").map(head::length_of);
    match (items("transfer-encoding").last(), lengths.next()) {
        (Some(_), _) if version == Version::HTTP_10 => Err("HTTP/1.0 has no Transfer-Encoding"),
        (Some(coding), _) if coding.eq_ignore_ascii_case("chunked") => Ok(Framing::Chunked(Chunked::Start)),
        (Some(_), _) | (None, None) => Ok(Framing::UntilClose),
        (None, Some(Some(length))) if lengths.all(|other| other == Some(length)) => Ok(Framing::Sized(length)),
        (None, Some(_)) => Err("invalid Content-Length"),
    }
}

/// A value that goes on over several lines, as one line.
fn unfolded(value: &[u8]) -> Cow<'_, [u8]> {
    if !value.contains(&b'\n') {
        return Cow::Borrowed(value);
    }
    Cow::Owned(value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b' '))
}

/// With room for a head of `size` bytes.
fn status_line(status: StatusCode, reason: &str, size: usize) -> Vec<u8> {
    let mut head = Vec::with_capacity(size);
    for part in ["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"] {
        head.extend_from_slice(part.as_bytes());
    }
    head
}

/// Each rewritten value stands where its original did.
fn write_rewritten(fields: &[httparse::Header], rewrite: impl FnOnce(&mut HeaderMap), head: &mut Vec<u8>) {
    let kind_of = |field: &httparse::Header| REWRITTEN.iter().position(|name| name == field.name);
    let line_of = |field: &httparse::Header| {
        Some((REWRITTEN.into_iter().nth(kind_of(field)?)?, HeaderValue::from_bytes(field.value).ok()?))
    };
    let mut headers: HeaderMap = fields.iter().filter_map(line_of).collect();
    rewrite(&mut headers);
    let mut rewritten = REWRITTEN.map(|name| headers.get_all(name).into_iter());
    for field in fields {
        if let Some(value) = kind_of(field).map_or(Some(field.value), |kind| rewritten[kind].next().map(AsRef::as_ref))
        {
            write_line(field.name, value, head);
        }
    }
}

/// Returns the bytes of a response that mcplint made itself.
pub async fn serialize(answer: Answer) -> Vec<u8> {
    let (parts, body) = answer.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let mut head = status_line(parts.status, parts.status.canonical_reason().unwrap_or_default(), 0);
    parts.headers.iter().for_each(|(name, value)| write_line(name.as_str(), value.as_bytes(), &mut head));
    write_line(CONTENT_LENGTH.as_str(), body.len().to_string().as_bytes(), &mut head);
    [&head, &b"\r\n"[..], &body].concat()
}
