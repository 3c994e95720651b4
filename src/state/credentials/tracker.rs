//! Remembers each exchange of a login, and judges none.

use std::rc::Rc;

use url::Url;

use super::{
    AcceptedToken, Attempt, Client, Code, Credentials, Grant, Issuer, LatestChallenge, RefusalStreak, Resource, UNSEEN,
};
use super::{DPOP, EndpointCall, INSUFFICIENT_SCOPE, LoginRole, Step, scopes};
use crate::capture::redact::is_placeholder;
use crate::protocol::Revision;
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::address;
use crate::state::{Context, Exchange, Id, Locate, Message, cors};
use crate::syntax::challenge::Challenges;

impl Credentials {
    /// Returns true if this is the first request to its server, which then takes the place of [`UNSEEN`].
    pub fn note_request(&mut self, exchange: &Exchange, cx: &Context) -> bool {
        let is_new = !self.resources.contains(&cx.endpoint.number);
        if is_new {
            let resource = self.resources.remove(&UNSEEN).unwrap_or_default();
            self.resources.insert(cx.endpoint.number, Resource { url: cx.endpoint.url.clone(), ..resource });
        }
        let stated = exchange.posted.first().map_or(exchange.revisions, |message| message.location.revisions).single();
        let resource = self.resource(cx.endpoint.number);
        if stated.is_some() && stated != resource.agreed {
            (resource.offered, resource.agreed) = (stated, None);
        }
        is_new
    }

    pub fn note_answer(&mut self, response: &Message, request: &Message, exchange: &Exchange, cx: &Context) {
        let Some(result) = response.result() else { return };
        let resource = self.resource(cx.endpoint.number);
        let agreed = match request.method() {
            "initialize" => result.get_str("protocolVersion").and_then(Revision::parse),
            _ => response.location.revisions.single(),
        };
        resource.agreed = agreed.or(resource.agreed);
        if !resource.refusals.is_empty() {
            resource.refusals.remove(&exchange.call_key(cx));
        }
        let uses_oauth = resource.challenge.is_some() || resource.metadata.is_some();
        let Some((_, token)) = exchange.token().filter(|_| uses_oauth) else { return };
        let caller = if exchange.is_initialize() { cx.session.number } else { exchange.caller(cx) };
        if resource.accepted.get(&caller).is_none_or(|accepted| accepted.token != token) {
            let connection = exchange.request.1.connection.clone();
            resource
                .accepted
                .insert(caller, AcceptedToken { token: token.to_owned(), since: response.location, connection });
        }
    }

    /// Notes the end of an MCP exchange.
    pub fn note_end(&mut self, exchange: &Exchange, cx: &Context) {
        let resource = self.resource(cx.endpoint.number);
        if exchange.succeeded() && resource.awaits_token && exchange.credential().is_some() {
            resource.awaits_token = false;
            exchange.login_step.set(Some(LoginRole::TokenAccepted));
        }
        if matches!(exchange.status(), Some(401 | 403)) {
            resource.note_challenge(exchange, cx);
            self.resources.renew(&cx.endpoint.number);
        }
        self.note_proof(exchange);
    }

    /// Comes before a step is judged, so that the server `key` is known by then.
    pub fn begin_step(&mut self, key: u64, exchange: &Exchange) {
        self.resource(key).is_relayed |= exchange.request.1.relayed;
    }

    pub fn note_step(&mut self, key: u64, step: Step, exchange: &Exchange, url: &Url) {
        let resource = self.resources.get_or_insert_with(key, Resource::default);
        let role = match step {
            Step::ResourceMetadata => {
                let is_found = exchange.is_found();
                self.lookups.insert(Id::from(&*address(url)), is_found);
                resource.was_looked_up = true;
                resource.has_metadata = resource.has_metadata.max(is_found);
                if is_found == Some(true) && exchange.is_body_known() {
                    resource.metadata = exchange.document();
                }
                LoginRole::ResourceMetadata
            }
            Step::ServerMetadata(identifier) => {
                self.lookups.insert(Id::from(&*address(url)), exchange.is_found());
                if let metadata @ Some(_) = exchange.document().filter(|_| exchange.succeeded()) {
                    self.issuers.insert(identifier.clone(), Rc::new(Issuer { address: identifier, metadata }));
                }
                LoginRole::ServerMetadata
            }
            Step::ClientDocument => {
                if exchange.is_found() == Some(true) && exchange.is_body_known() {
                    let client = |registered| Client { declared: Rc::clone(&registered), registered };
                    self.documents.insert(Id::from(url.as_str()), exchange.document().map(client));
                }
                LoginRole::ClientMetadata
            }
            Step::Registration(call) => {
                if let Some((id, registered)) = call.answered("client_id").map(Id::from).zip(call.response) {
                    let client = Client { declared: call.request, registered };
                    self.clients.insert((Id::from(&*call.issuer.address), id), client);
                }
                LoginRole::Registration
            }
            Step::Authorization(EndpointCall { request, issuer, .. }) => {
                resource.challenge.iter_mut().for_each(|challenge| challenge.is_open = false);
                resource.asked = Some(Rc::clone(&request));
                let attempt = Attempt { request, issuer, resource: key, callback: Default::default() };
                self.attempts.insert(exchange.number, Rc::new(attempt));
                LoginRole::Authorization
            }
            Step::Callback(attempt, response) => {
                if let Some(code) = response.get("code").filter(|code| !is_placeholder(code)) {
                    self.codes.insert(Id::from(code), Code { attempt: Some(Rc::clone(&attempt)), redeemed: None });
                }
                attempt.callback.get_or_init(|| response);
                exchange.login_step.get().unwrap_or(LoginRole::Callback)
            }
            Step::Token(call) => {
                resource.awaits_token |= call.issued().is_some();
                self.note_proof(exchange);
                self.note_grant(&call);
                if call.grant_type() == "refresh_token" { LoginRole::Refresh } else { LoginRole::Token }
            }
            Step::IdentityExchange(call) => {
                if let Some(grant) = call.answered("access_token") {
                    self.identity_grants.insert(grant.to_owned(), ());
                }
                LoginRole::IdentityGrant
            }
        };
        exchange.login_step.set(Some(role));
    }

