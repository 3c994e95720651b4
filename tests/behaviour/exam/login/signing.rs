//! Keys, JWTs and DPoP proofs.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::{SystemRandom, generate};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::{Request, Response, has_fault};

pub fn random() -> String {
    BASE64.encode(generate::<[u8; 32]>(&SystemRandom::new()).unwrap().expose())
}

pub fn digest(text: &str) -> String {
    BASE64.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub struct Key(EcdsaKeyPair);

impl Key {
    pub fn new() -> Key {
        Key::from_pem(&rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem())
    }

    pub fn from_pem(pem: &str) -> Key {
        let der = rcgen::KeyPair::from_pem(pem).unwrap().serialize_der();
        Key(EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &der, &SystemRandom::new()).unwrap())
    }

    pub fn sign(&self, header: &Value, claims: &Value) -> String {
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()))
    }

    fn public(&self) -> Value {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)})
    }
}

pub struct Prover {
    key: Key,
    /// By URL.
    nonces: BTreeMap<String, String>,
}

impl Prover {
    pub fn new() -> Prover {
        Prover { key: Key::new(), nonces: BTreeMap::new() }
    }

    /// Sends it with a proof, and once more if the server wants a nonce.
    pub fn send(&mut self, request: Request, token: Option<&str>) -> Option<Response> {
        let response = self.proven(request.clone(), token).send()?;
        let Some(nonce) = response.header("DPoP-Nonce") else { return Some(response) };
        if !has_fault("ignores-nonce") {
            self.nonces.insert(request.url.clone(), nonce.to_owned());
        }
        self.proven(request, token).send()
    }

    pub fn proven(&self, request: Request, token: Option<&str>) -> Request {
        let mut claims = json!({"jti": random(), "htm": request.method, "htu": request.url, "iat": now()});
        if let Some(token) = token {
            claims["ath"] = digest(token).into();
        }
        if let Some(nonce) = self.nonces.get(&request.url) {
            claims["nonce"] = nonce.as_str().into();
        }
        let header = json!({"typ": "dpop+jwt", "alg": "ES256", "jwk": self.key.public()});
        request.header("DPoP", &self.key.sign(&header, &claims))
    }
}
