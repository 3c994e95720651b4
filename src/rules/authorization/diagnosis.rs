//! Explains each step of a login as if the client got no further, so that a login that fails has its cause.
//! Few people can change their identity provider, so each cure names what the MCP server's owner can do.

use url::Url;

use super::context::Login;
use super::discovery::is_alias;
use super::metadata::CHALLENGE_METHODS;
use crate::protocol::Side;
use crate::protocol::locality::is_internal;
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::{address, covers};
use crate::rules::connection::browser::origin_not_allowed;
use crate::rules::connection::refusals::quote_words;
use crate::state::credentials::{CLIENT_DOCUMENTS, EndpointCall, Fields, Grant, Step};
use crate::state::{Diagnosis, Exchange, Head, LoginStep, StepResult, cors};
use crate::syntax::challenge::Challenges;
use crate::syntax::duration::spoken;
use crate::syntax::text::quote;

pub type Explained = (LoginStep, StepResult, Diagnosis);

const OWN_METADATA: &str = "If you cannot change the provider, as with Cognito or Entra ID, serve a corrected copy of \
    its metadata from your own origin, and list that origin under `authorization_servers`.";
const REGISTER_BY_HAND: &str = "Register a client with the provider by hand and give its id to the host, or put an \
    OAuth proxy that registers clients in front of the provider.";
const PUBLIC_URL: &str = "Configure the server with its public https URL, or make it trust `X-Forwarded-Proto` and \
    `X-Forwarded-Host` from the proxy in front of it.";

/// Explains the MCP server's refusal of a request, before that refusal is remembered.
pub fn of_refusal(login: &Login) -> Option<Explained> {
    let Login { exchange, resource, cx, .. } = *login;
    let (head, status) = (exchange.response_head()?, exchange.status().filter(|status| *status >= 400)?);
    let (sent, grant) = (exchange.token().map(|(_, token)| token), login.grant());
    let expired = grant.filter(|grant| grant.expired_before(&exchange.request.0, Default::default()));
    let accepted = resource.accepted.get(&exchange.caller(cx)).filter(|_| resource.is_protected());
    let has_worked = accepted.is_some_and(|accepted| Some(&*accepted.token) == sent);
    if has_worked && status == 401 || expired.is_some() && matches!(status, 401 | 403 | 500) {
        return Some((LoginStep::Expiry, StepResult::Passed, expiry(head, status, expired)));
    }
    if status != 401 && (status != 403 || head.get(WWW_AUTHENTICATE).is_none()) {
        return None;
    }
    let Some((token, grant)) = sent.zip(grant) else { return Some(challenge(head, login)) };
    Some((LoginStep::FirstUse, StepResult::Refused, first_use(token, grant, head, status, login)))
}

fn challenge_parameter(head: Head, name: &str) -> Option<String> {
    let header = head.get(WWW_AUTHENTICATE)?;
    Challenges::parse(&header).of_scheme("Bearer")?.get(name).map(str::to_owned)
}

fn expiry(head: Head, status: u16, expired: Option<&Grant>) -> Diagnosis {
    let Some((grant, lifetime)) = expired.and_then(|grant| Some((grant, grant.lifetime()?))) else {
        let cause = "the server refused a token that it had accepted, and the client got no new one";
        let cure = "The token has expired or was revoked. Log in again, or renew the token.";
        return Diagnosis::new("token refused", head, cause, cure);
    };
    let (topic, side, sequel, cure) = match (status, grant.response.has("refresh_token")) {
        (401, true) => {
            let cure = "Refresh the token after a 401. Until the client does, log in again.";
            ("not refreshed", Side::Client, "the client did not use its refresh token".to_owned(), cure)
        }
        (401, false) => {
            let cure =
                "Let the provider issue refresh tokens to this client, which often takes the scope `offline_access`.";
            ("no refresh token", Side::Server, "the client was given no refresh token".to_owned(), cure)
        }
        _ => {
            let sequel = format!("the server answered it with {status}, on which no client refreshes");
            let cure = "Catch the error of the token's verifier, and answer 401 with `error=\"invalid_token\"`.";
            ("expiry status", Side::Server, sequel, cure)
        }
    };
    let cause = format!("the token expired after {}, and {sequel}", spoken(lifetime));
    Diagnosis::new(topic, head, cause, cure).against(side).related(grant.response.at("expires_in"), "its lifetime")
}

