//! The forward proxy: rewrites nothing, and reads only the named hosts and the login that they lead to.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use http::header::{HOST, PROXY_AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::ca::CertificateAuthority;
use super::client::{self, Pool};
use super::discovery::{self, Endpoints, Role};
use super::header_policy::HeaderPolicy;
use super::relay::{self, Answer, Relay, local_answer};
use super::reverse::Reverse;
use super::server::{self, Handler, Peer};
use super::socket::ServerSocket;
use super::upstream::Origin;
use super::{headers, linger, tls};
use crate::state::Table;
use crate::sync::lock;
use crate::syntax::text::printable;

/// Past this many, the oldest is dropped, and is made again when it is needed.
const MAX_CERTIFICATES: usize = 256;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// A host whose traffic is to be read.
#[derive(Clone, Debug)]
pub struct NamedHost {
    host: String,
    /// `None` is any.
    port: Option<u16>,
}

impl NamedHost {
    pub fn of(origin: &Origin) -> NamedHost {
        NamedHost { host: origin.host().trim_end_matches('.').to_owned(), port: Some(origin.port()) }
    }

    fn matches(&self, origin: &Origin) -> bool {
        self.host == origin.host().trim_end_matches('.') && self.port.is_none_or(|port| port == origin.port())
    }
}

impl FromStr for NamedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let origin = origin_at("http", text).filter(|_| !text.contains(['*', '/', '@']));
        let named = NamedHost::of(&origin.ok_or("give one host, with or without a port, as in mcp.example.com")?);
        let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        Ok(NamedHost { port: named.port.filter(|_| has_port), ..named })
    }
}

fn origin_at(scheme: &str, authority: &str) -> Option<Origin> {
    Origin::of(&Url::parse(&format!("{scheme}://{authority}")).ok()?)
}

/// The variables that send Node's and Python's traffic through the proxy, that for loopback included.
pub fn proxy_variables(url: &str) -> Vec<(&'static str, OsString)> {
    let proxies = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].map(|name| (name, url));
    let rest = [("NO_PROXY", ""), ("no_proxy", ""), ("NODE_USE_ENV_PROXY", "1")];
    proxies.into_iter().chain(rest).map(|(name, value)| (name, value.into())).collect()
}

pub struct Forward {
    named: Vec<NamedHost>,
    authority: CertificateAuthority,
    relay: Relay,
    endpoints: Mutex<Endpoints>,
    acceptors: Mutex<Table<String, TlsAcceptor, MAX_CERTIFICATES>>,
}

/// Recorded, or passed on unread.
type Passed = Response<Either<<Reverse as Handler>::Body, Incoming>>;

impl Handler for Forward {
    type Body = Either<<Reverse as Handler>::Body, Incoming>;

    async fn handle(self: Arc<Self>, mut request: Request<Incoming>, peer: Arc<Peer>) -> Passed {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str()).to_owned();
        if request.method() == Method::CONNECT
            && let Some(origins) = origin_at("https", &authority).zip(origin_at("http", &authority))
        {
            return self.connect(origins, hyper::upgrade::on(&mut request), peer.local).await.map(Either::Left);
        }
        let Some(origin) = request.uri().scheme_str().and_then(|scheme| origin_at(scheme, &authority)) else {
            let reason = "a client took the forward proxy for a server; give it the server's own URL, \
                          and this one in HTTPS_PROXY and HTTP_PROXY";
            self.relay.notices.say(reason.to_owned());
            return local_answer(StatusCode::BAD_REQUEST, reason).map(Either::Left);
        };
        request.headers_mut().remove(PROXY_AUTHORIZATION);
        self.pass(&origin, request, peer).await
    }
}

impl Forward {
    pub fn new(named: Vec<NamedHost>, authority: CertificateAuthority, relay: Relay) -> Forward {
        Forward { named, authority, relay, endpoints: Mutex::default(), acceptors: Mutex::default() }
    }

    /// Whether the tunnel holds TLS shows only later, so there is an origin for either case.
    async fn connect(
        self: Arc<Self>,
        (secure, plain): (Origin, Origin),
        tunnel: OnUpgrade,
        local: SocketAddr,
    ) -> Answer {
        let leads_to = |origin| lock(&self.endpoints).has_any_at(origin);
        if self.is_named(&secure) || leads_to(&secure) || leads_to(&plain) {
            tokio::spawn(self.read_tunnel((secure, plain), tunnel, local));
        } else {
            let mut server = match client::dial(&secure).await {
                Ok(stream) => ServerSocket { stream, sniffer: None },
                Err(failure) => return local_answer(StatusCode::BAD_GATEWAY, &failure.explain(&secure)),
            };
            tracing::debug!("passing a tunnel to {} unread", secure.authority);
            tokio::spawn(async move {
                let Ok(mut client) = tunnel.await.map(TokioIo::new) else { return };
                if tokio::io::copy_bidirectional(&mut client, &mut server).await.is_err() {
                    drop(server);
                    linger::close(client).await;
                }
            });
        }
        Response::new(Either::Right(Full::default()))
    }

