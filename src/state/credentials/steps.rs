//! Tells which step of a login an exchange is, if any.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{Attempt, Credentials, Fields, Issuer, Resource, UNSEEN, is_missing_value};
use crate::protocol::names::header;
use crate::protocol::oauth::{
    IDENTITY_GRANT, JWT_BEARER, OPENID_METADATA, RESOURCE_METADATA, SERVER_METADATA, TOKEN_EXCHANGE, address,
    identifier_behind,
};
use crate::state::{BodyState, Exchange, Id};

pub enum Step {
    ResourceMetadata,
    /// With the identifier that its URL was built from.
    ServerMetadata(String),
    ClientDocument,
    Registration(EndpointCall),
    Authorization(EndpointCall),
    Token(EndpointCall),
    /// At an identity provider, for a grant to take to the authorization server.
    IdentityExchange(EndpointCall),
    /// The authorization response, and the attempt that it ends.
    Callback(Rc<Attempt>, Rc<Fields>),
}

/// The part that an exchange played in a login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginRole {
    Challenge,
    ScopeChallenge,
    ResourceMetadata,
    ServerMetadata,
    ClientMetadata,
    Registration,
    Authorization,
    Callback,
    Token,
    Refresh,
    IdentityGrant,
    TokenAccepted,
}

/// A request to one of an authorization server's endpoints.
pub struct EndpointCall {
    pub url: Url,
    pub issuer: Rc<Issuer>,
    /// The member of the metadata that names the endpoint.
    pub endpoint: &'static str,
    pub request: Rc<Fields>,
    pub response: Option<Rc<Fields>>,
    /// The client id and secret of a Basic header.
    pub basic: Option<(String, String)>,
}

impl EndpointCall {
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

    pub fn redeems_code(&self) -> bool {
        self.grant_type() == "authorization_code"
    }

    pub fn refresh_token(&self) -> Option<&str> {
        let token = self.request.get("refresh_token");
        token.filter(|_| self.grant_type() == "refresh_token" && !is_missing_value(token))
    }

    pub fn assertion(&self) -> Option<&str> {
        self.request.get("assertion").filter(|_| self.grant_type() == JWT_BEARER)
    }

    /// A client certificate, which no capture shows, may have authenticated the request.
    pub fn may_have_certificate(&self) -> bool {
        self.issuer.list(AUTH_METHODS).iter().any(|method| method.ends_with("tls_client_auth"))
    }

    /// Returns true if it is certain that the request has no client authentication.
    pub fn is_anonymous(&self, exchange: &Exchange) -> bool {
        let has_assertion = self.request.has("client_assertion");
        exchange.request_head().lacks(header::AUTHORIZATION) && self.secret().is_none() && !has_assertion
    }

    pub fn is_published(&self) -> bool {
        self.issuer.endpoint(self.endpoint).is_some_and(|named| address(&named) == address(&self.url))
    }

    /// Returns true if the answer shows that the URL is no such endpoint.
    pub fn is_unserved(&self, exchange: &Exchange) -> bool {
        // A site answers for a path that it does not know with its home page, or with its demand for a token.
        let is_general = || {
            let has_no_error = self.answered("error").is_none_or(|error| error == "invalid_token");
            has_no_error && exchange.response_body != BodyState::Unknown && exchange.is_found() == Some(false)
        };
        match exchange.status() {
            Some(404 | 405 | 410 | 501) => true,
            Some(200 | 401 | 403) => self.endpoint != AUTHORIZATION && !self.is_published() && is_general(),
            _ => false,
        }
    }

    /// Returns a member of the response, such as `error`.
    pub fn answered(&self, name: &str) -> Option<&str> {
        self.response.as_ref()?.get(name)
    }

    /// Returns the scope that the request asks for, or that was asked for with its code.
    pub fn requested_scope<'a>(&'a self, store: &'a Credentials) -> Option<&'a str> {
        self.request.get("scope").or_else(|| store.code(&self.request)?.attempt.as_ref()?.request.get("scope"))
    }

    /// Returns the response, if it hands out a token.
    pub fn issued(&self) -> Option<&Rc<Fields>> {
        self.response.as_ref().filter(|response| response.has("access_token"))
    }
}

pub const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";
pub const CLIENT_DOCUMENTS: &str = "client_id_metadata_document_supported";
const REGISTRATION: &str = "registration_endpoint";
const AUTHORIZATION: &str = "authorization_endpoint";
const PUSHED: &str = "pushed_authorization_request_endpoint";
const TOKEN: &str = "token_endpoint";

impl Credentials {
    /// Returns the key of the MCP server that `exchange` is most closely tied to, and the step that it is.
    pub fn attribute(&self, exchange: &Exchange, url: &Url) -> (u64, Option<Step>) {
        let candidates = self.resources.iter().filter_map(|(key, resource)| {
            let step = classify(exchange, url, resource, self)?;
            Some((closeness(&step, exchange, url, resource)?, *key, step))
        });
        let newest = self.resources.iter().next_back().map_or(UNSEEN, |(key, _)| *key);
        match candidates.max_by_key(|(closeness, ..)| *closeness) {
            Some((_, key, step)) => (key, Some(step)),
            None if self.resources.contains(&UNSEEN) => (newest, None),
            None => match classify(exchange, url, &Resource::default(), self) {
                Some(step @ Step::ResourceMetadata) => (UNSEEN, Some(step)),
                step => (newest, step.filter(|_| newest == UNSEEN)),
            },
        }
    }

