//! What a token is asked for: the resource and the scopes.

use url::Url;

use super::context::Login;
use crate::protocol::oauth::{TOKEN_EXCHANGE, address};
use crate::rulebook::Level::{Must, Should};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::Id;
use crate::state::credentials::{EndpointCall, Fields, LatestChallenge, Resource, scopes};
use crate::syntax::text::quote;

/// These are asked for on the client's own account, not the MCP server's.
pub const LOGIN_SCOPES: [&str; 4] = ["offline_access", "openid", "profile", "email"];

pub fn resource_parameter_missing(call: &EndpointCall, out: &mut Findings) {
    let kind = if call.endpoint == "token_endpoint" { "token" } else { "authorization" };
    let (request, message) = (&call.request, || format!("the {kind} request has no `resource`"));
    out.report_if(!request.has("resource"), Rule::ResourceParameterMissing, request.at("resource"), message)
        .clause_if(call.grant_type() == "client_credentials", "client-credentials.baseline-applies")
        .clause_if(call.assertion().is_some(), "workload.token-request");
}

pub fn resource_parameter_wrong(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (request, resource) = (&call.request, login.resource);
    let (rule, names, place) = (Rule::ResourceParameterWrong, request.list("resource"), request.at("resource"));
    let Some(&name) = names.iter().find(|name| resource.is_named(name)).or(names.first()) else { return };
    let declared = resource.metadata.as_ref().and_then(|metadata| metadata.get("resource"));
    // Without its metadata, a server's other names are unknown.
    let knows_names = declared.is_some() || resource.has_metadata == Some(false);
    let other = declared.filter(|declared| *declared != name && !resource.is_relayed);
    let (fault, level) = match (name.parse::<Url>().ok().filter(Url::has_host), &resource.url, other) {
        (None, ..) => ("is not an absolute URL", Must),
        (Some(url), ..) if url.fragment().is_some() => ("has a fragment", Must),
        (_, Some(_), _) if !resource.is_named(name) && may_be_for_another(call, login) => return out.abstained(rule),
        (_, Some(_), _) if !resource.is_named(name) => {
            ("is not the MCP server", if knows_names { Must } else { Should })
        }
        (Some(url), Some(own), Some(_)) if url.query().is_some() && own.query().is_none() => ("has a query", Should),
        (Some(url), Some(_), Some(other))
            if other.parse().is_ok_and(|own| address(&own).len() > address(&url).len()) =>
        {
            ("is broader than the one in the server's metadata", Should)
        }
        (_, Some(_), Some(other)) if name.strip_suffix('/') == Some(other) => {
            ("has a trailing slash that the server's metadata lacks", Should)
        }
        _ => return out.exercised(rule, place),
    };
    out.report(rule, place, format!("the resource {} {fault}", quote(name)))
        .at_most(level)
        .clause_if(call.grant_type() == TOKEN_EXCHANGE, "enterprise.exchange-resource")
        .clause_if(resource.is_named(name) || !name.contains("://"), "authorization.resource-canonical");
}

/// Returns true if nothing ties a token request to this server, so that it may be for one that is yet to be called.
fn may_be_for_another(call: &EndpointCall, login: &Login) -> bool {
    let earlier = login.refreshed(call).and_then(|token| token.grant.as_ref());
    matches!(call.grant_type(), "refresh_token" | "client_credentials")
        && login.resource.refusals.is_empty()
        && !login.resource.accepted.is_empty()
        && earlier.is_none_or(|grant| !login.resource.is_target_of(&grant.request))
}

pub fn check_scopes(request: &Fields, Login { resource, .. }: &Login, out: &mut Findings) {
    let Some(challenge) = resource.challenge.as_ref().filter(|challenge| challenge.is_open) else { return };
    let is_first = resource.asked.is_none() && !challenge.is_step_up;
    let follows_metadata = is_first && resource.metadata.is_some();
    if follows_metadata || !scopes(challenge.scope.as_deref()).is_empty() {
        scope_not_requested(request, challenge, resource, out);
        match &resource.asked {
            _ if follows_metadata => scope_excessive(request, resource, out),
            Some(earlier) if challenge.is_step_up => step_up_drops_scopes(request, earlier, out),
            _ => {}
        }
    }
}

fn scope_not_requested(request: &Fields, challenge: &LatestChallenge, resource: &Resource, out: &mut Findings) {
    let (due, source) = match scopes(challenge.scope.as_deref()) {
        named if named.is_empty() => (resource.supported_scopes(), "the resource metadata lists"),
        named => (named, "the challenge names"),
    };
    let missing = quote_all(due.difference(&request.scopes()).copied());
    let problem = missing.map(|missing| format!("the client did not ask for {missing}, which {source}"));
    out.report_some(problem, Rule::ScopeNotRequested, request.at("scope")).related(&challenge.place, "the challenge");
}

fn scope_excessive(request: &Fields, resource: &Resource, out: &mut Findings) {
    let is_due = |name: &str| LOGIN_SCOPES.contains(&name) || resource.challenged_scopes.contains(&Id::from(name));
    let extra =
        quote_all(request.scopes().difference(&resource.supported_scopes()).copied().filter(|name| !is_due(name)));
    let problem = extra.map(|extra| format!("the client asked for {extra}, which the server never named"));
    out.report_some(problem, Rule::ScopeExcessive, request.at("scope"));
}

fn step_up_drops_scopes(request: &Fields, earlier: &Fields, out: &mut Findings) {
    let dropped = scopes_beyond(earlier.get("scope"), request.get("scope"));
    let problem = dropped.map(|dropped| format!("the step-up no longer asks for {dropped}"));
    out.report_some(problem, Rule::StepUpDropsScopes, request.at("scope"))
        .related(earlier.at("scope"), "the earlier request");
}

/// Quotes the MCP server's scopes that `wider` has and `narrower` lacks, if there are any.
pub fn scopes_beyond(wider: Option<&str>, narrower: Option<&str>) -> Option<String> {
    quote_all(scopes(wider).difference(&scopes(narrower)).copied().filter(|name| !LOGIN_SCOPES.contains(name)))
}

fn quote_all<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names = Vec::from_iter(names);
    (!names.is_empty()).then(|| quote(&names.join(" ")))
}
