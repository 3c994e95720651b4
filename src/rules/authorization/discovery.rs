//! Where the client looks for metadata, and whether it goes by what it found.

use url::Url;

use super::context::Login;
use super::revisions::{JUNE_2025, MARCH_2025, SINCE_JUNE_2025, SINCE_NOVEMBER_2025};
use crate::protocol::locality::{is_internal, is_this_machine};
use crate::protocol::names::header::PROTOCOL_VERSION;
use crate::protocol::oauth::{SERVER_METADATA, address, covers, resource_metadata_urls, server_metadata_urls};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::Head;
use crate::state::credentials::{EndpointCall, Step};
use crate::syntax::text::quote;

/// Where 2025-03-26 has the endpoints of a server without metadata.
const DEFAULT_PATHS: [&str; 3] = ["/authorize", "/token", "/register"];

pub fn check(step: &Step, url: &Url, login: &Login, out: &mut Findings) {
    match step {
        Step::ClientDocument | Step::IdentityExchange(_) | Step::Callback(..) => {}
        Step::ResourceMetadata => {
            unsafe_url_followed(url, login, out);
            metadata_lookup_wrong(step, url, login, out);
            resource_metadata_missing(url, login, out);
        }
        Step::ServerMetadata(_) => {
            unsafe_url_followed(url, login, out);
            metadata_version_header_missing(login.request(), out);
            metadata_lookup_wrong(step, url, login, out);
            server_metadata_missing(step, url, login, out);
        }
        Step::Registration(call) | Step::Authorization(call) | Step::Token(call) => {
            unsafe_url_followed(url, login, out);
            endpoint_guessed(call, login, out);
            mismatched_metadata_used(call, login, out);
            server_metadata_missing(step, url, login, out);
        }
    }
}

fn unsafe_url_followed(url: &Url, login: &Login, out: &mut Findings) {
    let is_public = login.resource.url.as_ref().is_some_and(|own| own.scheme() == "https" && !is_internal(own));
    let problem = match () {
        _ if !is_public || login.resource.is_relayed => return out.abstained(Rule::UnsafeUrlFollowed),
        _ if is_internal(url) => Some("a public server led the client to the private address"),
        _ => (url.scheme() == "http").then_some("an https server led the client to the plain http URL"),
    };
    let problem = problem.map(|problem| format!("{problem} {}", quote(&address(url))));
    out.report_some(problem, Rule::UnsafeUrlFollowed, login.request());
}

fn metadata_version_header_missing(head: Head, out: &mut Findings) {
    // In a browser, CORS may keep the client from sending the header.
    if !head.lacks("Origin") || !head.lacks("Sec-Fetch-Site") {
        return out.abstained(Rule::MetadataVersionHeaderMissing);
    }
    let message = || "the request for metadata has no MCP-Protocol-Version";
    out.report_if(head.lacks(PROTOCOL_VERSION), Rule::MetadataVersionHeaderMissing, head, message);
}

fn metadata_lookup_wrong(step: &Step, url: &Url, login: &Login, out: &mut Findings) {
    let (rule, head, Login { resource, store, .. }) = (Rule::MetadataLookupWrong, login.request(), login);
    let challenge =
        resource.challenge.as_ref().filter(|known| known.place.location.precedes(&login.exchange.request.0));
    let Some(challenge) = challenge.filter(|_| is_seen_whole(login)) else { return out.abstained(rule) };
    let before = |due: &String| format!("the client asked for {} before {}", quote(url.as_str()), quote(due));
    let Step::ServerMetadata(identifier) = step else {
        let Some(endpoint) = resource.url.as_ref().filter(|_| resource.metadata.is_none()) else { return };
        let due = resource.metadata_url().map_or_else(|| resource_metadata_urls(endpoint).remove(0), address);
        let draft = out.report_if(address(url) != due && !store.was_tried(&due), rule, head, || before(&due));
        draft.only_in(SINCE_NOVEMBER_2025).related(&challenge.place, "the challenge");
        return;
    };
    let is_root = *identifier == url.origin().ascii_serialization();
    match listed_issuer(url, identifier, login) {
        Some(issuer) if !store.issuers.contains(&address(&issuer)) => {
            let mut earlier = server_metadata_urls(&issuer).into_iter().take_while(|other| *other != address(url));
            let skipped = earlier.find(|other| !store.was_tried(other));
            out.report_some(skipped.as_ref().map(before), rule, head)
                .only_in(SINCE_NOVEMBER_2025)
                .clause_if(issuer.path().trim_matches('/').is_empty(), "discovery.order-without-path")
                .clause("discovery.order-with-path");
        }
        None if is_root
            && fails_at_own_origin(url, login)
            && resource.metadata_url().is_some()
            && !resource.was_looked_up =>
        {
            let message = "the client looked for the authorization server without reading the resource metadata";
            out.report(rule, head, message)
                .only_in(SINCE_JUNE_2025)
                .related(&challenge.place, "the challenge")
                .clause("discovery.resource-metadata-used");
        }
        _ => {}
    }
}

