//! What the metadata of an MCP server and of an authorization server holds.

use url::Url;

use super::challenges::{ScopeSource, challenge_scope_missing, offline_access_demanded};
use super::context::Login;
use super::revisions::{SINCE_JUNE_2025, SINCE_NOVEMBER_2025};
use super::{assertions, clients, discovery, dpop};
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::{header, media};
use crate::protocol::oauth::{IDENTITY_PROFILE, JWT_BEARER, OPENID_METADATA, address, covers, resource_metadata_urls};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::Level::{self, Advice, Must, Should};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{AUTH_METHODS, CLIENT_DOCUMENTS, DPOP, Fields, Resource, Step};
use crate::state::{Field, Head};
use crate::syntax::text::quote;

pub const CHALLENGE_METHODS: &str = "code_challenge_methods_supported";
pub const SENDS_ISSUER: &str = "authorization_response_iss_parameter_supported";
const GRANT_TYPES: &str = "grant_types_supported";
const GRANT_PROFILES: &str = "authorization_grant_profiles_supported";
pub const PROOF_ALGORITHMS: &str = "dpop_signing_alg_values_supported";
const SIGNING_ALGORITHMS: &str = "token_endpoint_auth_signing_alg_values_supported";

pub fn check_resource(url: &Url, login: &Login, out: &mut Findings) {
    let Some(head) = login.whole_response().filter(|_| login.exchange.is_found() == Some(true)) else { return };
    let metadata = login.exchange.document();
    resource_metadata_invalid(metadata.as_deref(), head, login, out);
    let Some(metadata) = &metadata else { return };
    resource_metadata_mismatch(url, metadata, login.resource, out);
    offline_access_demanded(ScopeSource::Metadata(metadata), out);
    challenge_scope_missing(ScopeSource::Metadata(metadata), login, out);
}

/// Checks metadata that was read before the first request to its server.
pub fn check_earlier_resource(Login { resource, .. }: &Login, out: &mut Findings) {
    let own = resource.url.as_ref().and_then(|endpoint| resource_metadata_urls(endpoint).into_iter().next());
    let source = resource.metadata_source.as_ref().filter(|source| Some(address(source)) == own);
    if let Some((source, metadata)) = source.zip(resource.metadata.as_ref()) {
        resource_metadata_mismatch(source, metadata, resource, out);
    }
}

fn resource_metadata_invalid(metadata: Option<&Fields>, head: Head, login: &Login, out: &mut Findings) {
    let rule = Rule::ResourceMetadataInvalid;
    out.report_some(serving_fault(metadata, head, login), rule, head.at(header::CONTENT_TYPE));
    let Some(metadata) = metadata else { return };
    let mut report = |name: &str, problem: &str, level| {
        out.report(rule, metadata.at(name), format!("{} {problem}", quote(name))).at_most(level);
    };
    match metadata.web_url("resource") {
        None => report("resource", "is missing or not an absolute URL", Must),
        Some(name) if name.fragment().is_some() => report("resource", "has a fragment", Must),
        Some(name) if is_plain(&name) => report("resource", "is not an https URL", level_of_plain(&name)),
        Some(_) => {}
    }
    let issuers = metadata.list("authorization_servers");
    if !metadata.has_items("authorization_servers") {
        report("authorization_servers", "is not an array with at least one issuer", Must);
    } else if issuers
        .iter()
        .any(|issuer| !issuer.parse::<Url>().is_ok_and(|url| url.has_host()) || issuer.contains("/.well-known/"))
    {
        report("authorization_servers", "holds something other than an issuer identifier", Must);
    }
    for name in ["scopes_supported", "resource_signing_alg_values_supported", "authorization_details_types_supported"] {
        if metadata.values.get(name).and_then(|value| value.as_array()).is_some_and(Vec::is_empty) {
            report(name, "is empty instead of left out", Must);
        }
    }
}

fn resource_metadata_mismatch(url: &Url, metadata: &Fields, resource: &Resource, out: &mut Findings) {
    let Some((name, endpoint)) = metadata.url("resource").zip(resource.url.as_ref()) else { return };
    let is_its_own = resource.challenge.is_some() || resource_metadata_urls(endpoint).contains(&address(url));
    let spelled = metadata.get("resource").unwrap_or_default();
    let message = || format!("the metadata of {} describes {}", quote(&address(endpoint)), quote(spelled));
    // A server that is dialled by one name for this machine may well know itself by another.
    out.report_if(
        is_its_own && !covers(&name, endpoint),
        Rule::ResourceMetadataMismatch,
        metadata.at("resource"),
        message,
    )
    .should_unless(!discovery::is_alias(&name, endpoint));
}

pub fn check_server(url: &Url, identifier: &str, login: &Login, out: &mut Findings) {
    let Some(head) = login.whole_response().filter(|_| login.exchange.is_found() == Some(true)) else { return };
    let (metadata, is_openid) = (login.exchange.document(), url.path().contains(OPENID_METADATA));
    server_metadata_invalid(metadata.as_deref(), is_openid, head, login, out);
    let Some(metadata) = &metadata else { return };
    issuer_mismatch(metadata, identifier, login.resource, out);
    endpoint_not_https(metadata, out);
    pkce_not_advertised(metadata, is_openid, out);
    registration_not_offered(metadata, out);
}

