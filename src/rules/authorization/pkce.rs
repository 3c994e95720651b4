//! PKCE: the proof that whoever redeems a code also asked for it.

use super::context::Login;
use super::metadata::CHALLENGE_METHODS;
use crate::capture::record::Alphabet;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{EndpointCall, Fields, Step, is_missing_value};
use crate::syntax::text::quote;

const CHALLENGE: &str = "code_challenge";
const METHOD: &str = "code_challenge_method";
const VERIFIER: &str = "code_verifier";

pub fn pkce_support_not_checked(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    // A token request stands in for an authorization request that the capture lacks.
    let is_unseen =
        login.attempt(call).is_none() && login.resource.asked.is_none() && login.resource.challenge.is_some();
    if matches!(step, Step::Token(_)) && !(call.redeems_code() && is_unseen) {
        return out.abstained(Rule::PkceSupportNotChecked);
    }
    let Some(metadata) = &call.issuer.metadata else { return };
    let message = || format!("the client went on although the metadata has no `{CHALLENGE_METHODS}`");
    out.report_if(metadata.list(CHALLENGE_METHODS).is_empty(), Rule::PkceSupportNotChecked, login.request(), message)
        .related(metadata.at(CHALLENGE_METHODS), "the metadata");
}

pub fn pkce_missing(step: &Step, call: &EndpointCall, out: &mut Findings) {
    let (request, method) = (&call.request, call.request.get(METHOD).unwrap_or("plain"));
    let (name, problem) = match step {
        Step::Token(_) if has(request, VERIFIER) => (VERIFIER, None),
        Step::Token(_) => (VERIFIER, Some("the token request has no `code_verifier`".into())),
        _ if !has(request, CHALLENGE) => (METHOD, Some("the authorization request has no `code_challenge`".into())),
        _ => {
            (METHOD, (method != "S256").then(|| format!("the challenge method is {} instead of `S256`", quote(method))))
        }
    };
    out.report_some(problem, Rule::PkceMissing, request.at(name));
}

pub fn pkce_verifier_invalid(step: &Step, call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, request, secrets) = (Rule::PkceVerifierInvalid, &call.request, login.cx.secrets);
    if let Step::Authorization(_) = step {
        let Some(challenge) = request.get(CHALLENGE).filter(|challenge| secrets.contains(*challenge)) else { return };
        // A reload repeats the whole request, so only a code that was spent ends a challenge's life.
        let spent = login.store.codes.iter().filter_map(|(_, code)| code.redeemed.as_ref().and(code.attempt.as_ref()));
        let mut others = spent.map(|attempt| &attempt.request).filter(|other| other.values != request.values);
        if let Some(earlier) = others.find(|other| other.get(CHALLENGE) == Some(challenge)) {
            out.report(rule, request.at(CHALLENGE), "the client used the verifier of an earlier login again")
                .related(earlier.at(CHALLENGE), "the earlier login");
        }
    } else if let Some(verifier) = request.get(VERIFIER).and_then(|verifier| secrets.get(verifier)) {
        let problem = match verifier.length {
            43..=128 if verifier.alphabet > Alphabet::Unreserved => {
                Some("the verifier has characters other than letters, digits and `-._~`".into())
            }
            43..=128 => (is_verifier_wrong(call, login) == Some(true))
                .then(|| "the verifier does not match the challenge that was sent for this code".into()),
            length => Some(format!("the verifier has {length} characters instead of 43 to 128")),
        };
        // Where the browser's request is in the capture, a reuse was reported there.
        let mut spent = login.store.codes.iter().filter_map(|(_, code)| Some(&code.redeemed.as_ref()?.request));
        let is_reused = login.attempt(call).is_none()
            && spent
                .any(|other| other.get(VERIFIER) == request.get(VERIFIER) && other.get("code") != request.get("code"));
        let reuse = is_reused.then(|| "the client used the verifier of an earlier login again".into());
        out.report_some(problem.or(reuse), rule, request.at(VERIFIER));
    }
}

pub fn pkce_not_enforced(step: &Step, login: &Login, out: &mut Findings) {
    let rule = Rule::PkceNotEnforced;
    match step {
        Step::Callback(attempt, response) if response.has("code") => {
            let (request, offered) = (&attempt.request, attempt.issuer.list(CHALLENGE_METHODS));
            let is_public = login.registration(attempt).is_some_and(|client| {
                !client.has("client_secret") && client.get("token_endpoint_auth_method") == Some("none")
            });
            let method = request.get(METHOD).unwrap_or("plain");
            let problem = match request.has(CHALLENGE) {
                false => is_public.then(|| "a public client was given a code without a challenge".into()),
                true => (!offered.is_empty() && !offered.contains(&method))
                    .then(|| format!("the server accepted the method {}, which it does not list", quote(method))),
            };
            out.report_some(problem, rule, response.at("code")).related(request.at(CHALLENGE), "the request");
        }
        Step::Token(call) if let Some(response) = call.issued() => {
            let has_challenge = login.attempt(call).map(|attempt| attempt.request.has(CHALLENGE));
            let is_public = call.is_anonymous(login.exchange) && !call.may_have_certificate();
            let problem = match (has_challenge, has(&call.request, VERIFIER), is_verifier_wrong(call, login)) {
                (Some(true), false, _) | (_, _, Some(true)) => Some("without the verifier that matches the challenge"),
                (Some(false), true, _) => Some("for a verifier, although the code had no challenge"),
                (_, false, _) if is_public => Some("for a request with neither a verifier nor client authentication"),
                (_, _, Some(false)) => None,
                _ => return out.abstained(rule),
            };
            let problem = problem.map(|problem| format!("the server issued a token {problem}"));
            out.report_some(problem, rule, response.at("access_token"));
        }
        _ => out.abstained(rule),
    }
}

fn has(request: &Fields, name: &str) -> bool {
    !is_missing_value(request.get(name))
}

/// Returns `None` if the challenge that was sent for the code is unknown.
fn is_verifier_wrong(call: &EndpointCall, login: &Login) -> Option<bool> {
    let (asked, secrets) = (&login.attempt(call)?.request, login.cx.secrets);
    let challenge = asked.get(CHALLENGE).filter(|challenge| secrets.contains(*challenge))?;
    let is_hashed = asked.get(METHOD) == Some("S256");
    let verifier = call.request.get(VERIFIER).and_then(|verifier| secrets.get(verifier));
    let derived = verifier.and_then(|facts| if is_hashed { facts.s256.as_deref() } else { Some(&*facts.pseudonym) });
    // A server that hands out one code for ever makes it unsure which attempt this ends.
    let is_outstanding = login.store.attempts.iter().any(|(_, other)| other.request.get(CHALLENGE) == derived);
    Some(derived.is_some_and(|derived| challenge != derived) && !is_outstanding)
}