    async fn read_tunnel(
        self: Arc<Self>,
        (secure, plain): (Origin, Origin),
        tunnel: OnUpgrade,
        local: SocketAddr,
    ) -> Option<()> {
        let mut stream = BufReader::new(TokioIo::new(tunnel.await.ok()?));
        let notices = self.relay.notices.clone();
        if *stream.fill_buf().await.ok()?.first()? != TLS_HANDSHAKE {
            let tunnel = Arc::new(Tunnel { forward: self, origin: plain });
            server::serve(Box::new(stream), local, "http", tunnel, notices).await;
            return Some(());
        }
        if !self.is_named(&secure) {
            notices
                .say(format!("decrypting {}, to which the server's login leads", printable(secure.authority.as_str())));
        }
        let stream = tls::accept(&self.acceptor_for(secure.host())?, stream, &notices).await?;
        let tunnel = Arc::new(Tunnel { forward: self, origin: secure });
        server::serve(Box::new(stream), local, "https", tunnel, notices).await;
        Some(())
    }

    fn acceptor_for(&self, host: &str) -> Option<TlsAcceptor> {
        let mut acceptors = lock(&self.acceptors);
        if !acceptors.contains(host) {
            let made = self.authority.acceptor(vec![host.trim_end_matches('.').to_owned()]);
            let complain =
                |error: &_| format!("cannot make a certificate for {} ({error}); check the name", printable(host));
            acceptors.insert(host.to_owned(), made.inspect_err(|error| self.relay.notices.say(complain(error))).ok()?);
        }
        acceptors.get(host).cloned()
    }

    async fn pass(&self, origin: &Origin, request: Request<Incoming>, peer: Arc<Peer>) -> Passed {
        let (mut head, body) = request.into_parts();
        let target = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let url = format!("{origin}{}", if target == "*" { "" } else { target.as_str() });
        let is_named = self.is_named(origin);
        let step = self.step_of_login(&url, is_named);
        let exchange = (is_named || step.is_some()).then(|| self.relay.begin(&head, url, &[], &peer));
        HeaderPolicy::default().apply_to_map(&mut head.headers, exchange.as_ref());
        address_to_server(&mut head, origin, target);
        let Some(exchange) = exchange else { return self.pass_unread(origin, Request::from_parts(head, body)).await };
        let mut answer = self.relay.forward(origin, Request::from_parts(head, body), exchange, peer).await;
        match step {
            Some((role, url)) if role.is_metadata() => Box::pin(self.learn_metadata(role, &url, &mut answer)).await,
            None if discovery::may_challenge(answer.status()) => self.learn_challenge(&answer),
            _ => {}
        }
        answer.map(Either::Left)
    }

    fn step_of_login(&self, url: &str, is_named: bool) -> Option<(Role, Url)> {
        let url = Url::parse(url).ok()?;
        let role = lock(&self.endpoints).role_of(&url);
        Some((role.or_else(|| Role::of_well_known(url.path()).filter(|_| is_named))?, url))
    }

    async fn pass_unread(&self, origin: &Origin, request: Request<Incoming>) -> Passed {
        let version = request.version();
        match self.relay.client.send(&Pool::default(), origin, request).await {
            Ok((mut response, _)) => {
                relay::adapt_response(&mut response, version, version != Version::HTTP_2, None);
                response.map(Either::Right)
            }
            Err(unanswered) => {
                local_answer(StatusCode::BAD_GATEWAY, &unanswered.failure.explain(origin)).map(Either::Left)
            }
        }
    }

    fn learn_challenge(&self, answer: &Answer) {
        for pointer in headers::values(answer.headers(), WWW_AUTHENTICATE).flat_map(discovery::metadata_pointers) {
            lock(&self.endpoints).learn(&pointer.value, Role::ResourceMetadata);
        }
    }

    /// Done before the client has the document, or it might connect first.
    async fn learn_metadata(&self, role: Role, url: &Url, answer: &mut Answer) {
        if let Some(target) = discovery::redirect_target(answer, url) {
            lock(&self.endpoints).learn(target.as_str(), role);
        }
        discovery::read_document(answer, |root, _| {
            discovery::urls_in(role, root).iter().for_each(|link| lock(&self.endpoints).learn_from(link));
            None
        })
        .await;
    }

    fn is_named(&self, origin: &Origin) -> bool {
        self.named.iter().any(|named| named.matches(origin))
    }
}

/// The inside of a tunnel that is read. Whatever a request says, it goes where the tunnel does.
struct Tunnel {
    forward: Arc<Forward>,
    origin: Origin,
}

impl Handler for Tunnel {
    type Body = <Forward as Handler>::Body;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, peer: Arc<Peer>) -> Passed {
        self.forward.pass(&self.origin, request, peer).await
    }
}

fn address_to_server(head: &mut Parts, origin: &Origin, target: PathAndQuery) {
    if !head.headers.contains_key(HOST)
        && let Ok(host) = HeaderValue::from_str(head.uri.authority().unwrap_or(&origin.authority).as_str())
    {
        head.headers.insert(HOST, host);
    }
    head.uri = Uri::from(target);
}
