//! Lets a client log in through the reverse proxy, by standing in for the authorization server too.
//!
//! The capture gets each request as the client would have sent it without the proxy, each response
//! as the server sent it, and an action for every difference.

mod browser;
mod documents;
mod edits;
mod memory;
mod requests;
mod stand_in;

use std::sync::{Arc, Mutex, MutexGuard};

use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;
use url::{Position, Url};

use super::added_header::AddedHeader;
use super::discovery::{self, Role};
use super::lane::Shortcut;
use super::reach::PrivateAddresses;
use super::relay::{Answer, Relay, revise_headers};
use super::reverse::{Dialled, Reverse};
use super::server::{Handler, Peer};
use crate::capture::record;
use crate::capture::recorder::ExchangeTap;
use crate::sync::lock;
use crate::syntax::text::quote;
use memory::Memory;
use stand_in::{StandIns, Target};

const USE_FORWARD: &str = "use `mcplint proxy --forward`, which rewrites nothing";

pub struct OAuthRelay {
    reverse: Arc<Reverse>,
    /// For the URLs that the upstream chose.
    fenced: Relay,
    memory: Mutex<Memory>,
}

/// One request to a URL of the relay's own.
struct Visit<'a> {
    head: Parts,
    stand_ins: StandIns<'a>,
    peer: Arc<Peer>,
}

impl Handler for OAuthRelay {
    type Body = <Reverse as Handler>::Body;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, peer: Arc<Peer>) -> Answer {
        let (head, body) = request.into_parts();
        let dialled = Dialled::of(&head, &peer);
        if let Some((own, stand_ins)) = Target::of(dialled.target.as_str()).zip(self.stand_ins(&dialled)) {
            return Box::pin(self.serve(own, Visit { head, stand_ins, peer }, body)).await;
        }
        let document = (head.method == Method::GET).then(|| Role::of_well_known(dialled.target.path())).flatten();
        let mut answer = Arc::clone(&self.reverse).handle(Request::from_parts(head, body), peer).await;
        if let Some((role, stand_ins)) = document.zip(self.stand_ins(&dialled)) {
            self.explain_departure(&answer, &stand_ins);
            Box::pin(self.rewrite_metadata(role, &mut answer, &stand_ins)).await;
        } else {
            let status = answer.status();
            revise_headers(&mut answer, |headers, exchange| {
                self.rewrite_challenge(status, headers, &dialled, exchange)
            });
        }
        answer
    }

    fn shortcut(&self) -> Option<&dyn Shortcut> {
        self.reverse.shortcut().and(Some(self))
    }
}

impl Shortcut for OAuthRelay {
    fn reverse(&self) -> &Reverse {
        &self.reverse
    }

    fn only_relays(&self, target: &PathAndQuery) -> bool {
        Target::of(target.as_str()).is_none() && Role::of_well_known(target.path()).is_none()
    }

    fn revise(&self, status: StatusCode, headers: &mut HeaderMap, dialled: &Dialled, exchange: &ExchangeTap) {
        self.reverse.revise(status, headers, dialled, exchange);
        self.rewrite_challenge(status, headers, dialled, Some(exchange));
    }
}

impl OAuthRelay {
    pub fn new(reverse: Reverse, private_addresses: PrivateAddresses) -> OAuthRelay {
        let Relay { client, recorder, notices, .. } = &reverse.relay;
        let memory = Memory::load(reverse.upstream.endpoint(), client.seen_in_public());
        let fenced = Relay {
            client: client.fenced(private_addresses),
            recorder: recorder.clone(),
            notices: notices.clone(),
            injector: None,
        };
        OAuthRelay { reverse: Arc::new(reverse), fenced, memory: Mutex::new(memory) }
    }

    async fn serve(&self, target: Target, visit: Visit<'_>, body: Incoming) -> Answer {
        if let Some((status, reason)) = self.reverse.objection(&visit.head, &visit.peer) {
            return self.refuse(&visit, status, reason);
        }
        let url = match target {
            Target::Callback(key) => return self.call_back(&key, &visit),
            Target::StandIn(url) => url,
            Target::Invalid => {
                let reason = "refused a request under /.mcplint/ that stands for no URL; make the client log in afresh";
                return self.refuse(&visit, StatusCode::NOT_FOUND, reason.to_owned());
            }
        };
        let role = self.memory().endpoints.role_in_any_spelling(&url);
        match role {
            Some(Role::Authorization) => self.authorize(&url, &visit),
            Some(role) => self.pass_on(role, &url, visit, body).await,
            None => {
                let reason = format!(
                    "refused to relay to {}, which the server's metadata has not named; \
                     if the client remembers it from before, make it log in afresh",
                    quote(&url[Position::BeforeHost..Position::AfterPath])
                );
                self.refuse(&visit, StatusCode::FORBIDDEN, reason)
            }
        }
    }

    fn stand_ins(&self, Dialled { scheme, host, .. }: &Dialled) -> Option<StandIns<'_>> {
        Some(StandIns { proxy: format!("{scheme}://{}", host.as_ref()?), upstream: &self.reverse.upstream.origin })
    }

    /// Records a request as one for `url`.
    fn begin(&self, visit: &Visit, url: String, added: &[AddedHeader]) -> ExchangeTap {
        let request = Relay::describe(&visit.head, url, added, &visit.peer);
        self.fenced.recorder.begin(record::Request { relayed: true, ..request })
    }

    fn refuse(&self, visit: &Visit, status: StatusCode, reason: String) -> Answer {
        self.fenced.refuse(self.begin(visit, visit.dialled(), &[]), status, reason)
    }

    fn explain_departure(&self, answer: &Answer, stand_ins: &StandIns) {
        let Ok(proxy) = Url::parse(&stand_ins.proxy) else { return };
        if discovery::redirect_target(answer, &proxy).is_some_and(|target| target.origin() != proxy.origin()) {
            self.say(format!("a step of the login redirects to another origin, past the proxy; {USE_FORWARD}"));
        }
    }

    fn real_resource(&self, shown: &str, stand_ins: &StandIns) -> Option<String> {
        self.memory().resources.get(shown).cloned().or_else(|| stand_ins.real_resource(shown))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    fn remember(&self) {
        if let Err(error) = self.memory().save() {
            self.say(format!(
                "cannot save the login's endpoints ({error}), so clients will have to log in afresh after a restart; \
                 set MCPLINT_HOME to a folder that mcplint may write in"
            ));
        }
    }

    fn say(&self, notice: String) {
        self.fenced.notices.say(notice);
    }
}

impl Visit<'_> {
    /// Without the query.
    fn dialled(&self) -> String {
        format!("{}{}", self.stand_ins.proxy, self.head.uri.path())
    }
}
