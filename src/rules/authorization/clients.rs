//! How a client comes by its id, and how it proves that the id is its own.

use url::Url;

use super::context::Login;
use super::revisions::SINCE_NOVEMBER_2025;
use super::{browser, grants};
use crate::protocol::locality::is_loopback;
use crate::protocol::{Side, names::header, names::media};
use crate::rulebook::Level::{Advice, Must, Should};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{
    AUTH_METHODS, CLIENT_DOCUMENTS, EndpointCall, Fields, KnownClient, Step, is_missing_value, is_url,
};
use crate::state::{Field, Id, Locate};
use crate::syntax::text::quote;

const METHOD: &str = "token_endpoint_auth_method";
/// A signed JWT that may hold any member of a registration.
const STATEMENT: &str = "software_statement";

pub fn check_registration(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    metadata_document_not_used(call, login, out);
    registration_malformed(call, login, out);
    application_type_wrong(&call.request, out);
    for uri in call.request.list("redirect_uris") {
        browser::redirect_uri_invalid(uri, &[], &call.request, "redirect_uris", out);
    }
    grants::valid_request_refused(step, call, login, out);
}

/// Checks the id in an authorization or token request.
pub fn check_id(call: &EndpointCall, login: &Login, out: &mut Findings) {
    credentials_reused_across_issuers(call, login, out);
    if let Some(id) = url_id(call, login) {
        client_id_url_invalid(id, call, out);
        metadata_document_not_used(call, login, out);
    }
}

/// `call` is a registration, or else a request whose client id is a URL.
fn metadata_document_not_used(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, Some(metadata)) = (Rule::MetadataDocumentNotUsed, &call.issuer.metadata) else { return };
    if call.endpoint == "registration_endpoint" {
        let message = || "the client registered dynamically although the server accepts client metadata documents";
        out.report_if(metadata.is_true(CLIENT_DOCUMENTS), rule, login.request(), message)
            .related(metadata.at(CLIENT_DOCUMENTS), "the server says so here");
    } else if metadata.is_true(CLIENT_DOCUMENTS) {
        out.exercised(rule, call.request.at("client_id"));
    }
}

fn registration_malformed(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, request) = (Rule::RegistrationMalformed, login.request());
    let has_type = request.has_media_type(media::JSON) || request.field(header::CONTENT_TYPE) == Field::Unknown;
    if call.request.is_json && !has_type {
        out.report(rule, request.at(header::CONTENT_TYPE), "the registration is not sent as application/json");
    }
    out.report_some(registration_fault(&call.request), rule, call.request.at("redirect_uris"));
    let Some(head) = login.whole_response().filter(|_| !login.is_misdirected(call)) else { return };
    let has = |name| call.response.as_ref().is_some_and(|response| response.has(name));
    let problem = match login.exchange.succeeded() {
        true if call.answered("client_id").is_none() => Some("the response has no `client_id`"),
        true if has("client_secret") && !has("client_secret_expires_at") => {
            Some("the response has a `client_secret` but no `client_secret_expires_at`")
        }
        // A server may leave any other member unregistered, but no redirect works without this one.
        true => (redirects(&call.request) && call.request.has_items("redirect_uris") && !has("redirect_uris"))
            .then_some("the response does not repeat the registered `redirect_uris`"),
        false => (login.exchange.is_bad_request() && call.answered("error").is_none())
            .then_some("the refusal is not a JSON object with an `error` code"),
    };
    out.report_some(problem, rule, head.against(Side::AuthServer));
}

fn redirects(request: &Fields) -> bool {
    request.list("grant_types").is_empty() || request.lists("grant_types", "authorization_code")
}

fn registration_fault(request: &Fields) -> Option<&'static str> {
    let has_uris = request.has_items("redirect_uris") || request.has(STATEMENT);
    let not_json = (!request.is_json).then_some("the registration is not a JSON object");
    not_json.or((redirects(request) && !has_uris).then_some("the registration has no array of `redirect_uris`"))
}

