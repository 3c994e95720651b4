//! Requests to the token endpoint, and its answers.

use std::time::Duration;

use super::assertions::{self, Jwt};
use super::context::Login;
use super::revisions::SINCE_JUNE_2025;
use super::targets::{self, LOGIN_SCOPES};
use super::tokens::{Recipient, token_sent_elsewhere};
use super::{browser, clients, dpop, metadata, pkce};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::names::{header, media};
use crate::protocol::oauth::{JWT_BEARER, TOKEN_EXCHANGE};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::credentials::{EndpointCall, Fields, Step, is_missing_value, scopes};
use crate::state::{ErrorCause, ErrorText, Field, timing};
use crate::syntax::text::quote;

const FORM: &str = "application/x-www-form-urlencoded";
/// The most that OAuth recommends.
const CODE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// No figure is given, so these are ones that nobody would call short.
const STALE_CODE: Duration = Duration::from_secs(24 * 3600);
const LONG_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// The members that RFC 7591 defines.
const REGISTRATION_MEMBERS: &str = "redirect_uris token_endpoint_auth_method grant_types response_types client_name \
    client_uri logo_uri scope contacts tos_uri policy_uri jwks_uri jwks software_id software_version software_statement";

pub fn check(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    token_request_malformed(call, login, out);
    clients::check_id(call, login, out);
    clients::client_authentication_wrong(call, login, out);
    if !assertions::redeems_identity_grant(call, login) && call.request.has("grant_type") {
        targets::resource_parameter_missing(call, out);
        targets::resource_parameter_wrong(call, login, out);
    }
    pkce::pkce_support_not_checked(step, call, login, out);
    if call.redeems_code() {
        pkce::pkce_missing(step, call, out);
        pkce::pkce_verifier_invalid(step, call, login, out);
        pkce::pkce_not_enforced(step, login, out);
        if let Some(attempt) = login.attempt(call) {
            browser::state_not_verified(attempt, &call.request, out);
            browser::iss_not_verified(attempt, &call.request, out);
        }
    } else if call.grant_type() == "refresh_token" {
        refresh_grant_not_registered(step, call, login, out);
        refresh_token_not_rotated(call, login, out);
        if let Some(token) = login.refreshed(call) {
            token_sent_elsewhere(Recipient::TokenEndpoint(call, token), login, out);
        }
        refresh_request_invalid(call, login, out);
    }
    assertions::assertion_invalid(call, login, out);
    grant_not_validated(call, login, out);
    dpop::dpop_proof_invalid(Some(call), login, out);
    dpop::dpop_not_enforced(dpop::Honoured::TokenRequest(call), login, out);
    token_response_malformed(call, login, out);
    if let Some(response) = login.granted(call) {
        token_response_cacheable(login, out);
        token_long_lived(response, out);
        token_audience_unrestricted(&call.request, response, login, out);
    }
    clients::client_document_not_validated(call, login, out);
    metadata::feature_not_advertised(step, login, out);
    valid_request_refused(step, call, login, out);
}

fn token_request_malformed(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (request, head) = (&call.request, login.request());
    let has_form_type = head.has_media_type(FORM) || head.field(header::CONTENT_TYPE) == Field::Unknown;
    let is_form = has_form_type && login.exchange.request_text.is_some() && !request.is_json;
    let needed: &[&str] = match call.grant_type() {
        "authorization_code" if call.is_anonymous(login.exchange) => &["code", "client_id"],
        "authorization_code" => &["code"],
        JWT_BEARER => &["assertion"],
        _ => &["grant_type"],
    };
    let problem = match needed.iter().find(|name| is_missing_value(request.get(name))) {
        _ if !is_form => Some("the token request is not a POST of a form".into()),
        Some(name) => Some(format!("the token request has no `{name}`")),
        None => browser::repeated(request),
    };
    out.report_some(problem, Rule::TokenRequestMalformed, head)
        .clause_if(call.grant_type() == JWT_BEARER, "enterprise.token-request");
}

pub fn refresh_grant_not_registered(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    let sign = match step {
        Step::Authorization(_) if call.request.scopes().contains("offline_access") => "scope",
        Step::Token(_) if call.refresh_token().is_some() => "grant_type",
        _ => return out.abstained(Rule::RefreshGrantNotRegistered),
    };
    let Some(declared) = login.client(call).map(|client| &client.declared) else { return };
    let is_missing = !declared.lists("grant_types", "refresh_token");
    let message = || "the client uses refresh tokens, but its `grant_types` lack `refresh_token`";
    out.report_if(is_missing, Rule::RefreshGrantNotRegistered, call.request.at(sign), message)
        .related(declared.at("grant_types"), "its metadata");
}

