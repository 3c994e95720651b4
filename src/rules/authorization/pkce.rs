//! The proof that whoever redeems a code also asked for it.

use super::fields::Fields;
use super::memory::{Attempt, Scene};
use super::metadata::CHALLENGE_METHODS;
use super::steps::Visit;
use super::verdicts::Verdicts;
use crate::capture::record::Alphabet;
use crate::rulebook::Rule;
use crate::syntax::text::quote;

const CHALLENGE: &str = "code_challenge";
const METHOD: &str = "code_challenge_method";
const VERIFIER: &str = "code_verifier";

pub fn request(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*visit.request;
    support(visit, scene, verdicts);
    let problem = match request.get(METHOD).unwrap_or("plain") {
        _ if !request.has(CHALLENGE) => Some("the authorization request has no `code_challenge`".into()),
        method => (method != "S256").then(|| format!("the challenge method is {} instead of `S256`", quote(method))),
    };
    verdicts.judge(Rule::PkceMissing, request.at(METHOD), problem);
    // A reload repeats the whole request, so only a code that was spent ends a challenge's life.
    let spent = scene
        .memory
        .codes
        .iter()
        .filter(|(_, code)| code.redeemed.is_some())
        .filter_map(|(_, code)| code.attempt.as_ref());
    let mut same =
        spent.filter(|attempt| request.has(CHALLENGE) && attempt.request.get(CHALLENGE) == request.get(CHALLENGE));
    if let Some(earlier) = same.find(|attempt| {
        attempt.request.values != request.values
            && scene.cx.secrets.contains(request.get(CHALLENGE).unwrap_or_default())
    }) {
        let problem = Some("the client used the verifier of an earlier login again");
        verdicts
            .judge(Rule::PkceVerifierInvalid, request.at(CHALLENGE), problem)
            .related(earlier.request.at(CHALLENGE), "the earlier login");
    }
}

fn support(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let Some(metadata) = &visit.issuer.metadata else { return };
    verdicts
        .fail_if(
            metadata.list(CHALLENGE_METHODS).is_empty(),
            Rule::PkceSupportNotChecked,
            scene.exchange.request_head(),
            || format!("the client went on although the metadata has no `{CHALLENGE_METHODS}`"),
        )
        .related(metadata.at(CHALLENGE_METHODS), "the metadata");
}

pub fn callback(attempt: &Attempt, response: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*attempt.request;
    let client = request.get("client_id").and_then(|id| scene.memory.client(&attempt.issuer, id));
    let is_public = client.is_some_and(|client| {
        !client.registered.has("client_secret") && client.registered.get("token_endpoint_auth_method") == Some("none")
    });
    let offered = attempt.issuer.metadata.as_ref().map(|metadata| metadata.list(CHALLENGE_METHODS)).unwrap_or_default();
    let method = request.get(METHOD).unwrap_or("plain");
    let problem = match () {
        _ if !request.has(CHALLENGE) => {
            is_public.then(|| "a public client was given a code without a challenge".into())
        }
        _ => (!offered.is_empty() && !offered.contains(&method))
            .then(|| format!("the server accepted the method {}, which it does not list", quote(method))),
    };
    if response.has("code") {
        verdicts
            .judge(Rule::PkceNotEnforced, response.at("code"), problem)
            .related(request.at(CHALLENGE), "the request");
    }
}

pub fn redemption(visit: &Visit, attempt: Option<&Attempt>, scene: &Scene, verdicts: &mut Verdicts) {
    let (request, place) = (&*visit.request, visit.request.at(VERIFIER));
    let verifier = request.get(VERIFIER);
    verdicts.fail_if(verifier.is_none(), Rule::PkceMissing, place, || "the token request has no `code_verifier`");
    if attempt.is_none() && scene.resource.asked.is_none() && scene.resource.challenge.is_some() {
        support(visit, scene, verdicts);
    }
    let facts = verifier.and_then(|verifier| scene.cx.secrets.get(verifier));
    let challenge = attempt
        .and_then(|attempt| attempt.request.get(CHALLENGE))
        .filter(|challenge| scene.cx.secrets.contains(*challenge));
    let is_hashed = attempt.is_some_and(|attempt| attempt.request.get(METHOD) == Some("S256"));
    let derived = facts.and_then(|facts| if is_hashed { facts.s256.as_deref() } else { Some(&*facts.pseudonym) });
    // A server that hands out one code for ever makes it unsure which attempt this ends.
    let is_outstanding = || scene.memory.attempts.iter().any(|(_, other)| other.request.get(CHALLENGE) == derived);
    let is_wrong = challenge.zip(derived).is_some_and(|(challenge, derived)| challenge != derived) && !is_outstanding();
    if let Some(facts) = facts {
        let problem = match facts.length {
            43..=128 if facts.alphabet > Alphabet::Unreserved => {
                Some("the verifier has characters other than letters, digits and `-._~`".into())
            }
            43..=128 => {
                is_wrong.then(|| "the verifier does not match the challenge that was sent for this code".into())
            }
            length => Some(format!("the verifier has {length} characters instead of 43 to 128")),
        };
        verdicts.judge(Rule::PkceVerifierInvalid, place, problem);
    }
    if let Some(response) = visit.issued().filter(|_| challenge.is_some()) {
        verdicts.fail_if(
            is_wrong || verifier.is_none(),
            Rule::PkceNotEnforced,
            response.at("access_token"),
            || "the server issued a token without the verifier that matches the challenge",
        );
    }
}