fn server_metadata_invalid(metadata: Option<&Fields>, is_openid: bool, head: Head, login: &Login, out: &mut Findings) {
    let rule = Rule::ServerMetadataInvalid;
    out.report_some(serving_fault(metadata, head, login), rule, head.at(header::CONTENT_TYPE));
    let Some(metadata) = metadata else { return };
    let mut report = |broken: bool, name: &str, problem: &str, level| {
        out.report_if(broken, rule, metadata.at(name), || format!("`{name}` {problem}"))
            .at_most(level)
            .clause_if(name == GRANT_TYPES, "enterprise.profile-implies-grant-type");
    };
    for name in &["issuer", "token_endpoint", "authorization_endpoint"][..2 + usize::from(grants_codes(metadata))] {
        report(metadata.web_url(name).is_none(), name, "is missing or not an absolute URL", Must);
    }
    let types = "response_types_supported";
    report(!metadata.is_array(types), types, "is missing or not an array", Must);
    report(metadata.is_array(types) && !metadata.has_items(types) && grants_codes(metadata), types, "is empty", Must);
    if let Some(issuer) = metadata.url("issuer") {
        report(issuer.query().is_some() || issuer.fragment().is_some(), "issuer", "has a query or a fragment", Must);
        report(is_plain(&issuer), "issuer", "is not an https URL", level_of_plain(&issuer));
    }
    let signs = ["private_key_jwt", "client_secret_jwt"].iter().any(|method| metadata.lists(AUTH_METHODS, method));
    // RFC 8414 demands it, but OpenID Connect Discovery does not.
    let (algorithms, level) = (metadata.list(SIGNING_ALGORITHMS), if is_openid { Should } else { Must });
    let is_missing = signs && algorithms.is_empty();
    report(is_missing, SIGNING_ALGORITHMS, "is missing although JWT authentication is offered", level);
    report(algorithms.contains(&"none"), SIGNING_ALGORITHMS, "lists `none`", Must);
    let is_weak = metadata.list(PROOF_ALGORITHMS).into_iter().any(dpop::is_symmetric);
    report(is_weak, PROOF_ALGORITHMS, "lists an algorithm that is not asymmetric", Must);
    let lacks_grant = metadata.lists(GRANT_PROFILES, IDENTITY_PROFILE) && !metadata.lists(GRANT_TYPES, JWT_BEARER);
    report(lacks_grant, GRANT_TYPES, "lacks jwt-bearer although the id-jag profile is listed", Must);
    let hides_scopes = !metadata.has("scopes_supported") && !login.resource.supported_scopes().is_empty();
    report(hides_scopes, "scopes_supported", "is missing although the MCP server uses scopes", Advice);
}

fn issuer_mismatch(metadata: &Fields, identifier: &str, resource: &Resource, out: &mut Findings) {
    let Some((name, url)) = metadata.get("issuer").zip(metadata.url("issuer")) else { return };
    let listed = resource.metadata.iter().flat_map(|described| described.list("authorization_servers"));
    let spellings = Vec::from_iter(listed.filter(|one| one.parse().is_ok_and(|one| address(&one) == identifier)));
    // A client that falls back to the root of an issuer with a path may be given that issuer's metadata.
    if spellings.is_empty() && resource.issuers().contains(&url) {
        return;
    }
    let (is_other, expected) = (address(&url) != identifier, spellings.first().copied().unwrap_or(identifier));
    let is_misspelled = !spellings.is_empty() && !spellings.contains(&name);
    let message = || format!("the metadata of {} names the issuer {}", quote(expected), quote(name));
    let draft = out.report_if(is_other || is_misspelled, Rule::IssuerMismatch, metadata.at("issuer"), message);
    // For a slash or a letter's case, the MCP server's listing may be what is wrong.
    if !is_other {
        draft.at_most(Should).only_in(SINCE_JUNE_2025);
    }
}

fn endpoint_not_https(metadata: &Fields, out: &mut Findings) {
    for name in metadata.values.keys().filter(|name| name.ends_with("_endpoint") || *name == "jwks_uri") {
        let Some(url) = metadata.web_url(name).filter(|url| url.scheme() != "wss") else { continue };
        let message = || format!("{} is not an https URL", quote(name));
        out.report_if(is_plain(&url), Rule::EndpointNotHttps, metadata.at(name), message).at_most(level_of_plain(&url));
    }
}

