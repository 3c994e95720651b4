//! Tells which step of a login an exchange is, if any.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use url::Url;

use super::fields::Fields;
use super::memory::{Attempt, Issuer, Memory, Resource};
use super::metadata::AUTH_METHODS;
use crate::protocol::names::header;
use crate::protocol::oauth::{
    self, IDENTITY_GRANT, OPENID_METADATA, RESOURCE_METADATA, SERVER_METADATA, TOKEN_EXCHANGE, address,
};
use crate::state::{BodyState, Exchange, Field, Id};

pub enum Step {
    ResourceMetadata,
    /// With the identifier that its URL was built from.
    ServerMetadata(String),
    ClientDocument,
    Registration(Visit),
    Authorization(Visit),
    Token(Visit),
    /// At an identity provider, for a grant to take to the authorization server.
    IdentityExchange(Visit),
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Step::ResourceMetadata => "resource metadata",
            Step::ServerMetadata(_) => "server metadata",
            Step::ClientDocument => "client metadata",
            Step::Registration(_) => "registration",
            Step::Authorization(_) => "authorization",
            Step::Token(visit) if visit.grant_type() == "refresh_token" => "refresh",
            Step::Token(_) => "token",
            Step::IdentityExchange(_) => "identity grant",
        }
    }
}

/// A request to one of an authorization server's endpoints.
pub struct Visit {
    pub issuer: Rc<Issuer>,
    /// The member of the metadata that names the endpoint.
    pub endpoint: &'static str,
    pub request: Rc<Fields>,
    pub response: Option<Rc<Fields>>,
    /// The client id and secret of a Basic header.
    pub basic: Option<(String, String)>,
}

impl Visit {
    pub fn client_id(&self) -> Option<&str> {
        self.request.get("client_id").or(self.basic.as_ref().map(|(id, _)| id.as_str()))
    }

    pub fn secret(&self) -> Option<&str> {
        let basic = self.basic.as_ref().map(|(_, secret)| secret.as_str()).filter(|secret| !secret.is_empty());
        basic.or(self.request.get("client_secret"))
    }

    pub fn grant_type(&self) -> &str {
        self.request.get("grant_type").unwrap_or_default()
    }

    /// Whether it is certain that the request has no client authentication.
    pub fn is_anonymous(&self, exchange: &Exchange) -> bool {
        let head = exchange.request_head();
        head.field(header::AUTHORIZATION) == Field::Absent
            && self.secret().is_none()
            && !self.request.has("client_assertion")
    }

    /// A client certificate, which no capture shows, may have authenticated the request.
    pub fn may_have_certificate(&self) -> bool {
        let mut offered = self.issuer.metadata.iter().flat_map(|metadata| metadata.list(AUTH_METHODS));
        offered.any(|method| method.ends_with("tls_client_auth"))
    }

    /// The response, if it hands out a token.
    pub fn issued(&self) -> Option<&Rc<Fields>> {
        self.response.as_ref().filter(|response| response.has("access_token"))
    }
}

const REGISTRATION: &str = "registration_endpoint";
const AUTHORIZATION: &str = "authorization_endpoint";
const PUSHED: &str = "pushed_authorization_request_endpoint";
const TOKEN: &str = "token_endpoint";

