//! How a client comes by its id, and how it proves that the id is its own.

use std::rc::Rc;

use url::Url;

use super::discovery::outcome;
use super::fields::{Fields, is_void};
use super::memory::{Client, Issuer, Memory, Scene};
use super::metadata::{AUTH_METHODS, CLIENT_DOCUMENTS};
use super::steps::{self, Visit, is_body_known};
use super::verdicts::{SINCE_NOVEMBER_2025, Verdicts};
use super::{browser, grants};
use crate::protocol::locality::is_loopback;
use crate::protocol::{Side, names::header};
use crate::rulebook::{Level, Rule};
use crate::state::{Exchange, Id, Locate};
use crate::syntax::text::quote;

const METHOD: &str = "token_endpoint_auth_method";

pub fn is_url(id: &str) -> bool {
    id.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)))
}

pub fn registration(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &visit.request;
    if let Some(metadata) = &visit.issuer.metadata {
        verdicts
            .fail_if(
                metadata.is_true(CLIENT_DOCUMENTS),
                Rule::MetadataDocumentNotUsed,
                scene.exchange.request_head(),
                || "the client registered dynamically although the server accepts client metadata documents",
            )
            .related(metadata.at(CLIENT_DOCUMENTS), "the server says so here");
    }
    let grants = request.list("grant_types");
    let redirects = grants.is_empty() || grants.contains(&"authorization_code");
    let has_uris = request.values.get("redirect_uris").is_some_and(|uris| uris.is_array())
        && !request.list("redirect_uris").is_empty();
    let problem = match () {
        _ if !request.is_json => Some("the registration is not a JSON object"),
        _ => (redirects && !has_uris).then_some("the registration has no array of `redirect_uris`"),
    };
    verdicts.judge(Rule::RegistrationMalformed, request.at("redirect_uris"), problem);
    if problem.is_none() {
        application_type(request, verdicts);
    }
    for uri in request.list("redirect_uris") {
        browser::redirect_form(uri, request.at("redirect_uris"), verdicts);
    }
    registration_response(visit, scene, verdicts);
    grants::unknown_parameter(visit, verdicts);
}

fn application_type(request: &Fields, verdicts: &mut Verdicts) {
    let uris: Vec<Url> = request.list("redirect_uris").iter().filter_map(|uri| uri.parse().ok()).collect();
    let local = uris.iter().filter(|uri| is_loopback(uri) || !matches!(uri.scheme(), "http" | "https")).count();
    let (problem, level) = match request.get("application_type") {
        None => (
            Some("the registration has no `application_type`"),
            if uris.is_empty() { Level::Should } else { Level::Must },
        ),
        Some("web") => (
            (local > 0 && local == uris.len()).then_some("a client that redirects to this device registered as `web`"),
            Level::Should,
        ),
        // A native application may have claimed an https URL.
        Some("native") => (
            (local == 0 && !uris.is_empty())
                .then_some("a client that redirects to a remote host registered as `native`"),
            Level::Advice,
        ),
        Some(_) => (Some("`application_type` is neither `native` nor `web`"), Level::Must),
    };
    verdicts.judge(Rule::ApplicationTypeWrong, request.at("application_type"), problem).at_most(level);
}

fn registration_response(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(head) = scene.exchange.response_head().filter(|_| is_body_known(scene.exchange)) else { return };
    let has = |name| visit.response.as_ref().is_some_and(|response| response.has(name));
    let problem = match scene.exchange.status() {
        Some(200..=299) if !has("client_id") => Some("the response has no `client_id`"),
        Some(200..=299) if has("client_secret") && !has("client_secret_expires_at") => {
            Some("the response has a `client_secret` but no `client_secret_expires_at`")
        }
        Some(400 | 422) if !has("error") => Some("the refusal is not a JSON object with an `error` code"),
        _ => None,
    };
    verdicts.judge(Rule::RegistrationMalformed, head.against(Side::AuthServer), problem);
}

