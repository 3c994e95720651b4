//! Requests to the token endpoint, and its answers.

use std::rc::Rc;
use std::time::Duration;

use url::Url;

use super::assertions::{self, Jwt};
use super::fields::{Fields, is_void, scopes};
use super::memory::{Code, Grant, Memory, Scene};
use super::metadata::AUTH_METHODS;
use super::steps::{Visit, is_body_known};
use super::targets::OF_THE_LOGIN;
use super::verdicts::{SINCE_JUNE_2025, Verdicts};
use super::{browser, clients, dpop, pkce, targets};
use crate::capture::redact::is_placeholder;
use crate::protocol::names::{header, media};
use crate::protocol::oauth::JWT_BEARER;
use crate::rulebook::{Level, Rule};
use crate::state::{ErrorCause, ErrorText, Field, Id};
use crate::syntax::text::quote;

const FORM: &str = "application/x-www-form-urlencoded";
/// The most that OAuth recommends.
const CODE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// No figure is given, so this is one that nobody would call short.
const LONG_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// Those that RFC 7591 defines.
const REGISTRATION_MEMBERS: [&str; 16] = [
    "redirect_uris",
    "token_endpoint_auth_method",
    "grant_types",
    "response_types",
    "client_name",
    "client_uri",
    "logo_uri",
    "scope",
    "contacts",
    "tos_uri",
    "policy_uri",
    "jwks_uri",
    "jwks",
    "software_id",
    "software_version",
    "software_statement",
];

pub fn token(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    request_format(visit, scene, verdicts);
    clients::identity(visit, scene, verdicts);
    clients::authentication(visit, url, scene, verdicts);
    if !assertions::redeems_identity_grant(visit, scene) && visit.request.has("grant_type") {
        targets::resource(visit, scene, verdicts);
    }
    match visit.grant_type() {
        "authorization_code" => code(visit, scene, verdicts),
        "refresh_token" => refresh(visit, scene, verdicts),
        _ => {}
    }
    assertions::token_request(visit, url, scene, verdicts);
    dpop::token_request(visit, scene, verdicts);
    match scene.exchange.status() {
        Some(200..=299) => success(visit, scene, verdicts),
        Some(400..=499) => refusal(visit, scene, verdicts),
        _ => {}
    }
}

fn request_format(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let (request, head) = (&*visit.request, scene.exchange.request_head());
    let is_form = head.has_media_type(FORM) || head.field(header::CONTENT_TYPE) == Field::Unknown;
    let needed: &[&str] = match visit.grant_type() {
        "authorization_code" if visit.is_anonymous(scene.exchange) => &["code", "client_id"],
        "authorization_code" => &["code"],
        JWT_BEARER => &["assertion"],
        _ => &["grant_type"],
    };
    let problem = match request.first_missing(needed) {
        _ if scene.exchange.request_text.is_none() || request.is_json || !is_form => {
            Some("the token request is not a POST of a form".into())
        }
        Some(name) => Some(format!("the token request has no `{name}`")),
        None => browser::repeated(request),
    };
    verdicts.judge(Rule::TokenRequestMalformed, head, problem);
}

fn code(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let code = scene.memory.code(&visit.request);
    let attempt = code.and_then(|code| code.attempt.as_deref());
    pkce::redemption(visit, attempt, scene, verdicts);
    if let Some(attempt) = attempt {
        browser::redeemed(attempt, &visit.request, verdicts);
    }
    let Some((code, response)) = code.zip(visit.issued()) else { return };
    let place = response.at("access_token");
    if let Some(first) = &code.redeemed {
        let problem = Some("the server issued tokens for a code that had already been redeemed");
        verdicts.judge(Rule::GrantNotValidated, place, problem).related(first.request.at("code"), "its first use");
    } else if let Some(issued) = attempt.and_then(|attempt| attempt.callback.get()) {
        let age = visit.request.location.at.saturating_sub(issued.location.at);
        verdicts
            .fail_if(age > CODE_LIFETIME, Rule::GrantNotValidated, place, || {
                format!("the server accepted a code after {} minutes", age.as_secs() / 60)
            })
            .at_most(Level::Should);
    }
}

