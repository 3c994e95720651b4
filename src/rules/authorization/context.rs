//! What the rules of a login may read.

use super::assertions::Jwt;
use crate::state::credentials::{Attempt, Client, Credentials, EndpointCall, Fields, Grant, Resource};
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
