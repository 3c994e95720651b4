//! Remembers the tokens and client credentials that were issued, in the recording or before it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::{Client, Code, Credentials, EndpointCall, Fields, Issuer};
use crate::capture::redact::is_placeholder;
use crate::state::{Id, WireLocation, timing};

/// A token request that succeeded.
pub struct Grant {
    pub request: Rc<Fields>,
    pub response: Rc<Fields>,
    pub issuer: Rc<Issuer>,
    /// All that the user consented to, as far as it is known, and what the client had asked for.
    pub scope: Option<String>,
    pub asked: Option<String>,
    /// Where its code was presented a second time.
    pub replayed: Cell<Option<WireLocation>>,
}

impl Grant {
    pub fn lifetime(&self) -> Option<Duration> {
        self.response.values.get("expires_in")?.as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }

    pub fn expired_before(&self, moment: &WireLocation, leeway: Duration) -> bool {
        let age = moment.at.saturating_sub(self.response.location.at);
        self.lifetime().is_some_and(|lifetime| age > lifetime.saturating_add(leeway))
    }

    /// Returns true if a client that allows for clock skew may take the token for expired.
    pub fn is_ending(&self, moment: &WireLocation) -> bool {
        let age = moment.at.saturating_sub(self.response.location.at);
        self.lifetime().is_some_and(|lifetime| age > lifetime.saturating_sub(timing::CLOCK_SKEW).max(lifetime / 2))
    }
}

/// A token that an MCP server accepted, and whose grant is not in the recording. It may be a fixed key.
pub struct StoredToken {
    /// The key of the first server that accepted it.
    pub resource: u64,
    /// It came under the DPoP scheme.
    pub is_bound: bool,
}

pub struct RefreshToken {
    /// The authorization server that issued or honoured it, or else the first that it was sent to.
    pub issuer: Rc<Issuer>,
    /// `None` if it was issued before the recording.
    pub grant: Option<Rc<Grant>>,
    /// The client that it was issued to, or first honoured for.
    pub client_id: Option<String>,
    /// Where it was first replaced, and by which token.
    pub replaced: Option<(WireLocation, String)>,
}

/// A client id that an authorization server has issued or honoured.
pub struct KnownClient {
    pub issuer: Rc<Issuer>,
    /// The key of the MCP server that it was for.
    pub resource: u64,
    /// The answer to its registration, or its first token request.
    pub seen: Rc<Fields>,
    pub is_registered: bool,
    pub secret: Option<String>,
    /// It has got a token with a secret or an assertion.
    pub authenticates: bool,
}

/// What another tool put in a secret's place stands for many different ones.
fn is_real(secret: &&str) -> bool {
    !is_placeholder(secret)
}

impl Credentials {
    pub(super) fn note_registration(&mut self, resource: u64, call: &EndpointCall) {
        let Some((id, response)) = call.answered("client_id").map(Id::from).zip(call.response.as_ref()) else { return };
        let key = (Id::from(&*call.issuer.address), id.clone());
        let client = Client { declared: Rc::clone(&call.request), registered: Rc::clone(response) };
        if self.clients.insert(key.clone(), client).is_some_and(|old| old.declared.values != call.request.values) {
            self.revised.insert(id, ());
        }
        let (issuer, seen) = (Rc::clone(&call.issuer), Rc::clone(response));
        let secret = response.get("client_secret").filter(is_real).map(str::to_owned);
        let known = KnownClient { issuer, resource, seen, is_registered: true, secret, authenticates: false };
        self.known_clients.insert(key, known);
    }

    pub(super) fn note_token_request(&mut self, resource: u64, call: &EndpointCall) {
        if let Some(first) = self.code(&call.request).and_then(|code| code.redeemed.as_ref()) {
            first.replayed.set(Some(call.request.location));
        }
        let earlier = self.note_refresh(call);
        let Some(response) = call.issued() else { return };
        self.note_client(resource, call);
        let (scope, asked) = match earlier {
            Some(earlier) => (earlier.scope.clone(), earlier.asked.clone()),
            // A refresh that names no scope is given all that the user consented to.
            None if call.refresh_token().is_some() => {
                (response.get("scope").filter(|_| !call.request.has("scope")).map(str::to_owned), None)
            }
            None => {
                let asked = call.requested_scope(self);
                (response.get("scope").or(asked).map(str::to_owned), asked.map(str::to_owned))
            }
        };
        let grant = Rc::new(Grant {
            request: Rc::clone(&call.request),
            response: Rc::clone(response),
            issuer: Rc::clone(&call.issuer),
            scope,
            asked,
            replayed: Cell::default(),
        });
        if let Some(token) = response.get("access_token").filter(is_real) {
            self.access_tokens.insert(token.to_owned(), Rc::clone(&grant));
        }
        if let Some(token) = renewed(call) {
            let (issuer, client_id) = (Rc::clone(&call.issuer), call.client_id().map(str::to_owned));
            let issued = RefreshToken { issuer, grant: Some(Rc::clone(&grant)), client_id, replaced: None };
            self.refresh_tokens.insert(token.to_owned(), issued);
        }
        if let Some(code) = call.request.get("code").filter(is_real) {
            self.codes.get_or_insert_with(Id::from(code), Code::default).redeemed = Some(grant);
        }
    }

    /// Notes the use of a refresh token, and returns the grant that issued it.
    fn note_refresh(&mut self, call: &EndpointCall) -> Option<Rc<Grant>> {
        let stored = || RefreshToken { issuer: Rc::clone(&call.issuer), grant: None, client_id: None, replaced: None };
        let used = self.refresh_tokens.get_or_insert_with(call.refresh_token().filter(is_real)?.to_owned(), stored);
        let response = call.issued()?;
        if used.grant.is_none() && used.client_id.is_none() {
            (used.issuer, used.client_id) = (Rc::clone(&call.issuer), call.client_id().map(str::to_owned));
        }
        if used.replaced.is_none() {
            used.replaced = renewed(call).map(|token| (response.location, token.to_owned()));
        }
        used.grant.clone()
    }

    fn note_client(&mut self, resource: u64, call: &EndpointCall) {
        let Some(id) = call.client_id().filter(is_real) else { return };
        let stored = || {
            let (issuer, seen) = (Rc::clone(&call.issuer), Rc::clone(&call.request));
            KnownClient { issuer, resource, seen, is_registered: false, secret: None, authenticates: false }
        };
        let known = self.known_clients.get_or_insert_with((Id::from(&*call.issuer.address), Id::from(id)), stored);
        known.authenticates |= call.secret().is_some() || call.request.has("client_assertion");
        if let Some(secret) = call.secret().filter(is_real) {
            known.secret = Some(secret.to_owned());
        }
    }
}

/// Returns the new refresh token that `call` was given.
fn renewed(call: &EndpointCall) -> Option<&str> {
    call.answered("refresh_token").filter(is_real).filter(|token| Some(*token) != call.refresh_token())
}