/// Other logins in a browser's capture are none of our business, so an exchange counts only if
/// something ties it to `resource` or to an authorization server that was discovered.
pub fn classify(exchange: &Exchange, url: &Url, resource: &Resource, memory: &Memory) -> Option<Step> {
    let is_get = exchange.http_method() == "GET";
    if is_get && let Some(step) = discovery(exchange, url, resource, memory) {
        return Some(step);
    }
    let request = match &exchange.request_text {
        _ if exchange.request_body == BodyState::Unknown || !is_get && exchange.http_method() != "POST" => return None,
        Some(body) => Fields::of_json(body).or_else(|| Fields::of_form(body))?,
        None => Fields::of_query(exchange.request.0, url, None)?,
    };
    let is_exchange = request.get("grant_type") == Some(TOKEN_EXCHANGE);
    let (issuer, endpoint) = match published(url, memory) {
        Some(found) => found,
        None if is_exchange && is_for_identity_grant(&request, resource) => (Issuer::unpublished(url), TOKEN),
        None => guessed(url, &request, resource, memory)?,
    };
    // A page, or the form that a login page posts back to its own URL.
    let is_page =
        request.values.is_empty() && is_get || endpoint == AUTHORIZATION && !is_get && !request.has("response_type");
    if is_page
        || endpoint == AUTHORIZATION
            && !request.has("response_type")
            && (request.has("request_uri") || request.has("request") || !request.has("client_id"))
    {
        return None;
    }
    let visit = Visit { issuer, endpoint, response: document(exchange), basic: basic(exchange), request };
    match endpoint {
        REGISTRATION => (!is_get).then_some(Step::Registration(visit)),
        TOKEN if is_exchange => {
            is_for_identity_grant(&visit.request, resource).then_some(Step::IdentityExchange(visit))
        }
        TOKEN => Some(Step::Token(visit)),
        _ => (!visit.request.has("request")).then_some(Step::Authorization(visit)),
    }
}

/// The response's body, if it is a JSON object.
pub fn document(exchange: &Exchange) -> Option<Rc<Fields>> {
    exchange.response_text.as_ref().filter(|_| is_body_known(exchange)).and_then(Fields::of_json)
}

pub fn is_body_known(exchange: &Exchange) -> bool {
    exchange.response_body != BodyState::Unknown && exchange.response_text.as_ref().is_some_and(Fields::can_hold)
}

/// The authorization response that `exchange` redirects to or delivers, and the attempt that it ends.
pub fn callback(exchange: &Exchange, url: &Url, memory: &Memory) -> Option<(Rc<Attempt>, Rc<Fields>)> {
    let redirect = exchange.response_head().and_then(|head| url.join(&head.get("Location")?).ok());
    let redirected = redirect.zip(exchange.response.as_ref()).and_then(|(target, (location, _))| {
        ended_attempt(&target, Fields::of_query(*location, &target, Some("Location"))?, exchange, memory)
    });
    redirected.or_else(|| {
        let delivered = match &exchange.request_text {
            Some(body) => Fields::of_form(body),
            None => Fields::of_query(exchange.request.0, url, None),
        };
        ended_attempt(url, delivered.filter(|fields| fields.has("code") || fields.has("error"))?, exchange, memory)
    })
}

fn ended_attempt(
    target: &Url,
    response: Rc<Fields>,
    exchange: &Exchange,
    memory: &Memory,
) -> Option<(Rc<Attempt>, Rc<Fields>)> {
    let target = address(target);
    let attempts = || {
        let newest_first = memory.attempts.iter().rev().map(|(_, attempt)| attempt);
        newest_first.filter(|attempt| attempt.request.url("redirect_uri").is_some_and(|uri| address(&uri) == target))
    };
    let is_seen = |attempt: &Rc<Attempt>| attempt.callback.get().is_some_and(|seen| seen.values == response.values);
    let attempt = match attempts().find(|attempt| attempt.request.location.exchange == Some(exchange.number)) {
        Some(own) => own,
        None if attempts().any(is_seen) => return None,
        None => {
            let open = || attempts().filter(|attempt| attempt.callback.get().is_none());
            // With several under way, only `state` tells which one this is.
            let same_state = open().find(|attempt| attempt.request.get("state") == response.get("state"));
            same_state.or_else(|| open().next().filter(|_| attempts().count() == 1))?
        }
    };
    let is_in_fragment =
        attempt.request.get("response_mode").is_some_and(|mode| mode != "query" && mode != "form_post");
    (!is_in_fragment).then(|| (Rc::clone(attempt), response))
}

