//! Remembers each exchange of a login, and judges none.

use std::rc::Rc;

use url::Url;

use super::{
    AcceptedToken, Attempt, Client, Code, Credentials, Issuer, LatestChallenge, RefusalStreak, Resource, UNSEEN,
};
use super::{DPOP, EndpointCall, INSUFFICIENT_SCOPE, LoginRole, Step, StoredToken, is_missing_value, scopes};
use crate::capture::redact::is_placeholder;
use crate::protocol::Revision;
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::{OPENID_METADATA, address, covers, resource_metadata_urls, server_metadata_urls};
use crate::state::{Context, Exchange, Id, Locate, Message, cors, timing};
use crate::syntax::challenge::Challenges;

impl Credentials {
    /// Returns true if this is the first request to its server, and that takes the place of [`UNSEEN`].
    pub fn note_request(&mut self, exchange: &Exchange, cx: &Context) -> bool {
        let is_new = !self.resources.contains(&cx.endpoint.number);
        let adopts = is_new && self.resources.get(&UNSEEN).is_none_or(|unseen| unseen.may_be(cx.endpoint.url.as_ref()));
        if is_new {
            let resource = adopts.then(|| self.resources.remove(&UNSEEN)).flatten().unwrap_or_default();
            self.resources.insert(cx.endpoint.number, Resource { url: cx.endpoint.url.clone(), ..resource });
        }
        let stated = exchange.posted.first().map_or(exchange.revisions, |message| message.location.revisions).single();
        let resource = self.resource(cx.endpoint.number);
        if stated.is_some() && stated != resource.agreed {
            (resource.offered, resource.agreed) = (stated, None);
        }
        adopts
    }

    pub fn note_answer(&mut self, response: &Message, request: &Message, exchange: &Exchange, cx: &Context) {
        let Some(result) = response.result() else { return };
        let resource = self.resources.get_or_insert_with(cx.endpoint.number, Resource::default);
        let agreed = match request.method() {
            "initialize" => result.get_str("protocolVersion").and_then(Revision::parse),
            _ => response.location.revisions.single(),
        };
        resource.agreed = agreed.or(resource.agreed);
        if !resource.refusals.is_empty() {
            resource.refusals.remove(&exchange.call_key(cx));
        }
        if resource.challenge.is_some() && !resource.took_key && !resource.uses_oauth() && !cx.is_probed {
            let facts = exchange.token().and_then(|(_, token)| cx.secrets.get(token));
            resource.took_key = exchange.has_key(cx) && facts.is_none_or(|facts| facts.claims.is_none());
        }
        let Some((scheme, token)) = exchange.token() else { return };
        let caller = if exchange.is_initialize() { cx.session.number } else { exchange.caller(cx) };
        if resource.accepted.get(&caller).is_some_and(|accepted| accepted.token == token && !accepted.may_be_dropped) {
            return;
        }
        let (since, connection, is_bound) =
            (response.location, exchange.request.1.connection.clone(), exchange.uses_dpop());
        resource.knows_dpop |= is_bound;
        resource
            .accepted
            .insert(caller, AcceptedToken { token: token.to_owned(), since, connection, may_be_dropped: false });
        let is_unknown =
            !self.access_tokens.contains(token) && !is_placeholder(token) && !is_missing_value(Some(token));
        if is_unknown && (is_bound || scheme.eq_ignore_ascii_case("Bearer")) {
            let stored = || StoredToken { resource: cx.endpoint.number, is_bound };
            self.stored_tokens.get_or_insert_with(token.to_owned(), stored);
        }
    }

    /// Notes the end of an MCP exchange.
    pub fn note_end(&mut self, exchange: &Exchange, cx: &Context) {
        let resource = self.resource(cx.endpoint.number);
        if exchange.succeeded() && resource.awaits_token && exchange.credential().is_some() {
            resource.awaits_token = false;
            exchange.login_step.set(Some(LoginRole::TokenAccepted));
        }
        if !resource.refusals.is_empty() && exchange.succeeded() && exchange.answer.is_none() {
            resource.refusals.remove(&exchange.call_key(cx));
        }
        if matches!(exchange.status(), Some(401 | 403)) {
            resource.note_challenge(exchange, cx);
            self.resources.renew(&cx.endpoint.number);
        }
        self.note_proof(exchange);
    }

    /// Comes before a step is judged, so that the server `key` is known by then.
    pub fn begin_step(&mut self, key: u64, exchange: &Exchange) {
        let resource = self.resource(key);
        resource.is_relayed |= exchange.request.1.relayed;
        resource.assumed = exchange.is_saved_document.then_some(exchange.revisions);
    }

    /// Notes a request to `url`, which may be where an authorization server revokes tokens.
    pub fn note_revocation(&mut self, url: &Url) {
        let mut endpoints = self.issuers.iter().filter_map(|(_, issuer)| issuer.endpoint("revocation_endpoint"));
        if url.path().ends_with("/revoke") || endpoints.any(|endpoint| address(&endpoint) == address(url)) {
            self.resources.values_mut().for_each(Resource::doubt_tokens);
        }
    }