fn resource_metadata_missing(url: &Url, login: &Login, out: &mut Findings) {
    let (Some(endpoint), Some(challenge)) = (&login.resource.url, &login.resource.challenge) else { return };
    let (Some(head), Some(is_found)) = (login.exchange.response_head(), login.exchange.is_found()) else { return };
    let problem = match &challenge.metadata_url {
        _ if is_found => None,
        Some(named) if named == url => Some("there is no document at the URL that the challenge names"),
        None if resource_metadata_urls(endpoint).iter().all(|candidate| has_failed(candidate, url, login)) => {
            Some("the challenge names no resource metadata, and no well-known URL has any")
        }
        _ => return,
    };
    out.report_some(problem, Rule::ResourceMetadataMissing, head)
        .related(&challenge.place, "the challenge")
        .clause_if(challenge.metadata_url.is_none(), "discovery.metadata-findable");
}

fn server_metadata_missing(step: &Step, url: &Url, login: &Login, out: &mut Findings) {
    let (rule, Login { exchange, resource, .. }) = (Rule::ServerMetadataMissing, login);
    let (Some(head), Some(is_found)) = (exchange.response_head(), exchange.is_found()) else { return };
    let is_march_lookup = resource.has_metadata != Some(true) && fails_at_own_origin(url, login);
    match step {
        Step::ServerMetadata(identifier) if let Some(issuer) = listed_issuer(url, identifier, login) => {
            let failed = Vec::from_iter(server_metadata_urls(&issuer).iter().map(|one| has_failed(one, url, login)));
            let message = || format!("{} has no metadata at any well-known URL", quote(&address(&issuer)));
            if is_found || !failed.contains(&false) {
                out.report_if(!failed.contains(&false), rule, head, message);
            }
            if !is_found && server_metadata_urls(&issuer).first() == Some(&address(url)) {
                let message = "the server has no RFC 8414 metadata, which is the only kind in this revision";
                out.report(rule, head, message).only_in(JUNE_2025);
            }
        }
        Step::ServerMetadata(_) if is_march_lookup && url.path().trim_end_matches('/') == SERVER_METADATA => {
            let message = "the server publishes no authorization server metadata";
            out.report(rule, head, message).at_most(Level::Should).only_in(MARCH_2025);
        }
        Step::Registration(call) | Step::Authorization(call) | Step::Token(call) if is_march_lookup => {
            let Some(candidates) = unpublished_candidates(call, login) else { return };
            let is_missing = matches!(exchange.status(), Some(404 | 405)) && DEFAULT_PATHS[..2].contains(&url.path());
            if is_missing && resource.issuers().is_empty() && login.store.lookup(&candidates[0]) == Some(false) {
                let message = format!("the server has neither metadata nor the default endpoint {}", url.path());
                out.report(rule, head, message).only_in(MARCH_2025).clause("discovery.default-endpoints-served");
            }
        }
        _ => {}
    }
}

