//! The token endpoint. It lets pass whatever the rules can show to be wrong, and checks the rest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::grant_store::{Consent, Token};
use super::issuer::Issuer;
use super::jwt::Jwt;
use super::plan::Variant;
use super::wire::{Parameters, Refusal, private};
use crate::exam::{Reply, Request, random};
use crate::protocol::names::header::AUTHORIZATION;
use crate::protocol::oauth::JWT_BEARER;

const LIFETIME_SECONDS: u32 = 3600;

pub fn answer(issuer: &Issuer, request: &Request) -> Reply {
    let key = match (issuer.login.plan.variant == Variant::Dpop).then(|| issuer.nonce.proven_key(request)).transpose() {
        Ok(key) => key,
        Err(refusal) => return issuer.nonce.offer(refusal.reply()),
    };
    let asked = Parameters::of(request);
    match authenticate(issuer, request, &asked).and_then(|()| redeem(issuer, &asked)) {
        Ok(consent) => {
            let audience = asked.get("resource").map(str::to_owned);
            private(200, &issue(issuer, Token { consent, audience, key, was_used: false }))
        }
        Err(refusal) => refusal.reply(),
    }
}

fn authenticate(issuer: &Issuer, request: &Request, asked: &Parameters) -> Result<(), Refusal> {
    let (basic_id, basic_secret) = basic(request).unzip();
    let assertion = asked.get("client_assertion").and_then(Jwt::parse);
    let subject = assertion.as_ref().and_then(|jwt| jwt.claims["sub"].as_str());
    let client = issuer.client(basic_id.as_deref().or(subject).or(asked.get("client_id")).unwrap_or_default())?;
    let is_proven = match (&client.key, &client.secret, basic_secret.as_deref().or(asked.get("client_secret"))) {
        (Some(key), ..) => assertion.as_ref().is_some_and(|jwt| jwt.is_signed_by(key)),
        (_, Some(due), Some(sent)) => due == sent,
        (_, Some(_), None) => client.is_dynamic,
        (None, None, _) => true,
    };
    is_proven.then_some(()).ok_or(Refusal("invalid_client", "the client's secret or signature is missing or wrong"))
}

fn basic(request: &Request) -> Option<(String, String)> {
    let (scheme, encoded) = request.header(AUTHORIZATION)?.split_once(' ')?;
    let pair = BASE64.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}

fn redeem(issuer: &Issuer, asked: &Parameters) -> Result<Consent, Refusal> {
    let mut grants = issuer.login.grants();
    let value = |name| asked.get(name).unwrap_or_default();
    let consent = match value("grant_type") {
        kind if !issuer.grant_types().contains(&kind) => {
            return Err(Refusal("unsupported_grant_type", "use a grant that the metadata lists"));
        }
        "authorization_code" => grants.codes.remove(value("code")),
        "refresh_token" => grants.refresh_tokens.get(value("refresh_token")).cloned(),
        JWT_BEARER => grants.identity_grants.get(value("assertion")).map(|()| issuer.consent(asked)),
        _ => Some(issuer.consent(asked)),
    };
    let own = consent.filter(|consent| consent.issuer == issuer.identifier);
    own.ok_or(Refusal("invalid_grant", "the grant is not one that this server issued, or it is spent"))
}

fn issue(issuer: &Issuer, token: Token) -> Value {
    let login = &issuer.login;
    let access_token = match login.plan.variant {
        // Shaped like a JWT, with all the punctuation that a bearer token may have.
        Variant::UnknownMembers => format!("{}.~+/-_.{}==", random(), random()),
        _ => random(),
    };
    let refresh_token = login.plan.refreshes.then(random);
    let response = json!({
        "access_token": access_token,
        "token_type": if token.key.is_some() { "DPoP" } else { "Bearer" },
        "expires_in": LIFETIME_SECONDS,
        "refresh_token": refresh_token,
        "scope": Some(token.consent.scopes.join(" ")).filter(|scope| !scope.is_empty()),
    });
    let mut grants = login.grants();
    if let Some(refresh_token) = refresh_token {
        grants.refresh_tokens.insert(refresh_token, token.consent.clone());
    }
    grants.access_tokens.insert(access_token, token);
    login.document(response)
}
