//! Explains each step of a login as if the client got no further, so that a login that fails has its cause.
//! Few people can change their identity provider, so each cure names what the MCP server's owner can do.

use url::Url;

use super::assertions::Jwt;
use super::discovery::{is_alias, outcome};
use super::fields::Fields;
use super::memory::{Grant, Scene};
use super::metadata::{CHALLENGE_METHODS, CLIENT_DOCUMENTS};
use super::presenting::{caller, token};
use super::steps::{Step, Visit, document, is_body_known};
use crate::protocol::Side;
use crate::protocol::locality::is_internal;
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::{address, covers};
use crate::rules::connection::browser::origin_not_allowed;
use crate::rules::connection::refusals::quote_words;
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

/// The MCP server's refusal of a request. It comes before the refusal is remembered.
pub fn of_refusal(scene: &Scene) -> Option<Explained> {
    let Scene { exchange, resource, memory, cx } = *scene;
    let (head, status) = (exchange.response_head()?, exchange.status().filter(|status| *status >= 400)?);
    let sent = token(exchange).map(|(_, token)| token);
    let grant = sent.and_then(|token| memory.access_tokens.get(token));
    let is_expired = grant.is_some_and(|grant| grant.expired_before(&exchange.request.0, Default::default()));
    let has_worked =
        sent.is_some() && resource.working.get(&caller(exchange, cx)).map(|working| &*working.token) == sent;
    if has_worked && status == 401 || is_expired && matches!(status, 401 | 403 | 500) {
        return Some((
            LoginStep::Expiry,
            StepResult::Passed,
            expiry(head, status, grant.map(|grant| &**grant).filter(|_| is_expired)),
        ));
    }
    if status != 401 && (status != 403 || head.get(WWW_AUTHENTICATE).is_none()) {
        return None;
    }
    Some(match sent.zip(grant) {
        Some((token, grant)) => {
            (LoginStep::FirstUse, StepResult::Refused, first_use(token, grant, head, status, scene))
        }
        None => challenge(head, scene),
    })
}

fn challenge_parameter(head: Head, name: &str) -> Option<String> {
    let header = head.get(WWW_AUTHENTICATE)?;
    Challenges::parse(&header).of_scheme("Bearer")?.get(name).map(str::to_owned)
}

fn expiry(head: Head, status: u16, expired: Option<&Grant>) -> Diagnosis {
    let Some((grant, lifetime)) = expired.and_then(|grant| Some((grant, grant.lifetime()?))) else {
        let cause = "the server refused a token that it had accepted, and the client got no new one";
        return Diagnosis::new(
            "token refused",
            head,
            cause,
            "The token has expired or was revoked. Log in again, or renew the token.",
        );
    };
    let cause = format!("the token expired after {}", spoken(lifetime));
    let diagnosis = match (status, grant.response.has("refresh_token")) {
        (401, true) => {
            let cause = format!("{cause}, and the client did not use its refresh token");
            Diagnosis::new(
                "not refreshed",
                head,
                cause,
                "Refresh the token after a 401. Until the client does, log in again.",
            )
            .against(Side::Client)
        }
        (401, false) => Diagnosis::new(
            "no refresh token",
            head,
            format!("{cause}, and the client was given no refresh token"),
            "Let the provider issue refresh tokens to this client, which often takes the scope `offline_access`.",
        ),
        _ => Diagnosis::new(
            "expiry status",
            head,
            format!("{cause}, and the server answered it with {status}, on which no client refreshes"),
            "Catch the error of the token's verifier, and answer 401 with `error=\"invalid_token\"`.",
        ),
    };
    diagnosis.related(grant.response.at("expires_in"), "its lifetime")
}

