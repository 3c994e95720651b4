//! The reverse proxy: stands in for one server.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, LOCATION};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use url::Url;

use super::added_header::AddedHeader;
use super::body::ResponseBody;
use super::endpoint::EndpointRewriter;
use super::fast_path::FastPathHandler;
use super::guard::HostGuard;
use super::header_policy::HeaderPolicy;
use super::headers::{is_plain_event_stream, text_of};
use super::relay::{self, Answer, Relay};
use super::server::{Handler, Peer};
use super::upstream::Upstream;
use crate::capture::recorder::ExchangeTap;
use crate::protocol::names::header::SESSION_ID;
use crate::syntax::text::quote;

pub struct Reverse {
    pub upstream: Upstream,
    pub added: Vec<AddedHeader>,
    pub guard: HostGuard,
    pub relay: Relay,
}

/// How the client addressed the proxy.
pub struct RequestTarget {
    pub scheme: &'static str,
    pub host: Option<String>,
    pub target: PathAndQuery,
}

/// Where a [`RequestTarget`] leads on the server.
pub struct Route {
    pub requested: RequestTarget,
    /// What the server is asked for, if that is not what the client asked for.
    moved: Option<PathAndQuery>,
    pub url: String,
}

impl Handler for Reverse {
    type Body = Either<ResponseBody, Full<Bytes>>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, peer: Arc<Peer>) -> Answer {
        let (mut head, body) = request.into_parts();
        let route = self.route(RequestTarget::of(&head, &peer));
        let is_announcer = may_announce_endpoint(head.method.as_str(), head.headers.contains_key(SESSION_ID));
        let exchange = self.relay.begin(&head, route.url.clone(), &self.added, &peer);
        if let Some((status, reason)) = self.rejection(&head, &peer) {
            return self.relay.refuse(exchange, status, reason);
        }
        self.header_policy().apply_to_map(&mut head.headers, Some(&exchange));
        self.note_route(&route, &exchange);
        head.uri = Uri::from(route.target().clone());
        let request = Request::from_parts(head, body);
        let mut answer = self.relay.forward(&self.upstream.origin, request, exchange, peer).await;
        relay::rewrite_headers(&mut answer, |headers, exchange| {
            self.rewrite_location(headers, &route.requested, exchange)
        });
        if is_announcer {
            self.watch_for_endpoint(&mut answer, &route.requested);
        }
        answer
    }

    fn fast_path(&self) -> Option<&dyn FastPathHandler> {
        (self.relay.injector.is_none() && !self.relay.client.is_always_http2()).then_some(self)
    }
}

impl FastPathHandler for Reverse {
    fn reverse(&self) -> &Reverse {
        self
    }

    fn only_relays(&self, _: &PathAndQuery) -> bool {
        true
    }

    fn rewrite(&self, _: StatusCode, headers: &mut HeaderMap, requested: &RequestTarget, exchange: &ExchangeTap) {
        self.rewrite_location(headers, requested, Some(exchange));
    }
}

impl Reverse {
    pub(super) fn rejection(&self, head: &Parts, peer: &Peer) -> Option<(StatusCode, String)> {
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

    pub(super) fn route(&self, requested: RequestTarget) -> Route {
        let (origin, target) = (&self.upstream.origin, self.upstream.target_for(requested.target.as_str()));
        let url = format!("{origin}{}", if target.starts_with('/') { &*target } else { "" });
        let moved = if let Cow::Owned(target) = target { target.parse().ok() } else { None };
        Route { requested, moved, url }
    }

    /// Records how a request is readdressed.
    pub(super) fn note_route(&self, Route { requested, moved, .. }: &Route, exchange: &ExchangeTap) {
        exchange.rewrite("Host", requested.host.clone(), Some(self.upstream.origin.authority.as_str().to_owned()));
        if let Some(moved) = moved {
            // Without the queries, which may hold secrets.
            exchange.rewrite("path", Some(requested.target.path().to_owned()), Some(moved.path().to_owned()));
        }
    }

    pub(super) fn header_policy(&self) -> HeaderPolicy<'_> {
        HeaderPolicy { host: Some(self.upstream.origin.authority.as_str()), added: &self.added }
    }

    fn rewrite_location(&self, headers: &mut HeaderMap, requested: &RequestTarget, exchange: Option<&ExchangeTap>) {
        if let Some(before) = headers.get(LOCATION).map(|location| text_of(location.as_bytes()))
            && let Some(after) = requested.url().and_then(|url| self.upstream.proxy_url_for(&before, &url))
            && let Ok(location) = HeaderValue::from_bytes(after.as_bytes())
        {
            headers.insert(LOCATION, location);
            exchange.inspect(|exchange| exchange.rewrite("Location", Some(before), Some(after)));
        }
    }

    fn watch_for_endpoint(self: Arc<Self>, answer: &mut Answer, requested: &RequestTarget) {
        let is_readable_stream = is_plain_event_stream(answer.headers());
        if is_readable_stream && let (Some(url), Either::Left(body)) = (requested.url(), answer.body_mut()) {
            body.rewrite_endpoint(EndpointRewriter::new(move |announced| self.upstream.proxy_url_for(announced, &url)));
            answer.headers_mut().remove(CONTENT_LENGTH);
        }
    }
}

/// Whether the response may be an HTTP+SSE stream.
pub(super) fn may_announce_endpoint(method: &str, is_in_session: bool) -> bool {
    method == "GET" && !is_in_session
}

impl Route {
    /// What the server is asked for.
    pub fn target(&self) -> &PathAndQuery {
        self.moved.as_ref().unwrap_or(&self.requested.target)
    }
}

impl RequestTarget {
    pub fn of(head: &Parts, peer: &Peer) -> RequestTarget {
        let in_header = || head.headers.get(HOST).map(|host| text_of(host.as_bytes()));
        RequestTarget {
            scheme: peer.scheme,
            host: head.uri.authority().map(|authority| authority.as_str().to_owned()).or_else(in_header),
            target: head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")),
        }
    }

    fn url(&self) -> Option<Url> {
        Url::parse(&format!("{}://{}{}", self.scheme, self.host.as_ref()?, self.target)).ok()
    }
}
