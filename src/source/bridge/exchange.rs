//! One recorded HTTP exchange of the bridge, read as a body or as events.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Context;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use url::{Position, Url};

use super::{MAX_MESSAGE_BYTES, Transport};
use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{BodyTap, ExchangeTap, Recorder, is_event_stream};
use crate::protocol::Side;
use crate::source::http::client::{Client, Lease, Pool};
use crate::source::http::{Origin, Trust, Upstream, describe_response, recorded, recorded_request};
use crate::syntax::sse::{Piece, Splitter};
use crate::syntax::text::quote;

/// A request that is redirected more often fails.
const MAX_REDIRECTS: usize = 5;

/// A server, as its entry describes it.
pub struct Endpoint {
    pub url: Url,
    pub(super) origin: Origin,
    pub(super) transport: Transport,
    headers: HeaderMap,
}

impl Endpoint {
    /// No error repeats the URL or a header's value.
    pub fn new(url: &str, transport: Transport, headers: &[(String, String)]) -> anyhow::Result<Endpoint> {
        let origin = Upstream::parse(url)?.origin;
        let mut map = HeaderMap::new();
        map.insert(USER_AGENT, HeaderValue::from_static(concat!("mcplint-bridge/", env!("CARGO_PKG_VERSION"))));
        for (name, value) in headers {
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
            // The value may have been written into the name.
            let shown = || quote(name.split_inclusive([':', '=', ' ']).next().unwrap_or_default());
            let (name, value) = header.with_context(|| format!("HTTP cannot carry the header {}", shown()))?;
            map.insert(name, value);
        }
        map.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        map.entry(HOST).or_insert(origin.authority.as_str().parse()?);
        Ok(Endpoint { url: url.parse()?, origin, transport, headers: map })
    }
}

/// Why a message got no answer.
#[derive(Clone)]
pub struct Trouble {
    pub text: String,
    /// The status with which the server refused it.
    pub status: Option<u16>,
    /// The JSON-RPC error that the refusal held, as it was spelled.
    pub error: Option<String>,
    /// The refusal's body, if that is a response to the request.
    pub response: Option<Vec<u8>>,
}

impl Trouble {
    pub fn new(text: impl Into<String>) -> Trouble {
        Trouble { text: text.into(), status: None, error: None, response: None }
    }
}

pub struct Http {
    pub endpoint: Endpoint,
    client: Client,
    pool: Rc<Pool<Full<Bytes>>>,
    recorder: Option<Recorder>,
}

impl Http {
    pub fn new(endpoint: Endpoint, recorder: Option<Recorder>) -> anyhow::Result<Http> {
        // These are how the hosts are told of a company's own certificate authority.
        let named = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"].into_iter().filter_map(std::env::var_os);
        let ca_files = named.map(std::path::PathBuf::from).filter(|path| path.is_file()).collect();
        let client = Client::new(&Trust { ca_files, insecure: false }, false)?;
        Ok(Http { endpoint, client, pool: Rc::default(), recorder })
    }

