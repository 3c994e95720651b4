//! How an MCP server refuses a caller, and what the client does next.

use std::collections::BTreeSet;

use super::context::Login;
use super::enforcement::{Reply, is_login_redirect, refusal_status_wrong};
use super::revisions::{JUNE_2025, SINCE_NOVEMBER_2025};
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::credentials::{Fields, INSUFFICIENT_SCOPE, RefusalStreak, scopes};
use crate::state::{Field, Head, timing};
use crate::syntax::challenge::{Challenge, Challenges};
use crate::syntax::text::quote;

/// Refusals in a row that a client may need before it can tell that trying again is useless.
const FAIR_TRIES: u32 = 3;

/// Where a server names its scopes.
#[derive(Clone, Copy)]
pub enum ScopeSource<'a> {
    Challenge(&'a Challenge<'a>, Head<'a>),
    Metadata(&'a Fields),
}

pub fn check_refusal(login: &Login, out: &mut Findings) {
    let (Some(head), Some(status @ 300..)) = (login.exchange.response_head(), login.exchange.status()) else { return };
    challenge_missing(head, status, login, out);
    let header = match head.field(WWW_AUTHENTICATE) {
        Field::Present(header) if !header.is_empty() => header,
        Field::Absent => return refusal_status_wrong(Reply::NoChallenge, head, login, out),
        _ => return,
    };
    let (challenges, place) = (Challenges::parse(&header), head.at(WWW_AUTHENTICATE));
    let found = login.exchange.own_challenge(&challenges);
    oauth_not_offered(&header, found, status, place, out);
    let Some(challenge) = found else { return };
    challenge_malformed(&header, challenges.fault, challenge, place, out);
    refusal_status_wrong(Reply::Challenge(challenge), head, login, out);
    if !matches!(status, 401 | 403) {
        return;
    }
    challenge_error_wrong(challenge, place, login, out);
    offline_access_demanded(ScopeSource::Challenge(challenge, place), out);
    challenge_metadata_missing(challenge, status, place, out);
    if status == 403 && challenge.get("error") == Some(INSUFFICIENT_SCOPE) {
        challenge_scope_missing(ScopeSource::Challenge(challenge, place), login, out);
        scopes_challenged_piecemeal(challenge, place, login, out);
    }
}

fn challenge_missing(head: Head, status: u16, login: &Login, out: &mut Findings) {
    let (rule, field) = (Rule::ChallengeMissing, head.field(WWW_AUTHENTICATE));
    let blames_scope = || login.exchange.document().is_some_and(|body| body.get("error") == Some(INSUFFICIENT_SCOPE));
    if status == 401 && field != Field::Unknown {
        let is_missing = !matches!(&field, Field::Present(header) if !header.is_empty());
        out.report_if(is_missing, rule, head.at(WWW_AUTHENTICATE), || "the 401 has no WWW-Authenticate header");
    } else if status == 403 && field == Field::Absent && blames_scope() && !is_login_redirect(head, login) {
        let message = "the 403 names insufficient_scope in its body but has no challenge";
        out.report(rule, head, message)
            .at_most(Level::Should)
            .only_in(SINCE_NOVEMBER_2025)
            .clause("authorization.insufficient-scope-challenge");
    }
}

fn oauth_not_offered(header: &str, found: Option<&Challenge>, status: u16, place: Head, out: &mut Findings) {
    let message = || format!("the 401 offers {} and no Bearer challenge", quote(header));
    out.report_if(status == 401 && found.is_none(), Rule::OauthNotOffered, place, message);
}

fn challenge_malformed(header: &str, fault: Option<usize>, challenge: &Challenge, place: Head, out: &mut Findings) {
    let mut seen = BTreeSet::new();
    let repeated = challenge.parameters.iter().find(|one| !seen.insert(one.name.to_ascii_lowercase()));
    let is_barred = |c: char| !(' '..='~').contains(&c) || c == '"' || c == '\\';
    let is_unsafe = |name: &&str| challenge.get(name).is_some_and(|value| value.contains(is_barred));
    let barred = ["scope", "error", "error_description", "error_uri"].into_iter().find(is_unsafe);
    let problem = fault
        .map(|at| format!("the challenge cannot be parsed from {} on", quote(&header[at..])))
        .or(repeated.map(|one| format!("the challenge has {} more than once", quote(one.name))))
        .or(barred
            .map(|name| format!("`{name}` holds a quote, a backslash or a character that is not printable ASCII")));
    let is_bare = problem.is_none() && challenge.parameters.is_empty();
    let problem = problem.or(is_bare.then(|| "the challenge has no parameter".into()));
    out.report_some(problem, Rule::ChallengeMalformed, place).should_unless(!is_bare);
}

fn challenge_error_wrong(challenge: &Challenge, place: Head, login: &Login, out: &mut Findings) {
    let problem = match challenge.get("error") {
        None => login.exchange.token().map(|_| "a token was refused, but the challenge has no `error`".to_owned()),
        // `invalid_token` is not due either, but most SDKs send it and no client minds.
        Some(error) => (error != "invalid_token" && login.request().lacks(AUTHORIZATION))
            .then(|| format!("the request had no credentials, but the challenge has the error {}", quote(error))),
    };
    out.report_some(problem, Rule::ChallengeErrorWrong, place);
}

pub fn offline_access_demanded(source: ScopeSource, out: &mut Findings) {
    let rule = Rule::OfflineAccessDemanded;
    match source {
        ScopeSource::Challenge(challenge, place) if !scopes(challenge.get("scope")).is_empty() => {
            let is_named = scopes(challenge.get("scope")).contains("offline_access");
            out.report_if(is_named, rule, place, || "the challenge asks for offline_access");
        }
        ScopeSource::Metadata(metadata) if !metadata.list("scopes_supported").is_empty() => {
            let (is_listed, place) =
                (metadata.lists("scopes_supported", "offline_access"), metadata.at("scopes_supported"));
            out.report_if(is_listed, rule, place, || "the resource lists offline_access among its scopes");
        }
        _ => {}
    }
}

fn challenge_metadata_missing(challenge: &Challenge, status: u16, place: Head, out: &mut Findings) {
    let (subject, revisions) = match (status, challenge.get("error")) {
        (401, _) => ("401", JUNE_2025),
        (_, Some(INSUFFICIENT_SCOPE)) => ("insufficient_scope challenge", SINCE_NOVEMBER_2025),
        _ => return,
    };
    let message = || format!("the {subject} does not name the resource metadata");
    let is_missing = challenge.get("resource_metadata").is_none();
    out.report_if(is_missing, Rule::ChallengeMetadataMissing, place, message).only_in(revisions);
}

/// A 401 is judged once the metadata shows that the server uses scopes.
pub fn challenge_scope_missing(source: ScopeSource, login: &Login, out: &mut Findings) {
    let rule = Rule::ChallengeScopeMissing;
    match source {
        ScopeSource::Challenge(challenge, place) => {
            let message = || "the insufficient_scope challenge does not say which scopes are needed";
            out.report_if(scopes(challenge.get("scope")).is_empty(), rule, place, message)
                .clause("authorization.insufficient-scope-names-scopes");
        }
        ScopeSource::Metadata(metadata) if metadata.list("scopes_supported").is_empty() => out.abstained(rule),
        ScopeSource::Metadata(metadata) => {
            let first = login.resource.challenge.as_ref().filter(|_| login.resource.metadata.is_none());
            let Some(first) = first.filter(|first| !first.is_step_up && first.metadata_url.is_some()) else { return };
            out.report_if(
                first.scope.is_none(),
                rule,
                &first.place,
                || "the server uses scopes, but its 401 names none",
            )
            .related(metadata.at("scopes_supported"), "its scopes");
        }
    }
}

fn scopes_challenged_piecemeal(challenge: &Challenge, place: Head, login: &Login, out: &mut Findings) {
    let earlier = login.resource.refusals.get(&login.exchange.call_key(login.cx)).filter(|streak| streak.is_step_up);
    let Some((earlier, grant)) = earlier.zip(login.grant()) else { return };
    let (first, granted) = (scopes(earlier.scope.as_deref()), scopes(grant.scope.as_deref()));
    let is_piecemeal =
        !first.is_empty() && first.is_subset(&granted) && !scopes(challenge.get("scope")).is_subset(&granted);
    let message = || "the client obtained the challenged scopes, and the same call is now refused for others";
    out.report_if(is_piecemeal, Rule::ScopesChallengedPiecemeal, place, message)
        .related(&earlier.place, "the first challenge");
}

pub fn check_retry(login: &Login, out: &mut Findings) {
    if login.resource.refusals.is_empty() || login.request().field(AUTHORIZATION) == Field::Unknown {
        return;
    }
    let streak = login.resource.refusals.get(&login.exchange.call_key(login.cx));
    let Some(streak) = streak.filter(|streak| streak.place.location.precedes(&login.exchange.request.0)) else {
        return;
    };
    let has_same_token = streak.credential == login.exchange.credential_digest();
    if streak.is_step_up {
        step_up_skipped(streak, has_same_token, login, out);
        step_up_unbounded(Retry::Request { streak, has_same_token }, login, out);
    } else {
        unauthorized_retried_blindly(streak, has_same_token, login, out);
    }
}

fn unauthorized_retried_blindly(streak: &RefusalStreak, has_same_token: bool, login: &Login, out: &mut Findings) {
    let pause = login.exchange.request.0.at.saturating_sub(streak.place.location.at);
    let is_blind = has_same_token && streak.repeats > FAIR_TRIES && pause <= timing::RETRY_LOOP;
    let message = || format!("the client sent the request again unchanged after {} answers of 401", streak.repeats);
    out.report_if(is_blind, Rule::UnauthorizedRetriedBlindly, login.request(), message)
        .should_unless(login.exchange.credential().is_some())
        .related(&streak.place, "the latest of them");
}

fn step_up_skipped(streak: &RefusalStreak, has_same_token: bool, login: &Login, out: &mut Findings) {
    let grant_type = login.grant().map(|grant| grant.request.get("grant_type"));
    let has_user = matches!(grant_type, None | Some(Some("authorization_code" | "refresh_token")));
    let has_tried = login.resource.challenge.as_ref().is_some_and(|challenge| !challenge.is_open);
    let message = || "the client repeated the request with the token that was refused for too little scope";
    out.report_if(has_same_token && has_user && !has_tried, Rule::StepUpSkipped, login.request(), message)
        .related(&streak.place, "the refusal");
}

/// How a client tries again after it was refused for too little scope.
pub enum Retry<'a> {
    Request { streak: &'a RefusalStreak, has_same_token: bool },
    Authorization,
}

pub fn step_up_unbounded(retry: Retry, login: &Login, out: &mut Findings) {
    let is_step_up = login.resource.challenge.as_ref().is_some_and(|latest| latest.is_step_up && latest.is_open);
    let (refused, is_new, did, noun) = match (retry, login.resource.refusals.iter().next_back()) {
        (Retry::Request { streak, has_same_token }, _) => {
            (streak.credentials, !has_same_token, "tried yet another token", "")
        }
        (Retry::Authorization, Some((_, streak))) if is_step_up => {
            (streak.credentials, true, "authorized yet again", " tokens")
        }
        (Retry::Authorization, _) => return,
    };
    let message = || format!("the client {did} after {refused}{noun} were refused for the same scope");
    out.report_if(is_new && refused >= FAIR_TRIES, Rule::StepUpUnbounded, login.request(), message);
}
