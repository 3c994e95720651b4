//! How an MCP server refuses a caller, and what the client does next.

use super::fields::scopes;
use super::memory::{Demand, Resource, Scene, Streak};
use super::presenting::{caller, operation, token};
use super::steps::document;
use super::verdicts::{JUNE_2025, SINCE_NOVEMBER_2025, Verdicts};
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::address;
use crate::rulebook::{Level, Rule};
use crate::state::{Context, Exchange, Field, Head, Id, Locate, cors};
use crate::syntax::challenge::{Challenge, Challenges};
use crate::syntax::text::quote;

const INSUFFICIENT_SCOPE: &str = "insufficient_scope";
/// Refusals in a row that a client may need before it can tell that trying again is useless.
const FAIR_TRIES: u32 = 3;

pub fn response(scene: &Scene, verdicts: &mut Verdicts) {
    let (Some(head), Some(status)) = (scene.exchange.response_head(), scene.exchange.status()) else { return };
    let (field, place) = (head.field(WWW_AUTHENTICATE), head.at(WWW_AUTHENTICATE));
    if status == 401 && field != Field::Unknown {
        let is_missing = !matches!(&field, Field::Present(header) if !header.is_empty());
        verdicts.fail_if(is_missing, Rule::ChallengeMissing, place, || "the 401 has no WWW-Authenticate header");
    }
    let header = match field {
        Field::Present(header) if status >= 300 && !header.is_empty() => header,
        Field::Absent if status >= 300 => return unchallenged(head, status, scene, verdicts),
        _ => return,
    };
    let challenges = Challenges::parse(&header);
    let found = of_oauth(&challenges, scene.exchange);
    verdicts.fail_if(status == 401 && found.is_none(), Rule::OauthNotOffered, place, || {
        format!("the 401 offers {} and no Bearer challenge", quote(&header))
    });
    let Some(challenge) = found else { return };
    syntax(&header, challenges.fault, challenge, place, verdicts);
    status_code(challenge, status, head, scene, verdicts);
    if matches!(status, 401 | 403) {
        error_code(challenge, place, scene, verdicts);
        contents(challenge, status, place, scene, verdicts);
    }
}

/// The challenge for the scheme that the client used, or else for either.
fn of_oauth<'a, 'h>(challenges: &'a Challenges<'h>, exchange: &Exchange) -> Option<&'a Challenge<'h>> {
    let uses_proof = token(exchange).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("DPoP"));
    let (bearer, proof) = (challenges.of_scheme("Bearer"), challenges.of_scheme("DPoP"));
    if uses_proof { proof.or(bearer) } else { bearer.or(proof) }
}

fn syntax(header: &str, fault: Option<usize>, challenge: &Challenge, place: Head, verdicts: &mut Verdicts) {
    let named = |name: &str| challenge.parameters.iter().filter(|one| one.name.eq_ignore_ascii_case(name)).count();
    let repeated =
        ["realm", "scope", "error", "error_description", "error_uri"].into_iter().find(|name| named(name) > 1);
    let is_barred = |c: char| !(' '..='~').contains(&c) || c == '"' || c == '\\';
    let unsafe_value = ["scope", "error", "error_description"]
        .into_iter()
        .find(|name| challenge.get(name).is_some_and(|v| v.contains(is_barred)));
    let problem = fault
        .map(|at| format!("the challenge cannot be parsed from {} on", quote(&header[at..])))
        .or(repeated.map(|name| format!("the challenge has `{name}` more than once")))
        .or(unsafe_value
            .map(|name| format!("`{name}` holds a quote, a backslash or a character that is not printable ASCII")));
    let is_bare = problem.is_none() && challenge.parameters.is_empty();
    let problem = problem.or(is_bare.then(|| "the challenge has no parameter".into()));
    verdicts.judge(Rule::ChallengeMalformed, place, problem).doubtful_unless(!is_bare);
}

fn status_code(challenge: &Challenge, status: u16, head: Head, scene: &Scene, verdicts: &mut Verdicts) {
    let is_anonymous = scene.exchange.request_head().lacks(AUTHORIZATION);
    let (cause, allowed): (_, &[u16]) = match challenge.get("error") {
        Some("invalid_request") => ("a malformed request", &[400, 401]),
        Some("invalid_token") => ("an invalid token", &[401]),
        Some("invalid_dpop_proof") => ("an invalid DPoP proof", &[401]),
        Some(INSUFFICIENT_SCOPE) if !is_anonymous && token(scene.exchange).is_some() => ("too little scope", &[403]),
        _ if is_anonymous => ("a missing token", &[401]),
        _ => return,
    };
    // Some servers put the challenge on every response, whatever it refuses.
    let is_certain = challenge.get("error").is_some() || status == 403 && scene.exchange.request_head().lacks("Origin");
    if is_certain || status == 401 {
        verdicts.fail_if(!allowed.contains(&status), Rule::RefusalStatusWrong, head, || {
            format!("the server answered {cause} with status {status} instead of {}", allowed[0])
        });
    }
}

