//! What the metadata of an MCP server and of an authorization server holds.

use std::rc::Rc;

use url::Url;

use super::discovery::{is_alias, outcome};
use super::fields::Fields;
use super::memory::Scene;
use super::steps::{document, is_body_known};
use super::verdicts::{SINCE_JUNE_2025, SINCE_NOVEMBER_2025, Verdicts};
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::{header, media};
use crate::protocol::oauth::{IDENTITY_PROFILE, JWT_BEARER, OPENID_METADATA, address, covers, resource_metadata_urls};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::state::Field;
use crate::syntax::text::quote;

pub const GRANT_PROFILES: &str = "authorization_grant_profiles_supported";
pub const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";
pub const CHALLENGE_METHODS: &str = "code_challenge_methods_supported";
pub const CLIENT_DOCUMENTS: &str = "client_id_metadata_document_supported";
pub const PROOF_ALGORITHMS: &str = "dpop_signing_alg_values_supported";
const SIGNING_ALGORITHMS: &str = "token_endpoint_auth_signing_alg_values_supported";

/// The document, once `rule` has judged how it was served.
fn served(rule: Rule, scene: &Scene, verdicts: &mut Verdicts) -> Option<Rc<Fields>> {
    let exchange = scene.exchange;
    let head = exchange.response_head().filter(|_| outcome(exchange) == Some(true) && is_body_known(exchange))?;
    let found = document(exchange);
    let problem = match exchange.status()? {
        304 => None,
        _ if found.is_none() => Some("the metadata is not a JSON object"),
        200 if head.has_media_type(media::JSON) || head.field(header::CONTENT_TYPE) == Field::Unknown => None,
        200 => Some("the metadata is not served as application/json"),
        _ => Some("the metadata is served with a status other than 200"),
    };
    verdicts.judge(rule, head.at(header::CONTENT_TYPE), problem);
    found
}

pub fn of_resource(url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(metadata) = served(Rule::ResourceMetadataInvalid, scene, verdicts) else { return };
    resource_members(&metadata, verdicts);
    if let Some((name, endpoint)) = metadata.url("resource").zip(scene.resource.url.as_ref()) {
        let is_its_own = scene.resource.challenge.is_some() || resource_metadata_urls(endpoint).contains(&address(url));
        // A server that is dialled by one name for this machine may well know itself by another.
        verdicts
            .fail_if(
                is_its_own && !covers(&name, endpoint),
                Rule::ResourceMetadataMismatch,
                metadata.at("resource"),
                || {
                    format!(
                        "the metadata of {} describes {}",
                        quote(&address(endpoint)),
                        quote(metadata.get("resource").unwrap_or_default())
                    )
                },
            )
            .doubtful_unless(!is_alias(&name, endpoint));
    }
    let supported = metadata.list("scopes_supported");
    if supported.is_empty() {
        return;
    }
    verdicts.fail_if(
        supported.contains(&"offline_access"),
        Rule::OfflineAccessDemanded,
        metadata.at("scopes_supported"),
        || "the resource lists offline_access among its scopes",
    );
    let is_first = scene.resource.metadata.is_none();
    if let Some(demand) = scene
        .resource
        .challenge
        .as_ref()
        .filter(|demand| is_first && !demand.is_step_up && demand.metadata_url.is_some())
    {
        verdicts
            .fail_if(
                demand.scope.is_none(),
                Rule::ChallengeScopeMissing,
                &demand.place,
                || "the server uses scopes, but its 401 names none",
            )
            .related(metadata.at("scopes_supported"), "its scopes");
    }
}

fn resource_members(metadata: &Fields, verdicts: &mut Verdicts) {
    let mut report = |name: &str, problem: &str, level| {
        verdicts
            .judge(Rule::ResourceMetadataInvalid, metadata.at(name), Some(format!("{} {problem}", quote(name))))
            .at_most(level);
    };
    match metadata.url("resource") {
        None => report("resource", "is missing or not an absolute URL", Level::Must),
        Some(name) if name.fragment().is_some() => report("resource", "has a fragment", Level::Must),
        Some(name) if is_plain(&name) => report("resource", "is not an https URL", level_of_plain(&name)),
        Some(_) => {}
    }
    let issuers = metadata.list("authorization_servers");
    if issuers.is_empty() || !metadata.values.get("authorization_servers").is_some_and(|listed| listed.is_array()) {
        report("authorization_servers", "is not an array with at least one issuer", Level::Must);
    } else if issuers.iter().any(|issuer| issuer.parse::<Url>().is_err() || issuer.contains("/.well-known/")) {
        report("authorization_servers", "holds something other than an issuer identifier", Level::Must);
    }
    for name in ["scopes_supported", "resource_signing_alg_values_supported", "authorization_details_types_supported"] {
        if metadata.values.get(name).and_then(|value| value.as_array()).is_some_and(Vec::is_empty) {
            report(name, "is empty instead of left out", Level::Should);
        }
    }
}

fn is_plain(url: &Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}

fn level_of_plain(url: &Url) -> Level {
    if is_internal(url) { Level::Should } else { Level::Must }
}

