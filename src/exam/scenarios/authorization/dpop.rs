//! Proofs of possession. The rules judge their claims; the signature and the nonce's value are checked here.

use super::jwt::Jwt;
use super::wire::Refusal;
use crate::exam::{Reply, Request, random};

/// The one nonce that a server demands.
pub struct Nonce(String);

impl Nonce {
    pub fn new() -> Nonce {
        Nonce(random())
    }

    /// The key that the request proves to hold.
    pub fn proven_key(&self, request: &Request) -> Result<Vec<u8>, Refusal> {
        let invalid = Refusal("invalid_dpop_proof", "send a DPoP proof that is signed with ES256");
        let proof = request.header("DPoP").and_then(Jwt::parse).ok_or(invalid)?;
        let key = proof.key().filter(|key| proof.is_signed_by(key)).ok_or(invalid)?;
        if proof.claims["nonce"] != *self.0 {
            return Err(Refusal("use_dpop_nonce", "put the value of DPoP-Nonce in the proof"));
        }
        Ok(key)
    }

    pub fn offer(&self, refusal: Reply) -> Reply {
        refusal.header("DPoP-Nonce", &self.0)
    }
}
