//! What rules may know of a secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

use super::escapes::from_base64;
use crate::capture::record::Alphabet;

const KEPT_CLAIMS: [&str; 9] = ["iss", "aud", "exp", "iat", "scope", "resource", "client_id", "htm", "htu"];
/// These name a person or are secrets themselves, so only their presence is kept.
const NOTED_CLAIMS: [&str; 5] = ["sub", "jti", "ath", "nonce", "cnf"];
const KEPT_OF_HEADER: [&str; 2] = ["alg", "typ"];

pub fn alphabet(secret: &str) -> Alphabet {
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let unpadded = secret.trim_end_matches('=');
    match secret.bytes() {
        bytes if bytes.clone().all(|byte| byte.is_ascii_digit()) => Alphabet::Digits,
        bytes if bytes.clone().all(|byte| byte.is_ascii_hexdigit()) => Alphabet::Hex,
        bytes if bytes.clone().all(is_unreserved) => Alphabet::Unreserved,
        _ if !unpadded.is_empty() && unpadded.bytes().all(|byte| is_unreserved(byte) || b"+/".contains(&byte)) => {
            Alphabet::Token68
        }
        _ => Alphabet::Other,
    }
}

/// `None` unless the secret is a JWT whose payload is not encrypted.
pub fn claims(secret: &str) -> Option<Map<String, Value>> {
    let [header, payload, _] = secret.split('.').collect::<Vec<_>>()[..] else { return None };
    let object = |part: &str| serde_json::from_slice::<Map<String, Value>>(&from_base64(part.as_bytes())?).ok();
    let (header, payload) = object(header).zip(object(payload))?;
    let claims = payload.into_iter().filter_map(|(name, value)| match value {
        _ if NOTED_CLAIMS.contains(&&*name) => Some((name, true.into())),
        // A careless client leaves the query in, and that may hold a key.
        Value::String(url) if name == "htu" => Some((name, url.split('?').next().into())),
        _ => KEPT_CLAIMS.contains(&&*name).then_some((name, value)),
    });
    Some(claims.chain(header.into_iter().filter(|(name, _)| KEPT_OF_HEADER.contains(&&**name))).collect())
}

pub fn s256_challenge(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))
}