fn first_use(token: &str, grant: &Grant, head: Head, status: u16, scene: &Scene) -> Diagnosis {
    let audience = Jwt::behind(Some(token), scene).map(|jwt| jwt.list("aud"));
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
        Some(names) if !names.iter().any(|name| scene.resource.is_named(name)) => (
            "audience",
            format!("{refused}; its audience is {}", names.first().map_or("missing".to_owned(), |name| quote(name))),
            "Many providers ignore `resource`. Set the audience at the provider (Auth0's default audience, a \
             Keycloak audience mapper), or let the server accept the one that the provider issues.",
        ),
        None if Jwt::is_ruled_out(token, scene) => (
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

fn challenge(head: Head, scene: &Scene) -> Explained {
    let (exchange, place) = (scene.exchange, head.at(WWW_AUTHENTICATE));
    let named = challenge_parameter(head, "resource_metadata").and_then(|url| url.parse::<Url>().ok());
    let obstructed = |diagnosis| (LoginStep::Challenge, StepResult::Obstructed, diagnosis);
    if let Some(diagnosis) = shut_out(exchange) {
        return obstructed(diagnosis);
    }
    if cors::hides(exchange, WWW_AUTHENTICATE) {
        let cause = "CORS hides `WWW-Authenticate` from the page, so the client cannot learn where to log in";
        let cure =
            format!("Add `{}: WWW-Authenticate, Mcp-Session-Id` to the server's responses.", cors::EXPOSE_HEADERS);
        return obstructed(Diagnosis::new("cors", place, cause, cure));
    }
    if let Some(flaw) = named.as_ref().and_then(|url| unreachable_url(url, scene)) {
        return obstructed(Diagnosis::new(
            "metadata URL",
            place,
            format!("the challenge names the metadata at {flaw}"),
            PUBLIC_URL,
        ));
    }
    let (cause, cure) = match (exchange.credential(), exchange.request_head().lacks(AUTHORIZATION)) {
        (Some(_), _) => (
            "the server refused the client's credentials with 401, and the client did not log in",
            "Check that the token is current, is meant for this server and follows `Bearer `. Clear the client's \
             stored login if it has one.",
        ),
        (None, is_certain) => (
            if is_certain {
                "the server demands credentials with 401, and the client neither had any nor logged in"
            } else {
                "the server answered 401, and the client did not log in"
            },
            "Start the login in the client, or give it the token as an `Authorization` header.",
        ),
    };
    let result = if exchange.credential().is_some() { StepResult::Refused } else { StepResult::Passed };
    (LoginStep::Challenge, result, Diagnosis::new("credentials", place, cause, cure))
}

/// Why a client in a web page cannot read this response.
fn shut_out(exchange: &Exchange) -> Option<Diagnosis> {
    origin_not_allowed(exchange, &cors::foreign_origin(exchange).filter(|_| cors::is_from_browser(exchange))?)
}

/// Why a client of this server cannot or will not go to `url`.
fn unreachable_url(url: &Url, scene: &Scene) -> Option<String> {
    let own = scene.resource.url.as_ref()?;
    let shown = quote_words(&address(url));
    match () {
        _ if is_internal(url) && !is_internal(own) => Some(format!("{shown}, a private address")),
        _ if url.scheme() == "http" && own.scheme() == "https" && !is_internal(url) => {
            Some(format!("{shown}, with http in place of https"))
        }
        _ => None,
    }
}

pub fn of_step(step: &Step, url: &Url, scene: &Scene) -> Option<Explained> {
    let exchange = scene.exchange;
    let (step, (result, diagnosis)) = match step {
        Step::ResourceMetadata => (LoginStep::ResourceMetadata, resource_metadata(url, scene)),
        Step::ServerMetadata(identifier) => (LoginStep::ServerMetadata, server_metadata(identifier, scene)),
        Step::Registration(visit) => (LoginStep::Registration, registration(visit, exchange)),
        Step::Authorization(visit) => (LoginStep::Authorization, authorization(visit, exchange)),
        Step::Token(visit) | Step::IdentityExchange(visit) => (LoginStep::Token, token_request(visit, exchange)),
        Step::ClientDocument => return None,
    };
    if let Some(diagnosis) =
        shut_out(exchange).filter(|_| result == StepResult::Passed && step != LoginStep::Authorization)
    {
        let diagnosis = match step {
            LoginStep::ResourceMetadata => diagnosis,
            _ => {
                let cure =
                    format!("{} If you cannot change the provider, put an OAuth proxy in front of it.", diagnosis.cure);
                Diagnosis { cure, ..diagnosis }.against(Side::AuthServer)
            }
        };
        return Some((step, StepResult::Obstructed, diagnosis));
    }
    Some((step, result, diagnosis))
}

/// The response's head, or the request's if none came.
fn reply(exchange: &Exchange) -> Head<'_> {
    exchange.response_head().unwrap_or(exchange.request_head())
}

/// Such as "HTTP 400, `invalid_target` (`…`)".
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

fn resource_metadata(url: &Url, scene: &Scene) -> (StepResult, Diagnosis) {
    let exchange = scene.exchange;
    let is_page = exchange.succeeded() && is_body_known(exchange) && document(exchange).is_none();
    if outcome(exchange) != Some(true) || is_page {
        let got = if is_page { "no JSON".to_owned() } else { answer(exchange, None) };
        let (topic, at, cure) = match (unreachable_url(url, scene), exchange.status()) {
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
    let obstacle = document(exchange).and_then(|metadata| {
        let (name, own) = (metadata.url("resource"), scene.resource.url.as_ref());
        if let Some((name, own)) = name.zip(own).filter(|(name, own)| !covers(name, own) && !is_alias(name, own)) {
            let cause = format!(
                "the metadata describes {}, but the client dialled {}",
                quote(name.as_str()),
                quote(&address(own))
            );
            let cure = format!("Set `resource` to the very URL that clients are given. {PUBLIC_URL}");
            return Some(Diagnosis::new("resource", metadata.at("resource"), cause, cure));
        }
        let (issuers, place) = (metadata.list("authorization_servers"), metadata.at("authorization_servers"));
        let cause = match issuers.first().map(|issuer| issuer.parse::<Url>()) {
            Some(Ok(issuer)) => {
                format!("the metadata names the authorization server {}", unreachable_url(&issuer, scene)?)
            }
            _ => "the resource metadata names no authorization server".to_owned(),
        };
        Some(Diagnosis::new(
            "issuer",
            place,
            cause,
            "List the provider's public issuer URL under `authorization_servers`.",
        ))
    });
    obstacle.map_or_else(|| stopped_after("the resource metadata", exchange), |found| (StepResult::Obstructed, found))
}

fn server_metadata(identifier: &str, scene: &Scene) -> (StepResult, Diagnosis) {
    let exchange = scene.exchange;
    if outcome(exchange) != Some(true) {
        let cause = format!("the client found no metadata for the authorization server {}", quote(identifier));
        let cure = "List the provider's issuer URL under `authorization_servers`, exactly as its metadata spells it. \
                    If the provider publishes none, serve a document that names its endpoints from your own origin.";
        let place = reply(exchange);
        return (StepResult::Refused, Diagnosis::new("server metadata", place, cause, cure).against(Side::AuthServer));
    }
    let obstacle = document(exchange).and_then(|metadata| {
        let of =
            |topic, member, cause: String, cure: &str| Some(Diagnosis::new(topic, metadata.at(member), cause, cure));
        let endpoints = ["authorization_endpoint", "token_endpoint", "registration_endpoint"].into_iter();
        let flawed = endpoints.filter_map(|name| Some((name, unreachable_url(&metadata.url(name)?, scene)?))).next();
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

fn registration(visit: &Visit, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let response = visit.response.as_deref();
    if exchange.succeeded() && response.is_none_or(|response| response.has("client_id")) {
        return stopped_after("the client had registered", exchange);
    }
    let first = match (response.and_then(|response| response.get("error")), exchange.status()) {
        (Some("invalid_redirect_uri"), _) => "Allow the client's redirect URI at the provider.",
        (_, Some(401 | 403)) => "Allow anonymous registration from this client's host at the provider.",
        (_, Some(404 | 405)) => "The provider registers no clients at this URL.",
        _ => "Relax the provider's policy for registrations, or upgrade it.",
    };
    let cause = format!("the client's registration got {}", answer(exchange, response));
    refused("registration", exchange, cause, &format!("{first} If that is not possible: {REGISTER_BY_HAND}"))
}

fn authorization(visit: &Visit, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let response = visit.response.as_deref();
    if exchange.status().is_some_and(|status| status >= 400) {
        let cause = format!("the authorization request got {}", answer(exchange, response));
        let code = response.and_then(|response| response.get("error"));
        return refused("authorization", exchange, cause, cure_of_code(code.unwrap_or("unauthorized_client")));
    }
    let cause = "the browser was sent to log in, and never came back to the client";
    let cure = "Finish the login in the browser. If the provider shows an error there, check that it knows the client \
                and its redirect URI, port included.";
    (StepResult::Passed, Diagnosis::new("browser", exchange.request_head(), cause, cure))
}

/// The provider's answer, as the browser brings it back.
pub fn of_callback(response: &Fields) -> Explained {
    let Some((code, error)) = response.get("error").zip(error_of(response)) else {
        let cause = "the user logged in, but the client never asked for a token";
        let cure = "Check that the redirect reaches the client that began the login, with the same `state` and an \
                    `iss` that matches the metadata.";
        return (
            LoginStep::Callback,
            StepResult::Passed,
            Diagnosis::new("callback", response.at("state"), cause, cure),
        );
    };
    let cause = format!("the provider ended the login with {error}");
    let diagnosis = Diagnosis::new("authorization", response.at("error"), cause, cure_of_code(code));
    (LoginStep::Callback, StepResult::Refused, diagnosis.against(Side::AuthServer))
}

fn token_request(visit: &Visit, exchange: &Exchange) -> (StepResult, Diagnosis) {
    let (response, is_refresh) = (visit.response.as_deref(), visit.grant_type() == "refresh_token");
    let code = response.and_then(|response| response.get("error"));
    if !exchange.succeeded() || code.is_some() {
        let what = if is_refresh { "refresh" } else { "token request" };
        let cure = match code.unwrap_or_default() {
            "invalid_grant" if is_refresh => {
                "The refresh token has expired, was revoked, or was used by another copy of the client. Log in again."
            }
            code => cure_of_code(code),
        };
        return refused(
            if is_refresh { "refresh" } else { "token" },
            exchange,
            format!("the {what} got {}", answer(exchange, response)),
            cure,
        );
    }
    if visit.issued().is_none() && is_body_known(exchange) {
        let cause = "the token endpoint's answer is not JSON with an `access_token`, so the client cannot read it";
        let cure = "Some providers, such as GitHub, answer with a form unless the request has `Accept: \
                    application/json`. Upgrade the client to one that sends it, or put an OAuth proxy in front of the provider.";
        return (
            StepResult::Obstructed,
            Diagnosis::new("token", reply(exchange), cause, cure).against(Side::AuthServer),
        );
    }
    let cause = "the client was given a token, and never used it";
    let cure = "Look in the client's log. Clients drop a token whose `token_type` is not `Bearer`, or whose response \
                has a member of the wrong type, such as a null or `expires_in` as a string.";
    (StepResult::Passed, Diagnosis::new("token unused", reply(exchange), cause, cure))
}

/// For the error codes of RFC 6749 and RFC 8707.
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
