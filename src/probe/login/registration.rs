//! How mcplint comes by a client id: it is given one, names a metadata document, or registers.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{LoginSettings, Provider, Web};
use crate::protocol::names::{header, media};

const METHODS: &str = "token_endpoint_auth_methods_supported";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// The secret goes in the body of a token request, and not in its `Authorization` header.
    pub posts_secret: bool,
}

impl Client {
    pub fn given(provider: &Provider, settings: &LoginSettings) -> Option<Client> {
        let (id, secret) = (settings.client_id.clone()?, settings.client_secret.clone());
        Some(Client { id, secret, posts_secret: secret_method(provider) == POST })
    }

    /// Tries the three ways in the order that the specification gives.
    pub fn obtain(
        web: &mut Web,
        provider: &Provider,
        settings: &LoginSettings,
        redirect_uri: &Url,
        scopes: &[String],
    ) -> anyhow::Result<Client> {
        if let Some(client) = Client::given(provider, settings) {
            return Ok(client);
        }
        let takes_documents = provider.metadata["client_id_metadata_document_supported"] == true;
        if let Some(id) = settings.client_metadata_url.clone().filter(|_| takes_documents) {
            return Ok(Client { id, secret: None, posts_secret: false });
        }
        let endpoint = provider.endpoint("registration_endpoint").ok().context(match takes_documents {
            true => "the authorization server registers no clients; give --client-metadata-url or --client-id",
            false => "the authorization server registers no clients; register one by hand, and give --client-id",
        })?;
        let method = if provider.lists(METHODS, "none") == Some(false) { secret_method(provider) } else { "none" };
        let refreshes = provider.lists("grant_types_supported", "refresh_token") != Some(false);
        let mut wanted = json!({
            "client_name": "mcplint",
            "application_type": "native",
            "redirect_uris": [redirect_uri.as_str()],
            "response_types": ["code"],
            "grant_types": Vec::from_iter(["authorization_code"].into_iter().chain(refreshes.then_some("refresh_token"))),
            "token_endpoint_auth_method": method,
        });
        // Some providers let a client ask only for the scopes that it registered, a later step-up included.
        let further = provider.resource_scopes.iter().filter(|scope| !scopes.contains(scope));
        if !scopes.is_empty() {
            wanted["scope"] = Vec::from_iter(scopes.iter().chain(further).cloned()).join(" ").into();
        }
        let registered = web
            .post(&endpoint, &[(header::CONTENT_TYPE, media::JSON)], wanted.to_string())
            .context("cannot register a client; if the provider allows no registration, give --client-id")?;
        let id = registered["client_id"].as_str().context("the registration's answer has no `client_id`")?;
        let method = registered["token_endpoint_auth_method"].as_str().unwrap_or(secret_method(provider));
        let secret = registered["client_secret"].as_str().filter(|secret| method != "none" && !secret.is_empty());
        Ok(Client { id: id.to_owned(), secret: secret.map(str::to_owned), posts_secret: method == POST })
    }
}

fn secret_method(provider: &Provider) -> &'static str {
    let only_posts = provider.lists(METHODS, BASIC) == Some(false) && provider.lists(METHODS, POST) == Some(true);
    if only_posts { POST } else { BASIC }
}
