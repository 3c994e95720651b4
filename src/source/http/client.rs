//! Sends a request to a server exactly once, and adds nothing to it.

use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, Request, Response, Uri, Version};
use hyper::body::{Body, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Stream;
use super::failure::Failure;
use super::headers::{self, CONNECTION_WINDOW, MAX_HEAD_BYTES, MAX_HEADERS, STREAM_WINDOW};
use super::keep_alive;
use super::sniff::Protocols;
use super::socket::ServerSocket;
use super::ssrf_guard::{PrivateAddresses, SeenInPublic};
use super::tls::Trust;
use super::upstream::Origin;
use crate::sync::lock;

/// The only timeout: without it, a server that drops packets leaves the client waiting for minutes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Idle server connections for one client connection. Past this many, the oldest is closed.
const MAX_POOLED: usize = 32;

/// A body that can be sent.
pub trait Outgoing:
    Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>> + Send> + Send + Unpin + 'static
{
}

impl<B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>> + Send> + Send + Unpin + 'static> Outgoing for B {}

/// Opens connections. It speaks the HTTP version that the request came in, where the server can.
#[derive(Clone)]
pub struct Client {
    tls_http1: TlsConnector,
    tls_either: TlsConnector,
    always_http2: bool,
    seen_in_public: SeenInPublic,
    protocols: Protocols,
    /// Set if it is the upstream, and not the user, that says where to go.
    policy: Option<PrivateAddresses>,
}

/// A request that got no response.
pub struct Unanswered<B> {
    pub failure: Failure,
    /// Its body, if none of it was sent.
    pub unsent: Option<B>,
}

impl Client {
    pub fn new(trust: &Trust, always_http2: bool) -> anyhow::Result<Client> {
        let config = trust.client_config()?;
        let offering = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Client {
            tls_http1: offering(&["http/1.1"]),
            tls_either: offering(&["h2", "http/1.1"]),
            always_http2,
            seen_in_public: SeenInPublic::default(),
            protocols: Protocols::default(),
            policy: None,
        })
    }

    /// A client for the URLs that this one's server names. It checks the address of every
    /// connection, and so takes none from a pool.
    pub fn guarded(&self, policy: PrivateAddresses) -> Client {
        Client { policy: Some(policy), always_http2: false, ..self.clone() }
    }

    /// For a URL that a browser is to open. A name that does not resolve here is left to that browser.
    pub async fn check_addresses(&self, origin: &Origin) -> Result<(), Failure> {
        let addresses = tokio::net::lookup_host((origin.host(), origin.port())).await.into_iter().flatten();
        let blocked = addresses.map(|address| address.ip()).find(|address| !self.admits(*address));
        blocked.map_or(Ok(()), |address| Err(Failure::Blocked(address)))
    }

    fn admits(&self, address: IpAddr) -> bool {
        self.policy.is_none_or(|policy| policy.admits(address, self.seen_in_public.get()))
    }

    pub(super) fn seen_in_public(&self) -> SeenInPublic {
        self.seen_in_public.clone()
    }

    /// `request` has a `Host` header and a URI without an authority. Give the [`Lease`] back to
    /// `pool` once the response has been read to its end.
    pub async fn send<B: Outgoing>(
        &self,
        pool: &Pool<B>,
        origin: &Origin,
        mut request: Request<B>,
    ) -> Result<(Response<Incoming>, Option<Lease<B>>), Unanswered<B>> {
        let wants_http2 = self.always_http2 || request.version() == Version::HTTP_2;
        let unshared = Pool::default();
        let pool = if self.policy.is_some() { &unshared } else { pool };
        loop {
            let pooled = pool.take(origin);
            let is_fresh = pooled.is_none();
            let mut sender = match pooled {
                Some(sender) => sender,
                None => match Box::pin(self.connect(origin, wants_http2)).await {
                    Ok(sender) => pool.share(origin, sender),
                    Err(failure) => return Err(self.unanswered(origin, failure, Some(request))),
                },
            };
            let mut error = match sender.send(origin, request).await {
                Ok(response) => {
                    let lease = sender.lease(origin, response.headers()).filter(|_| self.policy.is_none());
                    return Ok((response, lease));
                }
                Err(error) => error,
            };
            // hyper hands a request back only if the connection closed before a byte of it was written.
            match error.take_message() {
                Some(unsent) if !is_fresh => request = unsent,
                unsent => return Err(self.unanswered(origin, error.into_error().into(), unsent)),
            }
        }
    }

    fn unanswered<B>(&self, origin: &Origin, failure: Failure, unsent: Option<Request<B>>) -> Unanswered<B> {
        let failure = self.diagnose(origin, failure);
        let failure = if unsent.is_some() { failure.before_sending() } else { failure };
        Unanswered { failure, unsent: unsent.map(Request::into_body) }
    }

    /// Adds what the origin's connections have shown of the protocol that it speaks.
    pub(super) fn diagnose(&self, origin: &Origin, failure: Failure) -> Failure {
        if origin.is_https() { failure } else { failure.given(self.protocols.of(origin)) }
    }

    async fn connect<B: Outgoing>(&self, origin: &Origin, wants_http2: bool) -> Result<Sender<B>, Failure> {
        let (stream, is_http2) = self.open(origin, wants_http2).await?;
        Ok(handshake(stream, is_http2).await?)
    }

    /// A connection on which no HTTP has been sent, and whether it is one for HTTP/2.
    pub(super) async fn open(&self, origin: &Origin, wants_http2: bool) -> Result<(Stream, bool), Failure> {
        let (stream, address) = dial_if(origin, |address| self.admits(address)).await?;
        if self.policy.is_none() {
            self.seen_in_public.note(address);
        }
        let stream = ServerSocket { stream, sniffer: (!origin.is_https()).then(|| self.protocols.sniffer(origin)) };
        if !origin.is_https() {
            return Ok((Box::new(stream), self.always_http2));
        }
        let name = ServerName::try_from(origin.host().to_owned());
        let name = name.map_err(|error| Failure::Resolve(std::io::Error::other(error)))?;
        let connector = if wants_http2 { &self.tls_either } else { &self.tls_http1 };
        let agreed = tokio::time::timeout(CONNECT_TIMEOUT, connector.connect(name, stream)).await;
        let stream = agreed.map_err(|_| Failure::Timeout)?.map_err(Failure::Tls)?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(ServerSocket { stream, sniffer: None }), is_http2))
    }

    pub(super) fn is_always_http2(&self) -> bool {
        self.always_http2
    }
}