fn pkce_not_advertised(metadata: &Fields, is_openid: bool, out: &mut Findings) {
    if !grants_codes(metadata) || !metadata.has("authorization_endpoint") {
        return out.abstained(Rule::PkceNotAdvertised);
    }
    let (is_missing, place) = (!metadata.has_items(CHALLENGE_METHODS), metadata.at(CHALLENGE_METHODS));
    let message = || format!("the metadata has no list of `{CHALLENGE_METHODS}`, so clients have to refuse it");
    out.report_if(is_missing, Rule::PkceNotAdvertised, place, message).should_unless(is_openid);
    if !is_missing && !metadata.lists(CHALLENGE_METHODS, "S256") {
        let message = format!("`{CHALLENGE_METHODS}` lacks `S256`, which is the method that clients have to use");
        out.report(Rule::PkceNotAdvertised, metadata.at(CHALLENGE_METHODS), message).at_most(Should);
    }
}

fn registration_not_offered(metadata: &Fields, out: &mut Findings) {
    let (rule, place) = (Rule::RegistrationNotOffered, metadata.at("registration_endpoint"));
    if grants_codes(metadata) && metadata.has("authorization_endpoint") {
        let is_closed = !metadata.has("registration_endpoint");
        let message = || "the server offers no dynamic registration";
        out.report_if(is_closed, rule, place, message).only_in(Revisions::until(Revision::V2025_06_18));
        let message = || "the server accepts neither client metadata documents nor dynamic registration";
        out.report_if(is_closed && !metadata.is_true(CLIENT_DOCUMENTS), rule, place, message)
            .only_in(SINCE_NOVEMBER_2025);
    }
}

pub fn feature_not_advertised(step: &Step, login: &Login, out: &mut Findings) {
    let rule = Rule::FeatureNotAdvertised;
    if let Step::Callback(attempt, response) = step {
        let Some(metadata) = attempt.issuer.name().and(attempt.issuer.metadata.as_ref()) else { return };
        let Some(_) = response.get("iss") else { return out.abstained(rule) };
        let message = || format!("the server sends `iss` but does not set `{SENDS_ISSUER}`");
        let draft = out.report_if(!metadata.is_true(SENDS_ISSUER), rule, metadata.at(SENDS_ISSUER), message);
        draft.only_in(Revisions::STATELESS).related(response.at("iss"), "it is sent here");
    }
    let Step::Token(call) = step else { return };
    let Some((response, metadata)) = call.issued().zip(call.issuer.metadata.as_ref()) else { return };
    if call.assertion().is_some() && !metadata.lists(GRANT_TYPES, JWT_BEARER) {
        out.report(rule, metadata.at(GRANT_TYPES), "the server accepts the jwt-bearer grant but does not list it")
            .clause("workload.grant-advertised");
    } else if call.assertion().is_some() {
        let is_silent =
            assertions::redeems_identity_grant(call, login) && !metadata.lists(GRANT_PROFILES, IDENTITY_PROFILE);
        let message = || "the server accepts identity grants but does not list their profile";
        out.report_if(is_silent, rule, metadata.at(GRANT_PROFILES), message)
            .at_most(Should)
            .clause("enterprise.profile-advertised");
    }
    if response.has_token_type(DPOP) {
        let message = || format!("the server issues key-bound tokens but has no `{PROOF_ALGORITHMS}`");
        out.report_if(!metadata.has(PROOF_ALGORITHMS), rule, metadata.at(PROOF_ALGORITHMS), message)
            .clause("dpop.algorithms-advertised");
    }
    let has_valid_document = clients::fetched_document_fault(call, login) == Some(None);
    if login.exchange.succeeded() && has_valid_document && !metadata.is_true(CLIENT_DOCUMENTS) {
        let message = format!("the server accepted a client metadata document but does not set `{CLIENT_DOCUMENTS}`");
        out.report(rule, metadata.at(CLIENT_DOCUMENTS), message)
            .at_most(Should)
            .only_in(SINCE_NOVEMBER_2025)
            .clause("registration.cimd-advertised");
    }
    if login.exchange.succeeded() && call.grant_type() == "client_credentials" {
        let is_listed = ["private_key_jwt", "client_secret_basic"].iter().any(|way| metadata.lists(AUTH_METHODS, way));
        let message =
            || "the server grants client credentials but lists neither private_key_jwt nor client_secret_basic";
        out.report_if(!is_listed, rule, metadata.at(AUTH_METHODS), message)
            .clause("client-credentials.methods-advertised");
    }
}

/// Returns what is wrong with how a metadata document was served.
fn serving_fault(metadata: Option<&Fields>, head: Head, login: &Login) -> Option<&'static str> {
    match login.exchange.status()? {
        304 => None,
        _ if metadata.is_none() => Some("the metadata is not a JSON object"),
        200 if head.has_media_type(media::JSON) || head.field(header::CONTENT_TYPE) == Field::Unknown => None,
        200 => Some("the metadata is not served as application/json"),
        _ => Some("the metadata is served with a status other than 200"),
    }
}

fn grants_codes(metadata: &Fields) -> bool {
    metadata.list(GRANT_TYPES).is_empty() || metadata.lists(GRANT_TYPES, "authorization_code")
}

fn is_plain(url: &Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}

fn level_of_plain(url: &Url) -> Level {
    if is_internal(url) { Should } else { Must }
}
