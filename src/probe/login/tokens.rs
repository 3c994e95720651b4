//! Requests to the token endpoint, and what is kept of their answers.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::{Client, Provider, Web};
use crate::protocol::names::header::{AUTHORIZATION, CONTENT_TYPE};
use crate::protocol::oauth::address;
use crate::syntax::text::quote;

/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// The tokens, with all that they are bound to and that renewing them takes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The only MCP server that may be sent the access token.
    pub server: String,
    pub resource: String,
    pub issuer: String,
    token_endpoint: String,
    pub client: Client,
    /// Those that were asked for.
    pub scopes: Vec<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub renew_at: Option<Timestamp>,
}

impl Credentials {
    /// All but the tokens, which one of the other methods then asks for.
    pub fn unissued(server: &Url, provider: &Provider, client: Client, scopes: Vec<String>) -> anyhow::Result<Self> {
        Ok(Credentials {
            server: address(server),
            resource: provider.resource.clone(),
            issuer: provider.issuer.clone(),
            token_endpoint: provider.endpoint("token_endpoint")?.into(),
            client,
            scopes,
            access_token: String::new(),
            refresh_token: None,
            renew_at: None,
        })
    }

    pub fn with_code(self, web: &mut Web, code: &str, verifier: &str, redirect_uri: &Url) -> anyhow::Result<Self> {
        let proof = [("code", code), ("code_verifier", verifier), ("redirect_uri", redirect_uri.as_str())];
        self.granted(web, "authorization_code", &proof)
    }

    pub fn with_client_credentials(self, web: &mut Web) -> anyhow::Result<Self> {
        let scope = self.scopes.join(" ");
        self.granted(web, "client_credentials", (!scope.is_empty()).then_some(("scope", scope.as_str())).as_slice())
    }

    /// The refresh token stays unless the provider replaces it.
    pub fn with_refresh_token(self, web: &mut Web, token: String) -> anyhow::Result<Self> {
        let renewed = self.granted(web, "refresh_token", &[("refresh_token", token.as_str())])?;
        Ok(Credentials { refresh_token: renewed.refresh_token.or(Some(token)), ..renewed })
    }

    fn granted(self, web: &mut Web, grant_type: &str, parameters: &[(&str, &str)]) -> anyhow::Result<Self> {
        let Client { id, secret, posts_secret } = &self.client;
        let proofs = parameters.iter().filter(|(name, _)| !matches!(*name, "scope" | "redirect_uri"));
        proofs.map(|(_, proof)| *proof).chain(secret.as_deref()).for_each(|secret| web.note_secret(secret));
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", grant_type).extend_pairs(parameters).append_pair("resource", &self.resource);
        let basic = secret.as_ref().filter(|_| !posts_secret).map(|secret| {
            let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            format!("Basic {}", BASE64.encode(format!("{}:{}", encoded(id), encoded(secret))))
        });
        // Some providers want the id in the body even beside the header.
        form.append_pair("client_id", id);
        form.extend_pairs(secret.iter().filter(|_| *posts_secret).map(|secret| ("client_secret", secret)));
        let mut headers = vec![(CONTENT_TYPE, "application/x-www-form-urlencoded")];
        headers.extend(basic.as_deref().map(|basic| (AUTHORIZATION, basic)));
        let answer = web.post(&self.token_endpoint.parse()?, &headers, form.finish()).context("got no token")?;

        let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let access_token = text("access_token").context("the token response has no `access_token`")?;
        ensure!(access_token.bytes().all(|byte| byte.is_ascii_graphic()), "no header can carry the access token");
        let kind = text("token_type").unwrap_or("Bearer".to_owned());
        ensure!(
            kind.eq_ignore_ascii_case("Bearer"),
            "the token is of type {}, and mcplint uses only Bearer",
            quote(&kind)
        );
        let lifetime = answer["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
        let lifetime = lifetime.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let renew_at = lifetime.and_then(|life| Timestamp::now().checked_add(life - RENEWAL_MARGIN.min(life / 2)).ok());
        Ok(Credentials { access_token, refresh_token: text("refresh_token"), renew_at, ..self })
    }
}