fn unchallenged(head: Head, status: u16, scene: &Scene, verdicts: &mut Verdicts) {
    let body = document(scene.exchange);
    let target = head.get("Location").and_then(|target| target.parse::<url::Url>().ok());
    let is_login = target.is_some_and(|target| {
        target.query_pairs().any(|(name, _)| name == "response_type")
            || scene.memory.issuers.iter().any(|(_, issuer)| {
                issuer.endpoint("authorization_endpoint").is_some_and(|own| address(&own) == address(&target))
            })
    });
    let (problem, level) = match body.as_ref().and_then(|body| body.get("error")) {
        _ if is_login => ("the server redirected to a login page instead of answering 401".into(), Level::Must),
        Some("invalid_token") if status != 401 => {
            (format!("the server answered an invalid token with status {status} instead of 401"), Level::Must)
        }
        Some(INSUFFICIENT_SCOPE) if status == 403 => {
            let problem = Some("the 403 names insufficient_scope in its body but has no challenge");
            verdicts.judge(Rule::ChallengeMissing, head, problem).at_most(Level::Should).only_in(SINCE_NOVEMBER_2025);
            return;
        }
        _ => return,
    };
    verdicts.judge(Rule::RefusalStatusWrong, head, Some::<String>(problem)).at_most(level);
}

fn error_code(challenge: &Challenge, place: Head, scene: &Scene, verdicts: &mut Verdicts) {
    let problem = match challenge.get("error") {
        None if token(scene.exchange).is_some() => Some("a token was refused, but the challenge has no `error`".into()),
        // `invalid_token` is not due either, but most SDKs send it and no client minds.
        Some(error) if error != "invalid_token" && scene.exchange.request_head().lacks(AUTHORIZATION) => {
            Some(format!("the request had no credentials, but the challenge has the error {}", quote(error)))
        }
        _ => None::<String>,
    };
    verdicts.judge(Rule::ChallengeErrorWrong, place, problem);
}

fn contents(challenge: &Challenge, status: u16, place: Head, scene: &Scene, verdicts: &mut Verdicts) {
    let named = scopes(challenge.get("scope"));
    let lacks_metadata = challenge.get("resource_metadata").is_none();
    if !named.is_empty() {
        verdicts.fail_if(
            named.contains("offline_access"),
            Rule::OfflineAccessDemanded,
            place,
            || "the challenge asks for offline_access",
        );
    }
    if status == 401 {
        let message = || "the 401 does not name the resource metadata";
        verdicts.fail_if(lacks_metadata, Rule::ChallengeMetadataMissing, place, message).only_in(JUNE_2025);
    }
    if status != 403 || challenge.get("error") != Some(INSUFFICIENT_SCOPE) {
        return;
    }
    let message = || "the insufficient_scope challenge does not name the resource metadata";
    verdicts.fail_if(lacks_metadata, Rule::ChallengeMetadataMissing, place, message).only_in(SINCE_NOVEMBER_2025);
    verdicts.fail_if(
        named.is_empty(),
        Rule::ChallengeScopeMissing,
        place,
        || "the insufficient_scope challenge does not say which scopes are needed",
    );
    let earlier = scene.resource.refusals.get(&call(scene.exchange, scene.cx)).filter(|streak| streak.is_step_up);
    let grant = token(scene.exchange).and_then(|(_, token)| scene.memory.access_tokens.get(token));
    if let Some((earlier, grant)) = earlier.zip(grant) {
        let (first, granted) = (scopes(earlier.scope.as_deref()), scopes(grant.scope.as_deref()));
        let is_piecemeal = !first.is_empty() && first.is_subset(&granted) && !named.is_subset(&granted);
        verdicts
            .fail_if(
                is_piecemeal,
                Rule::ScopesChallengedPiecemeal,
                place,
                || "the client obtained the challenged scopes, and the same call is now refused for others",
            )
            .related(&earlier.place, "the first challenge");
    }
}