fn refresh(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let (request, place) = (&*visit.request, visit.request.at("refresh_token"));
    let token = request.get("refresh_token");
    if is_void(token) {
        verdicts.judge(
            Rule::RefreshRequestInvalid,
            place,
            Some("the client asked for a refresh without a refresh token"),
        );
        return;
    }
    wants_refresh(visit, "grant_type", scene, verdicts);
    if let Some(response) =
        visit.issued().filter(|_| visit.is_anonymous(scene.exchange) && scene.exchange.request_head().lacks("DPoP"))
    {
        let renewed = response.get("refresh_token");
        let is_known = token.is_some_and(|token| scene.cx.secrets.contains(token));
        verdicts
            .fail_if(
                renewed.is_none() || renewed == token && is_known,
                Rule::RefreshTokenNotRotated,
                response.at("refresh_token"),
                || "a public client's refresh token was not replaced",
            )
            .doubtful_unless(!visit.may_have_certificate());
    }
    let Some(grant) = token.and_then(|token| scene.memory.refresh_tokens.get(token)) else { return };
    let is_elsewhere = grant.issuer.address != visit.issuer.address
        && scene.exchange.url.as_ref().is_some_and(|url| !grant.issuer.is_at(url));
    verdicts.fail_if(is_elsewhere, Rule::TokenSentElsewhere, place, || {
        format!("the refresh token from {} was sent to {}", quote(&grant.issuer.address), quote(&visit.issuer.address))
    });
    let (asked, granted) = (request.scopes(), scopes(grant.scope.as_deref()));
    let wider = targets::listed(
        asked.difference(&granted).filter(|name| grant.scope.is_some() && !OF_THE_LOGIN.contains(*name)),
    );
    let problem = match grant.rotated.get() {
        Some(replaced) if replaced.precedes(&scene.exchange.request.0) => {
            Some("the client used a refresh token that had been replaced".into())
        }
        _ => wider.map(|wider| format!("the refresh asks for {wider}, which was never granted")),
    };
    verdicts
        .judge(Rule::RefreshRequestInvalid, place, problem)
        .related(grant.response.at("refresh_token"), "it was issued here");
    let Some(response) = visit.issued() else { return };
    let is_stranger = grant.client_id.as_deref().zip(visit.client_id()).is_some_and(|(owner, id)| owner != id);
    let problem = match () {
        _ if is_stranger => Some("the server honoured a refresh token that it issued to another client"),
        _ => grant.replayed.get().map(|_| "the server honoured a refresh token although its code had been replayed"),
    };
    verdicts.judge(Rule::GrantNotValidated, response.at("access_token"), problem).doubtful_unless(is_stranger);
}

/// The parameter `sign` shows that the client wants refresh tokens.
pub fn wants_refresh(visit: &Visit, sign: &str, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(client) = visit.client_id().and_then(|id| scene.memory.client(&visit.issuer, id)) else { return };
    verdicts
        .fail_if(
            !client.declared.lists("grant_types", "refresh_token"),
            Rule::RefreshGrantNotRegistered,
            visit.request.at(sign),
            || "the client uses refresh tokens, but its `grant_types` lack `refresh_token`",
        )
        .related(client.declared.at("grant_types"), "its metadata");
}

