//! The reverse proxy: stands in for one server.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use url::Url;

use super::added_header::AddedHeader;
use super::body::ResponseBody;
use super::endpoint::EndpointRewriter;
use super::guard::HostGuard;
use super::headers::text_of;
use super::relay::{self, Answer, Relay};
use super::server::{Handler, Peer};
use super::upstream::Upstream;
use crate::capture::recorder::{ExchangeTap, is_event_stream};
use crate::protocol::names::header::SESSION_ID;
use crate::syntax::text::quote;

pub struct Reverse {
    pub upstream: Upstream,
    pub added: Vec<AddedHeader>,
    pub guard: HostGuard,
    pub relay: Relay,
}

/// How the client addressed the proxy.
struct Dialled {
    scheme: &'static str,
    host: Option<String>,
    target: PathAndQuery,
    /// The response may be an HTTP+SSE stream.
    may_announce_endpoint: bool,
}

impl Handler for Reverse {
    type Body = Either<ResponseBody, Full<Bytes>>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, peer: Arc<Peer>) -> Answer {
        let (mut head, body) = request.into_parts();
        let dialled = Dialled::of(&head, &peer);
        let target = self.upstream.target_for(dialled.target.as_str());
        let origin = &self.upstream.origin;
        let path = if target.starts_with('/') { &*target } else { "" };
        let url = [origin.scheme.as_str(), "://", origin.authority.as_str(), path].concat();
        let exchange = self.relay.begin(&head, url, &self.added, &peer);
        if let Some((status, reason)) = self.objection(&head, &peer) {
            return self.relay.refuse(exchange, status, reason);
        }
        self.readdress(&mut head, &dialled, target, &exchange);
        let mut answer = self.relay.forward(origin, Request::from_parts(head, body), exchange, peer).await;
        self.rewrite_location(&mut answer, &dialled);
        self.watch_for_endpoint(&mut answer, &dialled);
        answer
    }
}

impl Reverse {
    pub(super) fn objection(&self, head: &Parts, peer: &Peer) -> Option<(StatusCode, String)> {
        if head.method == Method::CONNECT {
            let reason = "refused a CONNECT request; give the client this proxy's URL as its server's, not as a proxy, \
                          or start mcplint with --forward";
            return Some((StatusCode::METHOD_NOT_ALLOWED, reason.to_owned()));
        }
        let in_uri = head.uri.authority().map(|authority| authority.as_str().as_bytes());
        let mut hosts = head.headers.get_all(HOST).iter().map(HeaderValue::as_bytes).chain(in_uri);
        let foreign = quote(&text_of(hosts.find(|host| !self.guard.admits(host, peer.local.ip()))?));
        let reason = format!(
            "refused a request for the host {foreign}, which may be DNS rebinding; \
             if the name is yours, permit it with --allow-host"
        );
        Some((StatusCode::FORBIDDEN, reason))
    }

    fn readdress(&self, head: &mut Parts, dialled: &Dialled, target: Cow<str>, exchange: &ExchangeTap) {
        relay::strip_hop_by_hop(&mut head.headers, exchange);
        let authority = self.upstream.origin.authority.as_str();
        if let Ok(host) = HeaderValue::from_str(authority) {
            head.headers.insert(HOST, host);
            exchange.rewrite("Host", dialled.host.clone(), Some(authority.to_owned()));
        }
        head.uri = Uri::from(dialled.target.clone());
        if let Cow::Owned(target) = target
            && let Ok(uri) = target.parse::<Uri>()
        {
            // Without the queries, which may hold secrets.
            exchange.rewrite("path", Some(head.uri.path().to_owned()), Some(uri.path().to_owned()));
            head.uri = uri;
        }
        set_headers(&mut head.headers, &self.added);
    }

    fn rewrite_location(&self, answer: &mut Answer, dialled: &Dialled) -> Option<()> {
        let before = text_of(answer.headers().get(LOCATION)?.as_bytes());
        let after = self.upstream.lead_back(&before, &dialled.url()?)?;
        answer.headers_mut().insert(LOCATION, HeaderValue::from_bytes(after.as_bytes()).ok()?);
        let Either::Left(body) = answer.body() else { return None };
        body.exchange()?.rewrite("Location", Some(before), Some(after));
        Some(())
    }

    fn watch_for_endpoint(self: Arc<Self>, answer: &mut Answer, dialled: &Dialled) {
        let headers = answer.headers();
        let is_readable_stream = dialled.may_announce_endpoint
            && headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).is_some_and(is_event_stream)
            && headers.get(CONTENT_ENCODING).is_none_or(|coding| coding == "identity");
        if is_readable_stream && let (Some(url), Either::Left(body)) = (dialled.url(), answer.body_mut()) {
            body.rewrite_endpoint(EndpointRewriter::new(move |announced| self.upstream.lead_back(announced, &url)));
            answer.headers_mut().remove(CONTENT_LENGTH);
        }
    }
}

/// Each takes the place of the client's headers of that name.
pub(super) fn set_headers(headers: &mut HeaderMap, added: &[AddedHeader]) {
    for (index, header) in added.iter().enumerate() {
        if added.iter().take(index).any(|earlier| earlier.name == header.name) {
            headers.append(&header.name, header.value.clone());
        } else {
            headers.insert(&header.name, header.value.clone());
        }
    }
}

impl Dialled {
    fn of(head: &Parts, peer: &Peer) -> Dialled {
        let in_header = || head.headers.get(HOST).map(|host| text_of(host.as_bytes()));
        Dialled {
            scheme: peer.scheme,
            host: head.uri.authority().map(|authority| authority.as_str().to_owned()).or_else(in_header),
            target: head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")),
            may_announce_endpoint: head.method == Method::GET && !head.headers.contains_key(SESSION_ID),
        }
    }

    fn url(&self) -> Option<Url> {
        Url::parse(&format!("{}://{}{}", self.scheme, self.host.as_ref()?, self.target)).ok()
    }
}