    pub fn note_step(&mut self, key: u64, step: Step, exchange: &Exchange, url: &Url) {
        let resource = self.resources.get_or_insert_with(key, Resource::default);
        resource.has_login |= exchange.is_found() == Some(true);
        let role = match step {
            Step::ResourceMetadata => {
                let is_found = exchange.is_found();
                self.lookups.insert(Id::from(&*address(url)), is_found);
                resource.was_looked_up = true;
                resource.has_metadata = resource.has_metadata.max(is_found);
                if is_found == Some(true) && exchange.is_body_known() {
                    (resource.metadata, resource.metadata_source) = (exchange.document(), Some(url.clone()));
                }
                LoginRole::ResourceMetadata
            }
            Step::ServerMetadata(identifier) => {
                self.lookups.insert(Id::from(&*address(url)), exchange.is_found());
                // A client may read the OpenID document too, but goes by the OAuth one.
                let oauth_url =
                    identifier.parse().ok().and_then(|issuer| server_metadata_urls(&issuer).into_iter().next());
                let has_oauth = oauth_url.is_some_and(|first| self.lookup(&first) == Some(true));
                let is_extra = url.path().contains(OPENID_METADATA) && has_oauth && self.issuers.contains(&identifier);
                if let metadata @ Some(_) =
                    exchange.document().filter(|_| exchange.is_found() == Some(true) && !is_extra)
                {
                    self.issuers.insert(identifier.clone(), Rc::new(Issuer { address: identifier, metadata }));
                }
                LoginRole::ServerMetadata
            }
            Step::ClientDocument => {
                if exchange.is_found() == Some(true) && exchange.is_body_known() {
                    let client = |registered| Client { declared: Rc::clone(&registered), registered };
                    let (id, new) = (Id::from(url.as_str()), exchange.document());
                    let old = self.documents.insert(id.clone(), new.clone().map(client));
                    if old.is_some_and(|old| {
                        old.as_ref().map(|old| &old.declared.values) != new.as_ref().map(|new| &new.values)
                    }) {
                        self.revised.insert(id, ());
                    }
                }
                LoginRole::ClientMetadata
            }
            Step::Registration(call) => {
                self.note_registration(key, &call);
                LoginRole::Registration
            }
            Step::Authorization(EndpointCall { request, issuer, .. }) => {
                resource.challenge.iter_mut().for_each(|challenge| challenge.is_open = false);
                resource.asked = Some(Rc::clone(&request));
                resource.doubt_tokens();
                let client = request.get("client_id").and_then(|id| self.client(&issuer, id));
                let registered = client.map(|client| client.registered.list("redirect_uris")).unwrap_or_default();
                let uri = request.get("redirect_uri").or(registered.first().copied().filter(|_| registered.len() == 1));
                let redirect = uri.and_then(|uri| uri.parse().ok()).map(|uri| address(&uri));
                let attempt = Attempt { request, issuer, resource: key, redirect, callback: Default::default() };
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
                if call.refresh_token().is_some() && (call.answered("error").is_some() || exchange.is_bad_request()) {
                    resource.doubt_tokens();
                }
                self.note_proof(exchange);
                self.note_token_request(key, &call);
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
        let Some((head, url)) = exchange.response_head().zip(exchange.url.as_ref()) else { return };
        let in_body = || exchange.document().is_some_and(|body| body.get("error") == Some("use_dpop_nonce"));
        let in_head = head.get(WWW_AUTHENTICATE).is_some_and(|challenge| challenge.contains("use_dpop_nonce"));
        let url = Id::from(&*address(url));
        if !exchange.succeeded() && (in_head || in_body()) {
            self.nonce_demands.insert(url, head.location());
        } else {
            self.nonce_demands.remove(&url);
        }
    }
}

impl Resource {
    /// Returns false if the metadata that was read for this unseen server is plainly not that of `endpoint`.
    fn may_be(&self, endpoint: Option<&Url>) -> bool {
        let described = self.metadata.as_ref().and_then(|metadata| metadata.url("resource"));
        let (Some(endpoint), Some(name), Some(source)) = (endpoint, described, &self.metadata_source) else {
            return true;
        };
        covers(&name, endpoint) || resource_metadata_urls(endpoint).contains(&address(source))
    }

    fn doubt_tokens(&mut self) {
        self.accepted.values_mut().for_each(|accepted| accepted.may_be_dropped = true);
    }

    fn note_challenge(&mut self, exchange: &Exchange, cx: &Context) {
        let Some(head) = exchange.response_head() else { return };
        let header = head.get(WWW_AUTHENTICATE).unwrap_or_default();
        let challenges = Challenges::parse(&header);
        self.knows_dpop |= challenges.of_scheme(DPOP).is_some();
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
            self.protected.insert(exchange.operation(), exchange.input());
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
            true if exchange.request.0.at.saturating_sub(old.place.location.at) > timing::RETRY_LOOP => {
                (1, old.credentials)
            }
            true => {
                (old.repeats.saturating_add(old.place.location.precedes(&exchange.request.0).into()), old.credentials)
            }
            false => (1, old.credentials.saturating_add(1)),
        });
        self.refusals.insert(call, RefusalStreak { place, is_step_up, scope, credential, repeats, credentials });
    }
}