/// Opens a TCP connection, and sends nothing.
pub async fn dial(origin: &Origin) -> Result<TcpStream, Failure> {
    dial_if(origin, |_| true).await.map(|(stream, _)| stream)
}

/// The address that is judged is the one that is dialled, so a name cannot change in between.
async fn dial_if(origin: &Origin, admits: impl Fn(IpAddr) -> bool) -> Result<(TcpStream, IpAddr), Failure> {
    let connect = async {
        let addresses = tokio::net::lookup_host((origin.host(), origin.port())).await.map_err(Failure::Resolve)?;
        let (addresses, blocked): (Vec<_>, Vec<_>) = addresses.partition(|address| admits(address.ip()));
        if let ([], [blocked, ..]) = (&addresses[..], &blocked[..]) {
            return Err(Failure::Blocked(blocked.ip()));
        }
        let mut failure = None;
        for address in addresses {
            match TcpStream::connect(address).await {
                Ok(stream) => {
                    return stream.set_nodelay(true).map(|()| (stream, address.ip())).map_err(Failure::Connect);
                }
                // A refusal says more than the lack of IPv6 does.
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => failure = Some(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.map_or_else(|| Failure::Resolve(std::io::ErrorKind::NotFound.into()), Failure::Connect))
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connect).await.unwrap_or(Err(Failure::Timeout))
}

async fn handshake<B: Outgoing>(stream: Stream, is_http2: bool) -> hyper::Result<Sender<B>> {
    let stream = TokioIo::new(stream);
    if is_http2 {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD_BYTES)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        return Ok(Sender::Http2(sender));
    }
    let (sender, connection) = http1::Builder::new()
        .preserve_header_case(true)
        .max_headers(MAX_HEADERS)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(stream)
        .await?;
    tokio::spawn(connection);
    Ok(Sender::Http1(sender))
}

enum Sender<B> {
    Http1(http1::SendRequest<B>),
    Http2(http2::SendRequest<B>),
}

impl<B: Outgoing> Sender<B> {
    async fn send(
        &mut self,
        origin: &Origin,
        mut request: Request<B>,
    ) -> Result<Response<Incoming>, TrySendError<Request<B>>> {
        match self {
            Sender::Http1(sender) => {
                if std::mem::replace(request.version_mut(), Version::HTTP_11) == Version::HTTP_2 {
                    headers::join_cookies(request.headers_mut());
                }
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => {
                move_host_to_uri(origin, &mut request);
                sender.try_send_request(request).await
            }
        }
    }

    /// An HTTP/2 connection never leaves its pool.
    fn lease(self, origin: &Origin, response: &HeaderMap) -> Option<Lease<B>> {
        let deadline = keep_alive::deadline(headers::values(response, keep_alive::HEADER));
        matches!(self, Sender::Http1(_)).then(|| Lease { origin: origin.clone(), sender: self, deadline })
    }
}

fn move_host_to_uri<B>(origin: &Origin, request: &mut Request<B>) {
    let Some(host) = request.headers_mut().remove(HOST) else { return };
    let mut parts = request.uri().clone().into_parts();
    parts.scheme = Some(origin.scheme.clone());
    parts.authority = Some(host.as_bytes().try_into().unwrap_or_else(|_| origin.authority.clone()));
    if let Ok(uri) = Uri::from_parts(parts) {
        *request.uri_mut() = uri;
    }
    *request.version_mut() = Version::HTTP_2;
}

/// A connection that can be used again.
pub struct Lease<B> {
    origin: Origin,
    sender: Sender<B>,
    /// Until when an HTTP/1 connection may be used.
    deadline: Instant,
}

pub struct Pool<B>(Mutex<Vec<Lease<B>>>);

impl<B> Default for Pool<B> {
    fn default() -> Self {
        Pool(Mutex::default())
    }
}

impl<B> Pool<B> {
    pub fn give_back(&self, lease: Lease<B>) {
        let mut leases = self.lock();
        if leases.len() == MAX_POOLED {
            leases.remove(0);
        }
        leases.push(lease);
    }

    fn share(&self, origin: &Origin, sender: Sender<B>) -> Sender<B> {
        if let Sender::Http2(shared) = &sender {
            self.give_back(Lease {
                origin: origin.clone(),
                sender: Sender::Http2(shared.clone()),
                deadline: Instant::now(),
            });
        }
        sender
    }

    fn take(&self, origin: &Origin) -> Option<Sender<B>> {
        let mut leases = self.lock();
        leases.retain(|lease| match &lease.sender {
            Sender::Http1(sender) => sender.is_ready() && Instant::now() < lease.deadline,
            Sender::Http2(sender) => !sender.is_closed(),
        });
        let index = leases.iter().rposition(|lease| lease.origin == *origin)?;
        match &leases.get(index)?.sender {
            Sender::Http1(_) => Some(leases.remove(index).sender),
            Sender::Http2(sender) => Some(Sender::Http2(sender.clone())),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Lease<B>>> {
        lock(&self.0)
    }
}
