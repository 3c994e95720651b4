//! What a token is asked for: the resource and the scopes.

use url::Url;

use super::fields::{Fields, Scopes, scopes};
use super::memory::Scene;
use super::steps::Visit;
use super::verdicts::Verdicts;
use crate::protocol::oauth::address;
use crate::rulebook::{Level, Rule};
use crate::state::Id;
use crate::syntax::text::quote;

/// Asked for on the client's own account, not the MCP server's.
pub const OF_THE_LOGIN: [&str; 4] = ["offline_access", "openid", "profile", "email"];

pub fn resource(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*visit.request;
    verdicts.fail_if(!request.has("resource"), Rule::ResourceParameterMissing, request.at("resource"), || {
        let kind = if visit.endpoint == "token_endpoint" { "token" } else { "authorization" };
        format!("the {kind} request has no `resource`")
    });
    resource_value(request, scene, verdicts);
}

pub fn resource_value(request: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let names = request.list("resource");
    let Some(name) = names.iter().find(|name| scene.resource.is_named(name)).or(names.first()) else { return };
    let (fault, level) = resource_fault(name, scene).unzip();
    let problem = fault.map(|fault| format!("the resource {} {fault}", quote(name)));
    verdicts.judge(Rule::ResourceParameterWrong, request.at("resource"), problem).at_most(level.unwrap_or(Level::Must));
}

fn resource_fault(name: &str, scene: &Scene) -> Option<(&'static str, Level)> {
    let resource = scene.resource;
    let Some(url) = name.parse::<Url>().ok().filter(Url::has_host) else {
        return Some(("is not an absolute URL", Level::Must));
    };
    if url.fragment().is_some() {
        return Some(("has a fragment", Level::Must));
    }
    let endpoint = resource.url.as_ref()?;
    let declared = resource.metadata.as_ref().and_then(|metadata| metadata.get("resource"));
    if !resource.is_named(name) {
        // Without its metadata, a server's other names are unknown.
        let is_certain = declared.is_some() || resource.era.has_metadata == Some(false);
        return Some(("is not the MCP server", if is_certain { Level::Must } else { Level::Should }));
    }
    let declared = declared.filter(|declared| *declared != name && !resource.is_relayed)?;
    match () {
        _ if url.query().is_some() && endpoint.query().is_none() => Some(("has a query", Level::Should)),
        _ if declared.parse().is_ok_and(|declared| address(&declared).len() > address(&url).len()) => {
            Some(("is broader than the one in the server's metadata", Level::Should))
        }
        _ => (name.strip_suffix('/') == Some(declared))
            .then_some(("has a trailing slash that the server's metadata lacks", Level::Should)),
    }
}

pub fn scope(request: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let resource = scene.resource;
    let Some(demand) = resource.challenge.as_ref().filter(|demand| demand.is_open) else { return };
    let (asked, place) = (request.scopes(), request.at("scope"));
    let (challenged, supported) = (scopes(demand.scope.as_deref()), resource.supported_scopes());
    let is_first = resource.asked.is_none() && !demand.is_step_up;
    let (due, source) = match () {
        _ if !challenged.is_empty() => (&challenged, "the challenge names"),
        _ if is_first && resource.metadata.is_some() => (&supported, "the resource metadata lists"),
        _ => return,
    };
    let problem =
        listed(due.difference(&asked)).map(|missing| format!("the client did not ask for {missing}, which {source}"));
    verdicts.judge(Rule::ScopeNotRequested, place, problem).related(&demand.place, "the challenge");

    let earlier = resource.asked.as_ref().map(|earlier| earlier.scopes()).unwrap_or_default();
    if resource.metadata.is_some() && is_first {
        let is_unfounded = |name: &&&str| {
            !supported.contains(**name)
                && !OF_THE_LOGIN.contains(*name)
                && !resource.challenged_scopes.contains(&Id::from(**name))
        };
        let problem = listed(asked.iter().filter(is_unfounded))
            .map(|extra| format!("the client asked for {extra}, which the server never named"));
        verdicts.judge(Rule::ScopeExcessive, place, problem);
    }
    if let Some(before) = resource.asked.as_ref().filter(|_| demand.is_step_up) {
        let dropped: Scopes = earlier.difference(&asked).copied().filter(|name| !OF_THE_LOGIN.contains(name)).collect();
        let problem = listed(dropped.iter()).map(|dropped| format!("the step-up no longer asks for {dropped}"));
        verdicts.judge(Rule::StepUpDropsScopes, place, problem).related(before.at("scope"), "the earlier request");
    }
}

pub fn listed<'a>(names: impl Iterator<Item = &'a &'a str>) -> Option<String> {
    let names: Vec<_> = names.copied().collect();
    (!names.is_empty()).then(|| quote(&names.join(" ")))
}