pub fn document(url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(head) = scene.exchange.response_head() else { return };
    match outcome(scene.exchange) {
        Some(false) => {
            verdicts.judge(Rule::ClientDocumentInvalid, head, Some("there is no metadata document at the client's id"));
        }
        Some(true) if is_body_known(scene.exchange) => {
            let found = steps::document(scene.exchange);
            let problem = document_fault(url.as_str(), found.as_deref()).or_else(|| {
                let found = found.as_ref()?;
                let is_shared = found.has("client_secret")
                    || found.get(METHOD).is_some_and(|method| method.starts_with("client_secret"));
                is_shared.then(|| "the metadata document relies on a shared secret".into())
            });
            verdicts.judge(Rule::ClientDocumentInvalid, head, problem);
        }
        _ => {}
    }
}

/// Why an authorization server has to refuse the document at `id`.
fn document_fault(id: &str, document: Option<&Fields>) -> Option<String> {
    let Some(document) = document else { return Some("the metadata document is not a JSON object".into()) };
    let missing = document.first_missing(&["client_id", "client_name", "redirect_uris"]);
    let other = document.get("client_id").filter(|stated| *stated != id);
    missing
        .map(|name| format!("the metadata document has no `{name}`"))
        .or(other.map(|stated| format!("the metadata document at {} has the `client_id` {}", quote(id), quote(stated))))
}

/// The id in an authorization or token request.
pub fn identity(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(id) = visit.client_id().filter(|id| !is_void(Some(id))) else { return };
    let place = visit.request.at("client_id");
    let here = (Id::from(&*visit.issuer.address), Id::from(id));
    if scene.memory.clients.contains(&here) {
        verdicts.judge(Rule::CredentialsReusedAcrossIssuers, place, None::<&str>);
    } else if is_url(id) {
        url_id(id, visit, verdicts);
    } else if visit.issuer.metadata.is_some() && !scene.memory.clients.forgot() {
        let is_other = |issuer: &Id| {
            let named = |known: &&Rc<Issuer>| Id::from(&*known.address) == *issuer;
            scene
                .memory
                .issuers
                .iter()
                .map(|(_, known)| known)
                .find(named)
                .is_some_and(|known| known.name() != visit.issuer.name())
        };
        if let Some((_, client)) =
            scene.memory.clients.iter().find(|((issuer, other), _)| *other == here.1 && is_other(issuer))
        {
            let problem = format!(
                "the client id {} was issued by another server than {}",
                quote(id),
                quote(&visit.issuer.address)
            );
            verdicts
                .judge(Rule::CredentialsReusedAcrossIssuers, place, Some(problem))
                .related(client.registered.at("client_id"), "it was issued here");
        }
    }
}

fn url_id(id: &str, visit: &Visit, verdicts: &mut Verdicts) {
    let (place, metadata) = (visit.request.at("client_id"), visit.issuer.metadata.as_ref());
    let is_offered = metadata.map(|metadata| metadata.is_true(CLIENT_DOCUMENTS));
    let rest = id.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, path) = rest.split(['?', '#']).next().unwrap_or_default().split_once('/').unwrap_or((rest, ""));
    let fault = match () {
        _ if !id.starts_with("https://") => Some("does not use https"),
        _ if path.is_empty() => Some("has no path"),
        _ if id.contains('#') => Some("has a fragment"),
        _ if authority.contains('@') => Some("has user information"),
        _ => path.split('/').any(|segment| segment == "." || segment == "..").then_some("has a dot segment"),
    };
    let problem =
        fault.or(id.contains('?').then_some("has a query")).map(|fault| format!("the client id {} {fault}", quote(id)));
    // Where documents are not accepted, the URL may be an id that was registered beforehand.
    verdicts
        .judge(Rule::ClientIdUrlInvalid, place, problem)
        .doubtful_unless(fault.is_some() && is_offered != Some(false));
    if is_offered == Some(true) {
        verdicts.judge(Rule::MetadataDocumentNotUsed, place, None::<&str>);
    } else if is_offered == Some(false) && visit.endpoint != "token_endpoint" {
        let problem = Some("the client id is a URL, but the server does not say that it accepts metadata documents");
        verdicts.judge(Rule::ClientIdUnregistered, place, problem).at_most(Level::Should).only_in(SINCE_NOVEMBER_2025);
    }
}

