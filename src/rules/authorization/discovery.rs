//! Where the client looks for metadata, and whether it goes by what it found.

use std::rc::Rc;

use url::Url;

use super::memory::{Issuer, Memory, Resource, Scene};
use super::steps::{Step, Visit, document, is_body_known};
use super::verdicts::{JUNE_2025, MARCH_2025, SINCE_JUNE_2025, SINCE_NOVEMBER_2025, Verdicts};
use crate::protocol::Revision;
use crate::protocol::locality::{is_internal, is_this_machine};
use crate::protocol::names::header::PROTOCOL_VERSION;
use crate::protocol::oauth::{self, SERVER_METADATA, address, covers};
use crate::rulebook::{Level, Rule};
use crate::state::{Exchange, Id};
use crate::syntax::text::quote;

/// Whether the URL gave a document. `None` if the answer leaves that open.
pub fn outcome(exchange: &Exchange) -> Option<bool> {
    let is_page = exchange.response_head()?.has_media_type("text/html");
    match exchange.status()? {
        200..=299 => Some(!is_page || document(exchange).is_some()),
        304 => Some(true),
        400..=405 | 410 => Some(false),
        _ => None,
    }
}

/// Whether the capture has all the lookups that the client made since it was challenged.
fn is_seen_whole(scene: &Scene) -> bool {
    let Scene { resource, memory, cx, .. } = *scene;
    resource.challenge.is_some() && !resource.is_relayed && !memory.lookups.forgot() && cx.session.gap.is_none()
}

pub fn followed_url(step: &Step, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let is_public = scene.resource.url.as_ref().is_some_and(|own| own.scheme() == "https" && !is_internal(own));
    if !is_public || matches!(step, Step::ClientDocument | Step::IdentityExchange(_)) || scene.resource.is_relayed {
        return;
    }
    let problem = match url {
        _ if is_internal(url) => Some("a public server led the client to the private address"),
        _ if url.scheme() == "http" => Some("an https server led the client to the plain http URL"),
        _ => None,
    };
    let problem = problem.map(|problem| format!("{problem} {}", quote(&address(url))));
    verdicts.judge(Rule::UnsafeUrlFollowed, scene.exchange.request_head(), problem);
}

pub fn resource_lookup(url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let (Some(endpoint), Some(demand)) = (&scene.resource.url, &scene.resource.challenge) else { return };
    let candidates = oauth::resource_metadata_urls(endpoint);
    let due = demand.metadata_url.as_ref().map_or_else(|| candidates[0].clone(), address);
    if is_seen_whole(scene) && scene.resource.metadata.is_none() {
        let is_wrong = address(url) != due && !scene.memory.was_tried(&due);
        verdicts
            .fail_if(is_wrong, Rule::MetadataLookupWrong, scene.exchange.request_head(), || {
                format!("the client asked for {} before {}", quote(url.as_str()), quote(&due))
            })
            .only_in(SINCE_NOVEMBER_2025)
            .related(&demand.place, "the challenge");
    }
    let (Some(head), Some(is_found)) = (scene.exchange.response_head(), outcome(scene.exchange)) else { return };
    let has_failed = |candidate: &String| *candidate == address(url) || scene.memory.lookup(candidate) == Some(false);
    let problem = match &demand.metadata_url {
        _ if is_found => None,
        Some(named) if named == url => Some("there is no document at the URL that the challenge names"),
        None if candidates.iter().all(has_failed) => {
            Some("the challenge names no resource metadata, and no well-known URL has any")
        }
        _ => return,
    };
    verdicts.judge(Rule::ResourceMetadataMissing, head, problem).related(&demand.place, "the challenge");
}