    /// Follows the redirects that keep the request as it is. Nothing goes to another origin, since the headers may
    /// hold secrets.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &[(String, String)],
        body: Bytes,
    ) -> Result<Reply, Trouble> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            if Origin::of(&url).as_ref() != Some(&self.endpoint.origin) {
                let other = url.origin().ascii_serialization();
                return Err(Trouble::new(format!("the server sends its client on to another origin, {other}")));
            }
            let mut reply = self.send_once(method.clone(), &url, headers, body.clone()).await?;
            let keeps_request = matches!(reply.status.as_u16(), 307 | 308) || method == Method::GET;
            let location = reply.header(LOCATION.as_str()).filter(|_| reply.status.is_redirection() && keeps_request);
            let Some(next) = location.and_then(|location| url.join(location).ok()) else { return Ok(reply) };
            reply.body().await?;
            url = next;
        }
        Err(Trouble::new(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    async fn send_once(
        &self,
        method: Method,
        url: &Url,
        headers: &[(String, String)],
        body: Bytes,
    ) -> Result<Reply, Trouble> {
        let origin = &self.endpoint.origin;
        let request = Request::builder().method(method).uri(&url[Position::BeforePath..Position::AfterQuery]);
        let mut request =
            request.body(Full::new(body.clone())).map_err(|_| Trouble::new("HTTP cannot carry the URL"))?;
        request.headers_mut().clone_from(&self.endpoint.headers);
        for (name, value) in headers {
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) = header.ok_or_else(|| Trouble::new(format!("HTTP cannot carry the value of {name}")))?;
            request.headers_mut().insert(name, value);
        }
        let tap = self.recorder.as_ref().map(|recorder| {
            let tap = recorder.begin(recorded_request(&request, url));
            let mut sent = tap.body(Side::Client);
            sent.chunk(&body);
            sent.end();
            tap
        });
        let (response, lease) = match self.client.send(&self.pool, origin, request).await {
            Ok(answered) => answered,
            Err(unanswered) => {
                tap.into_iter().for_each(|tap| tap.end(unanswered.failure.end(origin)));
                return Err(Trouble::new(unanswered.failure.explain(origin)));
            }
        };
        let (head, body) = response.into_parts();
        let taps = tap.map(|tap| {
            tap.response(describe_response(head.status, head.version, recorded(&head.headers)));
            (tap.body(Side::Server), tap)
        });
        Ok(Reply {
            url: url.clone(),
            status: head.status,
            headers: head.headers,
            body: Some(body),
            taps,
            lease,
            pool: Rc::clone(&self.pool),
            splitter: Splitter::new(MAX_MESSAGE_BYTES),
            events: VecDeque::new(),
        })
    }
}

/// Dropping it before its end hangs up.
pub struct Reply {
    /// Past any redirects.
    pub url: Url,
    pub status: StatusCode,
    headers: HeaderMap,
    /// `None` once it has ended.
    body: Option<Incoming>,
    taps: Option<(BodyTap, ExchangeTap)>,
    lease: Option<Lease<Full<Bytes>>>,
    pool: Rc<Pool<Full<Bytes>>>,
    splitter: Splitter,
    events: VecDeque<Piece>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_stream(&self) -> bool {
        self.status.is_success() && self.header(CONTENT_TYPE.as_str()).is_some_and(is_event_stream)
    }

    pub async fn body(&mut self) -> Result<Vec<u8>, Trouble> {
        let mut whole = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            whole.extend_from_slice(&chunk);
            if whole.len() > MAX_MESSAGE_BYTES {
                return Err(too_large());
            }
        }
        Ok(whole)
    }

    /// The next whole event, or `None` at the stream's end. Cancelling the wait loses nothing.
    pub async fn event(&mut self) -> Result<Option<String>, Trouble> {
        loop {
            match self.events.pop_front() {
                Some(Piece::Event(raw)) => return Ok(Some(String::from_utf8_lossy(&raw).into_owned())),
                Some(Piece::Oversized { .. }) => return Err(too_large()),
                None => {}
            }
            let Some(chunk) = self.chunk().await? else { return Ok(None) };
            self.splitter.push(&chunk, |piece| self.events.push_back(piece));
        }
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Trouble> {
        let Some(body) = &mut self.body else { return Ok(None) };
        let reason = match body.frame().await {
            Some(Ok(frame)) => {
                let chunk = frame.into_data().unwrap_or_default();
                self.taps.iter_mut().for_each(|(tap, _)| tap.chunk(&chunk));
                return Ok(Some(chunk));
            }
            Some(Err(_)) => EndReason::Aborted,
            None => EndReason::Complete,
        };
        self.body = None;
        self.taps.take().into_iter().for_each(|(_, tap)| tap.end(End::new(reason, Some(Side::Server))));
        if reason == EndReason::Aborted {
            return Err(Trouble::new("the server dropped the connection"));
        }
        self.lease.take().into_iter().for_each(|lease| self.pool.give_back(lease));
        Ok(None)
    }
}

fn too_large() -> Trouble {
    Trouble::new(format!("the server sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20))
}