fn application_type_wrong(request: &Fields, out: &mut Findings) {
    let (rule, place) = (Rule::ApplicationTypeWrong, request.at("application_type"));
    let uris: Vec<Url> = request.list("redirect_uris").iter().filter_map(|uri| uri.parse().ok()).collect();
    let local = uris.iter().filter(|uri| is_loopback(uri) || !matches!(uri.scheme(), "http" | "https")).count();
    let (is_local, is_remote) = (local > 0 && local == uris.len(), local == 0 && !uris.is_empty());
    let (message, level) = match request.get("application_type") {
        _ if registration_fault(request).is_some() => return,
        None if request.has(STATEMENT) => return out.abstained(rule),
        None => ("the registration has no `application_type`", Must),
        Some("web") if is_local => ("a client that redirects to this device registered as `web`", Should),
        // A native application may have claimed an https URL.
        Some("native") if is_remote => ("a client that redirects to a remote host registered as `native`", Advice),
        Some("web" | "native") => return out.exercised(rule, place),
        Some(_) => ("`application_type` is neither `native` nor `web`", Must),
    };
    out.report(rule, place, message).at_most(level);
}

pub fn client_document_invalid(url: &Url, login: &Login, out: &mut Findings) {
    let (Some(head), Some(is_found)) = (login.exchange.response_head(), login.exchange.is_found()) else { return };
    let document = login.exchange.document();
    let has_secret = document.as_ref().is_some_and(|document| {
        document.has("client_secret") || document.get(METHOD).is_some_and(|method| method.starts_with("client_secret"))
    });
    let problem = match is_found {
        false => Some("there is no metadata document at the client's id".into()),
        true if !login.exchange.is_body_known() => return,
        true => document_fault(url.as_str(), document.as_deref())
            .or(has_secret.then(|| "the metadata document relies on a shared secret".into())),
    };
    out.report_some(problem, Rule::ClientDocumentInvalid, head);
}

pub fn client_document_not_validated(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let is_offered = call.issuer.supports(CLIENT_DOCUMENTS) == Some(true);
    let Some(fault) = fetched_document_fault(call, login).filter(|_| is_offered) else { return };
    let Some(response) = login.granted(call) else { return out.abstained(Rule::ClientDocumentNotValidated) };
    let problem = fault.map(|fault| format!("the server issued a token although {fault}"));
    out.report_some(problem, Rule::ClientDocumentNotValidated, response.at("access_token"));
}

/// Returns the [`document_fault`] of the client in `call`, or `None` unless just one version of its document was seen.
pub fn fetched_document_fault(call: &EndpointCall, login: &Login) -> Option<Option<String>> {
    let id = call.client_id().filter(|id| !login.store.revised.contains(&Id::from(*id)))?;
    Some(document_fault(id, login.store.documents.get(&Id::from(id))?.as_ref().map(|client| &*client.registered)))
}

/// Returns why an authorization server has to refuse the document at `id`.
fn document_fault(id: &str, document: Option<&Fields>) -> Option<String> {
    let Some(document) = document else { return Some("the metadata document is not a JSON object".into()) };
    let missing = document.first_missing(&["client_id", "client_name", "redirect_uris"]);
    let has_uris = document.has_items("redirect_uris") || document.is_array("redirect_uris") && !redirects(document);
    let other = document.get("client_id").filter(|stated| *stated != id);
    missing
        .map(|name| format!("the metadata document has no `{name}`"))
        .or((!has_uris).then(|| "the metadata document has no array of `redirect_uris`".into()))
        .or(other.map(|stated| format!("the metadata document at {} has the `client_id` {}", quote(id), quote(stated))))
}

