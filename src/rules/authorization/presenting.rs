//! Where the client sends its tokens, and which ones the server honours.

use std::time::Duration;

use url::Url;

use super::fields::strings;
use super::memory::{Grant, Resource, Scene, Working};
use super::verdicts::{SINCE_JUNE_2025, Verdicts};
use super::{challenges, dpop};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::Side;
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::header::AUTHORIZATION;
use crate::rulebook::Rule;
use crate::state::{Context, ErrorCause, Exchange, Id, Locate, Message, timing};
use crate::syntax::text::quote;

/// The scheme, which is empty if there is none, and the last word of `Authorization`.
pub fn token(exchange: &Exchange) -> Option<(&str, &str)> {
    let value = exchange.credential()?.trim();
    let (scheme, token) = value.rsplit_once(' ').unwrap_or(("", value));
    (!token.is_empty()).then_some((scheme.trim_end(), token))
}

/// Equal for requests that a server would guard alike.
pub fn operation(exchange: &Exchange) -> u64 {
    match exchange.posted.first() {
        Some(message) if is_opening(message) => OPENING,
        Some(message) => Id::digest(message.method()) ^ Id::digest(message.target().unwrap_or_default()).rotate_left(1),
        None => Id::digest(exchange.http_method()),
    }
}

const OPENING: u64 = 0;

fn is_opening(message: &Message) -> bool {
    matches!(message.method(), "initialize" | "server/discover")
}

/// The session, or else whatever looks like the same program.
pub fn caller(exchange: &Exchange, cx: &Context) -> u64 {
    if cx.session.shared || exchange.revisions.is_stateless() || exchange.is_initialize() {
        exchange.agent()
    } else {
        cx.session.number
    }
}

pub fn request(scene: &Scene, verdicts: &mut Verdicts) {
    let (exchange, head) = (scene.exchange, scene.exchange.request_head());
    in_url(scene, verdicts);
    if head.lacks(AUTHORIZATION) {
        return omitted(scene, verdicts);
    }
    let Some((scheme, token)) = token(exchange).filter(|_| head.get(AUTHORIZATION).is_some()) else { return };
    let (place, grant) = (head.at(AUTHORIZATION), scene.memory.access_tokens.get(token));
    verdicts.judge(Rule::TokenOmitted, place, None::<&str>);
    if let Some(url) = exchange.url.as_ref().filter(|_| scheme.eq_ignore_ascii_case("Bearer")) {
        verdicts
            .fail_if(
                url.scheme() == "http" && !is_loopback(url),
                Rule::TokenOverPlainHttp,
                place,
                || "a bearer token was sent over plain http",
            )
            .doubtful_unless(!is_internal(url));
    }
    if scheme.eq_ignore_ascii_case("DPoP") {
        dpop::proof(true, scene, verdicts);
    }
    let Some(grant) = grant else { return refresh_as_access(token, scene, verdicts) };
    let due = if grant.is_key_bound() { "DPoP" } else { "Bearer" };
    verdicts.fail_if(!scheme.eq_ignore_ascii_case(due), Rule::TokenSchemeWrong, place, || {
        format!(
            "the access token follows {} instead of `{due}`",
            if scheme.is_empty() { "no scheme".into() } else { quote(scheme) }
        )
    });
    let metadata = scene.resource.metadata.as_ref().filter(|metadata| metadata.location.precedes(&exchange.request.0));
    if let Some(metadata) = metadata.filter(|_| grant.issuer.metadata.is_some() && !scene.resource.issuers().is_empty())
    {
        let is_foreign = !scene.resource.issuers().iter().any(|listed| grant.issuer.is_at(listed));
        // A server that has moved to another issuer may be sent its old token until the client has a new one.
        let was_its_own = grant.request.list("resource").iter().any(|name| scene.resource.is_named(name))
            && grant.response.location.precedes(&metadata.location);
        verdicts
            .fail_if(is_foreign && !was_its_own, Rule::TokenSentElsewhere, place, || {
                format!("the token is from {}, which this server does not list", quote(&grant.issuer.address))
            })
            .only_in(SINCE_JUNE_2025)
            .related(metadata.at("authorization_servers"), "its authorization servers");
    }
}

