//! The authorization request, and the response that the browser brings back.

use url::Url;

use super::fields::{Fields, is_void};
use super::memory::{Attempt, Issuer, Scene};
use super::steps::Visit;
use super::verdicts::Verdicts;
use super::{clients, grants, pkce, targets};
use crate::protocol::Revisions;
use crate::protocol::locality::is_loopback;
use crate::rulebook::{Level, Rule};
use crate::state::{ErrorCause, ErrorText, Locate};
use crate::syntax::text::quote;

const SENDS_ISSUER: &str = "authorization_response_iss_parameter_supported";

pub fn request(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*visit.request;
    let id = visit.client_id();
    if request.has("client_id") {
        verdicts.fail_if(is_void(id), Rule::ClientIdUnregistered, request.at("client_id"), || {
            format!("the client began to authorize with the id {}", quote(id.unwrap_or_default()))
        });
    }
    let registered = registered_uris(request, &visit.issuer, scene);
    let own_query = visit.issuer.endpoint(visit.endpoint).filter(|_| scene.exchange.http_method() == "GET");
    let dropped = own_query.and_then(|url| {
        url.query_pairs().into_owned().find(|(name, value)| !request.lists(name, value) && !value.is_empty())
    });
    let problem = match request.get("response_type") {
        None => Some("the request has no `response_type`".into()),
        Some(kind) if !kind.split(' ').any(|part| part == "code") => {
            Some(format!("`response_type` is {} instead of `code`", quote(kind)))
        }
        _ if id.is_none() => Some("the request has no `client_id`".into()),
        _ if registered.len() > 1 && !request.has("redirect_uri") => {
            Some("the client registered several redirect URIs and names none".into())
        }
        _ => repeated(request)
            .or(dropped.map(|(name, _)| format!("the endpoint's own parameter {} was dropped", quote(&name)))),
    };
    verdicts.judge(Rule::AuthorizationRequestMalformed, scene.exchange.request_head(), problem);
    verdicts.fail_if(
        !request.has("state"),
        Rule::StateMissing,
        request.at("state"),
        || "the authorization request has no `state`",
    );
    if let Some(uri) = request.get("redirect_uri") {
        if registered.is_empty() {
            redirect_form(uri, request.at("redirect_uri"), verdicts);
        } else {
            verdicts.fail_if(!is_among(uri, &registered), Rule::RedirectUriInvalid, request.at("redirect_uri"), || {
                format!("the client did not register the redirect URI {}", quote(uri))
            });
        }
        moved_port(uri, &registered, visit, verdicts);
    }
    clients::identity(visit, scene, verdicts);
    pkce::request(visit, scene, verdicts);
    targets::resource(visit, scene, verdicts);
    targets::scope(request, scene, verdicts);
    if request.scopes().contains("offline_access") {
        grants::wants_refresh(visit, "scope", scene, verdicts);
    }
}

pub fn repeated(request: &Fields) -> Option<String> {
    const SINGLE: [&str; 12] = [
        "response_type",
        "client_id",
        "client_secret",
        "redirect_uri",
        "scope",
        "state",
        "code",
        "code_challenge",
        "code_challenge_method",
        "code_verifier",
        "grant_type",
        "refresh_token",
    ];
    request
        .repeats
        .iter()
        .find(|(name, _)| SINGLE.contains(&&**name))
        .map(|(name, _)| format!("the request has `{name}` more than once"))
}

pub fn redirect_form(uri: &str, place: impl Locate, verdicts: &mut Verdicts) {
    let (fault, level) = match uri.parse::<Url>() {
        Err(_) => (Some("is not absolute"), Level::Must),
        Ok(url) if url.fragment().is_some() => (Some("has a fragment"), Level::Must),
        Ok(url) if url.scheme() == "https" || is_loopback(&url) => (None, Level::Must),
        Ok(url) if url.scheme() == "http" => (Some("is neither https nor on localhost"), Level::Must),
        // OAuth allows a private scheme, and editors rely on one.
        Ok(_) => (Some("has a private scheme, which some servers refuse"), Level::Advice),
    };
    let problem = fault.map(|fault| format!("the redirect URI {} {fault}", quote(uri)));
    verdicts.judge(Rule::RedirectUriInvalid, place, problem).at_most(level);
}

fn registered_uris<'a>(request: &Fields, issuer: &Issuer, scene: &Scene<'a>) -> Vec<&'a str> {
    let client = request.get("client_id").and_then(|id| scene.memory.client(issuer, id));
    client.map(|client| client.registered.list("redirect_uris")).unwrap_or_default()
}