/// The authorization server gave a token to the client that this document describes.
pub fn accepted_document(visit: &Visit, response: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(id) = visit.client_id() else { return };
    let (Some(document), Some(metadata)) = (scene.memory.documents.get(&Id::from(id)), &visit.issuer.metadata) else {
        return;
    };
    let fault = document_fault(id, document.as_ref().map(|client| &*client.registered));
    let problem = fault.map(|fault| format!("the server issued a token although {fault}"));
    if metadata.is_true(CLIENT_DOCUMENTS) {
        verdicts.judge(Rule::ClientDocumentNotValidated, response.at("access_token"), problem);
    } else if problem.is_none() {
        let problem = format!("the server accepted a client metadata document but does not set `{CLIENT_DOCUMENTS}`");
        verdicts
            .judge(Rule::FeatureNotAdvertised, metadata.at(CLIENT_DOCUMENTS), Some(problem))
            .at_most(Level::Should)
            .only_in(SINCE_NOVEMBER_2025);
    }
}

pub fn authentication(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &visit.request;
    let ways = [
        (visit.basic.is_some(), "client_secret_basic"),
        (request.has("client_secret"), "client_secret_post"),
        (request.has("client_assertion"), "private_key_jwt"),
    ];
    let used: Vec<_> = ways.into_iter().filter_map(|(is_used, method)| is_used.then_some(method)).collect();
    let client = visit.client_id().and_then(|id| scene.memory.client(&visit.issuer, id));
    let registered = client
        .and_then(|client| client.registered.get(METHOD))
        .filter(|method| ways.iter().any(|(_, known)| known == method));
    let offered = visit.issuer.metadata.as_ref().map(|metadata| metadata.list(AUTH_METHODS)).unwrap_or_default();
    let (is_anonymous, is_machine) = (visit.is_anonymous(scene.exchange), visit.grant_type() == "client_credentials");
    let has_document = visit.client_id().is_some_and(is_url)
        && visit.issuer.metadata.as_ref().is_some_and(|metadata| metadata.is_true(CLIENT_DOCUMENTS));
    let (problem, level) = match (&used[..], registered) {
        _ if url.query_pairs().any(|(name, _)| name == "client_secret") => {
            (Some("the client secret is in the URL".into()), Level::Must)
        }
        ([first, second, ..], _) => {
            (Some(format!("the request authenticates by both {first} and {second}")), Level::Must)
        }
        ([], Some(due)) if is_anonymous => {
            (Some(format!("the client is registered for {due} but did not authenticate")), Level::Must)
        }
        ([], _) if is_anonymous && is_machine && !visit.may_have_certificate() => {
            (Some("the client_credentials request has neither a secret nor an assertion".into()), Level::Must)
        }
        ([method], Some(due)) if *method != due => {
            let level = if offered.contains(method) { Level::Should } else { Level::Must };
            (Some(format!("the client is registered for {due} but used {method}")), level)
        }
        ([method], _)
            if !offered.is_empty()
                && !offered.contains(method)
                && offered.iter().any(|other| other.starts_with("client_secret"))
                && visit.secret().is_some() =>
        {
            (Some(format!("the client used {method}, which the server does not list")), Level::Should)
        }
        ([_], _) if has_document && visit.secret().is_some() => {
            (Some("a client with a metadata document sent a shared secret".into()), Level::Must)
        }
        ([_], _) if is_machine && visit.secret().is_some() && offered.contains(&"private_key_jwt") => {
            (Some("the client sent a secret although the server accepts a signed JWT".into()), Level::Advice)
        }
        _ => (None::<String>, Level::Must),
    };
    let place = scene.exchange.request_head().at(header::AUTHORIZATION);
    verdicts.judge(Rule::ClientAuthenticationWrong, place, problem).at_most(level);
}

pub fn note_registration(memory: &mut Memory, visit: Visit) {
    let Some(registered) = visit.response else { return };
    if let Some(id) = registered.get("client_id").map(Id::from) {
        memory
            .clients
            .insert((Id::from(&*visit.issuer.address), id), Client { declared: Rc::clone(&visit.request), registered });
    }
}

pub fn note_document(memory: &mut Memory, exchange: &Exchange, url: &Url) {
    if outcome(exchange) == Some(true) && is_body_known(exchange) {
        let client =
            steps::document(exchange).map(|registered| Client { declared: Rc::clone(&registered), registered });
        memory.documents.insert(Id::from(url.as_str()), client);
    }
}
