//! Reads from an exchange what logins depend on: its token, its caller and the document that it fetched.

use std::rc::Rc;

use super::Fields;
use crate::state::{BodyState, Context, Exchange, Id};
use crate::syntax::challenge::{Challenge, Challenges};

/// The name of the scheme, of the token type and of the header that holds the proof.
pub const DPOP: &str = "DPoP";
pub const INSUFFICIENT_SCOPE: &str = "insufficient_scope";
/// The [`Exchange::operation`] of `initialize` and `server/discover`.
pub const OPENING: u64 = 0;

impl Exchange {
    /// Returns the scheme, which is empty if there is none, and the last word of `Authorization`.
    pub fn token(&self) -> Option<(&str, &str)> {
        let value = self.credential()?.trim();
        let (scheme, token) = value.rsplit_once(' ').unwrap_or(("", value));
        (!token.is_empty()).then_some((scheme.trim_end(), token))
    }

    pub fn uses_dpop(&self) -> bool {
        self.token().is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case(DPOP))
    }

    /// Returns the OAuth challenge for the scheme that the client used, or else for either.
    pub fn own_challenge<'a, 'h>(&self, challenges: &'a Challenges<'h>) -> Option<&'a Challenge<'h>> {
        let (bearer, proof) = (challenges.of_scheme("Bearer"), challenges.of_scheme(DPOP));
        if self.uses_dpop() { proof.or(bearer) } else { bearer.or(proof) }
    }

    /// Returns a key that is equal for requests that a server would guard alike.
    pub fn operation(&self) -> u64 {
        match self.posted.first() {
            Some(first) if matches!(first.method(), "initialize" | "server/discover") => OPENING,
            Some(first) => Id::digest(first.method()) ^ Id::digest(first.target().unwrap_or_default()).rotate_left(1),
            None => Id::digest(self.http_method()),
        }
    }

    /// Returns a key for the session, or else for whatever looks like the same program.
    pub fn caller(&self, cx: &Context) -> u64 {
        let is_sessionless = cx.session.shared || self.revisions.is_stateless() || self.is_initialize();
        if is_sessionless { self.agent() } else { cx.session.number }
    }

    /// Returns a key that is equal when one caller asks for the same thing with the same arguments.
    pub fn call_key(&self, cx: &Context) -> u64 {
        let arguments = self.posted.first().and_then(|first| first.param("arguments")).map_or("", |value| value.raw());
        self.operation() ^ self.caller(cx).rotate_left(7) ^ Id::digest(arguments).rotate_left(13)
    }

    pub fn credential_digest(&self) -> u64 {
        Id::digest(self.credential().unwrap_or_default())
    }

    /// Returns the response's body, if it is a JSON object.
    pub fn document(&self) -> Option<Rc<Fields>> {
        self.response_text.as_ref().filter(|_| self.is_body_known()).and_then(Fields::of_json)
    }

    pub fn is_body_known(&self) -> bool {
        self.response_body != BodyState::Unknown && self.response_text.as_ref().is_some_and(Fields::can_hold)
    }

    /// Returns whether the URL gave a document, or `None` if the answer leaves that open.
    pub fn is_found(&self) -> Option<bool> {
        match self.status()? {
            200..=299 => Some(!self.response_head()?.has_media_type("text/html") || self.document().is_some()),
            304 => Some(true),
            400..=405 | 410 => Some(false),
            _ => None,
        }
    }
}
