//! Lets a client log in through the reverse proxy, by standing in for the authorization server too.
//!
//! The capture gets each request as the client would have sent it without the proxy, each response
//! as the server sent it, and an action for every difference.

mod browser;
mod documents;
mod edits;
mod requests;
mod state;
mod url_map;

use std::sync::{Arc, Mutex, MutexGuard};

use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;
use url::{Position, Url};

use super::added_header::AddedHeader;
use super::discovery::{self, Role};
use super::fast_path::FastPathHandler;
use super::relay::{Answer, Relay, rewrite_headers};
use super::reverse::{RequestTarget, Reverse};
use super::server::{Handler, Peer};
use super::ssrf_guard::PrivateAddresses;
use crate::capture::record;
use crate::capture::recorder::ExchangeTap;
use crate::sync::lock;
use crate::syntax::text::quote;
use state::State;
use url_map::{Target, UrlMap};

const USE_FORWARD: &str = "use `mcplint proxy --forward`, which rewrites nothing";

pub struct OAuthRelay {
    reverse: Arc<Reverse>,
    /// For the URLs that the upstream chose.
    guarded: Relay,
    state: Mutex<State>,
}

/// One request to a URL of the relay's own.
struct RelayCall<'a> {
    head: Parts,
    urls: UrlMap<'a>,
    peer: Arc<Peer>,
}

impl Handler for OAuthRelay {
    type Body = <Reverse as Handler>::Body;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, peer: Arc<Peer>) -> Answer {
        let (head, body) = request.into_parts();
        let requested = RequestTarget::of(&head, &peer);
        if let Some((own, urls)) = Target::of(requested.target.as_str()).zip(self.urls(&requested)) {
            return Box::pin(self.serve(own, RelayCall { head, urls, peer }, body)).await;
        }
        let document = (head.method == Method::GET).then(|| Role::of_well_known(requested.target.path())).flatten();
        let mut answer = Arc::clone(&self.reverse).handle(Request::from_parts(head, body), peer).await;
        if let Some((role, urls)) = document.zip(self.urls(&requested)) {
            self.warn_of_redirect(&answer, &urls);
            Box::pin(self.rewrite_metadata(role, &mut answer, &urls)).await;
        } else {
            let status = answer.status();
            rewrite_headers(&mut answer, |headers, exchange| {
                self.rewrite_challenge(status, headers, &requested, exchange)
            });
        }
        answer
    }

    fn fast_path(&self) -> Option<&dyn FastPathHandler> {
        self.reverse.fast_path().and(Some(self))
    }
}

impl FastPathHandler for OAuthRelay {
    fn reverse(&self) -> &Reverse {
        &self.reverse
    }

    fn only_relays(&self, target: &PathAndQuery) -> bool {
        Target::of(target.as_str()).is_none() && Role::of_well_known(target.path()).is_none()
    }

    fn rewrite(&self, status: StatusCode, headers: &mut HeaderMap, requested: &RequestTarget, exchange: &ExchangeTap) {
        self.reverse.rewrite(status, headers, requested, exchange);
        self.rewrite_challenge(status, headers, requested, Some(exchange));
    }
}

impl OAuthRelay {
    pub fn new(reverse: Reverse, private_addresses: PrivateAddresses) -> OAuthRelay {
        let Relay { client, recorder, notices, .. } = &reverse.relay;
        let state = State::load(reverse.upstream.endpoint(), client.seen_in_public());
        let guarded = Relay {
            client: client.guarded(private_addresses),
            recorder: recorder.clone(),
            notices: notices.clone(),
            injector: None,
        };
        OAuthRelay { reverse: Arc::new(reverse), guarded, state: Mutex::new(state) }
    }

    async fn serve(&self, target: Target, call: RelayCall<'_>, body: Incoming) -> Answer {
        if let Some((status, reason)) = self.reverse.rejection(&call.head, &call.peer) {
            return self.refuse(&call, status, reason);
        }
        let url = match target {
            Target::Callback(key) => return self.call_back(&key, &call),
            Target::Mapped(url) => url,
            Target::Invalid => {
                let reason = "refused a request under /.mcplint/ that stands for no URL; make the client log in again";
                return self.refuse(&call, StatusCode::NOT_FOUND, reason.to_owned());
            }
        };
        let role = self.state().endpoints.role_in_any_encoding(&url);
        match role {
            Some(Role::Authorization) => self.authorize(&url, &call),
            Some(role) => self.pass_on(role, &url, call, body).await,
            None => {
                let reason = format!(
                    "refused to relay to {}, which the server's metadata has not named; \
                     if the client remembers it from before, make it log in again",
                    quote(&url[Position::BeforeHost..Position::AfterPath])
                );
                self.refuse(&call, StatusCode::FORBIDDEN, reason)
            }
        }
    }

    fn urls(&self, RequestTarget { scheme, host, .. }: &RequestTarget) -> Option<UrlMap<'_>> {
        Some(UrlMap { proxy: format!("{scheme}://{}", host.as_ref()?), upstream: &self.reverse.upstream.origin })
    }

    /// Records a request as one for `url`.
    fn begin(&self, call: &RelayCall, url: String, added: &[AddedHeader]) -> ExchangeTap {
        let request = Relay::describe(&call.head, url, added, &call.peer);
        self.guarded.recorder.begin(record::Request { relayed: true, ..request })
    }

    fn refuse(&self, call: &RelayCall, status: StatusCode, reason: String) -> Answer {
        self.guarded.refuse(self.begin(call, call.requested(), &[]), status, reason)
    }

    fn warn_of_redirect(&self, answer: &Answer, urls: &UrlMap) {
        let Ok(proxy) = Url::parse(&urls.proxy) else { return };
        if discovery::redirect_target(answer, &proxy).is_some_and(|target| target.origin() != proxy.origin()) {
            self.say(format!("a step of the login redirects to another origin, past the proxy; {USE_FORWARD}"));
        }
    }

    fn real_resource(&self, shown: &str, urls: &UrlMap) -> Option<String> {
        self.state().resources.get(shown).cloned().or_else(|| urls.real_resource(shown))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn save(&self) {
        if let Err(error) = self.state().save() {
            self.say(format!(
                "cannot save the login's endpoints ({error}), so clients will have to log in again after a restart; \
                 set MCPLINT_HOME to a folder that mcplint may write in"
            ));
        }
    }

    fn say(&self, notice: String) {
        self.guarded.notices.say(notice);
    }
}

impl RelayCall<'_> {
    /// Without the query.
    fn requested(&self) -> String {
        format!("{}{}", self.urls.proxy, self.head.uri.path())
    }
}