fn first_use(token: &str, grant: &Grant, head: Head, status: u16, login: &Login) -> Diagnosis {
    let audience = login.jwt(Some(token)).map(|jwt| jwt.list("aud"));
    let said = challenge_parameter(head, "error_description").map(|words| format!(" ({})", quote_words(&words)));
    let refused =
        format!("the login succeeded, but the server refused its token with {status}{}", said.unwrap_or_default());
    let (topic, cause, cure) = match audience {
        _ if challenge_parameter(head, "error").as_deref() == Some("insufficient_scope") => (
            "scope",
            format!("{refused}, for too little scope"),
            "Let the provider grant the scopes that the challenge names to this client and user, and list them in \
             `scopes_supported`.",
        ),
        Some(names) if !names.iter().any(|name| login.resource.is_named(name)) => (
            "audience",
            format!("{refused}; its audience is {}", names.first().map_or("missing".to_owned(), |name| quote(name))),
            "Many providers ignore `resource`. Set the audience at the provider (Auth0's default audience, a \
             Keycloak audience mapper), or let the server accept the one that the provider issues.",
        ),
        None if login.is_opaque(token) => (
            "token refused",
            format!("{refused}; the token is not a JWT"),
            "Verify the token by introspection, or set an audience at the provider so that it issues a JWT. Check \
             also that no gateway strips `Authorization`.",
        ),
        _ => (
            "token refused",
            refused,
            "Compare the issuer, audience, keys and clock that the server checks with the token's. Check also that \
             no gateway strips `Authorization`.",
        ),
    };
    Diagnosis::new(topic, head, cause, cure).related(grant.response.at("access_token"), "issued here")
}

fn challenge(head: Head, login: &Login) -> Explained {
    let (exchange, place) = (login.exchange, head.at(WWW_AUTHENTICATE));
    let named = challenge_parameter(head, "resource_metadata").and_then(|url| url.parse::<Url>().ok());
    let obstructed = |diagnosis| (LoginStep::Challenge, StepResult::Obstructed, diagnosis);
    if let Some(diagnosis) = blocked_by_cors(exchange) {
        return obstructed(diagnosis);
    }
    if cors::hides(exchange, WWW_AUTHENTICATE) {
        let cause = "CORS hides `WWW-Authenticate` from the page, so the client cannot learn where to log in";
        let cure =
            format!("Add `{}: WWW-Authenticate, Mcp-Session-Id` to the server's responses.", cors::EXPOSE_HEADERS);
        return obstructed(Diagnosis::new("cors", place, cause, cure));
    }
    if let Some(flaw) = named.as_ref().and_then(|url| unreachable_url(url, login)) {
        let cause = format!("the challenge names the metadata at {flaw}");
        return obstructed(Diagnosis::new("metadata URL", place, cause, PUBLIC_URL));
    }
    if exchange.credential().is_some() {
        let cause = "the server refused the client's credentials with 401, and the client did not log in";
        let cure = "Check that the token is current, is meant for this server and follows `Bearer `. Clear the client's \
                    stored login if it has one.";
        return (LoginStep::Challenge, StepResult::Refused, Diagnosis::new("credentials", place, cause, cure));
    }
    let cause = match login.request().lacks(AUTHORIZATION) {
        true => "the server demands credentials with 401, and the client neither had any nor logged in",
        false => "the server answered 401, and the client did not log in",
    };
    let cure = "Start the login in the client, or give it the token as an `Authorization` header.";
    (LoginStep::Challenge, StepResult::Passed, Diagnosis::new("credentials", place, cause, cure))
}

/// Explains why a client in a web page cannot read this response.
fn blocked_by_cors(exchange: &Exchange) -> Option<Diagnosis> {
    origin_not_allowed(exchange, &cors::foreign_origin(exchange).filter(|_| cors::is_from_browser(exchange))?)
}