    /// Returns the authorization response that `exchange` redirects to or delivers, and the attempt that it ends.
    pub fn callback(&self, exchange: &Exchange, url: &Url) -> Option<(Rc<Attempt>, Rc<Fields>)> {
        let has_outcome = |fields: &Rc<Fields>| fields.has("code") || fields.has("error");
        let delivered = match &exchange.request_text {
            Some(body) => Fields::of_form(body),
            None => Fields::of_query(exchange.request.0, url, None),
        };
        delivered.filter(has_outcome).and_then(|fields| ended_attempt(url, fields, exchange, self)).or_else(|| {
            let target = url.join(&exchange.response_head()?.get("Location")?).ok()?;
            let fields = Fields::of_query(exchange.response.as_ref()?.0, &target, Some("Location"))?;
            // The client's own site may redirect to that page for other reasons.
            ended_attempt(&target, fields, exchange, self)
                .filter(|(attempt, fields)| has_outcome(fields) || attempt.issuer.is_at(url))
        })
    }
}

/// Higher for a likelier owner of the step; `None` for a server that cannot be.
fn closeness(step: &Step, exchange: &Exchange, url: &Url, resource: &Resource) -> Option<(bool, bool, bool)> {
    let is_challenging = resource.challenge.is_some();
    match step {
        Step::ResourceMetadata => {
            let is_named = resource.metadata_url() == Some(url);
            let identifier = identifier_behind(url, RESOURCE_METADATA);
            let is_above = identifier.as_ref().is_some_and(|name| resource.is_named(name));
            let described = exchange.document().and_then(|document| document.url("resource"));
            let is_neighbours = described.is_some_and(|name| Some(address(&name)) == identifier);
            let is_near = resource.shares_origin(url) && (is_above || is_challenging && !is_neighbours);
            (is_named || resource.url.is_none() || is_near).then_some((is_named, is_above, is_challenging))
        }
        Step::ServerMetadata(identifier) => {
            let is_listed = resource.issuers().iter().any(|issuer| address(issuer) == *identifier);
            Some((is_listed, resource.shares_origin(url), is_challenging))
        }
        Step::ClientDocument | Step::Callback(..) => Some((false, false, is_challenging)),
        Step::Registration(call) | Step::Authorization(call) | Step::Token(call) | Step::IdentityExchange(call) => {
            let is_listed = resource.lists(&call.issuer) || has_audience(&call.request, resource);
            Some((resource.is_target_of(&call.request), is_listed, is_challenging))
        }
    }
}

pub fn is_url(id: &str) -> bool {
    id.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)))
}

/// Other logins in a browser's capture are none of our business, so an exchange counts only if
/// something ties it to `resource` or to an authorization server that was discovered.
fn classify(exchange: &Exchange, url: &Url, resource: &Resource, store: &Credentials) -> Option<Step> {
    let is_get = exchange.http_method() == "GET";
    if is_get && let Some(step) = discovery(exchange, url, resource, store) {
        return Some(step);
    }
    let request = match &exchange.request_text {
        _ if exchange.request_body == BodyState::Unknown || !is_get && exchange.http_method() != "POST" => return None,
        Some(body) => Fields::of_json(body).or_else(|| Fields::of_form(body))?,
        None => Fields::of_query(exchange.request.0, url, None)?,
    };
    let is_exchange = request.get("grant_type") == Some(TOKEN_EXCHANGE);
    let (issuer, endpoint) = match published(url, store) {
        Some(found) => found,
        None if is_exchange && is_for_identity_grant(&request, resource) => (Issuer::unpublished(url), TOKEN),
        None => guessed(url, &request, resource, store)?,
    };
    // A page, or the form that a login page posts back to its own URL.
    let is_page =
        request.values.is_empty() && is_get || endpoint == AUTHORIZATION && !is_get && !request.has("response_type");
    let is_indirect = request.has("request_uri") || request.has("request") || !request.has("client_id");
    if is_page || endpoint == AUTHORIZATION && !request.has("response_type") && is_indirect {
        return None;
    }
    let (url, response) = (url.clone(), exchange.document());
    let call = EndpointCall { url, issuer, endpoint, response, basic: basic(exchange), request };
    match endpoint {
        REGISTRATION => (!is_get).then_some(Step::Registration(call)),
        TOKEN if is_exchange => is_for_identity_grant(&call.request, resource).then_some(Step::IdentityExchange(call)),
        TOKEN => Some(Step::Token(call)),
        _ => (!call.request.has("request")).then_some(Step::Authorization(call)),
    }
}

