//! Tells a simple request from any other, and sends it on its way.

use std::task::Context;

use http::Version;
use http::uri::PathAndQuery;
use httparse::Status;

use super::FastPathHandler;
use super::body::{Body, Framing};
use super::conn::BufferedConn;
use super::exchange::Exchange;
use super::head::{self, HeadScanner, write_line};
use crate::capture::record::Header;
use crate::protocol::Side;
use crate::source::http::header_policy::{HeaderPolicy, HopByHop, Line, belongs_to_connection, frames_body};
use crate::source::http::relay;
use crate::source::http::reverse::{self, RequestTarget, Route};
use crate::source::http::server::Peer;
use crate::syntax::chunked::Chunked;

/// The fast path waits for no more of a head than this.
const MAX_WAITING_BYTES: usize = 64 * 1024;

pub enum Dispatch {
    Started(Exchange),
    /// The request is left unread for hyper.
    Fallback,
}

/// `None` until the head is whole. `route` is that of the request before, and becomes this one's.
pub fn open(
    bytes: &mut &[u8],
    scanner: &mut HeadScanner,
    handler: &dyn FastPathHandler,
    peer: &Peer,
    route: &mut Option<Route>,
    server: &mut BufferedConn,
    cx: &mut Context,
) -> Option<Dispatch> {
    let (mut buffer, mut parsed) = (head::field_buffer(), httparse::Request::new(&mut []));
    let size = match scanner.is_worth_parsing(bytes).then(|| parsed.parse_with_uninit_headers(bytes, &mut buffer)) {
        Some(Ok(Status::Complete(size))) => size,
        Some(Ok(Status::Partial)) | None if bytes.len() < MAX_WAITING_BYTES => return None,
        _ => return Some(Dispatch::Fallback),
    };
    let recorded = head::recorded(parsed.headers);
    let Some(simple) = SimpleRequest::of(&parsed, &recorded) else { return Some(Dispatch::Fallback) };
    let Some(route) = simple.route(route, handler, peer) else { return Some(Dispatch::Fallback) };
    let SimpleRequest { method, framing, .. } = simple;

    let reverse = handler.reverse();
    let outgoing = outgoing_head(method, route, parsed.headers, &recorded, reverse.header_policy(), size);
    let request = relay::describe_request(method, Version::HTTP_11, recorded, route.url.clone(), &reverse.added, peer);
    let tap = reverse.relay.recorder.begin(request);
    reverse.note_route(route, &tap);
    let mut exchange = Exchange::new(Body { framing, tap: tap.body(Side::Client) }, tap);
    *bytes = &bytes[size..];
    exchange.pass_request(&outgoing, bytes, server, cx);
    Some(Dispatch::Started(exchange))
}

struct SimpleRequest<'a> {
    method: &'static str,
    host: &'a str,
    target: &'a str,
    framing: Framing,
}

impl<'a> SimpleRequest<'a> {
    /// It has one host, leaves no doubt where its body ends, and asks nothing of the connection but to stay open.
    fn of(parsed: &httparse::Request<'_, 'a>, recorded: &'a [Header]) -> Option<SimpleRequest<'a>> {
        let method = ["POST", "GET", "DELETE"].into_iter().find(|method| parsed.method == Some(method))?;
        let (mut host, mut framing, mut is_in_session) = (None, None, false);
        for Header { name, value } in recorded {
            match name.as_str() {
                "host" if host.is_none() => host = Some(value.as_str()),
                "content-length" if framing.is_none() => framing = Some(Framing::Sized(head::length_of(value)?)),
                "transfer-encoding" if framing.is_none() && value == "chunked" => {
                    framing = Some(Framing::Chunked(Chunked::Start));
                }
                "connection" if value.eq_ignore_ascii_case("keep-alive") => {}
                "mcp-session-id" => is_in_session = true,
                "host" | "expect" => return None,
                name if belongs_to_connection(name) || frames_body(name) => return None,
                _ => {}
            }
        }
        let is_plain = parsed.version == Some(1) && !reverse::may_announce_endpoint(method, is_in_session);
        let target = parsed.path.filter(|target| is_plain && target.starts_with('/'))?;
        Some(SimpleRequest { method, host: host?, target, framing: framing.unwrap_or(Framing::Sized(0)) })
    }

    fn route<'r>(
        &self,
        latest: &'r mut Option<Route>,
        handler: &dyn FastPathHandler,
        peer: &Peer,
    ) -> Option<&'r Route> {
        let SimpleRequest { host, target, .. } = *self;
        let is_same =
            |Route { requested, .. }: &Route| requested.target == target && requested.host.as_deref() == Some(host);
        if !latest.as_ref().is_some_and(is_same) {
            let reverse = handler.reverse();
            let is_relayed = |parsed: &PathAndQuery| *parsed == target && handler.only_relays(parsed);
            let target = target.parse().ok().filter(is_relayed)?;
            let host = reverse.guard.admits(host.as_bytes(), peer.local.ip()).then(|| host.to_owned())?;
            *latest = Some(reverse.route(RequestTarget { scheme: peer.scheme, host: Some(host), target }));
        }
        latest.as_ref()
    }
}

fn outgoing_head(
    method: &str,
    route: &Route,
    fields: &[httparse::Header],
    recorded: &[Header],
    policy: HeaderPolicy,
    size: usize,
) -> Vec<u8> {
    let mut head = Vec::with_capacity(size + route.url.len());
    for part in [method, " ", route.target().as_str(), " HTTP/1.1\r\n"] {
        head.extend_from_slice(part.as_bytes());
    }
    let write = |line: Line<httparse::Header>| match line {
        Line::Kept(field) => write_line(field.name, field.value, &mut head),
        Line::Replaced(field, own) => write_line(field.name, own.value, &mut head),
        Line::Appended(own) => write_line(own.name.as_str(), own.value, &mut head),
    };
    // The `Connection` header of a simple request names no other header.
    policy.apply(&HopByHop::default(), || head::lines(fields, recorded), write);
    head.extend_from_slice(b"\r\n");
    head
}
