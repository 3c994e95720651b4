//! Answers on a listener, and records both directions.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::HOST;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use serde_json::Value;
use url::Url;

use super::http::{Content, Reply, Request, Stream, StreamItem};
use super::server::Endpoint;
use crate::capture::record::{self, End, EndReason, MAX_FRAME_BYTES};
use crate::capture::recorder::{ExchangeTap, Recorder};
use crate::protocol::Side;
use crate::source::http::{Handler, HostGuard, Peer, Relay, recorded};

pub type Interceptor = Box<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

pub struct RecordingHandler {
    pub recorder: Recorder,
    /// The first interceptor that returns a reply answers the request.
    pub interceptors: Vec<Interceptor>,
    pub mcp: Option<Arc<Endpoint>>,
}

impl Handler for RecordingHandler {
    type Body = ReplyBody;

    async fn handle(self: Arc<Self>, request: http::Request<Incoming>, peer: Arc<Peer>) -> http::Response<ReplyBody> {
        let (head, body) = request.into_parts();
        let url = url_of(&head, &peer);
        let described = Relay::describe(&head, url.as_ref().map(Url::to_string).unwrap_or_default(), &[], &peer);
        let http_version = described.http_version.clone();
        let exchange = self.recorder.begin(described);
        let reply = match (read(body, &exchange).await, url) {
            (Ok(body), Some(url)) => {
                self.answer(Request { method: head.method, url, headers: head.headers, body }).await
            }
            (Ok(_), None) => Reply::text(403, "this server answers only to the names of this machine"),
            (Err(Unread::TooLarge), _) => Reply::text(413, "the body is too large"),
            (Err(Unread::BrokenOff), _) => return Reply::empty(200).into(),
        };
        send(reply, http_version, exchange)
    }
}

impl RecordingHandler {
    async fn answer(&self, request: Request) -> Reply {
        match (self.interceptors.iter().find_map(|interceptor| interceptor(&request)), &self.mcp) {
            (Some(reply), _) => reply,
            (None, Some(mcp)) if request.path() == Endpoint::PATH => mcp.answer(&request).await,
            (None, _) => Reply::text(404, "not found"),
        }
    }
}

/// `None` if it names another host, as a request from a page that has rebound its name does.
fn url_of(head: &Parts, peer: &Peer) -> Option<Url> {
    let host = head.uri.authority().map(|authority| authority.as_str());
    let host = host.or_else(|| head.headers.get(HOST)?.to_str().ok())?;
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let url = format!("{}://{host}{target}", peer.scheme).parse().ok();
    url.filter(|_| HostGuard::default().admits(host.as_bytes(), peer.local.ip()))
}

enum Unread {
    TooLarge,
    BrokenOff,
}

/// Reads even a body that it will not keep, since to close on unread data would reset the connection.
async fn read(mut body: Incoming, exchange: &ExchangeTap) -> Result<Bytes, Unread> {
    let (mut tap, mut kept) = (exchange.body(Side::Client), Vec::new());
    while let Some(frame) = body.frame().await {
        let chunk = frame.map_err(|_| Unread::BrokenOff)?.into_data().unwrap_or_default();
        tap.chunk(&chunk);
        if kept.len() <= MAX_FRAME_BYTES {
            kept.extend_from_slice(&chunk);
        }
    }
    if !kept.is_empty() {
        tap.end();
    }
    if kept.len() > MAX_FRAME_BYTES { Err(Unread::TooLarge) } else { Ok(kept.into()) }
}

fn send(reply: Reply, http_version: String, exchange: ExchangeTap) -> http::Response<ReplyBody> {
    let (status, headers) = (reply.status.as_u16(), recorded(&reply.headers));
    exchange.response(record::Response { status, http_version, headers, ..Default::default() });
    let mut response = http::Response::from(reply);
    let body = response.body_mut();
    body.exchange = Some(exchange);
    if let Content::Whole(bytes) = &body.content {
        body.record(bytes);
        body.end(EndReason::Complete);
    }
    response
}

impl From<Reply> for http::Response<ReplyBody> {
    fn from(Reply { status, headers, content }: Reply) -> Self {
        let mut response = http::Response::new(ReplyBody { content, exchange: None });
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

pub struct ReplyBody {
    content: Content,
    /// `None` once the exchange has ended, and if it is not recorded.
    exchange: Option<ExchangeTap>,
}

impl ReplyBody {
    fn record(&self, bytes: &[u8]) {
        self.exchange.iter().for_each(|exchange| exchange.body(Side::Server).chunk(bytes));
    }

    fn end(&mut self, reason: EndReason) {
        if let Some(exchange) = self.exchange.take() {
            exchange.end(End::new(reason, Some(Side::Server)));
        }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Stream { first, rest, uses_rare_sse } = match &mut self.content {
            Content::Whole(bytes) if bytes.is_empty() => return Poll::Ready(None),
            Content::Whole(bytes) => return Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Content::Stream(stream) => stream,
        };
        let item = if first.is_some() { first.take() } else { ready!(rest.poll_recv(cx)) };
        let text = match item {
            Some(StreamItem::Message(message) | StreamItem::Response(message)) => event(&message, *uses_rare_sse),
            Some(StreamItem::Raw(text)) => text,
            Some(StreamItem::Break) => {
                self.end(EndReason::Aborted);
                return Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into())));
            }
            None => {
                self.end(EndReason::Complete);
                return Poll::Ready(None);
            }
        };
        self.record(text.as_bytes());
        Poll::Ready(Some(Ok(Frame::data(text.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Stream(_) => SizeHint::new(),
        }
    }
}

fn event(message: &Value, uses_rare_sse: bool) -> String {
    if !uses_rare_sse {
        return format!("event: message\ndata: {message}\n\n");
    }
    let data: String = format!("{message:#}").lines().map(|line| format!("data:{line}\r\n")).collect();
    format!(": a comment\r\n\r\n{data}\r\n")
}
