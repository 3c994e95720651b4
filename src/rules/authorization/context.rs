//! What the rules of a login may read.

use super::assertions::Jwt;
use crate::protocol::names::header::WWW_AUTHENTICATE;
use crate::state::credentials::{
    Attempt, Client, Credentials, DPOP, EndpointCall, Fields, Grant, RefreshToken, Resource, StoredToken,
};
use crate::state::{Context, Diagnosis, Exchange, Head, LoginProgress, LoginStep, StepResult};

/// The exchange at hand, and the login as it stood before.
pub struct Login<'a> {
    /// The key of `resource` in the store.
    pub key: u64,
    pub exchange: &'a Exchange,
    pub resource: &'a Resource,
    pub store: &'a Credentials,
    pub cx: &'a Context<'a>,
}

impl<'a> Login<'a> {
    pub fn request(&self) -> Head<'a> {
        self.exchange.request_head()
    }

    /// Returns the response's head, if its body is in the capture.
    pub fn whole_response(&self) -> Option<Head<'a>> {
        self.exchange.response_head().filter(|_| self.exchange.is_body_known())
    }

    /// Returns the grant that issued the request's access token.
    pub fn grant(&self) -> Option<&'a Grant> {
        Some(self.store.access_tokens.get(self.exchange.token()?.1)?)
    }

    /// Returns true if an earlier step, or the challenge at hand, shows that the server uses OAuth.
    pub fn uses_oauth(&self) -> bool {
        let challenge = || self.exchange.response_head()?.get(WWW_AUTHENTICATE);
        self.resource.uses_oauth() || challenge().is_some_and(|header| header.contains("resource_metadata"))
    }

    /// Returns the first use of a token from before the recording, and the server that uses OAuth and accepted it.
    pub fn stored(&self, token: &str) -> Option<(&'a StoredToken, &'a Resource)> {
        let stored = self.store.stored_tokens.get(token)?;
        Some((stored, self.store.resources.get(&stored.resource).filter(|server| server.uses_oauth())?))
    }

    /// Returns true if the token was seen to be issued or accepted, or is a JWT that names this server or its issuer.
    pub fn is_access_token(&self, token: &str) -> bool {
        let names_server = |jwt: Jwt| {
            let issuer = jwt.get("iss").and_then(|issuer| issuer.parse().ok());
            issuer.is_some_and(|issuer| self.resource.issuers().contains(&issuer))
                || jwt.list("aud").iter().any(|name| self.resource.is_named(name))
        };
        self.store.access_tokens.contains(token)
            || self.stored(token).is_some()
            || self.jwt(Some(token)).is_some_and(|jwt| self.uses_oauth() && names_server(jwt))
    }

    /// Returns whether an access token is bound to a DPoP key, if that is known.
    pub fn is_bound(&self, token: &str) -> Option<bool> {
        let issued = self.store.access_tokens.get(token).map(|grant| grant.response.has_token_type(DPOP));
        issued.or_else(|| self.store.stored_tokens.get(token)?.is_bound.then_some(true))
    }

    /// Returns the `aud` of a token that is a JWT.
    pub fn audience(&self, token: &str) -> Vec<&'a str> {
        self.jwt(Some(token)).map(|jwt| jwt.list("aud")).unwrap_or_default()
    }

    /// Returns what is known of the refresh token in `call`.
    pub fn refreshed(&self, call: &EndpointCall) -> Option<&'a RefreshToken> {
        self.store.refresh_tokens.get(call.refresh_token()?)
    }

    /// Returns true if `call` went to a URL that the client guessed, so that the answer is not the endpoint's.
    pub fn is_misdirected(&self, call: &EndpointCall) -> bool {
        let is_unlisted = || !self.resource.issuers().is_empty() && !self.resource.lists(&call.issuer);
        !call.is_published() && call.is_unserved(self.exchange) && (call.issuer.metadata.is_some() || is_unlisted())
    }

    /// Returns the response to a token request, if it hands out a token with a success status.
    pub fn granted<'v>(&self, call: &'v EndpointCall) -> Option<&'v Fields> {
        Some(call.issued().filter(|_| self.exchange.succeeded())?)
    }

    /// Returns the attempt that gave the code in a token request.
    pub fn attempt(&self, call: &EndpointCall) -> Option<&'a Attempt> {
        self.store.code(&call.request)?.attempt.as_deref()
    }

    /// Returns what the authorization server knows of the client that made `attempt`.
    pub fn registration(&self, attempt: &Attempt) -> Option<&'a Fields> {
        Some(&self.store.client(&attempt.issuer, attempt.request.get("client_id")?)?.registered)
    }

    pub fn client(&self, call: &EndpointCall) -> Option<&'a Client> {
        self.store.client(&call.issuer, call.client_id()?)
    }

    pub fn jwt(&self, pseudonym: Option<&str>) -> Option<Jwt<'a>> {
        self.cx.secrets.get(pseudonym?)?.claims.as_ref().map(Jwt)
    }

    /// Returns true if the secret is known, and known not to be a JWT.
    pub fn is_opaque(&self, pseudonym: &str) -> bool {
        self.cx.secrets.get(pseudonym).is_some_and(|secret| secret.claims.is_none())
    }

    /// Leaves it on the exchange how the login stands, for the server's outcome.
    pub fn explain(&self, progress: Option<(LoginStep, StepResult, Diagnosis)>) {
        if let Some((step, result, diagnosis)) = progress {
            self.exchange.login.set(Some(Box::new(LoginProgress { endpoint: self.key, step, result, diagnosis })));
        }
    }
}