fn endpoint_guessed(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, head, Login { resource, store, .. }) = (Rule::EndpointGuessed, login.request(), login);
    let (url, name, is_missing) = (&call.url, call.endpoint, call.is_unserved(login.exchange));
    // A server may have aliases, so only a failure shows that the client guessed.
    if let Some(metadata) = call.issuer.metadata.as_ref().filter(|_| call.is_published() || is_missing) {
        let message =
            || format!("the client used {} although the metadata names another `{name}`", quote(&address(url)));
        out.report_if(!call.is_published() && metadata.url(name).is_some(), rule, head, message)
            .related(metadata.at(name), "the metadata");
    }
    let Some(candidates) = unpublished_candidates(call, login) else { return };
    if resource.lists(&call.issuer) {
        let untried = candidates.iter().find(|candidate| !store.was_tried(candidate));
        if let Some(untried) = untried.filter(|_| store.lookup(&candidates[0]) == Some(false)) {
            let message = format!("the client guessed an endpoint without asking for {}", quote(untried));
            out.report(rule, head, message).only_in(SINCE_NOVEMBER_2025);
        }
    } else if is_missing && !resource.issuers().is_empty() {
        let message = "the client went to the MCP server's origin instead of the authorization server that it lists";
        out.report(rule, head, message).only_in(SINCE_JUNE_2025);
    } else if resource.has_metadata != Some(true) && resource.shares_origin(url) {
        let problem = match DEFAULT_PATHS.contains(&url.path()) {
            false => Some("without metadata the endpoints are /authorize, /token and /register at the server's origin"),
            true => (!store.was_tried(&candidates[0]))
                .then_some("the client used a default path without looking for metadata at the server's origin"),
        };
        out.report_some(problem.filter(|_| is_missing), rule, head)
            .only_in(MARCH_2025)
            .clause("discovery.default-endpoints-used");
    }
}

fn mismatched_metadata_used(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, resource, fetched_for) = (Rule::MismatchedMetadataUsed, login.resource, &call.issuer.address);
    let (Some(metadata), is_listed) = (&call.issuer.metadata, resource.lists(&call.issuer)) else { return };
    if let Some(name) = metadata.url("issuer").filter(|_| call.is_published()) {
        let is_below = fetched_for.parse().is_ok_and(|above| covers(&above, &name));
        let differs = if is_listed { address(&name) != *fetched_for } else { !is_below };
        let (named, due) = (quote(name.as_str()), quote(fetched_for));
        let message =
            || format!("the client went on with metadata that names the issuer {named} but was fetched for {due}");
        out.report_if(differs, rule, login.request(), message)
            .should_unless(is_listed || !is_alias(&name, &call.url))
            .related(metadata.at("issuer"), "the metadata");
    }
    if let Some((own, described)) = resource.url.as_ref().zip(resource.metadata.as_ref()).filter(|_| is_listed)
        && let Some(name) = described.url("resource").filter(|name| !covers(name, own) && !is_alias(name, own))
    {
        let message = format!("the client went on with metadata that describes {}", quote(name.as_str()));
        let draft = out.report(rule, login.request(), message).should_unless(name.origin() != own.origin());
        draft
            .only_in(SINCE_JUNE_2025)
            .related(described.at("resource"), "the resource metadata")
            .clause("discovery.resource-mismatch-rejected");
    }
}

/// Returns true for `localhost` in place of `127.0.0.1` and the like, which a proxy's upstream is often given as.
pub fn is_alias(name: &Url, endpoint: &Url) -> bool {
    let is_same_host = is_this_machine(name) && is_this_machine(endpoint) && name.port() == endpoint.port();
    is_same_host && endpoint.path().starts_with(name.path().trim_end_matches('/'))
}

/// Returns true if the capture has all the lookups that the client made since it was challenged.
fn is_seen_whole(Login { resource, store, cx, .. }: &Login) -> bool {
    resource.challenge.is_some() && !resource.is_relayed && !store.lookups.forgot() && cx.session.gap.is_none()
}

/// Returns true if `candidate` gave no document, whether it is the `url` at hand or an earlier one.
fn has_failed(candidate: &str, url: &Url, login: &Login) -> bool {
    Some(false) == if candidate == address(url) { login.exchange.is_found() } else { login.store.lookup(candidate) }
}

/// Returns true if nothing was found at the origin of a server that has challenged, where 2025-03-26 has the login.
fn fails_at_own_origin(url: &Url, Login { resource, exchange, .. }: &Login) -> bool {
    resource.challenge.is_some() && exchange.is_found() == Some(false) && resource.shares_origin(url)
}

/// Returns the issuer in the resource metadata that a lookup of `url` is for.
fn listed_issuer(url: &Url, identifier: &str, login: &Login) -> Option<Url> {
    let issuers = login.resource.issuers();
    let at_origin = issuers.iter().find(|issuer| issuer.origin() == url.origin());
    issuers.iter().find(|issuer| address(issuer) == identifier).or(at_origin).cloned()
}

/// Returns where the issuer's metadata could have been, if the client is certain to have gone on without any.
fn unpublished_candidates(call: &EndpointCall, login: &Login) -> Option<Vec<String>> {
    let issuer = call.issuer.address.parse().ok().filter(|_| call.issuer.metadata.is_none() && is_seen_whole(login))?;
    Some(server_metadata_urls(&issuer))
}
