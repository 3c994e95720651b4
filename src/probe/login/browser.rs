//! The authorization code flow: the browser's way to the authorization server, and the checks on its way back.

use std::sync::Mutex;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::{digest, rand};
use url::Url;

use super::web::oauth_error;
use super::{Callback, Credentials, Provider, Web};
use crate::capture::redact::without_keys;
use crate::sync::lock;
use crate::syntax::text::quote;

/// A person does one login at a time, however many servers are being opened.
static IN_BROWSER: Mutex<()> = Mutex::new(());

pub trait Browser: Send + Sync {
    /// Returns false if the user does not want to log in at this server.
    fn is_wanted(&self, server: &Url) -> bool;

    /// Sends the user to `url`, and returns at once.
    fn open(&self, url: &Url);
}

/// Fails unless the provider is fit for this flow, so that no client is registered in vain.
pub fn authorization_endpoint(web: &Web, provider: &Provider) -> anyhow::Result<Url> {
    let endpoint = provider.endpoint("authorization_endpoint")?;
    ensure!(
        provider.lists("code_challenge_methods_supported", "S256") == Some(true),
        "{} does not list S256 in `code_challenge_methods_supported`, and no client may log in without PKCE",
        quote(&provider.issuer)
    );
    web.check_for_browser(&endpoint).map(|()| endpoint)
}

pub fn authorize(
    web: &mut Web,
    browser: &dyn Browser,
    callback: &Callback,
    provider: &Provider,
    mut url: Url,
    wanted: Credentials,
) -> anyhow::Result<Credentials> {
    let (verifier, state, scope) = (random()?, random()?, wanted.scopes.join(" "));
    let challenge = URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, verifier.as_bytes()));
    url.set_fragment(None);
    url.query_pairs_mut()
        .append_pair("response_type", "code")
        .append_pair("client_id", &wanted.client.id)
        .append_pair("redirect_uri", callback.uri().as_str())
        .append_pair("code_challenge", &challenge)
        .append_pair("code_challenge_method", "S256")
        .append_pair("state", &state)
        .append_pair("resource", &wanted.resource)
        .extend_pairs((!scope.is_empty()).then_some(("scope", &scope)));
    let turn = lock(&IN_BROWSER);
    web.check_time()?;
    web.record_visit(&url);
    // The browser's URL is printed, so one with the server's key in it is reached through the listener.
    let detour = callback.uri().join(&format!("/{state}"))?;
    let has_key = without_keys(&wanted.resource) != wanted.resource || wanted.resource.contains('?');
    browser.open(if has_key { &detour } else { &url });
    let code = callback.receive(web, (&detour, &url), |response| {
        web.record_visit(response);
        code_in(response, &state, provider)
    })?;
    drop(turn);
    wanted.with_code(web, &code, &verifier, callback.uri())
}

/// Even an error is believed only if it comes from the provider that was asked.
fn code_in(response: &Url, state: &str, provider: &Provider) -> anyhow::Result<String> {
    let get = |wanted: &str| response.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
    ensure!(get("state").as_deref() == Some(state), "the browser came back with another `state` than it left with");
    match get("iss") {
        Some(issuer) if issuer != provider.issuer => {
            bail!("the browser came back from {}, and not from {}", quote(&issuer), quote(&provider.issuer))
        }
        None if provider.metadata["authorization_response_iss_parameter_supported"] == true => {
            bail!("the browser came back without the `iss` that the provider's metadata promises")
        }
        _ => {}
    }
    if let Some(error) = oauth_error(get("error").as_deref(), get("error_description").as_deref()) {
        bail!("the browser came back with {error}");
    }
    get("code").map(String::from).context("the browser came back without a code")
}

fn random() -> anyhow::Result<String> {
    let bytes = rand::generate::<[u8; 32]>(&rand::SystemRandom::new());
    Ok(URL_SAFE_NO_PAD.encode(bytes.map_err(|_| anyhow!("the system gave no random numbers"))?.expose()))
}