    fn resource(&mut self, key: u64) -> &mut Resource {
        self.resources.get_or_insert_with(key, Resource::default)
    }

    fn note_proof(&mut self, exchange: &Exchange) {
        let Some(proof) = exchange.request_head().get(DPOP) else { return };
        self.proofs.insert(Id::from(&*proof), ());
        let refusal = exchange.response_head().filter(|_| !exchange.succeeded());
        let Some((head, url)) = refusal.zip(exchange.url.as_ref()) else { return };
        let in_body = exchange.document().is_some_and(|body| body.get("error") == Some("use_dpop_nonce"));
        if in_body || head.get(WWW_AUTHENTICATE).is_some_and(|challenge| challenge.contains("use_dpop_nonce")) {
            self.nonce_demands.insert(Id::from(&*address(url)), head.location());
        }
    }

    fn note_grant(&mut self, call: &EndpointCall) {
        if let Some(first) = self.code(&call.request).and_then(|code| code.redeemed.as_ref()) {
            first.replayed.set(Some(call.request.location));
        }
        let Some(response) = call.issued() else { return };
        let old = call.request.get("refresh_token");
        let earlier = old.and_then(|token| self.refresh_tokens.get(token));
        let scope = match old {
            Some(_) => earlier.and_then(|earlier| earlier.scope.clone()),
            None => response.get("scope").or(call.requested_scope(self)).map(str::to_owned),
        };
        let renewed = response.get("refresh_token").filter(|renewed| Some(*renewed) != old);
        if let Some(earlier) = earlier.filter(|_| renewed.is_some()) {
            earlier.rotated.set(Some(response.location));
        }
        let grant = Rc::new(Grant {
            request: Rc::clone(&call.request),
            response: Rc::clone(response),
            issuer: Rc::clone(&call.issuer),
            client_id: call.client_id().map(str::to_owned),
            scope,
            rotated: Default::default(),
            replayed: Default::default(),
        });
        // What another tool put in a secret's place stands for many different ones.
        let real = |secret: &&str| !is_placeholder(secret);
        if let Some(token) = response.get("access_token").filter(real) {
            self.access_tokens.insert(token.to_owned(), Rc::clone(&grant));
        }
        if let Some(token) = renewed.filter(real) {
            self.refresh_tokens.insert(token.to_owned(), Rc::clone(&grant));
        }
        if let Some(code) = call.request.get("code").filter(real) {
            self.codes.get_or_insert_with(Id::from(code), Code::default).redeemed = Some(grant);
        }
    }
}

impl Resource {
    fn note_challenge(&mut self, exchange: &Exchange, cx: &Context) {
        let Some(head) = exchange.response_head() else { return };
        let header = head.get(WWW_AUTHENTICATE).unwrap_or_default();
        let challenges = Challenges::parse(&header);
        let get = |name| exchange.own_challenge(&challenges)?.get(name);
        let is_step_up = get("error") == Some(INSUFFICIENT_SCOPE);
        if exchange.status() != Some(401) && !is_step_up {
            return;
        }
        exchange.login_step.set(Some(if is_step_up { LoginRole::ScopeChallenge } else { LoginRole::Challenge }));
        // A web page that cannot read the challenge is not bound by what it says.
        let is_hidden = cors::hides(exchange, WWW_AUTHENTICATE);
        let get = |name| get(name).filter(|_| !is_hidden);
        let (place, scope) = (head.at(WWW_AUTHENTICATE).evidence(), get("scope").map(str::to_owned));
        if exchange.request_head().lacks(AUTHORIZATION) {
            self.protected.insert(exchange.operation(), ());
        }
        if !is_step_up {
            self.accepted.remove(&exchange.caller(cx));
        }
        for name in scopes(scope.as_deref()) {
            self.challenged_scopes.insert(Id::from(name), ());
        }
        let metadata_url = get("resource_metadata").and_then(|url| url.parse().ok());
        if metadata_url.is_some() {
            self.has_metadata = Some(true);
        }
        self.challenge = Some(LatestChallenge {
            place: place.clone(),
            is_step_up,
            scope: scope.clone(),
            metadata_url,
            is_open: true,
        });
        if get("error") == Some("use_dpop_nonce") {
            return;
        }

        let (call, credential) = (exchange.call_key(cx), exchange.credential_digest());
        let earlier = self.refusals.get(&call).filter(|old| old.is_step_up == is_step_up && old.scope == scope);
        let (repeats, credentials) = earlier.map_or((1, 1), |old| match old.credential == credential {
            true => {
                (old.repeats.saturating_add(old.place.location.precedes(&exchange.request.0).into()), old.credentials)
            }
            false => (1, old.credentials.saturating_add(1)),
        });
        self.refusals.insert(call, RefusalStreak { place, is_step_up, scope, credential, repeats, credentials });
    }
}