pub fn server_lookup(url: &Url, identifier: &str, scene: &Scene, verdicts: &mut Verdicts) {
    let Scene { exchange, resource, memory, .. } = *scene;
    let head = exchange.request_head();
    if head.lacks("Origin") && head.lacks("Sec-Fetch-Site") {
        verdicts.fail_if(
            head.lacks(PROTOCOL_VERSION),
            Rule::MetadataVersionHeaderMissing,
            head,
            || "the request for metadata has no MCP-Protocol-Version",
        );
    }
    let issuers = resource.issuers();
    let at_origin = || issuers.iter().find(|issuer| issuer.origin() == url.origin());
    let Some(issuer) = issuers.iter().find(|issuer| address(issuer) == identifier).or_else(at_origin) else {
        return unlisted_lookup(url, identifier, scene, verdicts);
    };
    let candidates = oauth::server_metadata_urls(issuer);
    if is_seen_whole(scene) && !memory.issuers.contains(&address(issuer)) {
        let mut earlier = candidates.iter().take_while(|candidate| **candidate != address(url));
        let skipped = earlier.find(|candidate| !memory.was_tried(candidate));
        let problem = skipped.map(|due| format!("the client asked for {} before {}", quote(url.as_str()), quote(due)));
        verdicts.judge(Rule::MetadataLookupWrong, head, problem).only_in(SINCE_NOVEMBER_2025);
    }
    let (Some(head), Some(is_found)) = (exchange.response_head(), outcome(exchange)) else { return };
    let has_failed = |candidate: &String| {
        if *candidate == address(url) { !is_found } else { memory.lookup(candidate) == Some(false) }
    };
    let (all, first) = (candidates.iter().all(has_failed), has_failed(&candidates[0]));
    if all || is_found {
        verdicts.fail_if(all, Rule::ServerMetadataMissing, head, || {
            format!("{} has no metadata at any well-known URL", quote(&address(issuer)))
        });
    }
    if first && is_found {
        let problem = Some("the server has no RFC 8414 metadata, which is the only kind in this revision");
        verdicts.judge(Rule::ServerMetadataMissing, head, problem).only_in(JUNE_2025);
    }
}

/// A lookup at the MCP server's own origin, which is where 2025-03-26 has it.
fn unlisted_lookup(url: &Url, identifier: &str, scene: &Scene, verdicts: &mut Verdicts) {
    let Scene { exchange, resource, .. } = *scene;
    let (Some(demand), Some(head)) = (&resource.challenge, exchange.response_head()) else { return };
    if outcome(exchange) != Some(false) || !resource.shares_origin(url) {
        return;
    }
    let root = url.origin().ascii_serialization();
    if resource.era.has_metadata != Some(true) && address(url) == format!("{root}{SERVER_METADATA}") {
        let problem = Some("the server publishes no authorization server metadata");
        verdicts.judge(Rule::ServerMetadataMissing, head, problem).at_most(Level::Should).only_in(MARCH_2025);
    }
    if demand.metadata_url.is_some() && !resource.was_looked_up && is_seen_whole(scene) && identifier == root {
        let problem = Some("the client looked for the authorization server without reading the resource metadata");
        verdicts
            .judge(Rule::MetadataLookupWrong, exchange.request_head(), problem)
            .only_in(SINCE_JUNE_2025)
            .related(&demand.place, "the challenge");
    }
}

/// Any request to an endpoint of the authorization server.
pub fn visit(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let head = scene.exchange.request_head();
    let Some(metadata) = &visit.issuer.metadata else { return guessed_endpoint(visit, url, scene, verdicts) };
    let named = visit.issuer.endpoint(visit.endpoint);
    let is_published = named.as_ref().is_some_and(|named| address(named) == address(url));
    // A server may have aliases, so only a failure shows that the client guessed.
    if is_published || outcome(scene.exchange) == Some(false) && matches!(scene.exchange.status(), Some(404 | 405)) {
        verdicts
            .fail_if(!is_published && named.is_some(), Rule::EndpointGuessed, head, || {
                format!(
                    "the client used {} although the metadata names another `{}`",
                    quote(&address(url)),
                    visit.endpoint
                )
            })
            .related(metadata.at(visit.endpoint), "the metadata");
    }
    let is_listed = scene.resource.lists(&visit.issuer);
    let differs = |name: &Url| {
        if is_listed {
            address(name) != visit.issuer.address
        } else {
            !address(name).starts_with(&visit.issuer.address)
        }
    };
    if let Some(name) = metadata.url("issuer").filter(|_| is_published) {
        verdicts
            .fail_if(differs(&name), Rule::MismatchedMetadataUsed, head, || {
                format!(
                    "the client went on with metadata that names the issuer {} but was fetched for {}",
                    quote(name.as_str()),
                    quote(&visit.issuer.address)
                )
            })
            // Before 2026-07-28, only RFC 8414 asks for this, and clients forgive another path.
            .doubtful_unless(
                name.origin() != url.origin() || scene.resource.era.offered.is_some_and(Revision::is_stateless),
            )
            .related(metadata.at("issuer"), "the metadata");
    }
    if let Some((own, described)) =
        scene.resource.url.as_ref().zip(scene.resource.metadata.as_ref()).filter(|_| is_listed)
        && let Some(name) = described.url("resource").filter(|name| !covers(name, own) && !is_alias(name, own))
    {
        let problem = format!("the client went on with metadata that describes {}", quote(name.as_str()));
        verdicts
            .judge(Rule::MismatchedMetadataUsed, head, Some(problem))
            .doubtful_unless(name.origin() != own.origin())
            .only_in(SINCE_JUNE_2025)
            .related(described.at("resource"), "the resource metadata");
    }
}