fn success(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(head) = scene.exchange.response_head().filter(|_| is_body_known(scene.exchange)) else { return };
    let is_json = head.has_media_type(media::JSON) || head.field(header::CONTENT_TYPE) == Field::Unknown;
    let problem = match &visit.response {
        Some(response) if response.has("error") => Some("the server refused with a success status".into()),
        Some(response) if is_json => response
            .first_missing(&["access_token", "token_type"])
            .map(|name| format!("the token response has no `{name}`")),
        _ => Some("the token response is not application/json".into()),
    };
    verdicts.judge(Rule::TokenResponseMalformed, head, problem);
    let Some(response) = visit.issued() else { return };
    let caching = head.field("Cache-Control");
    if caching != Field::Unknown {
        let is_kept = !matches!(caching, Field::Present(directives) if directives.to_lowercase().contains("no-store"));
        verdicts.fail_if(
            is_kept,
            Rule::TokenResponseCacheable,
            head.at("Cache-Control"),
            || "the token response lacks Cache-Control: no-store",
        );
    }
    let lifetime = response.values.get("expires_in").and_then(|seconds| seconds.as_f64());
    verdicts
        .fail_if(
            lifetime.is_none(),
            Rule::TokenResponseMalformed,
            response.at("expires_in"),
            || "`expires_in` is missing or not a number",
        )
        .at_most(Level::Should);
    if let Some(seconds) = lifetime {
        verdicts.fail_if(
            seconds > LONG_LIFETIME.as_secs_f64(),
            Rule::TokenLongLived,
            response.at("expires_in"),
            || format!("the access token lasts {:.0} days", seconds / 86_400.0),
        );
    }
    contents(visit, response, scene, verdicts);
    clients::accepted_document(visit, response, scene, verdicts);
    let registered =
        visit.client_id().and_then(|id| scene.memory.client(&visit.issuer, id)?.registered.get("client_secret"));
    if let Some((due, sent)) = registered.zip(visit.secret()).filter(|(due, _)| scene.cx.secrets.contains(*due)) {
        // A secret may have been replaced out of band.
        verdicts
            .fail_if(
                due != sent,
                Rule::GrantNotValidated,
                response.at("access_token"),
                || "the server accepted another secret than the one it issued",
            )
            .at_most(Level::Should);
    }
    if let Some(metadata) = visit.issuer.metadata.as_ref().filter(|_| visit.grant_type() == "client_credentials") {
        let is_silent =
            !["private_key_jwt", "client_secret_basic"].iter().any(|method| metadata.lists(AUTH_METHODS, method));
        verdicts.fail_if(
            is_silent,
            Rule::FeatureNotAdvertised,
            metadata.at(AUTH_METHODS),
            || "the server grants client credentials but lists neither private_key_jwt nor client_secret_basic",
        );
    }
}

/// What a readable access token says of itself.
fn contents(visit: &Visit, response: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(token) = Jwt::behind(response.get("access_token"), scene) else { return };
    let asked = requested_scope(visit, scene.memory);
    if asked.is_some() && token.has("scope") && !response.has("scope") {
        let is_narrower =
            !scopes(asked).iter().all(|name| OF_THE_LOGIN.contains(name) || token.scopes().contains(name));
        verdicts.fail_if(
            is_narrower,
            Rule::TokenResponseMalformed,
            response.at("scope"),
            || "the token has less scope than was asked for, and the response does not say so",
        );
    }
    let grant = Jwt::behind(visit.request.get("assertion"), scene);
    let granted = grant.map(|grant| grant.list("resource")).unwrap_or_default();
    let wanted = if granted.is_empty() { visit.request.list("resource") } else { granted };
    if let Some(first) = wanted.first() {
        // Any audience may be the server's own name for the resource.
        verdicts
            .fail_if(!token.has("aud"), Rule::TokenAudienceUnrestricted, response.at("access_token"), || {
                format!("the token for {} names no audience", quote(first))
            })
            .only_in(SINCE_JUNE_2025);
    }
}