/// Explains why a client of this server cannot or will not go to `url`.
fn unreachable_url(url: &Url, login: &Login) -> Option<String> {
    let own = login.resource.url.as_ref()?;
    let shown = quote_words(&address(url));
    match () {
        _ if is_internal(url) && !is_internal(own) => Some(format!("{shown}, a private address")),
        _ if url.scheme() == "http" && own.scheme() == "https" && !is_internal(url) => {
            Some(format!("{shown}, with http in place of https"))
        }
        _ => None,
    }
}

pub fn of_step(step: &Step, url: &Url, login: &Login) -> Option<Explained> {
    let exchange = login.exchange;
    let (step, (result, diagnosis)) = match step {
        Step::ResourceMetadata => (LoginStep::ResourceMetadata, resource_metadata(url, login)),
        Step::ServerMetadata(identifier) => (LoginStep::ServerMetadata, server_metadata(identifier, login)),
        Step::Registration(call) => (LoginStep::Registration, registration(call, exchange)),
        Step::Authorization(call) => (LoginStep::Authorization, authorization(call, exchange)),
        Step::Token(call) | Step::IdentityExchange(call) => (LoginStep::Token, token_request(call, exchange)),
        Step::Callback(_, response) => return Some(callback(response)),
        Step::ClientDocument => return None,
    };
    let is_fetched = result == StepResult::Passed && step != LoginStep::Authorization;
    let Some(mut blocked) = blocked_by_cors(exchange).filter(|_| is_fetched) else {
        return Some((step, result, diagnosis));
    };
    if step != LoginStep::ResourceMetadata {
        blocked.cure += " If you cannot change the provider, put an OAuth proxy in front of it.";
        blocked.side = Side::AuthServer;
    }
    Some((step, StepResult::Obstructed, blocked))
}

/// Returns the response's head, or the request's if none came.
fn reply(exchange: &Exchange) -> Head<'_> {
    exchange.response_head().unwrap_or(exchange.request_head())
}

/// Returns words such as "HTTP 400, `invalid_target` (`…`)".
fn answer(exchange: &Exchange, fields: Option<&Fields>) -> String {
    let status = exchange.status().map_or("no response".to_owned(), |status| format!("HTTP {status}"));
    status + &fields.and_then(error_of).map(|error| format!(", {error}")).unwrap_or_default()
}

fn error_of(fields: &Fields) -> Option<String> {
    let words = fields.get("error_description").map(|words| format!(" ({})", quote_words(words)));
    Some(quote(fields.get("error")?) + &words.unwrap_or_default())
}

fn stopped_after(what: &str, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let cause = format!("the login stopped after {what}");
    let cure = "Unless another finding on this response explains it, look in the client's log.";
    (StepResult::Passed, Diagnosis::new("stopped", reply(exchange), cause, cure))
}

fn resource_metadata(url: &Url, login: &Login) -> (StepResult, Diagnosis) {
    let exchange = login.exchange;
    let is_page = exchange.succeeded() && exchange.is_body_known() && exchange.document().is_none();
    if exchange.is_found() != Some(true) || is_page {
        let got = if is_page { "no JSON".to_owned() } else { answer(exchange, None) };
        let (topic, at, cure) = match (unreachable_url(url, login), exchange.status()) {
            (Some(flaw), _) => ("metadata URL", flaw, PUBLIC_URL),
            (_, Some(401 | 403)) => {
                ("resource metadata", quote_words(&address(url)), "Serve `/.well-known/` without a login.")
            }
            _ => (
                "resource metadata",
                quote_words(&address(url)),
                "Serve the resource metadata there, or name its real URL as `resource_metadata` in the challenge. A \
                 reverse proxy has to route `/.well-known/` too, which lies outside any path prefix. If the server \
                 takes an API key instead, give it to the client as a header.",
            ),
        };
        let cause = format!("the client got {got} for the resource metadata at {at}");
        return (StepResult::Refused, Diagnosis::new(topic, reply(exchange), cause, cure));
    }
    let obstacle = exchange.document().and_then(|metadata| {
        let (name, own) = (metadata.url("resource"), login.resource.url.as_ref());
        if let Some((name, own)) = name.zip(own).filter(|(name, own)| !covers(name, own) && !is_alias(name, own)) {
            let (name, own) = (quote(name.as_str()), quote(&address(own)));
            let cause = format!("the metadata describes {name}, but the client connected to {own}");
            let cure = format!("Set `resource` to the very URL that clients are given. {PUBLIC_URL}");
            return Some(Diagnosis::new("resource", metadata.at("resource"), cause, cure));
        }
        let (issuers, place) = (metadata.list("authorization_servers"), metadata.at("authorization_servers"));
        let cause = match issuers.first().map(|issuer| issuer.parse::<Url>()) {
            Some(Ok(issuer)) => {
                format!("the metadata names the authorization server {}", unreachable_url(&issuer, login)?)
            }
            _ => "the resource metadata names no authorization server".to_owned(),
        };
        let cure = "List the provider's public issuer URL under `authorization_servers`.";
        Some(Diagnosis::new("issuer", place, cause, cure))
    });
    obstacle.map_or_else(|| stopped_after("the resource metadata", exchange), |found| (StepResult::Obstructed, found))
}