fn credentials_reused_across_issuers(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, place, here) = (Rule::CredentialsReusedAcrossIssuers, call.request.at("client_id"), &call.issuer);
    let Some(id) = call.client_id().filter(|id| !is_missing_value(Some(id))) else { return };
    if login.store.known_client(here, id).is_some() {
        return out.exercised(rule, place);
    }
    let is_foreign = |KnownClient { issuer, .. }: &KnownClient| match issuer.name() {
        Some(name) => Some(name) != here.name(),
        None => issuer.address.parse().is_ok_and(|url| !here.is_at(&url)),
    };
    let is_refused = match call.answered("error") {
        Some(error) => matches!(error, "invalid_client" | "unauthorized_client"),
        None => call.endpoint != "token_endpoint" && matches!(login.exchange.status(), Some(400 | 401)),
    };
    let has_secret = |known: &KnownClient| known.secret.is_some() && known.secret.as_deref() == call.secret();
    // Two servers may know one public id, or share their clients, so any one of these signs has a legal reading.
    let signs = |known: &KnownClient| {
        let has_moved = known.resource == login.key && login.resource.lists(here);
        [has_moved, is_refused, has_secret(known), known.is_registered].into_iter().filter(|sign| *sign).count()
    };
    // The URL of a metadata document is an id at every server.
    let may_tell = !is_url(id) && here.metadata.is_some() && !login.store.known_clients.forgot();
    let others = login
        .store
        .known_clients
        .iter()
        .filter(|((_, own), known)| may_tell && *own == Id::from(id) && is_foreign(known));
    let likeliest = others.map(|(_, known)| known).max_by_key(|known| signs(known));
    let is_suspect = |known: &&KnownClient| signs(known) > 1 || has_secret(known) && !known.issuer.is_at(&call.url);
    let Some(known) = likeliest.filter(is_suspect) else { return out.abstained(rule) };
    let what = if has_secret(known) { "the secret of client" } else { "the client id" };
    let message = format!(
        "{what} {} belongs to {}, but was sent to {}",
        quote(id),
        quote(&known.issuer.address),
        quote(&here.address)
    );
    let label = if known.is_registered { "it was issued here" } else { "it was honoured here" };
    out.report(rule, place, message)
        .should_unless(signs(known) > 1)
        .related(known.seen.at("client_id"), label)
        .clause_if(known.resource == login.key, "registration.no-reuse-after-change");
}

fn client_id_url_invalid(id: &str, call: &EndpointCall, out: &mut Findings) {
    let rest = id.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, path) = rest.split(['?', '#']).next().unwrap_or_default().split_once('/').unwrap_or((rest, ""));
    let is_dots = |segment: &str| matches!(&*segment.to_ascii_lowercase().replace("%2e", "."), "." | "..");
    let certain = match () {
        _ if !id.to_ascii_lowercase().starts_with("https://") => Some("does not use https"),
        _ if path.is_empty() => Some("has no path"),
        _ if id.contains('#') => Some("has a fragment"),
        _ if authority.contains('@') => Some("has user information"),
        _ => path.split('/').any(is_dots).then_some("has a dot segment"),
    };
    let fault = certain.or(id.contains('?').then_some("has a query"));
    let problem = fault.map(|fault| format!("the client id {} {fault}", quote(id)));
    // Unless documents are known to be accepted, the URL may be an id that was registered beforehand.
    out.report_some(problem, Rule::ClientIdUrlInvalid, call.request.at("client_id"))
        .should_unless(certain.is_some() && call.issuer.supports(CLIENT_DOCUMENTS) == Some(true));
}

pub fn client_id_unregistered(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, id, place) = (Rule::ClientIdUnregistered, call.client_id(), call.request.at("client_id"));
    if call.request.has("client_id") {
        let message = || format!("the client began to authorize with the id {}", quote(id.unwrap_or_default()));
        out.report_if(is_missing_value(id), rule, place, message);
    }
    if url_id(call, login).is_some() && call.issuer.supports(CLIENT_DOCUMENTS) == Some(false) {
        let message = "the client id is a URL, but the server does not say that it accepts metadata documents";
        out.report(rule, place, message)
            .at_most(Should)
            .only_in(SINCE_NOVEMBER_2025)
            .clause("registration.cimd-support-checked");
    }
}