fn refresh_token_not_rotated(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let Some((token, response)) = call.refresh_token().zip(call.issued()) else { return };
    if !call.is_anonymous(login.exchange) || !login.request().lacks("DPoP") {
        return out.abstained(Rule::RefreshTokenNotRotated);
    }
    let is_kept = response.get("refresh_token").is_none_or(|new| new == token && login.cx.secrets.contains(token));
    let message = || "a public client's refresh token was not replaced";
    out.report_if(is_kept, Rule::RefreshTokenNotRotated, response.at("refresh_token"), message)
        .should_unless(!call.may_have_certificate());
    let replaced = login.refreshed(call).and_then(|token| token.replaced.as_ref());
    if let Some((at, successor)) = replaced
        && call.request.location.at.saturating_sub(at.at) > timing::ROTATION_GRACE
    {
        // A server may honour the old token until the client shows that it has the new one.
        let is_retired = login.store.refresh_tokens.get(successor).is_some_and(|next| next.replaced.is_some());
        out.report(Rule::RefreshTokenNotRotated, response.at("access_token"), "a replaced refresh token still works")
            .should_unless(is_retired && !call.may_have_certificate())
            .related(*at, "it was replaced here");
    }
}

fn refresh_request_invalid(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, place) = (Rule::RefreshRequestInvalid, call.request.at("refresh_token"));
    if call.refresh_token().is_none() {
        out.report(rule, place, "the client asked for a refresh without a refresh token")
            .clause("authorization.refresh-not-assumed");
    }
    let Some(token) = login.refreshed(call) else { return };
    if let Some((replaced, _)) = token.replaced.as_ref().filter(|(at, _)| at.precedes(&login.exchange.request.0)) {
        out.report(rule, place, "the client used a refresh token that had been replaced")
            .related(*replaced, "it was replaced here");
        return;
    }
    let Some(grant) = &token.grant else { return out.exercised(rule, place) };
    // A server may answer a scope with the ones that it stands for, and then honours it again.
    let consented = match (&grant.scope, &grant.asked, call.issued()) {
        (granted, _, None) if call.answered("error") == Some("invalid_scope") => granted.clone(),
        (Some(granted), Some(asked), _) => Some(format!("{granted} {asked}")),
        _ => None,
    };
    let wider = consented.and_then(|consented| targets::scopes_beyond(call.request.get("scope"), Some(&consented)));
    let problem = wider.map(|wider| format!("the refresh asks for {wider}, which was never granted"));
    out.report_some(problem, rule, call.request.at("scope")).related(grant.response.at("scope"), "the grant");
}