fn server_metadata(identifier: &str, login: &Login) -> (StepResult, Diagnosis) {
    let exchange = login.exchange;
    if exchange.is_found() != Some(true) {
        let cause = format!("the client found no metadata for the authorization server {}", quote(identifier));
        let cure = "List the provider's issuer URL under `authorization_servers`, exactly as its metadata spells it. \
                    If the provider publishes none, serve a document that names its endpoints from your own origin.";
        return refused("server metadata", exchange, cause, cure);
    }
    let obstacle = exchange.document().and_then(|metadata| {
        let of =
            |topic, member, cause: String, cure: &str| Some(Diagnosis::new(topic, metadata.at(member), cause, cure));
        let endpoints = ["authorization_endpoint", "token_endpoint", "registration_endpoint"].into_iter();
        let flawed = endpoints.filter_map(|name| Some((name, unreachable_url(&metadata.url(name)?, login)?))).next();
        let has_browser = metadata.has("authorization_endpoint");
        if let Some(issuer) = metadata.url("issuer").filter(|issuer| address(issuer) != identifier) {
            let cause =
                format!("the metadata of {} names another issuer, {}", quote(identifier), quote(issuer.as_str()));
            let cure = format!("List that issuer under `authorization_servers`. {OWN_METADATA}");
            of("issuer", "issuer", cause, &cure)
        } else if let Some((name, flaw)) = flawed {
            of("endpoint URL", name, format!("`{name}` is {flaw}"), PUBLIC_URL)
        } else if has_browser && !metadata.lists(CHALLENGE_METHODS, "S256") {
            let cause =
                format!("the provider's metadata does not list S256 in `{CHALLENGE_METHODS}`, so clients refuse it");
            of("pkce", CHALLENGE_METHODS, cause, &format!("Add it. {OWN_METADATA}"))
        } else if !metadata.has("registration_endpoint") && !metadata.is_true(CLIENT_DOCUMENTS) {
            let cause = "the provider does not register clients, and the client has no id of its own".to_owned();
            of("registration", "registration_endpoint", cause, REGISTER_BY_HAND)
        } else {
            None
        }
    });
    match obstacle {
        Some(found) => (StepResult::Obstructed, found.against(Side::AuthServer)),
        None => stopped_after("the authorization server's metadata", exchange),
    }
}

fn refused(topic: &'static str, exchange: &Exchange, cause: String, cure: &str) -> (StepResult, Diagnosis) {
    (StepResult::Refused, Diagnosis::new(topic, reply(exchange), cause, cure).against(Side::AuthServer))
}

fn registration(call: &EndpointCall, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let response = call.response.as_deref();
    if exchange.succeeded() && response.is_none_or(|response| response.has("client_id")) {
        return stopped_after("the client had registered", exchange);
    }
    let first = match (call.answered("error"), exchange.status()) {
        (Some("invalid_redirect_uri"), _) => "Allow the client's redirect URI at the provider.",
        (_, Some(401 | 403)) => "Allow anonymous registration from this client's host at the provider.",
        (_, Some(404 | 405)) => "The provider registers no clients at this URL.",
        _ => "Relax the provider's policy for registrations, or upgrade it.",
    };
    let cause = format!("the client's registration got {}", answer(exchange, response));
    refused("registration", exchange, cause, &format!("{first} If that is not possible: {REGISTER_BY_HAND}"))
}