pub fn retry(scene: &Scene, verdicts: &mut Verdicts) {
    let (exchange, head) = (scene.exchange, scene.exchange.request_head());
    if scene.resource.refusals.is_empty() || head.field(AUTHORIZATION) == Field::Unknown {
        return;
    }
    let streak = scene.resource.refusals.get(&call(exchange, scene.cx));
    let Some(streak) = streak.filter(|streak| streak.place.location.precedes(&exchange.request.0)) else { return };
    let is_same = streak.credential == credential(exchange);
    if !streak.is_step_up {
        verdicts
            .fail_if(is_same && streak.repeats > FAIR_TRIES, Rule::UnauthorizedRetriedBlindly, head, || {
                format!("the client sent the request again unchanged after {} answers of 401", streak.repeats)
            })
            .doubtful_unless(exchange.credential().is_some())
            .related(&streak.place, "the latest of them");
        return;
    }
    let grant = token(exchange).and_then(|(_, token)| scene.memory.access_tokens.get(token));
    let has_user = grant
        .is_none_or(|grant| matches!(grant.request.get("grant_type"), Some("authorization_code" | "refresh_token")));
    let has_tried = scene.resource.challenge.as_ref().is_some_and(|demand| !demand.is_open);
    verdicts
        .fail_if(
            is_same && has_user && !has_tried,
            Rule::StepUpSkipped,
            head,
            || "the client repeated the request with the token that was refused for too little scope",
        )
        .related(&streak.place, "the refusal");
    verdicts.fail_if(!is_same && streak.credentials >= FAIR_TRIES, Rule::StepUpUnbounded, head, || {
        format!("the client tried yet another token after {} were refused for the same scope", streak.credentials)
    });
}

/// The client has begun another authorization.
pub fn reauthorization(scene: &Scene, verdicts: &mut Verdicts) {
    let is_step_up = scene.resource.challenge.as_ref().is_some_and(|demand| demand.is_step_up && demand.is_open);
    let Some((_, streak)) = scene.resource.refusals.iter().next_back().filter(|_| is_step_up) else { return };
    verdicts.fail_if(streak.credentials >= FAIR_TRIES, Rule::StepUpUnbounded, scene.exchange.request_head(), || {
        format!("the client authorized yet again after {} tokens were refused for the same scope", streak.credentials)
    });
}

pub fn note(resource: &mut Resource, exchange: &Exchange, cx: &Context) {
    let Some(head) = exchange.response_head() else { return };
    let header = head.get(WWW_AUTHENTICATE).unwrap_or_default();
    let challenges = Challenges::parse(&header);
    let get = |name| of_oauth(&challenges, exchange)?.get(name);
    let is_step_up = get("error") == Some(INSUFFICIENT_SCOPE);
    if exchange.status() != Some(401) && !is_step_up {
        return;
    }
    exchange.login_step.set(Some(if is_step_up { "scope challenge" } else { "challenge" }));
    // A web page that cannot read the challenge is not bound by what it says.
    let is_hidden = cors::hides(exchange, WWW_AUTHENTICATE);
    let get = |name| get(name).filter(|_| !is_hidden);
    let (place, scope) = (head.at(WWW_AUTHENTICATE).evidence(), get("scope").map(str::to_owned));
    if exchange.request_head().lacks(AUTHORIZATION) {
        resource.protected.insert(operation(exchange), ());
    }
    if !is_step_up {
        resource.working.remove(&caller(exchange, cx));
    }
    for name in scopes(scope.as_deref()) {
        resource.challenged_scopes.insert(Id::from(name), ());
    }
    let metadata_url = get("resource_metadata").and_then(|url| url.parse().ok());
    if metadata_url.is_some() {
        resource.era.has_metadata = Some(true);
    }
    resource.challenge =
        Some(Demand { place: place.clone(), is_step_up, scope: scope.clone(), metadata_url, is_open: true });
    if get("error") == Some("use_dpop_nonce") {
        return;
    }

    let (call, credential) = (call(exchange, cx), credential(exchange));
    let earlier =
        resource.refusals.get(&call).filter(|streak| streak.is_step_up == is_step_up && streak.scope == scope);
    let (repeats, credentials) = match earlier {
        Some(streak) if streak.credential != credential => (1, streak.credentials.saturating_add(1)),
        Some(streak) if streak.place.location.precedes(&exchange.request.0) => {
            (streak.repeats.saturating_add(1), streak.credentials)
        }
        Some(streak) => (streak.repeats, streak.credentials),
        None => (1, 1),
    };
    resource.refusals.insert(call, Streak { place, is_step_up, scope, credential, repeats, credentials });
}

/// Equal when one caller asks for the same thing with the same arguments.
pub fn call(exchange: &Exchange, cx: &Context) -> u64 {
    let arguments = exchange.posted.first().and_then(|message| message.param("arguments"));
    operation(exchange)
        ^ caller(exchange, cx).rotate_left(7)
        ^ Id::digest(arguments.map_or("", |value| value.raw())).rotate_left(13)
}

fn credential(exchange: &Exchange) -> u64 {
    Id::digest(exchange.credential().unwrap_or_default())
}
