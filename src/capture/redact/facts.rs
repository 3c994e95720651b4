//! What rules may know of a secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

use super::escapes::from_base64;
use crate::capture::record::Alphabet;

const KEPT_CLAIMS: [&str; 4] = ["iss", "aud", "exp", "scope"];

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
    let mut claims = object(header).and(object(payload))?;
    claims.retain(|name, _| KEPT_CLAIMS.contains(&&**name));
    Some(claims)
}

pub fn s256_challenge(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))
}