/// Returns the client id if it is a URL that no registration gave.
fn url_id<'a>(call: &'a EndpointCall, login: &Login) -> Option<&'a str> {
    call.client_id().filter(|id| is_url(id) && !login.store.has_registered(&call.issuer, id))
}

pub fn client_authentication_wrong(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, place) = (Rule::ClientAuthenticationWrong, login.request().at(header::AUTHORIZATION));
    let ways = [
        (call.basic.is_some(), "client_secret_basic"),
        (call.request.has("client_secret"), "client_secret_post"),
        (call.request.has("client_assertion"), "private_key_jwt"),
    ];
    let used: Vec<_> = ways.into_iter().filter_map(|(is_used, method)| is_used.then_some(method)).collect();
    let client = login.client(call);
    let registered = client.and_then(|client| client.registered.get(METHOD));
    // Some servers give every client a secret, so only a refusal shows that it was meant.
    let holds_secret = call.issued().is_none()
        && client.is_some_and(|client| {
            client.registered.has("client_secret") && client.declared.get(METHOD) != Some("none")
        });
    let id = call.client_id().or_else(|| login.refreshed(call)?.client_id.as_deref());
    let has_authenticated =
        id.and_then(|id| login.store.known_client(&call.issuer, id)).is_some_and(|known| known.authenticates);
    let (offered, has_secret) = (call.issuer.list(AUTH_METHODS), call.secret().is_some());
    let offers_secrets = offered.iter().any(|method| method.starts_with("client_secret"));
    let (is_anonymous, is_machine) = (call.is_anonymous(login.exchange), call.grant_type() == "client_credentials");
    let has_document = url_id(call, login).is_some() && call.issuer.supports(CLIENT_DOCUMENTS) == Some(true);
    let is_in_url = call.url.query_pairs().any(|(name, _)| name == "client_secret");
    let (message, level) = match (&used[..], registered.filter(|method| ways.iter().any(|(_, way)| way == method))) {
        _ if is_in_url => ("the client secret is in the URL".into(), Must),
        _ if call.endpoint != "token_endpoint" => return,
        ([first, second, ..], _) => (format!("the request authenticates by both {first} and {second}"), Must),
        ([], Some(due)) if is_anonymous => {
            (format!("the client is registered for {due} but did not authenticate"), Must)
        }
        ([], _) if is_anonymous && registered.is_none() && (holds_secret || has_authenticated) => {
            // A server that serves it anyway may count the client as public.
            (
                "the client holds credentials but did not authenticate".into(),
                if call.issued().is_some() { Should } else { Must },
            )
        }
        ([], _) if is_anonymous && is_machine && !call.may_have_certificate() => {
            ("the client_credentials request has neither a secret nor an assertion".into(), Must)
        }
        ([method], Some(due)) if *method != due => {
            let level = if offered.contains(method) { Should } else { Must };
            (format!("the client is registered for {due} but used {method}"), level)
        }
        ([method], _) if has_secret && offers_secrets && !offered.contains(method) => {
            (format!("the client used {method}, which the server does not list"), Should)
        }
        ([_], _) if has_secret && has_document => {
            ("a client with a metadata document sent a shared secret".into(), Must)
        }
        ([_], _) if has_secret && is_machine && offered.contains(&"private_key_jwt") => {
            ("the client sent a secret although the server accepts a signed JWT".into(), Advice)
        }
        _ => return out.exercised(rule, place),
    };
    out.report(rule, place, message)
        .at_most(level)
        .clause_if(level == Advice, "client-credentials.jwt-preferred")
        .clause_if(is_machine && is_anonymous && !is_in_url, "client-credentials.client-authenticates");
}
