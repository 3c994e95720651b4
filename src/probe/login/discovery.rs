//! Finds the authorization server of an MCP server, and refuses metadata that is about someone else.

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use url::Url;

use super::{Challenge, LoginSettings, Web, is_same_issuer, shown};
use crate::capture::redact::without_keys;
use crate::protocol::locality::is_this_machine;
use crate::protocol::oauth::{address, covers, resource_metadata_urls, server_metadata_urls};
use crate::syntax::text::quote;

/// An authorization server, and what the MCP server wants asked of it.
pub struct Provider {
    /// As its own metadata spells it.
    pub issuer: String,
    pub metadata: Value,
    /// The resource indicator.
    pub resource: String,
    pub resource_scopes: Vec<String>,
}

impl Provider {
    pub fn discover(
        web: &mut Web,
        server: &Url,
        challenge: &Challenge,
        settings: &LoginSettings,
        earlier_issuer: Option<&str>,
    ) -> anyhow::Result<Provider> {
        web.check_scheme(server)?;
        let described = resource_metadata(web, server, challenge.metadata_url.as_deref())?;
        let (resource, issuers) = match &described {
            Some(described) => (resource_of(described, server)?, texts(&described["authorization_servers"])),
            None if challenge.metadata_url.is_some() => {
                bail!("the challenge names resource metadata that is not there")
            }
            // In 2025-03-26 a server was its own authorization server.
            None => (address(server), vec![settings.issuer.clone().unwrap_or(server.origin().ascii_serialization())]),
        };
        let listed = |wanted: &str| issuers.iter().find(|issuer| is_same_issuer(issuer, wanted));
        let chosen = match &settings.issuer {
            Some(given) => listed(given).context("the server does not name the authorization server of --issuer")?,
            None => (earlier_issuer.and_then(listed).or(issuers.first()))
                .context("the resource metadata names no authorization server")?,
        };
        let url = chosen.parse().with_context(|| format!("the authorization server {} is not a URL", quote(chosen)))?;
        web.check_scheme(&url)?;
        // A server could otherwise have the secret sent to anyone.
        ensure!(
            settings.client_secret.is_none() || settings.issuer.is_some() || is_this_machine(&url),
            "the server wants the client's secret sent to {0}; if it belongs there, add --issuer {0}",
            shown(&url)
        );
        let metadata = first_document(web, server_metadata_urls(&url))?.with_context(|| match described {
            Some(_) => format!("the authorization server {} publishes no metadata", shown(&url)),
            None => "the server publishes no OAuth metadata; if it takes a key, give that with --header".to_owned(),
        })?;
        let issuer = metadata["issuer"].as_str().unwrap_or_default().to_owned();
        ensure!(
            is_same_issuer(&issuer, chosen),
            "the metadata of {} names another issuer, {}",
            shown(&url),
            quote(&issuer)
        );
        let resource_scopes = described.map(|described| texts(&described["scopes_supported"])).unwrap_or_default();
        Ok(Provider { issuer, metadata, resource, resource_scopes })
    }

    pub fn endpoint(&self, name: &str) -> anyhow::Result<Url> {
        let url = self.metadata[name].as_str().and_then(|url| url.parse().ok());
        url.with_context(|| format!("the metadata of {} has no URL in `{name}`", quote(&self.issuer)))
    }

    /// Returns `None` if the metadata has no such list.
    pub fn lists(&self, name: &str, wanted: &str) -> Option<bool> {
        Some(self.metadata[name].as_array()?.iter().any(|item| item == wanted))
    }
}

/// `named` is the URL that a challenge gave.
pub fn resource_metadata(web: &mut Web, server: &Url, named: Option<&str>) -> anyhow::Result<Option<Value>> {
    let named = named.map(|url| server.join(url).map_or_else(|_| url.to_owned(), String::from));
    first_document(web, named.map_or_else(|| resource_metadata_urls(server), |url| vec![url]))
}

fn first_document(web: &mut Web, candidates: Vec<String>) -> anyhow::Result<Option<Value>> {
    let urls = candidates.iter().filter_map(|url| url.parse().ok());
    urls.map(|url| web.document(url)).find_map(Result::transpose).transpose()
}

/// A token that is asked for another resource would be handed to a server that it is not meant for.
fn resource_of(metadata: &Value, server: &Url) -> anyhow::Result<String> {
    let resource = metadata["resource"].as_str().context("the resource metadata has no `resource`")?;
    let is_own = resource.parse().is_ok_and(|resource| covers(&resource, server));
    ensure!(
        is_own,
        "the resource metadata is that of {}, and not of {}",
        quote(&without_keys(resource)),
        shown(server)
    );
    Ok(resource.to_owned())
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| Some(item.as_str()?.to_owned())).collect()
}
