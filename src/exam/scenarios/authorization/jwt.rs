//! JWTs signed with ES256.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

pub const ALGORITHM: &str = "ES256";
const UNCOMPRESSED: u8 = 4;

pub struct Jwt<'a> {
    pub header: Value,
    pub claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(text: &'a str) -> Option<Jwt<'a>> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice(&BASE64.decode(part).ok()?).ok();
        Some(Jwt { header: json(header)?, claims: json(claims)?, signed, signature: BASE64.decode(signature).ok()? })
    }

    pub fn is_signed_by(&self, key: &[u8]) -> bool {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key).verify(self.signed.as_bytes(), &self.signature).is_ok()
    }

    /// The key in its own header.
    pub fn key(&self) -> Option<Vec<u8>> {
        let coordinate = |name| BASE64.decode(self.header["jwk"][name].as_str()?).ok();
        Some([vec![UNCOMPRESSED], coordinate("x")?, coordinate("y")?].concat())
    }
}

pub fn new_key() -> anyhow::Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

pub struct Signer(KeyPair);

impl Signer {
    pub fn new() -> anyhow::Result<Signer> {
        Ok(Signer(new_key()?))
    }

    pub fn sign(&self, kind: &str, claims: &Value) -> Option<String> {
        let (header, random) = (json!({"alg": ALGORITHM, "typ": kind}), SystemRandom::new());
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, self.0.serialized_der(), &random).ok()?;
        Some(format!("{signed}.{}", BASE64.encode(key.sign(&random, signed.as_bytes()).ok()?)))
    }

    pub fn key_set(&self) -> Value {
        let coordinate = |range| self.0.public_key_raw().get(range).map(|bytes: &[u8]| BASE64.encode(bytes));
        json!({"keys": [{"kty": "EC", "crv": "P-256", "x": coordinate(1..33), "y": coordinate(33..65)}]})
    }
}
