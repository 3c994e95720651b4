//! Tokens that are bound to a key, and the proofs that go with them.

use url::Url;

use super::context::Login;
use super::metadata::PROOF_ALGORITHMS;
use crate::protocol::Side;
use crate::protocol::locality::is_internal;
use crate::protocol::oauth::address;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{DPOP, EndpointCall, Fields, Resource};
use crate::state::{Field, Head, Id, Locate, timing};
use crate::syntax::text::quote;

/// `token_request` is `None` for an MCP request with a key-bound token.
pub fn dpop_proof_invalid(token_request: Option<&EndpointCall>, login: &Login, out: &mut Findings) {
    let (exchange, proof) = (login.exchange, login.request().get(DPOP));
    if proof.is_none() && token_request.is_some_and(|call| !is_promised(call, login)) {
        return;
    }
    let jwt = login.jwt(proof.as_deref());
    let is_reused = jwt.is_some() && proof.is_some_and(|proof| login.store.proofs.contains(&Id::from(&*proof)));
    let asked = exchange.url.as_ref().and_then(|url| login.store.nonce_demands.get(&Id::from(&*address(url))));
    let needs_nonce = asked.is_some_and(|asked| asked.precedes(&exchange.request.0));
    let lacks_nonce = needs_nonce && jwt.is_some_and(|jwt| !jwt.has("nonce"));
    let fault = proof_fault(token_request.is_none(), login)
        .or(is_reused.then(|| "was used before".into()))
        .or(lacks_nonce.then(|| "lacks the nonce that the server asked for".into()));
    let problem = fault.map(|fault| format!("the DPoP proof {fault}"));
    out.report_some(problem, Rule::DpopProofInvalid, login.request().at(DPOP))
        .clause_if(jwt.is_some_and(|jwt| jwt.get("alg").is_none_or(is_symmetric)), "dpop.asymmetric-only")
        .clause_if(lacks_nonce, "dpop.nonce-retry")
        .clause_if(token_request.is_some(), "dpop.token-request-proof");
}

/// A request that a server may have honoured without checking its proof.
pub enum Honoured<'a> {
    McpRequest(Head<'a>),
    TokenRequest(&'a EndpointCall),
}

pub fn dpop_not_enforced(request: Honoured, login: &Login, out: &mut Findings) {
    let rule = Rule::DpopNotEnforced;
    match request {
        Honoured::McpRequest(head) if !login.exchange.uses_dpop() => {
            if login.exchange.token().is_some_and(|(_, token)| login.is_bound(token) == Some(true)) {
                // RFC 9449 lets a server that knows only bearer tokens take a key-bound one for such.
                let message = "the server served a key-bound token as a bearer token, without a proof";
                out.report(rule, head.against(Side::Server), message).should_unless(knows_dpop(login.resource));
            }
        }
        Honoured::McpRequest(head) => {
            let age = login.jwt(login.request().get(DPOP).as_deref()).and_then(|jwt| jwt.age("iat", login));
            let stale = age.filter(|age| age.abs() > timing::CLOCK_SKEW.as_secs_f64() + 60.0);
            let stale = stale.map(|_| "is dated more than five minutes from the server's clock".into());
            let message = |fault| format!("the request was served although its DPoP proof {fault}");
            out.report_some(proof_fault(true, login).or(stale).map(message), rule, head.against(Side::Server));
        }
        Honoured::TokenRequest(call) => {
            let Some(response) = call.issued() else { return };
            let is_bound = response.has_token_type(DPOP);
            if !is_bound && !is_promised(call, login) {
                return out.abstained(rule);
            }
            let is_loose = is_bound && login.jwt(response.get("access_token")).is_some_and(|token| !token.has("cnf"));
            let message = |fault| format!("a token was issued although the DPoP proof {fault}");
            let certain = proof_fault(false, login).map(message);
            // The key may be recorded at the server rather than in the token.
            let problem = certain.as_deref().or(is_loose.then_some("the key-bound token has no `cnf` claim"));
            let place = response.at("access_token").against(Side::AuthServer);
            out.report_some(problem, rule, place)
                .should_unless(certain.is_some())
                .clause_if(!is_bound, "dpop.registered-clients-enforced")
                .clause("dpop.token-bound");
        }
    }
}

pub fn is_symmetric(algorithm: &str) -> bool {
    algorithm == "none" || algorithm.starts_with("HS")
}

fn knows_dpop(server: &Resource) -> bool {
    let says_so =
        |metadata: &Fields| metadata.has(PROOF_ALGORITHMS) || metadata.is_true("dpop_bound_access_tokens_required");
    server.knows_dpop || server.metadata.as_deref().is_some_and(says_so)
}

/// Returns true if the client is registered as one that always sends a proof.
fn is_promised(call: &EndpointCall, login: &Login) -> bool {
    login.client(call).is_some_and(|client| client.registered.is_true("dpop_bound_access_tokens"))
}

/// Returns what is wrong with the request's proof, so that no server may accept it.
fn proof_fault(has_token: bool, login: &Login) -> Option<String> {
    let proof = match login.request().field(DPOP) {
        Field::Present(proof) => proof,
        Field::Absent => return Some("is missing".into()),
        Field::Unknown => return None,
    };
    let Some(jwt) = login.jwt(Some(&proof)) else { return login.is_opaque(&proof).then(|| "is not a JWT".into()) };
    let (needed, method) = (["jti", "htm", "htu", "iat", "ath"], login.exchange.http_method());
    // Behind a reverse proxy, the client rightly names the proxy, and one of the two is then a private address.
    let is_elsewhere = |url: &Url| match jwt.get("htu").and_then(|htu| htu.parse::<Url>().ok()) {
        None => true,
        Some(named) if named.origin() == url.origin() => address(&named) != address(url),
        Some(named) => {
            named.host() != url.host() && !is_internal(&named) && !is_internal(url) && !login.resource.is_relayed
        }
    };
    match jwt.first_missing(&needed[..4 + usize::from(has_token)]) {
        Some(name) => Some(format!("has no `{name}` claim")),
        None if jwt.get("alg").is_none_or(is_symmetric) => Some("is not signed with an asymmetric algorithm".into()),
        None if jwt.get("htm") != Some(method) => Some(format!("is not for the method {}", quote(method))),
        None if !jwt.has_type("dpop+jwt") => Some("does not have the `typ` `dpop+jwt`".into()),
        None => login.exchange.url.as_ref().is_some_and(is_elsewhere).then(|| "is for another URL".into()),
    }
}
