//! The authorization request, and the response that the browser brings back.

use url::Url;

use super::challenges::{Retry, step_up_unbounded};
use super::context::Login;
use super::metadata::SENDS_ISSUER;
use super::{clients, grants, metadata, pkce, targets};
use crate::protocol::locality::is_loopback;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::credentials::{Attempt, EndpointCall, Fields, Step, is_url};
use crate::syntax::text::quote;

pub fn check_request(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    let registered = registered_uris(call, login);
    clients::client_id_unregistered(call, login, out);
    authorization_request_malformed(call, &registered, login, out);
    state_missing(&call.request, out);
    if let Some(uri) = call.request.get("redirect_uri") {
        redirect_uri_invalid(uri, &registered, &call.request, "redirect_uri", out);
    }
    grants::valid_request_refused(step, call, login, out);
    clients::check_id(call, login, out);
    clients::client_authentication_wrong(call, login, out);
    pkce::pkce_support_not_checked(step, call, login, out);
    pkce::pkce_missing(step, call, out);
    pkce::pkce_verifier_invalid(step, call, login, out);
    targets::resource_parameter_missing(call, out);
    targets::resource_parameter_wrong(call, login, out);
    targets::check_scopes(&call.request, login, out);
    grants::refresh_grant_not_registered(step, call, login, out);
    step_up_unbounded(Retry::Authorization, login, out);
}

fn authorization_request_malformed(call: &EndpointCall, registered: &[&str], login: &Login, out: &mut Findings) {
    let request = &call.request;
    let endpoint = call.issuer.endpoint(call.endpoint).filter(|_| login.exchange.http_method() == "GET");
    let mut own_query = endpoint.iter().flat_map(Url::query_pairs);
    let dropped = own_query.find(|(name, value)| !request.lists(name, value) && !value.is_empty());
    let problem = match request.get("response_type") {
        None => Some("the request has no `response_type`".into()),
        Some(kind) if !kind.split(' ').any(|part| part == "code") => {
            Some(format!("`response_type` is {} instead of `code`", quote(kind)))
        }
        _ if call.client_id().is_none() => Some("the request has no `client_id`".into()),
        _ if registered.len() > 1 && !request.has("redirect_uri") => {
            Some("the client registered several redirect URIs and names none".into())
        }
        _ => repeated(request)
            .or(dropped.map(|(name, _)| format!("the endpoint's own parameter {} was dropped", quote(&name)))),
    };
    out.report_some(problem, Rule::AuthorizationRequestMalformed, login.request());
}

fn state_missing(request: &Fields, out: &mut Findings) {
    let message = || "the authorization request has no `state`";
    out.report_if(!request.has("state"), Rule::StateMissing, request.at("state"), message);
}

/// `uri` stands in the member `name` of `request`. Its form is judged only once, so not after a registration.
pub fn redirect_uri_invalid(uri: &str, registered: &[&str], request: &Fields, name: &str, out: &mut Findings) {
    let (rule, place) = (Rule::RedirectUriInvalid, request.at(name));
    let (is_listed, has_document) = (is_among(uri, registered), request.get("client_id").is_some_and(is_url));
    let is_form_due = registered.is_empty() || is_listed && has_document;
    if !is_form_due {
        out.report_if(!is_listed, rule, place, || {
            format!("the client did not register the redirect URI {}", quote(uri))
        })
        .clause("auth-security.redirect-registered");
        return;
    }
    let (fault, level) = match uri.parse::<Url>() {
        Err(_) => ("is not absolute", Level::Must),
        Ok(url) if url.fragment().is_some() => ("has a fragment", Level::Must),
        Ok(url) if url.scheme() == "https" || is_loopback(&url) => return out.exercised(rule, place),
        Ok(url) if matches!(url.scheme(), "http" | "ftp" | "file" | "data" | "javascript") => {
            ("is neither https nor on localhost", Level::Must)
        }
        // OAuth allows a private scheme, and editors rely on one.
        Ok(_) => ("has a private scheme, which some servers refuse", Level::Advice),
    };
    out.report(rule, place, format!("the redirect URI {} {fault}", quote(uri)))
        .at_most(level)
        .clause_if(!uri.parse::<Url>().is_ok_and(|url| url.fragment().is_none()), "oauth.redirect-uri-form");
}

pub fn check_callback(step: &Step, attempt: &Attempt, response: &Fields, login: &Login, out: &mut Findings) {
    // A signed response holds its parameters inside this one.
    if !response.has("response") {
        authorization_response_malformed(&attempt.request, response, login, out);
        redirect_uri_not_validated(attempt, response, login, out);
        iss_parameter_wrong(attempt, response, out);
        metadata::feature_not_advertised(step, login, out);
        pkce::pkce_not_enforced(step, login, out);
    }
}