fn refusal(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(head) = scene.exchange.response_head().filter(|_| is_body_known(scene.exchange)) else { return };
    let (status, error) = (scene.exchange.status(), visit.response.as_ref().and_then(|response| response.get("error")));
    let problem = match error {
        None if matches!(status, Some(400 | 401 | 422)) => {
            Some("the refusal is not a JSON object with an `error` code")
        }
        Some("invalid_client")
            if visit.basic.is_some() && (status != Some(401) || head.lacks(header::WWW_AUTHENTICATE)) =>
        {
            Some("a failed Basic authentication did not get 401 with a challenge")
        }
        _ => None,
    };
    verdicts.judge(Rule::TokenResponseMalformed, head, problem);
    unknown_parameter(visit, verdicts);
    let name = visit.request.get("resource").filter(|name| scene.resource.is_named(name));
    let has_capitals =
        name.is_some_and(|name| name.splitn(4, '/').take(3).any(|part| part.contains(char::is_uppercase)));
    if has_capitals && error == Some("invalid_target") {
        let problem = Some("the server refused a resource whose scheme or host is in upper case");
        verdicts.judge(Rule::ValidRequestRefused, head, problem).at_most(Level::Should).only_in(SINCE_JUNE_2025);
    }
}

/// Only the wording of the refusal can show its cause, so this is certain only where the error code blames a member
/// too, and the one that is named is an extension that a server which does not know it has to ignore.
pub fn unknown_parameter(visit: &Visit, verdicts: &mut Verdicts) {
    let Some(response) = &visit.response else { return };
    let text = ErrorText::new(response.get("error_description").unwrap_or_default());
    let name =
        visit.request.values.keys().find(|name| text.names(name) && text.cause() == ErrorCause::UnknownParameter);
    if name.is_none() && response.get("error").is_some() {
        return;
    }
    let problem = name.map(|name| format!("the server refused the request because it does not know {}", quote(name)));
    let is_certain = response.get("error") == Some("invalid_client_metadata")
        && name.is_some_and(|name| !REGISTRATION_MEMBERS.contains(&name.as_str()));
    verdicts
        .judge(Rule::ValidRequestRefused, response.at("error_description"), problem)
        .doubtful_unless(is_certain)
        .by_wording();
}

fn requested_scope<'a>(visit: &'a Visit, memory: &'a Memory) -> Option<&'a str> {
    visit.request.get("scope").or_else(|| memory.code(&visit.request)?.attempt.as_ref()?.request.get("scope"))
}

pub fn note(memory: &mut Memory, visit: &Visit) {
    if let Some(first) = memory.code(&visit.request).and_then(|code| code.redeemed.as_ref()) {
        first.replayed.set(Some(visit.request.location));
    }
    let Some(response) = visit.issued() else { return };
    let old = visit.request.get("refresh_token");
    let earlier = old.and_then(|token| memory.refresh_tokens.get(token));
    let scope = match earlier {
        Some(earlier) => earlier.scope.clone(),
        None if old.is_some() => None,
        None => response.get("scope").or(requested_scope(visit, memory)).map(str::to_owned),
    };
    let renewed = response.get("refresh_token").filter(|renewed| Some(*renewed) != old);
    if let Some(earlier) = earlier.filter(|_| renewed.is_some()) {
        earlier.rotated.set(Some(response.location));
    }
    let grant = Rc::new(Grant {
        request: Rc::clone(&visit.request),
        response: Rc::clone(response),
        issuer: Rc::clone(&visit.issuer),
        client_id: visit.client_id().map(str::to_owned),
        scope,
        rotated: Default::default(),
        replayed: Default::default(),
    });
    // What another tool put in a secret's place stands for many different ones.
    let real = |secret: &&str| !is_placeholder(secret);
    if let Some(token) = response.get("access_token").filter(real) {
        memory.access_tokens.insert(token.to_owned(), Rc::clone(&grant));
    }
    if let Some(token) = renewed.filter(real) {
        memory.refresh_tokens.insert(token.to_owned(), Rc::clone(&grant));
    }
    if let Some(code) = visit.request.get("code").filter(real) {
        memory.codes.get_or_insert_with(Id::from(code), Code::default).redeemed = Some(grant);
    }
}