/// On loopback, any port will do.
fn is_among(uri: &str, registered: &[&str]) -> bool {
    let portless = |uri: &str| {
        let mut url = uri.parse::<Url>().ok().filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    registered.contains(&uri)
        || portless(uri).is_some_and(|url| registered.iter().any(|other| portless(other).as_ref() == Some(&url)))
}

fn moved_port(uri: &str, registered: &[&str], visit: &Visit, verdicts: &mut Verdicts) {
    let Some(response) = visit.response.as_ref().filter(|_| is_among(uri, registered) && !registered.contains(&uri))
    else {
        return;
    };
    let blames_uri = ["error", "error_description"]
        .iter()
        .filter_map(|name| response.get(name))
        .any(|text| ErrorText::new(text).cause() == ErrorCause::RedirectUri);
    if !blames_uri && response.get("error").is_some() {
        return;
    }
    verdicts
        .fail_if(
            blames_uri,
            Rule::ValidRequestRefused,
            response.at("error"),
            || "the server refused a registered loopback redirect URI on another port",
        )
        .doubtful_unless(!uri.contains("localhost"))
        .by_wording();
}

pub fn callback(attempt: &Attempt, response: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*attempt.request;
    let is_posted_on = scene.exchange.http_method() == "POST" && scene.exchange.status() == Some(307);
    let (name, problem) = match (request.get("state"), response.get("state")) {
        _ if response.has("response") => return,
        _ if !response.has("code") && !response.has("error") => {
            ("code", Some("the redirect has neither `code` nor `error`"))
        }
        (Some(_), None) => ("state", Some("the redirect does not repeat the client's `state`")),
        (Some(sent), Some(echoed)) if sent != echoed => {
            ("state", Some("the redirect has another `state` than the client sent"))
        }
        _ => ("code", is_posted_on.then_some("a 307 makes the browser post the login form to the client")),
    };
    verdicts
        .judge(Rule::AuthorizationResponseMalformed, response.at(name), problem)
        .related(request.at("state"), "the request");
    let registered = registered_uris(request, &attempt.issuer, scene);
    if let Some(uri) = request.get("redirect_uri").filter(|_| !registered.is_empty() && !scene.resource.is_relayed) {
        verdicts.fail_if(!is_among(uri, &registered), Rule::RedirectUriNotValidated, response.at("code"), || {
            format!("the server sent the browser to {}, which the client did not register", quote(uri))
        });
    }
    issuer_sent(attempt, response, verdicts);
    pkce::callback(attempt, response, scene, verdicts);
}

fn issuer_sent(attempt: &Attempt, response: &Fields, verdicts: &mut Verdicts) {
    let Some((metadata, name)) = attempt.issuer.metadata.as_ref().zip(attempt.issuer.name()) else { return };
    let (is_promised, sent) = (metadata.is_true(SENDS_ISSUER), response.get("iss"));
    let problem = match sent {
        None => Some("the redirect has no `iss`".into()),
        Some(sent) => (sent != name).then(|| format!("`iss` is {} instead of {}", quote(sent), quote(name))),
    };
    verdicts
        .judge(Rule::IssParameterWrong, response.at("iss"), problem)
        .doubtful_unless(is_promised || sent.is_some())
        .related(metadata.at("issuer"), "the metadata");
    if sent.is_some() {
        verdicts
            .fail_if(!is_promised, Rule::FeatureNotAdvertised, metadata.at(SENDS_ISSUER), || {
                format!("the server sends `iss` but does not set `{SENDS_ISSUER}`")
            })
            .only_in(Revisions::STATELESS)
            .related(response.at("iss"), "it is sent here");
    }
}

/// The client sent the code of `attempt` to a token endpoint.
pub fn redeemed(attempt: &Attempt, token_request: &Fields, verdicts: &mut Verdicts) {
    let (Some(response), place) = (attempt.callback.get(), token_request.at("code")) else { return };
    if let Some(sent) = attempt.request.get("state") {
        verdicts
            .fail_if(
                response.get("state") != Some(sent),
                Rule::StateNotVerified,
                place,
                || "the client redeemed a code that came without its `state`",
            )
            .related(response.at("state"), "the authorization response");
    }
    let Some((metadata, name)) = attempt.issuer.metadata.as_ref().zip(attempt.issuer.name()) else { return };
    let problem = match response.get("iss") {
        None => metadata
            .is_true(SENDS_ISSUER)
            .then(|| "the client redeemed a code that came without the promised `iss`".into()),
        Some(sent) => (sent != name)
            .then(|| format!("the client redeemed a code from {} although it expected {}", quote(sent), quote(name))),
    };
    verdicts.judge(Rule::IssNotVerified, place, problem).related(response.at("iss"), "the authorization response");
}