pub fn of_server(url: &Url, identifier: &str, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(metadata) = served(Rule::ServerMetadataInvalid, scene, verdicts) else { return };
    let grants = metadata.list("grant_types_supported");
    let has_browser = grants.is_empty() || grants.contains(&"authorization_code");
    let is_openid = url.path().contains(OPENID_METADATA);
    server_members(&metadata, has_browser, is_openid, scene, verdicts);
    issuer(&metadata, identifier, scene, verdicts);
    for (name, endpoint) in metadata
        .values
        .keys()
        .filter(|name| name.ends_with("_endpoint"))
        .filter_map(|name| Some((name, metadata.url(name)?)))
    {
        verdicts
            .fail_if(is_plain(&endpoint), Rule::EndpointNotHttps, metadata.at(name), || {
                format!("{} is not an https URL", quote(name))
            })
            .at_most(level_of_plain(&endpoint));
    }
    if !has_browser || !metadata.has("authorization_endpoint") {
        return;
    }
    verdicts
        .fail_if(
            metadata.list(CHALLENGE_METHODS).is_empty(),
            Rule::PkceNotAdvertised,
            metadata.at(CHALLENGE_METHODS),
            || format!("the metadata has no `{CHALLENGE_METHODS}`, so clients have to refuse it"),
        )
        .doubtful_unless(is_openid);
    let (is_closed, place) = (!metadata.has("registration_endpoint"), metadata.at("registration_endpoint"));
    verdicts
        .fail_if(is_closed, Rule::RegistrationNotOffered, place, || "the server offers no dynamic registration")
        .only_in(Revisions::until(Revision::V2025_06_18));
    verdicts
        .fail_if(
            is_closed && !metadata.is_true(CLIENT_DOCUMENTS),
            Rule::RegistrationNotOffered,
            place,
            || "the server accepts neither client metadata documents nor dynamic registration",
        )
        .only_in(SINCE_NOVEMBER_2025);
}

fn server_members(metadata: &Fields, has_browser: bool, is_openid: bool, scene: &Scene, verdicts: &mut Verdicts) {
    let mut report = |broken: bool, name: &str, problem: &str, level| {
        verdicts
            .fail_if(broken, Rule::ServerMetadataInvalid, metadata.at(name), || format!("`{name}` {problem}"))
            .at_most(level);
    };
    for name in ["issuer", "token_endpoint", "authorization_endpoint"].into_iter().take(if has_browser { 3 } else { 2 })
    {
        report(metadata.url(name).is_none(), name, "is missing or not an absolute URL", Level::Must);
    }
    let types = "response_types_supported";
    report(
        !metadata.values.get(types).is_some_and(|value| value.is_array()),
        types,
        "is missing or not an array",
        Level::Must,
    );
    if let Some(issuer) = metadata.url("issuer") {
        report(
            issuer.query().is_some() || issuer.fragment().is_some(),
            "issuer",
            "has a query or a fragment",
            Level::Must,
        );
        report(is_plain(&issuer), "issuer", "is not an https URL", level_of_plain(&issuer));
    }
    let signs =
        metadata.list(AUTH_METHODS).iter().any(|method| matches!(*method, "private_key_jwt" | "client_secret_jwt"));
    let algorithms = metadata.list(SIGNING_ALGORITHMS);
    report(
        signs && algorithms.is_empty(),
        SIGNING_ALGORITHMS,
        "is missing although JWT authentication is offered",
        // RFC 8414 demands it, but OpenID Connect Discovery does not.
        if is_openid { Level::Should } else { Level::Must },
    );
    report(algorithms.contains(&"none"), SIGNING_ALGORITHMS, "lists `none`", Level::Must);
    let is_weak = metadata.list(PROOF_ALGORITHMS).into_iter().any(super::dpop::is_symmetric);
    report(is_weak, PROOF_ALGORITHMS, "lists an algorithm that is not asymmetric", Level::Must);
    let is_inconsistent =
        metadata.lists(GRANT_PROFILES, IDENTITY_PROFILE) && !metadata.lists("grant_types_supported", JWT_BEARER);
    report(
        is_inconsistent,
        "grant_types_supported",
        "lacks jwt-bearer although the id-jag profile is listed",
        Level::Must,
    );
    let hides_scopes = !metadata.has("scopes_supported") && !scene.resource.supported_scopes().is_empty();
    report(hides_scopes, "scopes_supported", "is missing although the MCP server uses scopes", Level::Advice);
}

fn issuer(metadata: &Fields, identifier: &str, scene: &Scene, verdicts: &mut Verdicts) {
    let Some((name, url)) = metadata.get("issuer").zip(metadata.url("issuer")) else { return };
    let listed = scene.resource.metadata.iter().flat_map(|described| described.list("authorization_servers"));
    let spellings: Vec<_> =
        listed.filter(|listed| listed.parse().is_ok_and(|listed| address(&listed) == identifier)).collect();
    // A client that falls back to the root of an issuer with a path may be given that issuer's metadata.
    if spellings.is_empty() && scene.resource.issuers().contains(&url) {
        return;
    }
    let expected = spellings.first().copied().unwrap_or(identifier);
    let is_other = address(&url) != identifier;
    let note = verdicts.fail_if(
        is_other || !spellings.is_empty() && !spellings.contains(&name),
        Rule::IssuerMismatch,
        metadata.at("issuer"),
        || format!("the metadata of {} names the issuer {}", quote(expected), quote(name)),
    );
    // For a slash or a letter's case, the MCP server's listing may be what is wrong.
    if !is_other {
        note.at_most(Level::Should).only_in(SINCE_JUNE_2025);
    }
}