fn refresh_as_access(token: &str, scene: &Scene, verdicts: &mut Verdicts) {
    if scene.memory.refresh_tokens.contains(token) {
        let place = scene.exchange.request_head().at(AUTHORIZATION);
        verdicts.judge(Rule::TokenSentElsewhere, place, Some("the refresh token was sent to the MCP server"));
    }
}

/// The name of the parameter that holds an access token.
fn token_parameter(url: &Url, scene: &Scene) -> Option<String> {
    let sent = token(scene.exchange).map(|(_, token)| token);
    let mut pairs = url.query_pairs().filter(|(_, value)| !value.is_empty());
    let found = pairs.find(|(name, value)| {
        name == "access_token" || sent == Some(value) || scene.memory.access_tokens.contains(&**value)
    });
    found.map(|(name, _)| name.into_owned())
}

fn in_url(scene: &Scene, verdicts: &mut Verdicts) {
    let Some(url) = &scene.exchange.url else { return };
    let name = token_parameter(url, scene);
    if name.is_some() || scene.exchange.credential().is_some() {
        let problem = name.map(|name| format!("the access token is in the URL, as {}", quote(&name)));
        verdicts.judge(Rule::TokenInUrl, scene.exchange.request_head(), problem);
    }
}

fn omitted(scene: &Scene, verdicts: &mut Verdicts) {
    let (exchange, head) = (scene.exchange, scene.exchange.request_head());
    if scene.memory.access_tokens.is_empty() && scene.resource.working.is_empty() {
        return;
    }
    if let Some(header) = head
        .headers
        .iter()
        .find(|header| scene.memory.access_tokens.contains(header.value.trim_start_matches("Bearer ")))
    {
        let problem = format!("the access token is in {} instead of Authorization", quote(&header.name));
        verdicts.judge(Rule::TokenSchemeWrong, head.at(&header.name), Some(problem));
        return;
    }
    let Some(working) = scene.resource.working.get(&caller(exchange, scene.cx)) else { return };
    let grant = scene.memory.access_tokens.get(&working.token);
    let is_excused = operation(exchange) == OPENING
        || !working.since.precedes(&exchange.request.0)
        || grant.is_some_and(|grant| grant.expired_before(&exchange.request.0, Duration::ZERO))
        || exchange.url.as_ref().is_some_and(|url| token_parameter(url, scene).is_some());
    // Without a session, this may be a second copy of the program that has yet to log in.
    let is_same_client = caller(exchange, scene.cx) != exchange.agent()
        || grant.is_some() && (working.connection.is_none() || working.connection == exchange.request.1.connection);
    if !is_excused {
        let problem =
            format!("this {} has no Authorization, although the client holds a token", exchange.http_method());
        verdicts
            .judge(Rule::TokenOmitted, head, Some(problem))
            .doubtful_unless(is_same_client)
            .related(working.since, "the token was accepted here");
    }
}

/// A request that is not MCP.
pub fn elsewhere(scene: &Scene, verdicts: &mut Verdicts) {
    let (Some(url), Some((_, token))) = (&scene.exchange.url, token(scene.exchange)) else { return };
    let Some(grant) = scene.memory.access_tokens.get(token) else { return };
    let targets: Vec<Url> = grant.request.list("resource").iter().filter_map(|name| name.parse().ok()).collect();
    let is_due = grant.issuer.is_at(url) || targets.iter().any(|target| target.origin() == url.origin());
    if !targets.is_empty() && !is_due && !scene.resource.shares_origin(url) {
        let problem = format!(
            "the token for {} was sent to {}",
            quote(targets[0].as_str()),
            quote(&url.origin().ascii_serialization())
        );
        verdicts.judge(Rule::TokenSentElsewhere, scene.exchange.request_head().at(AUTHORIZATION), Some(problem));
    }
}