fn authorization_response_malformed(request: &Fields, response: &Fields, login: &Login, out: &mut Findings) {
    let is_posted_on = login.exchange.http_method() == "POST" && login.exchange.status() == Some(307);
    let has_outcome = response.has("code") || response.has("error");
    let (name, problem) = match (request.get("state"), response.get("state")) {
        _ if !has_outcome => ("code", Some("the redirect has neither `code` nor `error`")),
        (Some(_), None) => ("state", Some("the redirect does not repeat the client's `state`")),
        (Some(sent), Some(got)) if sent != got => {
            ("state", Some("the redirect has another `state` than the client sent"))
        }
        _ => ("code", is_posted_on.then_some("a 307 makes the browser post the login form to the client")),
    };
    out.report_some(problem, Rule::AuthorizationResponseMalformed, response.at(name))
        .related(request.at("state"), "the request")
        .clause_if(name == "code", "oauth.authorization-response-fields");
}

fn redirect_uri_not_validated(attempt: &Attempt, response: &Fields, login: &Login, out: &mut Findings) {
    let registered = login.registration(attempt).map(|client| client.list("redirect_uris")).unwrap_or_default();
    let uri = attempt.request.get("redirect_uri");
    let Some(uri) = uri.filter(|_| !registered.is_empty() && !login.resource.is_relayed) else { return };
    let message = || format!("the server sent the browser to {}, which the client did not register", quote(uri));
    out.report_if(!is_among(uri, &registered), Rule::RedirectUriNotValidated, response.at("code"), message)
        .clause_if(attempt.request.get("client_id").is_some_and(is_url), "registration.cimd-redirect-verified");
}

fn iss_parameter_wrong(attempt: &Attempt, response: &Fields, out: &mut Findings) {
    let Some((metadata, name)) = attempt.issuer.metadata.as_ref().zip(attempt.issuer.name()) else { return };
    let problem = match response.get("iss") {
        None => Some("the redirect has no `iss`".into()),
        Some(sent) => (sent != name).then(|| format!("`iss` is {} instead of {}", quote(sent), quote(name))),
    };
    out.report_some(problem, Rule::IssParameterWrong, response.at("iss"))
        .should_unless(metadata.is_true(SENDS_ISSUER) || response.get("iss").is_some())
        .related(metadata.at("issuer"), "the metadata");
}

pub fn state_not_verified(attempt: &Attempt, token_request: &Fields, out: &mut Findings) {
    let Some((response, sent)) = attempt.callback.get().zip(attempt.request.get("state")) else { return };
    let message = || "the client redeemed a code that came without its `state`";
    out.report_if(response.get("state") != Some(sent), Rule::StateNotVerified, token_request.at("code"), message)
        .related(response.at("state"), "the authorization response");
}

pub fn iss_not_verified(attempt: &Attempt, token_request: &Fields, out: &mut Findings) {
    let Some((response, name)) = attempt.callback.get().zip(attempt.issuer.name()) else { return };
    let is_promised = attempt.issuer.supports(SENDS_ISSUER) == Some(true);
    let problem = match response.get("iss") {
        None => is_promised.then(|| "the client redeemed a code that came without the promised `iss`".into()),
        Some(sent) => (sent != name)
            .then(|| format!("the client redeemed a code from {} although it expected {}", quote(sent), quote(name))),
    };
    out.report_some(problem, Rule::IssNotVerified, token_request.at("code"))
        .related(response.at("iss"), "the authorization response");
}

/// Describes the first parameter that `request` has more than once, and may not.
pub fn repeated(request: &Fields) -> Option<String> {
    const SINGLE: &str = "response_type client_id client_secret redirect_uri scope state code code_challenge \
        code_challenge_method code_verifier grant_type refresh_token";
    let (name, _) = request.repeats.iter().find(|(name, _)| SINGLE.split(' ').any(|single| single == name))?;
    Some(format!("the request has `{name}` more than once"))
}

pub fn registered_uris<'a>(call: &EndpointCall, login: &Login<'a>) -> Vec<&'a str> {
    let client = call.request.get("client_id").and(login.client(call));
    client.map(|client| client.registered.list("redirect_uris")).unwrap_or_default()
}

/// On loopback, any port will do.
pub fn is_among(uri: &str, registered: &[&str]) -> bool {
    let portless = |uri: &str| {
        let mut url = uri.parse::<Url>().ok().filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    registered.contains(&uri)
        || portless(uri).is_some_and(|url| registered.iter().any(|other| portless(other).as_ref() == Some(&url)))
}
