//! Tokens that are bound to a key, and the proofs that go with them.

use url::Url;

use super::assertions::Jwt;
use super::memory::{Memory, Scene};
use super::metadata::PROOF_ALGORITHMS;
use super::presenting::token;
use super::steps::{Visit, document};
use super::verdicts::Verdicts;
use crate::protocol::Side;
use crate::protocol::names::header::WWW_AUTHENTICATE;
use crate::protocol::oauth::address;
use crate::rulebook::Rule;
use crate::state::{Exchange, Field, Id, Locate, timing};
use crate::syntax::text::quote;

const PROOF: &str = "DPoP";

pub fn is_symmetric(algorithm: &str) -> bool {
    algorithm == "none" || algorithm.starts_with("HS")
}

/// What is wrong with the request's proof, so that no server may accept it.
fn fault(has_token: bool, scene: &Scene) -> Option<String> {
    let exchange = scene.exchange;
    let proof = match exchange.request_head().field(PROOF) {
        Field::Present(proof) => proof,
        Field::Absent => return Some("is missing".into()),
        Field::Unknown => return None,
    };
    let Some(jwt) = Jwt::behind(Some(&proof), scene) else {
        return Jwt::is_ruled_out(&proof, scene).then(|| "is not a JWT".into());
    };
    let needed = ["jti", "htm", "htu", "iat", "ath"];
    // Behind a reverse proxy, the client rightly names the proxy.
    let target = jwt.get("htu").and_then(|htu| htu.parse::<Url>().ok()).zip(exchange.url.as_ref());
    let is_elsewhere =
        target.is_some_and(|(named, url)| named.origin() == url.origin() && address(&named) != address(url));
    match jwt.first_missing(&needed[..4 + usize::from(has_token)]) {
        Some(name) => Some(format!("has no `{name}` claim")),
        None if jwt.get("alg").is_none_or(is_symmetric) => Some("is not signed with an asymmetric algorithm".into()),
        None if jwt.get("htm") != Some(exchange.http_method()) => {
            Some(format!("is not for the method {}", quote(exchange.http_method())))
        }
        None => is_elsewhere.then(|| "is for another URL".into()),
    }
}

pub fn proof(has_token: bool, scene: &Scene, verdicts: &mut Verdicts) {
    let (exchange, head) = (scene.exchange, scene.exchange.request_head());
    let proof = head.get(PROOF);
    let jwt = Jwt::behind(proof.as_deref(), scene);
    let is_reused = jwt.is_some() && proof.is_some_and(|proof| scene.memory.proofs.contains(&Id::from(&*proof)));
    let demand = exchange.url.as_ref().and_then(|url| scene.memory.nonce_demands.get(&Id::from(&*address(url))));
    let lacks_nonce =
        demand.is_some_and(|demand| demand.precedes(&exchange.request.0)) && jwt.is_some_and(|jwt| !jwt.has("nonce"));
    let fault = fault(has_token, scene)
        .or(is_reused.then(|| "was used before".into()))
        .or(lacks_nonce.then(|| "lacks the nonce that the server asked for".into()));
    verdicts.judge(Rule::DpopProofInvalid, head.at(PROOF), fault.map(|fault| format!("the DPoP proof {fault}")));
}

/// An MCP request was served.
pub fn served(place: impl Locate, scene: &Scene, verdicts: &mut Verdicts) {
    if !token(scene.exchange).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case(PROOF)) {
        return;
    }
    let age =
        Jwt::behind(scene.exchange.request_head().get(PROOF).as_deref(), scene).and_then(|jwt| jwt.age("iat", scene));
    let is_stale = age.is_some_and(|age| age.abs() > timing::CLOCK_SKEW.as_secs_f64() + 60.0);
    let fault =
        fault(true, scene).or(is_stale.then(|| "is dated more than five minutes from the server's clock".into()));
    verdicts.judge(
        Rule::DpopNotEnforced,
        place,
        fault.map(|fault| format!("the request was served although its DPoP proof {fault}")),
    );
}

pub fn token_request(visit: &Visit, scene: &Scene, verdicts: &mut Verdicts) {
    let head = scene.exchange.request_head();
    let client = visit.client_id().and_then(|id| scene.memory.client(&visit.issuer, id));
    let is_promised = client.is_some_and(|client| client.registered.is_true("dpop_bound_access_tokens"));
    if is_promised || head.get(PROOF).is_some() {
        proof(false, scene, verdicts);
    }
    let Some(response) = visit.issued() else { return };
    let is_bound = response.get("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case(PROOF));
    if !is_bound && !is_promised {
        return;
    }
    let is_loose = is_bound && Jwt::behind(response.get("access_token"), scene).is_some_and(|token| !token.has("cnf"));
    let fault = fault(false, scene).map(|fault| format!("a token was issued although the DPoP proof {fault}"));
    // The key may be recorded at the server rather than in the token.
    let problem = fault.clone().or(is_loose.then(|| "the key-bound token has no `cnf` claim".into()));
    verdicts
        .judge(Rule::DpopNotEnforced, response.at("access_token").against(Side::AuthServer), problem)
        .doubtful_unless(fault.is_some());
    if let Some(metadata) = visit.issuer.metadata.as_ref().filter(|_| is_bound) {
        verdicts.fail_if(
            !metadata.has(PROOF_ALGORITHMS),
            Rule::FeatureNotAdvertised,
            metadata.at(PROOF_ALGORITHMS),
            || format!("the server issues key-bound tokens but has no `{PROOF_ALGORITHMS}`"),
        );
    }
}

pub fn note(memory: &mut Memory, exchange: &Exchange) {
    let Some(proof) = exchange.request_head().get(PROOF) else { return };
    memory.proofs.insert(Id::from(&*proof), ());
    let Some((head, url)) = exchange.response_head().zip(exchange.url.as_ref()).filter(|_| !exchange.succeeded())
    else {
        return;
    };
    let in_body = document(exchange).is_some_and(|body| body.get("error") == Some("use_dpop_nonce"));
    if in_body || head.get(WWW_AUTHENTICATE).is_some_and(|challenge| challenge.contains("use_dpop_nonce")) {
        memory.nonce_demands.insert(Id::from(&*address(url)), head.location());
    }
}