fn authorization(call: &EndpointCall, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let response = call.response.as_deref();
    if exchange.status().is_some_and(|status| status >= 400) {
        let cause = format!("the authorization request got {}", answer(exchange, response));
        let code = call.answered("error").unwrap_or("unauthorized_client");
        return refused("authorization", exchange, cause, cure_of_code(code));
    }
    let cause = "the browser was sent to log in, and never came back to the client";
    let cure = "Finish the login in the browser. If the provider shows an error there, check that it knows the client \
                and its redirect URI, port included.";
    (StepResult::Passed, Diagnosis::new("browser", exchange.request_head(), cause, cure))
}

/// Explains the provider's answer, as the browser brings it back.
fn callback(response: &Fields) -> Explained {
    let Some((code, error)) = response.get("error").zip(error_of(response)) else {
        let cause = "the user logged in, but the client never asked for a token";
        let cure = "Check that the redirect reaches the client that began the login, with the same `state` and an \
                    `iss` that matches the metadata.";
        let diagnosis = Diagnosis::new("callback", response.at("state"), cause, cure);
        return (LoginStep::Callback, StepResult::Passed, diagnosis);
    };
    let cause = format!("the provider ended the login with {error}");
    let diagnosis = Diagnosis::new("authorization", response.at("error"), cause, cure_of_code(code));
    (LoginStep::Callback, StepResult::Refused, diagnosis.against(Side::AuthServer))
}

fn token_request(call: &EndpointCall, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let (response, is_refresh) = (call.response.as_deref(), call.grant_type() == "refresh_token");
    let code = call.answered("error");
    if !exchange.succeeded() || code.is_some() {
        let (topic, what) = if is_refresh { ("refresh", "refresh") } else { ("token", "token request") };
        let cure = match code.unwrap_or_default() {
            "invalid_grant" if is_refresh => {
                "The refresh token has expired, was revoked, or was used by another copy of the client. Log in again."
            }
            code => cure_of_code(code),
        };
        return refused(topic, exchange, format!("the {what} got {}", answer(exchange, response)), cure);
    }
    if call.issued().is_none() && exchange.is_body_known() {
        let cause = "the token endpoint's answer is not JSON with an `access_token`, so the client cannot read it";
        let cure = "Some providers, such as GitHub, answer with a form unless the request has `Accept: \
                    application/json`. Upgrade the client to one that sends it, or put an OAuth proxy in front of the provider.";
        let diagnosis = Diagnosis::new("token", reply(exchange), cause, cure);
        return (StepResult::Obstructed, diagnosis.against(Side::AuthServer));
    }
    let cause = "the client was given a token, and never used it";
    let cure = "Look in the client's log. Clients drop a token whose `token_type` is not `Bearer`, or whose response \
                has a member of the wrong type, such as a null or `expires_in` as a string.";
    (StepResult::Passed, Diagnosis::new("token unused", reply(exchange), cause, cure))
}

/// Knows the error codes of RFC 6749 and RFC 8707.
fn cure_of_code(code: &str) -> &'static str {
    match code {
        "invalid_target" => {
            "The provider does not know the server's URL as a resource, or the scopes belong to another. Register \
             that URL with it (in Entra ID, as the Application ID URI), and list scopes of that resource in \
             `scopes_supported`. Otherwise put an OAuth proxy in front that leaves out `resource`."
        }
        "invalid_scope" => {
            "List only scopes that the provider grants to this client, in `scopes_supported` and in the challenge."
        }
        "access_denied" => {
            "The user declined, or is not allowed to use this client. Check the assignment at the provider."
        }
        "invalid_client" => {
            "The provider does not know the client, or wants a secret from it. Clear the client's stored \
             registration, and check that the provider allows public clients."
        }
        "unauthorized_client" | "unsupported_grant_type" | "unsupported_response_type" | "invalid_redirect_uri" => {
            "Check at the provider that the client exists, may use this grant, and has this redirect URI."
        }
        "invalid_grant" => {
            "The code has expired or was used twice, or the redirect URI or PKCE verifier differs from the \
             authorization request's. Several instances of the provider have to share their codes."
        }
        _ => "Look in the provider's log for why it refused.",
    }
}
