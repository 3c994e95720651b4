//! Which tokens an MCP server honours, and with which status it refuses the others.

use url::Url;

use super::context::Login;
use super::dpop::{Honoured, dpop_not_enforced};
use super::tokens::{is_other_server, token_parameter};
use crate::protocol::markers::subject;
use crate::protocol::names::header::AUTHORIZATION;
use crate::protocol::oauth::address;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::tools::is_error;
use crate::state::credentials::{INSUFFICIENT_SCOPE, OPENING};
use crate::state::{ErrorCause, Head, Message, timing};
use crate::syntax::challenge::Challenge;
use crate::syntax::text::quote;

/// The part of a server's reply that is judged.
#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Challenge(&'a Challenge<'a>),
    NoChallenge,
    /// Any reply to a credential of this kind, which the prober knows to be worthless.
    ToBadToken(&'a str),
    /// A JSON-RPC response with a success status.
    Answer(&'a Message),
}

pub fn check_answer(response: &Message, login: &Login, out: &mut Findings) {
    let Some(head) = login.exchange.response_head().filter(|_| login.exchange.succeeded()) else { return };
    if response.error().is_some() {
        return refusal_status_wrong(Reply::Answer(response), head, login, out);
    }
    if (login.resource.protected.contains(&OPENING) || is_guarded(login)) && !response.result().is_some_and(is_error) {
        token_not_validated(Reply::Answer(response), head, login, out);
        token_audience_not_validated(head, login, out);
        dpop_not_enforced(Honoured::McpRequest(head), login, out);
    }
}

pub fn check_bad_token(login: &Login, out: &mut Findings) {
    if let Some(kind) = login.exchange.provoked(subject::BAD_TOKEN).filter(|_| is_guarded(login))
        && let Some(head) = login.exchange.response_head()
    {
        token_not_validated(Reply::ToBadToken(kind), head, login, out);
        refusal_status_wrong(Reply::ToBadToken(kind), head, login, out);
    }
}

fn token_not_validated(reply: Reply, head: Head, login: &Login, out: &mut Findings) {
    let (rule, exchange, request) = (Rule::TokenNotValidated, login.exchange, login.request());
    if let Reply::ToBadToken(kind) = reply {
        let result = exchange.answer.as_ref().filter(|_| exchange.succeeded()).and_then(|answer| answer.result());
        // On HTTP+SSE the answer comes by another way, and taking the message is all that the POST can do.
        let is_served = exchange.status() == Some(202) || result.is_some_and(|result| !is_error(result));
        out.report_if(is_served, rule, head, || format!("the server served a request with {}", bad_token(kind)));
    } else if let Reply::Answer(response) = reply {
        let is_expired = is_expired(login);
        let is_in_url = exchange.url.as_ref().is_some_and(|url| token_parameter(url, login).is_some());
        let problem = match () {
            _ if is_expired => Some("the server served a request whose token had expired"),
            _ if !request.lacks(AUTHORIZATION) || !request.lacks("Cookie") || exchange.has_key(login.cx) => None,
            _ if is_in_url => Some("the server honoured a token in the URL"),
            _ => (exchange.session_id().is_some() && response.method() != "ping" && !may_need_no_token(login))
                .then_some("the server served a request that had a session id and no token"),
        };
        // A server that guards its opening need not guard everything.
        out.report_some(problem, rule, head)
            .should_unless(problem.is_some() && (is_expired || is_guarded(login)))
            .clause_if(!is_expired && is_in_url, "oauth.query-token-ignored")
            .clause_if(!is_expired, "security-guide.session-is-not-authentication");
    }
}

/// Returns true if the request differs from the refused one by a key in its URL, or by asking for something public.
fn may_need_no_token(Login { exchange, resource, store, .. }: &Login) -> bool {
    let (input, opening) = (exchange.input(), resource.protected.get(&OPENING));
    let Some(refused) = resource.protected.get(&exchange.operation()).or(opening) else { return true };
    let has_query = exchange.url.as_ref().is_some_and(|url| url.query().is_some());
    let is_anonymous = opening.is_none() && store.access_tokens.is_empty() && store.stored_tokens.is_empty();
    has_query && input.query != refused.query || is_anonymous && input.arguments != refused.arguments
}

fn token_audience_not_validated(head: Head, login: &Login, out: &mut Findings) {
    let (rule, Some((_, token))) = (Rule::TokenAudienceNotValidated, login.exchange.token()) else { return };
    let (grant, stated) = (login.grant(), login.audience(token));
    let asked = grant.map(|grant| grant.request.list("resource")).unwrap_or_default();
    // An authorization server may ignore `resource`, or map it to a name of its own.
    let first = match asked.first() {
        Some(first) => first.parse::<Url>().is_ok().then_some(first),
        None => stated.iter().find(|name| login.store.server_named(name).is_some()),
    };
    let Some(first) = first else { return out.abstained(rule) };
    let is_foreign = !asked.iter().chain(&stated).any(|name| login.resource.is_named(name))
        && (stated.is_empty() || stated.contains(first));
    // Without its metadata, a server's other names are unknown.
    let is_certain =
        is_foreign && !stated.is_empty() && (login.resource.metadata.is_some() || is_other_server(first, login));
    let message = || format!("the server accepted a token that was issued for {}", quote(first));
    let draft = out
        .report_if(is_foreign, rule, head, message)
        .should_unless(is_certain)
        .clause_if(login.exchange.uses_dpop(), "dpop.audience-still-checked");
    if let Some(grant) = grant {
        draft.related(grant.request.at("resource"), "the token was requested here");
    }
}

pub fn refusal_status_wrong(reply: Reply, head: Head, login: &Login, out: &mut Findings) {
    let (rule, exchange, status) =
        (Rule::RefusalStatusWrong, login.exchange, login.exchange.status().unwrap_or_default());
    let instead = |what: &str, due: u16| format!("the server answered {what} with status {status} instead of {due}");
    match reply {
        Reply::Challenge(challenge) => {
            let (error, is_anonymous) = (challenge.get("error"), login.request().lacks(AUTHORIZATION));
            let (cause, allowed): (_, &[u16]) = match error {
                Some("invalid_request") => ("a malformed request", &[400, 401]),
                Some("invalid_token") => ("an invalid token", &[401]),
                Some("invalid_dpop_proof") => ("an invalid DPoP proof", &[401]),
                Some(INSUFFICIENT_SCOPE) if !is_anonymous && exchange.token().is_some() => ("too little scope", &[403]),
                Some(INSUFFICIENT_SCOPE) if exchange.has_key(login.cx) => return,
                None if is_expired(login) => ("an expired token", &[401]),
                _ if is_anonymous => ("a missing token", &[401]),
                _ => return,
            };
            // Some servers put the challenge on every response, whatever it refuses.
            if error.is_some() || status == 401 || status == 403 && login.request().lacks("Origin") {
                out.report_if(!allowed.contains(&status), rule, head, || instead(cause, allowed[0]))
                    .clause_if(error == Some("invalid_dpop_proof"), "dpop.failure-401")
                    .clause_if(allowed == [401] && !is_anonymous, "authorization.bad-token-401");
            }
        }
        Reply::NoChallenge => {
            if is_login_redirect(head, login) {
                out.report(rule, head, "the server redirected to a login page instead of answering 401");
            } else if status != 401
                && exchange.document().is_some_and(|body| body.get("error") == Some("invalid_token"))
            {
                out.report(rule, head, instead("an invalid token", 401)).clause("authorization.bad-token-401");
            } else if status == 403 && login.request().lacks("Origin") && is_expired(login) {
                out.report(rule, head, instead("an expired token", 401)).clause("authorization.bad-token-401");
            }
        }
        Reply::ToBadToken(kind) => {
            let has_error =
                exchange.succeeded() && exchange.answer.as_ref().is_some_and(|answer| answer.error().is_some());
            let is_wrong = matches!(status, 402 | 403 | 407 | 418..=420 | 422 | 440..=501) || has_error;
            // A fixed key in `Authorization` is a scheme of the server's own.
            let level = if login.resource.has_metadata == Some(true) { Level::Must } else { Level::Advice };
            if kind != "key" && (is_wrong || matches!(status, 400 | 401)) {
                out.report_if(is_wrong, rule, head, || instead(bad_token(kind), 401))
                    .at_most(level)
                    .clause("authorization.bad-token-401");
            }
        }
        Reply::Answer(error) if is_expired(login) => {
            let message = || "the server answered an expired token with a JSON-RPC error instead of status 401";
            out.report_if_likely(ErrorCause::of(error).is(ErrorCause::Token), rule, head, message)
                .clause("authorization.bad-token-401");
        }
        Reply::Answer(_) => {}
    }
}

pub fn is_login_redirect(head: Head, login: &Login) -> bool {
    let resolve = |target: &str| Url::options().base_url(login.exchange.url.as_ref()).parse(target).ok();
    let Some(target) = head.get("Location").and_then(|target| resolve(&target)) else { return false };
    let mut pages = login.store.issuers.iter().filter_map(|(_, issuer)| issuer.endpoint("authorization_endpoint"));
    target.query_pairs().any(|(name, _)| name == "response_type")
        || pages.any(|page| address(&page) == address(&target))
}

/// Returns true if the server has refused this operation to a caller without credentials.
fn is_guarded(login: &Login) -> bool {
    !login.resource.protected.is_empty() && login.resource.protected.contains(&login.exchange.operation())
}

/// A token that the prober made up is judged as such, whatever it says of itself.
fn is_expired(login: &Login) -> bool {
    let Some((_, token)) = login.exchange.token() else { return false };
    match login.jwt(Some(token)).and_then(|jwt| jwt.age("exp", login)) {
        Some(age) => age > timing::CLOCK_SKEW.as_secs_f64() && login.exchange.provoked(subject::BAD_TOKEN).is_none(),
        None => login.grant().is_some_and(|grant| grant.expired_before(&login.exchange.request.0, timing::CLOCK_SKEW)),
    }
}

fn bad_token(kind: &str) -> &'static str {
    match kind {
        "unsigned" => "a JWT without a signature",
        "malformed" => "a malformed Authorization header",
        "key" => "a made-up key",
        "given" => "the token of --bad-token",
        _ => "a made-up token",
    }
}