fn ended_attempt(
    target: &Url,
    response: Rc<Fields>,
    exchange: &Exchange,
    store: &Credentials,
) -> Option<(Rc<Attempt>, Rc<Fields>)> {
    let target = address(target);
    let attempts = || {
        let newest_first = store.attempts.iter().rev().map(|(_, attempt)| attempt);
        newest_first.filter(|attempt| attempt.redirect.as_ref() == Some(&target))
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

fn discovery(exchange: &Exchange, url: &Url, resource: &Resource, store: &Credentials) -> Option<Step> {
    if resource.metadata_url() == Some(url) || identifier_behind(url, RESOURCE_METADATA).is_some() {
        return Some(Step::ResourceMetadata);
    }
    let is_related =
        || resource.shares_origin(url) || resource.issuers().iter().any(|issuer| issuer.origin() == url.origin());
    let oauth = identifier_behind(url, SERVER_METADATA).filter(|_| resource.metadata.is_none() || is_related());
    if let Some(identifier) =
        oauth.or_else(|| identifier_behind(url, OPENID_METADATA).filter(|_| is_related() || exchange.is_saved_document))
    {
        return Some(Step::ServerMetadata(identifier));
    }
    let names_it = |Attempt { request, issuer, .. }: &Attempt| {
        let may_fetch = issuer.supports(CLIENT_DOCUMENTS) != Some(false);
        request.get("client_id") == Some(url.as_str()) && may_fetch && !store.has_registered(issuer, url.as_str())
    };
    let is_client_id = store.documents.contains(&Id::from(url.as_str()))
        || store.attempts.iter().any(|(_, attempt)| names_it(attempt));
    // The server fetches it while the authorization request that names it is still open.
    let looks_like_one = || {
        let found = exchange.document().filter(|found| found.has("redirect_uris") || found.has("client_name"));
        found.is_some_and(|found| found.get("client_id").is_some_and(is_url))
    };
    (is_client_id || resource.challenge.is_some() && looks_like_one()).then_some(Step::ClientDocument)
}

/// Where several endpoints fit, the query decides, then a document that is its issuer's own, then the newest.
fn published(url: &Url, store: &Credentials) -> Option<(Rc<Issuer>, &'static str)> {
    let wanted = address(url);
    let all = store
        .issuers
        .iter()
        .flat_map(|(_, issuer)| [TOKEN, PUSHED, AUTHORIZATION, REGISTRATION].map(|name| (issuer, name)));
    let fitting = all.filter_map(|(issuer, name)| {
        let endpoint = issuer.endpoint(name).filter(|endpoint| address(endpoint) == wanted)?;
        let shared = endpoint.query_pairs().filter(|pair| url.query_pairs().any(|sent| sent == *pair)).count();
        let is_own = issuer.endpoint("issuer").is_some_and(|stated| address(&stated) == issuer.address);
        Some(((shared, is_own), issuer, name))
    });
    fitting.max_by_key(|(fit, ..)| *fit).map(|(_, issuer, name)| (Rc::clone(issuer), name))
}

/// Recognises an endpoint that no metadata in the capture names.
fn guessed(
    url: &Url,
    request: &Fields,
    resource: &Resource,
    store: &Credentials,
) -> Option<(Rc<Issuer>, &'static str)> {
    let is_hop = || {
        let same = |attempt: &Attempt, name| request.has(name) && attempt.request.get(name) == request.get(name);
        store.attempts.iter().any(|(_, attempt)| attempt.callback.get().is_none() || same(attempt, "state"))
    };
    let endpoint = match url.path().rsplit('/').next()? {
        _ if request.has("grant_type") => TOKEN,
        "register" if request.is_json && request.has("redirect_uris") => REGISTRATION,
        "authorize" | "auth" if request.has("response_type") && !is_hop() => AUTHORIZATION,
        _ => return None,
    };
    let listed = resource.issuers().into_iter().find(|issuer| issuer.origin() == url.origin());
    let was_its_token = request.get("refresh_token").is_some_and(|token| store.refresh_tokens.contains(token));
    let is_related = listed.is_some()
        || was_its_token
        || resource.shares_origin(url) && resource.challenge.is_some()
        || resource.is_target_of(request);
    let own = listed.map_or_else(|| url.origin().ascii_serialization(), |issuer| address(&issuer));
    let known = store.issuers.get(&own).cloned();
    is_related.then(|| (known.unwrap_or_else(|| Rc::new(Issuer { address: own, metadata: None })), endpoint))
}

fn is_for_identity_grant(request: &Fields, resource: &Resource) -> bool {
    match request.get("requested_token_type") {
        Some(kind) => kind == IDENTITY_GRANT,
        None => has_audience(request, resource),
    }
}

fn has_audience(request: &Fields, resource: &Resource) -> bool {
    request.url("audience").is_some_and(|audience| resource.issuers().contains(&audience))
}

fn basic(exchange: &Exchange) -> Option<(String, String)> {
    let (scheme, encoded) = exchange.credential()?.trim().split_once(' ')?;
    let pair = BASE64.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some((percent_decode_str(id).decode_utf8_lossy().into_owned(), secret.to_owned()))
}