pub fn answer(response: &Message, scene: &Scene, verdicts: &mut Verdicts) {
    let Scene { exchange, resource, .. } = *scene;
    let Some(head) = exchange.response_head().filter(|_| exchange.succeeded()) else { return };
    let token = token(exchange).map(|(_, token)| token);
    let grant = token.and_then(|token| scene.memory.access_tokens.get(token));
    let is_expired = grant.is_some_and(|grant| grant.expired_before(&exchange.request.0, timing::CLOCK_SKEW));
    if response.error().is_some() {
        if is_expired && ErrorCause::of(response) == ErrorCause::Token {
            let problem = "the server answered an expired token with a JSON-RPC error instead of status 401";
            verdicts.judge(Rule::RefusalStatusWrong, head, Some(problem)).by_wording();
        }
        return;
    }
    let is_guarded = resource.protected.contains(&operation(exchange));
    if !is_guarded && !resource.protected.contains(&OPENING) || is_tool_error(response) {
        return;
    }
    let request = exchange.request_head();
    let problem = match &exchange.url {
        _ if is_expired => Some("the server served a request whose token had expired"),
        _ if !request.lacks(AUTHORIZATION) || !request.lacks("Cookie") => None,
        Some(url) if token_parameter(url, scene).is_some() => Some("the server honoured a token in the URL"),
        _ if exchange.session_id().is_some() && response.method() != "ping" && !has_key(exchange) => {
            Some("the server served a request that had a session id and no token")
        }
        _ => None,
    };
    // A server that guards its opening need not guard everything.
    verdicts.judge(Rule::TokenNotValidated, head, problem).doubtful_unless(is_guarded || is_expired);
    if let Some((token, grant)) = token.zip(grant) {
        audience(token, grant, head, scene, verdicts);
    }
    dpop::served(head.against(Side::Server), scene, verdicts);
}

/// Whether some other header, such as `X-Api-Key`, may be what let the request in.
fn has_key(exchange: &Exchange) -> bool {
    let request = &exchange.request.1;
    // These hold the pseudonyms of the session and of arguments.
    let is_mcp = |name: &str| name.starts_with("mcp-") || name == "last-event-id";
    let mut others = request.headers.iter().filter(|sent| sent.value.contains(PSEUDONYM_PREFIX));
    !request.added_headers.is_empty() || others.any(|sent| !is_mcp(&sent.name.to_ascii_lowercase()))
}

fn is_tool_error(response: &Message) -> bool {
    response.result().and_then(|result| result.get("isError")?.as_bool()) == Some(true)
}

fn audience(token: &str, grant: &Grant, place: impl Locate, scene: &Scene, verdicts: &mut Verdicts) {
    let asked = grant.request.list("resource");
    let claims = scene.cx.secrets.get(token).and_then(|secret| secret.claims.as_ref());
    let stated = strings(claims.and_then(|claims| claims.get("aud")));
    let Some(first) = asked.first().filter(|first| first.parse::<Url>().is_ok()) else { return };
    let is_foreign = !asked.iter().chain(&stated).any(|name| scene.resource.is_named(name));
    // An authorization server may ignore `resource`, or map it to a name of its own.
    verdicts
        .fail_if(
            is_foreign && (stated.is_empty() || stated.contains(first)),
            Rule::TokenAudienceNotValidated,
            place,
            || format!("the server accepted a token that was issued for {}", quote(first)),
        )
        .doubtful_unless(!stated.is_empty())
        .related(grant.request.at("resource"), "the token was requested here");
}

pub fn note_served(resource: &mut Resource, exchange: &Exchange, response: &Message, cx: &Context) {
    if !resource.refusals.is_empty() {
        resource.refusals.remove(&challenges::call(exchange, cx));
    }
    let Some((_, token)) = token(exchange).filter(|_| resource.challenge.is_some() || resource.metadata.is_some())
    else {
        return;
    };
    let caller = if exchange.is_initialize() { cx.session.number } else { caller(exchange, cx) };
    if resource.working.get(&caller).is_none_or(|working| working.token != token) {
        let connection = exchange.request.1.connection.clone();
        resource.working.insert(caller, Working { token: token.to_owned(), since: response.location, connection });
    }
}
