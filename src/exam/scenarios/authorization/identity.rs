//! A company's identity provider, which exchanges the user's ID token for a grant.

use std::sync::Arc;

use anyhow::Context;
use serde_json::{Value, json};

use super::jwt::{ALGORITHM, Signer};
use super::plan::Login;
use super::wire::{NONE, Parameters, Refusal, private};
use crate::exam::{Fixture, Reply, Request, random};
use crate::protocol::oauth::{IDENTITY_GRANT, OPENID_METADATA, SERVER_METADATA, TOKEN_EXCHANGE};

/// The client's id at the MCP server's authorization server.
pub const CLIENT: &str = "conformance-test-xaa-client";
const CLIENT_HERE: &str = "conformance-test-idp-client";
const GRANT_SECONDS: i64 = 300;
/// Long enough for a scenario that is kept running.
const ID_TOKEN_SECONDS: i64 = 24 * 3600;

struct Provider {
    origin: String,
    signer: Signer,
    id_token: String,
    login: Arc<Login>,
}

pub fn setup(fixture: &mut Fixture, login: Arc<Login>) -> anyhow::Result<()> {
    let (port, signer) = (fixture.listen(false)?, Signer::new()?);
    let origin = port.origin();
    let id_token = signer.sign("JWT", &claims(&origin, CLIENT_HERE, ID_TOKEN_SECONDS));
    let id_token = id_token.context("cannot sign an ID token, as the system gives no random numbers")?;
    fixture.give("idp_client_id", CLIENT_HERE);
    fixture.give("idp_id_token", &*id_token);
    fixture.give("idp_issuer", &*origin);
    fixture.give("idp_token_endpoint", format!("{origin}/token"));
    let provider = Provider { origin, signer, id_token, login };
    port.serve(move |request| provider.answer(request));
    Ok(())
}

fn claims(issuer: &str, audience: &str, seconds: i64) -> Value {
    let now = jiff::Timestamp::now().as_second();
    json!({"iss": issuer, "sub": "exam-user", "aud": audience, "jti": random(), "iat": now, "exp": now + seconds})
}

impl Provider {
    fn answer(&self, request: &Request) -> Reply {
        match request.path() {
            SERVER_METADATA | OPENID_METADATA => Reply::json(200, &self.metadata()),
            "/keys" => Reply::json(200, &self.signer.key_set()),
            "/token" => self.exchange(&Parameters::of(request)).map_or_else(Refusal::reply, |body| private(200, &body)),
            _ => Reply::empty(404),
        }
    }

    fn metadata(&self) -> Value {
        json!({
            "issuer": self.origin,
            "authorization_endpoint": format!("{}/authorize", self.origin),
            "token_endpoint": format!("{}/token", self.origin),
            "jwks_uri": format!("{}/keys", self.origin),
            "response_types_supported": ["code"],
            "grant_types_supported": [TOKEN_EXCHANGE],
            "token_endpoint_auth_methods_supported": [NONE],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [ALGORITHM],
        })
    }

    fn exchange(&self, asked: &Parameters) -> Result<Value, Refusal> {
        if asked.get("grant_type") != Some(TOKEN_EXCHANGE) {
            return Err(Refusal("unsupported_grant_type", "use the token exchange grant"));
        }
        if asked.get("subject_token") != Some(&self.id_token) {
            return Err(Refusal("invalid_grant", "send idp_id_token as subject_token"));
        }
        let mut claims = claims(&self.origin, asked.get("audience").unwrap_or_default(), GRANT_SECONDS);
        claims["client_id"] = CLIENT.into();
        claims["resource"] = asked.get("resource").unwrap_or(&self.login.url).into();
        let grant = self.signer.sign("oauth-id-jag+jwt", &claims).ok_or(Refusal("server_error", "signing failed"))?;
        self.login.grants().identity_grants.insert(grant.clone(), ());
        Ok(json!({
            "access_token": grant,
            "issued_token_type": IDENTITY_GRANT,
            "token_type": "N_A",
            "expires_in": GRANT_SECONDS,
        }))
    }
}
