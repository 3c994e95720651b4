//! A server at a URL.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::task::JoinHandle;
use url::Position;

use super::cookies::CookieJar;
use super::{EventSender, RequestError, TransportEvent};
use crate::capture::record::{End, EndReason, MAX_FRAME_BYTES};
use crate::capture::recorder::{ExchangeTap, Recorder, is_event_stream};
use crate::probe::{Login, ProbeContext, ProbeRequest};
use crate::protocol::Side;
use crate::source::http::client::{Client, Pool};
use crate::source::http::{Failure, Origin, describe_response, recorded, recorded_request};
use crate::syntax::sse::{Piece, Splitter};

/// A server may hang up on a larger body before it has read it, and its refusal is then lost.
const SURELY_READ_BYTES: usize = 64 * 1024;

type Connections = Arc<Pool<Full<Bytes>>>;

/// Dropping it hangs up on every exchange.
pub struct HttpTransport {
    context: Arc<ProbeContext>,
    origin: Origin,
    recorder: Recorder,
    events: EventSender,
    /// The connection pools of the first and the second client.
    pools: [Connections; 2],
    cookies: CookieJar,
    exchanges: BTreeMap<u64, JoinHandle<()>>,
}

struct Exchange {
    flight: u64,
    client: Client,
    pool: Connections,
    cookies: CookieJar,
    origin: Origin,
    tap: ExchangeTap,
    events: EventSender,
    is_large: bool,
}

impl HttpTransport {
    pub fn new(context: Arc<ProbeContext>, origin: Origin, recorder: Recorder, events: EventSender) -> HttpTransport {
        HttpTransport {
            context,
            origin,
            recorder,
            events,
            pools: Default::default(),
            cookies: CookieJar::default(),
            exchanges: BTreeMap::new(),
        }
    }

    /// Returns once the request is under way; as the error, why it cannot be sent.
    pub fn send(&mut self, flight: u64, request: &ProbeRequest) -> Result<(), &'static str> {
        let target = request.url.as_ref().and_then(|url| Some((url, Origin::of(url)?)));
        let target = target.filter(|(_, origin)| *origin == self.origin || request.may_leave_origin);
        let (url, origin) = target.ok_or("the server names a URL on another origin, which mcplint does not follow")?;
        let body = Bytes::from(request.body());
        let wire = Request::builder().method(&request.method).uri(&url[Position::BeforePath..Position::AfterQuery]);
        let mut wire = wire.body(Full::new(body.clone())).map_err(|_| "HTTP cannot carry the URL")?;
        *wire.headers_mut() = self.headers(request, &origin).ok_or("HTTP cannot carry one of the headers")?;

        self.context.request_rate.wait();
        let tap = self.recorder.begin(recorded_request(&wire, url));
        request.actions.iter().for_each(|action| tap.action(action.clone()));
        let mut sent = tap.body(Side::Client);
        sent.chunk(&body);
        sent.end();
        let exchange = Exchange {
            flight,
            client: match request.guard.filter(|_| origin != self.origin) {
                Some(policy) => self.context.client.guarded(policy),
                None => self.context.client.clone(),
            },
            pool: Arc::clone(&self.pools[usize::from(request.is_second_client)]),
            cookies: self.cookies.clone(),
            origin,
            tap,
            events: self.events.clone(),
            is_large: body.len() > SURELY_READ_BYTES,
        };
        self.exchanges.retain(|_, task| !task.is_finished());
        self.exchanges.insert(flight, self.context.runtime.spawn(exchange.perform(wire)));
        Ok(())
    }

    /// Aborts the exchange, and returns once its end is recorded.
    pub fn hang_up(&mut self, flight: u64) {
        if let Some(task) = self.exchanges.remove(&flight) {
            task.abort();
            let _ = self.context.runtime.block_on(task);
        }
    }

    pub fn hang_up_all(&mut self) {
        Vec::from_iter(self.exchanges.keys().copied()).into_iter().for_each(|flight| self.hang_up(flight));
    }

    fn headers(&self, request: &ProbeRequest, origin: &Origin) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, origin.authority.as_str().parse().ok()?);
        for added in self.context.options.headers.iter().filter(|_| !request.is_anonymous) {
            headers.insert(&added.name, added.value.clone());
        }
        let login = self.context.options.login.as_ref().filter(|_| !request.is_anonymous && *origin == self.origin);
        if let Some(token) = login.and_then(Login::access_token) {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse().ok()?);
        }
        let options = &self.context.options;
        let cookies = self.cookies.header().filter(|_| options.keeps_cookies && *origin == self.origin);
        for (name, value) in [(ORIGIN, options.origin.clone()), (COOKIE, cookies)] {
            headers.extend(value.and_then(|value| Some((name, value.parse::<HeaderValue>().ok()?))));
        }
        for (name, value) in &request.headers {
            headers.insert(name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?);
        }
        Some(headers)
    }
}

impl Drop for HttpTransport {
    fn drop(&mut self) {
        self.exchanges.values().for_each(JoinHandle::abort);
    }
}

impl Exchange {
    async fn perform(self, request: Request<Full<Bytes>>) {
        let (response, lease) = match self.client.send(&self.pool, &self.origin, request).await {
            Ok(answered) => answered,
            Err(unanswered) => return self.fail(&unanswered.failure),
        };
        let (head, body) = response.into_parts();
        let (flight, status) = (self.flight, head.status.as_u16());
        self.tap.response(describe_response(head.status, head.version, recorded(&head.headers)));
        self.cookies.keep(&head.headers);
        let is_stream = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).is_some_and(is_event_stream);
        self.events.send(TransportEvent::Head { flight, status, headers: head.headers });
        let (body, end) = self.read(body, is_stream).await;
        if let Some(lease) = lease.filter(|_| end.reason == EndReason::Complete && !self.is_large) {
            self.pool.give_back(lease);
        }
        self.tap.end(end);
        self.events.send(TransportEvent::End { flight, body, error: None });
    }

    async fn read(&self, mut body: Incoming, is_stream: bool) -> (Vec<u8>, End) {
        let (mut tap, mut events, mut whole) =
            (self.tap.body(Side::Server), Splitter::new(MAX_FRAME_BYTES), Vec::new());
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else { return (whole, End::new(EndReason::Aborted, Some(Side::Server))) };
            let chunk = frame.into_data().unwrap_or_default();
            if !self.events.has_room_for(chunk.len()) {
                return (whole, End::new(EndReason::Aborted, Some(Side::Client)));
            }
            tap.chunk(&chunk);
            if is_stream {
                events.push(&chunk, |piece| self.pass_on(piece));
            } else {
                whole.extend_from_slice(&chunk);
            }
        }
        events.finish().into_iter().for_each(|piece| self.pass_on(piece));
        (whole, End::new(EndReason::Complete, Some(Side::Server)))
    }

    fn pass_on(&self, piece: Piece) {
        if let Piece::Event(raw) = piece {
            self.events.send(TransportEvent::Event { flight: self.flight, raw });
        }
    }

    fn fail(self, failure: &Failure) {
        let explanation = failure.explain(&self.origin);
        let end = if self.is_large { End::new(EndReason::Undelivered, None) } else { failure.end(&self.origin) };
        self.tap.end(End { detail: Some(explanation.clone()), ..end });
        let is_refused = matches!(failure, Failure::Connect(error) if error.kind() == ErrorKind::ConnectionRefused);
        let error = Some(RequestError { explanation, is_refused });
        self.events.send(TransportEvent::End { flight: self.flight, body: Vec::new(), error });
    }
}