/// `call` is a token request or an identity exchange.
pub fn grant_not_validated(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, request, Some(response)) = (Rule::GrantNotValidated, &call.request, call.issued()) else { return };
    let (place, is_exchange) = (response.at("access_token"), call.grant_type() == TOKEN_EXCHANGE);
    // Redaction hides an id that comes alone in a Basic header, but not its earlier uses.
    let is_alike = |one: &str, other: &str| one.contains(PSEUDONYM_PREFIX) == other.contains(PSEUDONYM_PREFIX);
    let is_other_client =
        |owner: Option<&str>| owner.zip(call.client_id()).is_some_and(|(owner, id)| owner != id && is_alike(owner, id));
    let code = login.store.code(request).filter(|_| call.redeems_code());
    if let Some(first) = code.and_then(|code| code.redeemed.as_ref()) {
        out.report(rule, place, "the server issued tokens for a code that had already been redeemed")
            .related(first.request.at("code"), "its first use");
    } else if let Some(attempt) =
        code.and(login.attempt(call)).filter(|own| is_other_client(own.request.get("client_id")))
    {
        out.report(rule, place, "the server redeemed a code that it issued to another client")
            .related(attempt.request.at("client_id"), "that client");
    } else if let Some(issued) = code.and_then(|code| code.attempt.as_ref()?.callback.get()) {
        let age = request.location.at.saturating_sub(issued.location.at);
        let message = || format!("the server accepted a code after {} minutes", age.as_secs() / 60);
        out.report_if(age > CODE_LIFETIME, rule, place, message).should_unless(age > STALE_CODE);
    } else if let Some(token) = login.refreshed(call) {
        let stolen = is_other_client(token.client_id.as_deref())
            .then_some("the server honoured a refresh token that it issued to another client");
        let replayed = token
            .grant
            .as_ref()
            .and_then(|grant| grant.replayed.get())
            .map(|_| "the server honoured a refresh token although its code had been replayed");
        out.report_some(stolen.or(replayed), rule, place)
            .should_unless(stolen.is_some())
            .clause_if(stolen.is_some(), "oauth.refresh-bound-to-client");
    }
    let signed =
        [("subject_token", is_exchange), ("client_assertion", !is_exchange), ("assertion", call.assertion().is_some())];
    for (name, counts) in signed {
        let Some(jwt) = login.jwt(request.get(name)).filter(|_| counts) else { continue };
        let is_grant = name == "assertion" && assertions::redeems_identity_grant(call, login);
        let is_stolen = is_grant && is_other_client(jwt.get("client_id"));
        let certain = jwt.defect(login).or(is_stolen.then_some("names another client"));
        // A server may answer to further names.
        let foreign = (!is_exchange && jwt.is_for_another(call, login)).then_some("is for another audience");
        let problem = certain.or(foreign).map(|fault| format!("the server issued a token although `{name}` {fault}"));
        out.report_some(problem, rule, place)
            .should_unless(certain.is_some() || is_grant)
            .clause_if(is_exchange, "enterprise.subject-token-verified")
            .clause_if(is_grant, "enterprise.grant-verified")
            .clause_if(name == "assertion", "workload.jwt-verified")
            .clause("client-credentials.assertion-verified");
    }
    let method = login.client(call).and_then(|client| client.registered.get("token_endpoint_auth_method"));
    let must_authenticate = call.grant_type() == "client_credentials"
        || method.is_some_and(|method| method.starts_with("client_secret") || method == "private_key_jwt");
    if must_authenticate && !is_exchange && call.is_anonymous(login.exchange) && !call.may_have_certificate() {
        out.report(rule, place, "the server issued a token to a confidential client that did not authenticate")
            .clause("client-credentials.assertion-verified");
    }
    let due = login.client(call).and_then(|client| client.registered.get("client_secret"));
    let due = due.filter(|due| !is_exchange && login.exchange.succeeded() && login.cx.secrets.contains(*due));
    if let Some((due, sent)) = due.zip(call.secret()) {
        // A secret may have been replaced out of band.
        let message = || "the server accepted another secret than the one it issued";
        out.report_if(due != sent, rule, place, message)
            .at_most(Level::Should)
            .clause("client-credentials.assertion-verified");
    }
}

fn token_response_malformed(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, Some(head)) = (Rule::TokenResponseMalformed, login.whole_response()) else { return };
    if login.is_misdirected(call) {
        return;
    }
    let is_identity_grant = call.assertion().is_some() && assertions::redeems_identity_grant(call, login);
    if let Some(response) = call.issued().filter(|_| is_identity_grant && call.issuer.metadata.is_some()) {
        let message =
            "a refresh token was issued for an identity grant, which takes the identity provider out of later logins";
        out.report_if(response.has("refresh_token"), rule, response.at("refresh_token"), || message)
            .at_most(Level::Should)
            .clause("enterprise.no-refresh-token");
    }
    let is_json = head.has_media_type(media::JSON) || head.field(header::CONTENT_TYPE) == Field::Unknown;
    let is_challenge = login.exchange.status() == Some(401) && !head.lacks(header::WWW_AUTHENTICATE);
    let problem = match (login.exchange.status().unwrap_or_default(), &call.response) {
        (200..=299, Some(response)) if response.has("error") => Some("the server refused with a success status".into()),
        (200..=299, Some(response)) if is_json => response
            .first_missing(&["access_token", "token_type"])
            .map(|name| format!("the token response has no `{name}`")),
        (200..=299, _) => Some("the token response is not application/json".into()),
        (status, _) if (status == 401 || login.exchange.is_bad_request()) && call.answered("error").is_none() => {
            Some("the refusal is not a JSON object with an `error` code".into())
        }
        (400..=499, _) => (call.answered("error") == Some("invalid_client") && call.basic.is_some() && !is_challenge)
            .then(|| "a failed Basic authentication did not get 401 with a challenge".into()),
        _ => return,
    };
    out.report_some(problem, rule, head);
    let Some(response) = login.granted(call) else { return };
    let message = || "`expires_in` is missing or not a number";
    out.report_if(lifetime(response).is_none(), rule, response.at("expires_in"), message).at_most(Level::Should);
    let token = login.jwt(response.get("access_token")).filter(|token| token.has("scope") && !response.has("scope"));
    if let Some((held, asked)) = token.map(Jwt::scopes).zip(call.requested_scope(login.store)) {
        // A scope that is asked for under its resource's name may be held without that name.
        let is_held =
            |name: &&str| name.rsplit_once('/').is_some_and(|(_, short)| short == ".default" || held.contains(short));
        let is_narrower =
            scopes(Some(asked)).difference(&held).any(|name| !LOGIN_SCOPES.contains(name) && !is_held(name));
        let message = || "the token has less scope than was asked for, and the response does not say so";
        out.report_if(is_narrower, rule, response.at("scope"), message);
    }
}