fn discovery(exchange: &Exchange, url: &Url, resource: &Resource, memory: &Memory) -> Option<Step> {
    let named = resource.challenge.as_ref().and_then(|demand| demand.metadata_url.as_ref());
    if named == Some(url) || oauth::identifier_behind(url, RESOURCE_METADATA).is_some() {
        return Some(Step::ResourceMetadata);
    }
    let is_related =
        || resource.shares_origin(url) || resource.issuers().iter().any(|issuer| issuer.origin() == url.origin());
    let oauth = oauth::identifier_behind(url, SERVER_METADATA).filter(|_| resource.metadata.is_none() || is_related());
    if let Some(identifier) = oauth.or_else(|| oauth::identifier_behind(url, OPENID_METADATA).filter(|_| is_related()))
    {
        return Some(Step::ServerMetadata(identifier));
    }
    let is_client_id = memory.documents.contains(&Id::from(url.as_str()))
        || memory.attempts.iter().any(|(_, attempt)| attempt.request.get("client_id") == Some(url.as_str()));
    // The server fetches it while the authorization request that names it is still open.
    let looks_like_one = || {
        let found = document(exchange).filter(|found| found.has("redirect_uris") || found.has("client_name"));
        found.is_some_and(|found| found.get("client_id").is_some_and(super::clients::is_url))
    };
    (is_client_id || resource.challenge.is_some() && looks_like_one()).then_some(Step::ClientDocument)
}

fn published(url: &Url, memory: &Memory) -> Option<(Rc<Issuer>, &'static str)> {
    let wanted = address(url);
    memory.issuers.iter().rev().find_map(|(_, issuer)| {
        let is_it = |name: &&str| issuer.endpoint(name).is_some_and(|endpoint| address(&endpoint) == wanted);
        Some((Rc::clone(issuer), [REGISTRATION, AUTHORIZATION, PUSHED, TOKEN].into_iter().find(is_it)?))
    })
}

/// An endpoint that no metadata in the capture names.
fn guessed(url: &Url, request: &Fields, resource: &Resource, memory: &Memory) -> Option<(Rc<Issuer>, &'static str)> {
    let is_hop = || {
        let same = |attempt: &Attempt, name| request.has(name) && attempt.request.get(name) == request.get(name);
        memory.attempts.iter().any(|(_, attempt)| attempt.callback.get().is_none() || same(attempt, "state"))
    };
    let endpoint = match url.path().rsplit('/').next()? {
        _ if request.has("grant_type") => TOKEN,
        "register" if request.is_json && request.has("redirect_uris") => REGISTRATION,
        "authorize" | "auth" if request.has("response_type") && !is_hop() => AUTHORIZATION,
        _ => return None,
    };
    let listed = resource.issuers().into_iter().find(|issuer| issuer.origin() == url.origin());
    let was_its_token = request.get("refresh_token").is_some_and(|token| memory.refresh_tokens.contains(token));
    let is_related = listed.is_some()
        || was_its_token
        || resource.shares_origin(url) && resource.challenge.is_some()
        || request.list("resource").iter().any(|name| resource.is_named(name));
    let own = listed.map_or_else(|| url.origin().ascii_serialization(), |issuer| address(&issuer));
    let known = memory.issuers.get(&own).cloned();
    is_related.then(|| (known.unwrap_or_else(|| Rc::new(Issuer { address: own, metadata: None })), endpoint))
}

fn is_for_identity_grant(request: &Fields, resource: &Resource) -> bool {
    match request.get("requested_token_type") {
        Some(kind) => kind == IDENTITY_GRANT,
        None => request.url("audience").is_some_and(|audience| resource.issuers().contains(&audience)),
    }
}

fn basic(exchange: &Exchange) -> Option<(String, String)> {
    let (scheme, encoded) = exchange.credential()?.trim().split_once(' ')?;
    let pair = BASE64.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some((percent_decode_str(id).decode_utf8_lossy().into_owned(), secret.to_owned()))
}
