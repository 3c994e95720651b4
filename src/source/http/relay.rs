//! Carries one exchange to a server and back, through the recorder.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;

use super::added_header::AddedHeader;
use super::body::{RequestBody, ResponseBody};
use super::client::{Client, Unanswered};
use super::failure::Failure;
use super::header_policy::{HeaderPolicy, HopByHop};
use super::headers;
use super::inject::Injector;
use super::server::Peer;
use super::upstream::Origin;
use crate::capture::record::{self, End, EndReason, Header};
use crate::capture::recorder::{ExchangeTap, Recorder};
use crate::protocol::Side;
use crate::source::Notices;

/// How long a 502 waits for the rest of its request, so that the capture holds it and the connection can stay open.
pub const DRAIN_TIME: Duration = Duration::from_millis(250);

/// The server's body, or a few words of our own.
pub type Answer = Response<Either<ResponseBody, Full<Bytes>>>;

pub struct Relay {
    pub client: Client,
    pub recorder: Recorder,
    pub notices: Notices,
    pub injector: Option<Arc<Injector>>,
}

impl Relay {
    /// Records a request as the client sent it. `url` is what the server will be asked for.
    pub fn begin(&self, head: &Parts, url: String, added: &[AddedHeader], peer: &Peer) -> ExchangeTap {
        self.recorder.begin(Relay::describe(head, url, added, peer))
    }

    pub fn describe(head: &Parts, url: String, added: &[AddedHeader], peer: &Peer) -> record::Request {
        describe_request(head.method.as_str(), head.version, headers::recorded(&head.headers), url, added, peer)
    }

    /// Sends the request as it stands, and records its body on the way.
    pub async fn forward(
        &self,
        origin: &Origin,
        request: Request<Incoming>,
        exchange: ExchangeTap,
        peer: Arc<Peer>,
    ) -> Answer {
        let request = request.map(|body| RequestBody::new(body, &exchange, &peer));
        match &self.injector {
            Some(injector) => Box::pin(injector.send(self, origin, request, exchange, peer)).await,
            None => self.send(origin, request, exchange, peer, Duration::ZERO).await,
        }
    }

    /// Records the response as the server sent it, once it has been held for `delay`.
    pub(super) async fn send(
        &self,
        origin: &Origin,
        request: Request<RequestBody>,
        exchange: ExchangeTap,
        peer: Arc<Peer>,
        delay: Duration,
    ) -> Answer {
        let version = request.version();
        let is_early = || version != Version::HTTP_2 && peer.is_uploading.load(Ordering::Relaxed);
        let (mut response, lease) = match self.client.send(&peer.pool, origin, request).await {
            Ok(answered) => answered,
            Err(unanswered) => {
                let mut answer = self.bad_gateway(origin, unanswered, exchange).await;
                if is_early() {
                    announce_close(&mut answer);
                }
                return answer;
            }
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let recorded = headers::recorded(response.headers());
        exchange.response(describe_response(response.status(), response.version(), recorded));
        adapt_response(&mut response, version, is_early(), Some(&exchange));
        response.map(|body| Either::Left(ResponseBody::new(body, exchange, lease, peer, version == Version::HTTP_2)))
    }

    /// Answers in the server's place, and tells the user why.
    pub fn refuse(&self, exchange: ExchangeTap, status: StatusCode, reason: String) -> Answer {
        let answer = local_answer(status, &reason);
        self.notices.say(reason.clone());
        exchange.end(End { detail: Some(reason), ..End::new(EndReason::Undelivered, None) });
        answer
    }

    async fn bad_gateway(&self, origin: &Origin, unanswered: Unanswered<RequestBody>, exchange: ExchangeTap) -> Answer {
        if matches!(unanswered.failure, Failure::BrokeOff(_)) {
            return broke_off(exchange);
        }
        if let Some(mut body) = unanswered.unsent {
            let _ = tokio::time::timeout(DRAIN_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        }
        self.fail(origin, &unanswered.failure, exchange)
    }

    /// Answers in the place of a server that gave no response, and tells the user why.
    pub fn fail(&self, origin: &Origin, failure: &Failure, exchange: ExchangeTap) -> Answer {
        let reason = failure.explain(origin);
        let answer = local_answer(StatusCode::BAD_GATEWAY, &reason);
        self.notices.say(reason);
        exchange.end(failure.end(origin));
        answer
    }
}

pub fn describe_request(
    method: &str,
    version: Version,
    headers: Vec<Header>,
    url: String,
    added: &[AddedHeader],
    peer: &Peer,
) -> record::Request {
    let recorded = |added: &AddedHeader| headers::recorded_line(added.name.as_str(), added.value.as_bytes());
    record::Request {
        method: method.to_owned(),
        url,
        http_version: headers::version_name(version).to_owned(),
        headers,
        added_headers: added.iter().map(recorded).collect(),
        connection: Some(peer.number.to_string()),
        ..record::Request::default()
    }
}

pub fn describe_response(status: StatusCode, version: Version, headers: Vec<Header>) -> record::Response {
    let http_version = headers::version_name(version).to_owned();
    record::Response { status: status.as_u16(), http_version, headers, ..record::Response::default() }
}

/// Readies a server's response for a client of this `version`. With `may_close`, the client's
/// connection ends if the server's does.
pub fn adapt_response<B>(
    response: &mut Response<B>,
    version: Version,
    may_close: bool,
    exchange: Option<&ExchangeTap>,
) {
    let closes_client = may_close && !HopByHop::of_map(response.headers()).stays_open(response.version());
    HeaderPolicy::default().apply_to_map(response.headers_mut(), exchange);
    if closes_client {
        announce_close(response);
    }
    *response.version_mut() = version;
}

/// Lets `revise` change the headers. It gets the exchange, unless that has ended.
pub fn rewrite_headers(answer: &mut Answer, revise: impl FnOnce(&mut HeaderMap, Option<&ExchangeTap>)) {
    let mut headers = std::mem::take(answer.headers_mut());
    revise(&mut headers, if let Either::Left(body) = answer.body() { body.exchange() } else { None });
    *answer.headers_mut() = headers;
}

/// For a response that comes before the end of a request which the server will not read. The client can then
/// stop uploading, and knows not to use its connection again.
pub fn announce_close<B>(response: &mut Response<B>) {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
}

pub fn broke_off(exchange: ExchangeTap) -> Answer {
    exchange.end(End::new(EndReason::Aborted, Some(Side::Client)));
    local_answer(StatusCode::BAD_REQUEST, "the request's body broke off")
}

pub fn local_answer(status: StatusCode, reason: &str) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(format!("mcplint: {reason}\n"))));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    answer
}