pub fn token_response_cacheable(login: &Login, out: &mut Findings) {
    let Some(head) = login.whole_response().filter(|head| head.field("Cache-Control") != Field::Unknown) else {
        return;
    };
    let is_kept = !head.get("Cache-Control").is_some_and(|directives| directives.to_lowercase().contains("no-store"));
    let message = || "the token response lacks Cache-Control: no-store";
    out.report_if(is_kept, Rule::TokenResponseCacheable, head.at("Cache-Control"), message);
}

fn token_long_lived(response: &Fields, out: &mut Findings) {
    let Some(seconds) = lifetime(response) else { return };
    let message = || format!("the access token lasts {:.0} days", seconds / 86_400.0);
    out.report_if(seconds > LONG_LIFETIME.as_secs_f64(), Rule::TokenLongLived, response.at("expires_in"), message);
}

fn token_audience_unrestricted(request: &Fields, response: &Fields, login: &Login, out: &mut Findings) {
    let granted = login.jwt(request.get("assertion")).map(|grant| grant.list("resource")).unwrap_or_default();
    let wanted = granted.into_iter().chain(request.list("resource")).next();
    let Some((token, wanted)) = login.jwt(response.get("access_token")).zip(wanted) else { return };
    // Any audience may be the server's own name for the resource.
    let message = || format!("the token for {} names no audience", quote(wanted));
    out.report_if(!token.has("aud"), Rule::TokenAudienceUnrestricted, response.at("access_token"), message)
        .only_in(SINCE_JUNE_2025)
        .clause_if(request.has("assertion"), "enterprise.token-audience");
}

pub fn valid_request_refused(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, request, Some(response)) = (Rule::ValidRequestRefused, &call.request, &call.response) else { return };
    let (error, words) = (response.get("error"), ErrorText::new(response.get("error_description").unwrap_or_default()));
    // Only the words of an error can show its cause, and other words may be hiding the same one.
    let verdict = |is_blamed: bool| (is_blamed || error.is_none()).then_some(is_blamed);
    if let Step::Authorization(_) = step {
        let registered = browser::registered_uris(call, login);
        let is_moved = |uri: &&str| browser::is_among(uri, &registered) && !registered.contains(uri);
        let Some(uri) = request.get("redirect_uri").filter(is_moved) else { return };
        let causes = [ErrorText::new(error.unwrap_or_default()).cause(), words.cause()];
        let message = || "the server refused a registered loopback redirect URI on another port";
        out.report_if_likely(verdict(causes.contains(&ErrorCause::RedirectUri)), rule, response.at("error"), message)
            .should_unless(!uri.contains("localhost"));
        return;
    }
    let is_token_request = matches!(step, Step::Token(_));
    if is_token_request && !matches!(login.exchange.status(), Some(400..=499)) {
        return;
    }
    let unknown = request.values.keys().find(|name| words.names(name) && words.cause() == ErrorCause::UnknownParameter);
    // It is certain only if the code blames a member too, and that member is an extension, which has to be ignored.
    let is_extension = unknown.is_some_and(|name| REGISTRATION_MEMBERS.split(' ').all(|member| member != name));
    let name = unknown.map_or("", String::as_str);
    let message = || format!("the server refused the request because it does not know {}", quote(name));
    out.report_if_likely(verdict(unknown.is_some()), rule, response.at("error_description"), message)
        .should_unless(error == Some("invalid_client_metadata") && is_extension)
        .clause_if(is_token_request, "oauth.unknown-parameters-ignored")
        .clause("registration.unknown-fields-ignored");
    let own = request.get("resource").filter(|name| is_token_request && login.resource.is_named(name));
    let has_capitals =
        own.is_some_and(|name| name.splitn(4, '/').take(3).any(|part| part.contains(char::is_uppercase)));
    if let Some(head) = login.whole_response().filter(|_| has_capitals && error == Some("invalid_target")) {
        let message = "the server refused a resource whose scheme or host is in upper case";
        out.report(rule, head, message)
            .at_most(Level::Should)
            .only_in(SINCE_JUNE_2025)
            .clause("authorization.resource-case-tolerated");
    }
}

fn lifetime(response: &Fields) -> Option<f64> {
    response.values.get("expires_in")?.as_f64()
}
