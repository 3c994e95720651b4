//! Reads from an exchange what logins depend on: its token, its caller and the document that it fetched.

use std::rc::Rc;

use super::{Fields, Input};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::capture::redact::is_placeholder;
use crate::protocol::oauth::{OPENID_METADATA, RESOURCE_METADATA, SERVER_METADATA};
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
        self.operation() ^ self.caller(cx).rotate_left(7) ^ self.input().arguments.rotate_left(13)
    }

    pub fn input(&self) -> Input {
        let arguments = self.posted.first().and_then(|first| first.param("arguments")).map_or("", |value| value.raw());
        let query = self.url.as_ref().and_then(|url| url.query()).unwrap_or_default();
        Input { query: Id::digest(query), arguments: Id::digest(arguments) }
    }

    /// Returns true if a header such as `X-Api-Key` may hold a credential.
    pub fn has_key(&self, cx: &Context) -> bool {
        let request = &self.request.1;
        // These hold the pseudonyms of the session and of arguments.
        let is_mcp = |name: &str| name.starts_with("mcp-") || name == "last-event-id";
        let is_secret =
            |text: &str| text.contains(PSEUDONYM_PREFIX) || is_placeholder(text) || cx.secrets.contains(text);
        let mut others = request.headers.iter().filter(|sent| is_secret(sent.value.as_str()));
        !request.added_headers.is_empty() || others.any(|sent| !is_mcp(&sent.name.to_ascii_lowercase()))
    }

    /// Returns true if the status shows that an OAuth endpoint read the request and refused it.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.status(), Some(400 | 409 | 411 | 412 | 416..=499)) && !self.was_turned_away()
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
            200..=299 => Some(match self.document() {
                Some(document) => !self.is_catch_all(&document),
                None => !self.response_head()?.has_media_type("text/html"),
            }),
            304 => Some(true),
            400..=405 | 410 => Some(false),
            _ => None,
        }
    }

    /// Returns true if a request for metadata got an object with none of the members that such a document has.
    fn is_catch_all(&self, document: &Fields) -> bool {
        const MEMBERS: [&str; 5] =
            ["resource", "authorization_servers", "issuer", "authorization_endpoint", "token_endpoint"];
        let path = self.url.as_ref().map_or("", |url| url.path());
        [RESOURCE_METADATA, SERVER_METADATA, OPENID_METADATA].iter().any(|name| path.contains(name))
            && !MEMBERS.iter().any(|name| document.values.contains_key(*name))
    }
}