/// `localhost` for `127.0.0.1` and the like, which a proxy's upstream is often given as.
pub fn is_alias(name: &Url, endpoint: &Url) -> bool {
    is_this_machine(name)
        && is_this_machine(endpoint)
        && name.port() == endpoint.port()
        && endpoint.path().starts_with(name.path().trim_end_matches('/'))
}

fn guessed_endpoint(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let Scene { exchange, resource, memory, .. } = *scene;
    let Some(issuer) = visit.issuer.address.parse().ok().filter(|_| is_seen_whole(scene)) else { return };
    let (candidates, head) = (oauth::server_metadata_urls(&issuer), exchange.request_head());
    let is_missing = matches!(exchange.status(), Some(404 | 405));
    let is_default = ["/authorize", "/token", "/register"].contains(&url.path());
    let first_failed = memory.lookup(&candidates[0]) == Some(false);
    if resource.lists(&visit.issuer) {
        if let Some(untried) = candidates.iter().find(|candidate| !memory.was_tried(candidate)).filter(|_| first_failed)
        {
            let problem = format!("the client guessed an endpoint without asking for {}", quote(untried));
            verdicts.judge(Rule::EndpointGuessed, head, Some(problem)).only_in(SINCE_NOVEMBER_2025);
        }
    } else if is_missing && !resource.issuers().is_empty() {
        let problem =
            Some("the client went to the MCP server's origin instead of the authorization server that it lists");
        verdicts.judge(Rule::EndpointGuessed, head, problem).only_in(SINCE_JUNE_2025);
    } else if resource.era.has_metadata != Some(true) && resource.shares_origin(url) {
        let problem = match () {
            _ if !is_missing => None,
            _ if !is_default => {
                Some("without metadata the endpoints are /authorize, /token and /register at the server's origin")
            }
            _ => (!memory.was_tried(&candidates[0]))
                .then_some("the client used a default path without looking for metadata at the server's origin"),
        };
        verdicts.judge(Rule::EndpointGuessed, head, problem).only_in(MARCH_2025);
        if let Some(head) =
            exchange.response_head().filter(|_| is_missing && is_default && first_failed && url.path() != "/register")
        {
            let problem = format!("the server has neither metadata nor the default endpoint {}", url.path());
            verdicts.judge(Rule::ServerMetadataMissing, head, Some(problem)).only_in(MARCH_2025);
        }
    }
}

pub fn note_resource(resource: &mut Resource, memory: &mut Memory, exchange: &Exchange, url: &Url) {
    let outcome = outcome(exchange);
    resource.was_looked_up = true;
    memory.lookups.insert(Id::from(&*address(url)), outcome);
    if outcome == Some(true) {
        resource.era.has_metadata = Some(true);
        resource.metadata = document(exchange).or(resource.metadata.take().filter(|_| !is_body_known(exchange)));
    } else if outcome == Some(false) {
        resource.era.has_metadata.get_or_insert(false);
    }
}

pub fn note_server(memory: &mut Memory, exchange: &Exchange, url: &Url, identifier: String) {
    memory.lookups.insert(Id::from(&*address(url)), outcome(exchange));
    if let Some(metadata) = document(exchange).filter(|_| exchange.succeeded()) {
        memory.issuers.insert(identifier.clone(), Rc::new(Issuer { address: identifier, metadata: Some(metadata) }));
    }
}
