//! A server at a URL.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::task::JoinHandle;
use url::Position;

use super::{Ear, Heard, Trouble};
use crate::capture::record::{self, End, EndReason, MAX_FRAME_BYTES};
use crate::capture::recorder::{ExchangeTap, Recorder, is_event_stream};
use crate::probe::{Bench, Letter};
use crate::protocol::Side;
use crate::source::http::client::{Client, Pool};
use crate::source::http::{Failure, Origin, recorded, version_name};
use crate::syntax::sse::{Piece, Splitter};

/// A server may hang up on a larger body before it has read it, and its refusal is then lost.
const SURELY_READ_BYTES: usize = 64 * 1024;

type Connections = Arc<Pool<Full<Bytes>>>;

/// Dropping it hangs up on every exchange.
pub struct Web {
    bench: Arc<Bench>,
    origin: Origin,
    recorder: Recorder,
    ear: Ear,
    /// Ours, and the neighbour's.
    pools: [Connections; 2],
    exchanges: BTreeMap<u64, JoinHandle<()>>,
}

struct Exchange {
    flight: u64,
    client: Client,
    pool: Connections,
    origin: Origin,
    tap: ExchangeTap,
    ear: Ear,
    is_large: bool,
}

impl Web {
    pub fn new(bench: Arc<Bench>, origin: Origin, recorder: Recorder, ear: Ear) -> Web {
        Web { bench, origin, recorder, ear, pools: Default::default(), exchanges: BTreeMap::new() }
    }

    /// Returns once the request is under way; as the error, why it cannot be sent.
    pub fn send(&mut self, flight: u64, letter: &Letter) -> Result<(), &'static str> {
        let target = letter.url.as_ref().and_then(|url| Some((url, Origin::of(url)?)));
        let target = target.filter(|(_, origin)| *origin == self.origin || letter.may_leave_origin);
        let (url, origin) = target.ok_or("the server names a URL on another origin, which mcplint does not follow")?;
        let body = Bytes::from(letter.body());
        let request = Request::builder().method(&letter.method).uri(&url[Position::BeforePath..Position::AfterQuery]);
        let mut request = request.body(Full::new(body.clone())).map_err(|_| "HTTP cannot carry the URL")?;
        *request.headers_mut() = self.headers(letter, &origin).ok_or("HTTP cannot carry one of the headers")?;

        self.bench.request_rate.wait();
        let tap = self.recorder.begin(record::Request {
            method: letter.method.to_string(),
            url: url[..Position::AfterQuery].to_owned(),
            http_version: version_name(request.version()).to_owned(),
            headers: recorded(request.headers()),
            ..record::Request::default()
        });
        letter.actions.iter().for_each(|action| tap.action(action.clone()));
        let mut sent = tap.body(Side::Client);
        sent.chunk(&body);
        sent.end();
        let exchange = Exchange {
            flight,
            client: self.bench.client.clone(),
            pool: Arc::clone(&self.pools[usize::from(letter.is_neighbours)]),
            origin,
            tap,
            ear: self.ear.clone(),
            is_large: body.len() > SURELY_READ_BYTES,
        };
        self.exchanges.retain(|_, task| !task.is_finished());
        self.exchanges.insert(flight, self.bench.runtime.spawn(exchange.perform(request)));
        Ok(())
    }

    /// Returns once that is recorded.
    pub fn hang_up(&mut self, flight: u64) {
        if let Some(task) = self.exchanges.remove(&flight) {
            task.abort();
            let _ = self.bench.runtime.block_on(task);
        }
    }

    fn headers(&self, letter: &Letter, origin: &Origin) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, origin.authority.as_str().parse().ok()?);
        for added in self.bench.options.headers.iter().filter(|_| letter.has_credentials) {
            headers.insert(&added.name, added.value.clone());
        }
        for (name, value) in &letter.headers {
            headers.insert(name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?);
        }
        Some(headers)
    }
}

impl Drop for Web {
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
        self.tap.response(record::Response {
            status,
            http_version: version_name(head.version).to_owned(),
            headers: recorded(&head.headers),
            ..record::Response::default()
        });
        let is_stream = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).is_some_and(is_event_stream);
        self.ear.tell(Heard::Head { flight, status, headers: head.headers });
        let (body, end) = self.read(body, is_stream).await;
        if let Some(lease) = lease.filter(|_| end.reason == EndReason::Complete && !self.is_large) {
            self.pool.give_back(lease);
        }
        self.tap.end(end);
        self.ear.tell(Heard::End { flight, body, trouble: None });
    }

    async fn read(&self, mut body: Incoming, is_stream: bool) -> (Vec<u8>, End) {
        let (mut tap, mut events, mut whole) =
            (self.tap.body(Side::Server), Splitter::new(MAX_FRAME_BYTES), Vec::new());
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else { return (whole, End::new(EndReason::Aborted, Some(Side::Server))) };
            let chunk = frame.into_data().unwrap_or_default();
            if !self.ear.has_room_for(chunk.len()) {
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
            self.ear.tell(Heard::Event { flight: self.flight, raw });
        }
    }

    fn fail(self, failure: &Failure) {
        let explanation = failure.explain(&self.origin);
        let end = if self.is_large { End::new(EndReason::Undelivered, None) } else { failure.end(&self.origin) };
        self.tap.end(End { detail: Some(explanation.clone()), ..end });
        let is_refused = matches!(failure, Failure::Connect(error) if error.kind() == ErrorKind::ConnectionRefused);
        let trouble = Some(Trouble { explanation, is_refused });
        self.ear.tell(Heard::End { flight: self.flight, body: Vec::new(), trouble });
    }
}
