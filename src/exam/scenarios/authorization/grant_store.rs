//! What the authorization servers have handed out.

use crate::state::Table;

/// Past this many of one kind, the oldest is forgotten, and is then refused as unknown.
const KEPT: usize = 256;

#[derive(Default)]
pub struct GrantStore {
    /// Shared by all issuers, so that a client that takes its id to another one can go on and be seen.
    pub clients: Table<String, Client, KEPT>,
    pub codes: Table<String, Consent, KEPT>,
    pub access_tokens: Table<String, Token, KEPT>,
    pub refresh_tokens: Table<String, Consent, KEPT>,
    pub identity_grants: Table<String, (), KEPT>,
    /// How often a token has been refused because it had expired.
    pub expiries: u32,
    pub scope_refusals: u32,
}

#[derive(Clone, Default)]
pub struct Client {
    pub secret: Option<String>,
    /// An uncompressed P-256 point.
    pub key: Option<Vec<u8>>,
    pub redirect_uri: Option<String>,
    /// The capture holds its registration, so the rules can tell how it has to authenticate.
    pub is_dynamic: bool,
}

#[derive(Clone)]
pub struct Consent {
    pub issuer: String,
    pub scopes: Vec<&'static str>,
}

pub struct Token {
    pub consent: Consent,
    pub audience: Option<String>,
    /// The key that DPoP binds it to.
    pub key: Option<Vec<u8>>,
    pub was_used: bool,
}
