//! Maps the login's real URLs to URLs of the proxy, and back.
//!
//! `https://login.example/t` becomes `/.mcplint/https/login.example/t`, spelling and all. So URLs
//! that differed still differ, and a client finds the same issuer after the proxy has restarted.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::protocol::oauth::{OPENID_METADATA, SERVER_METADATA};
use crate::source::http::upstream::Origin;

const PREFIX: &str = "/.mcplint/";
const CALLBACK: &str = "/.mcplint/callback/";

/// What a request to the proxy is for, if not for the upstream.
#[derive(Debug, PartialEq)]
pub enum Target {
    /// With the key of the client's redirect URI.
    Callback(String),
    Mapped(Url),
    /// It is under the proxy's own path, but stands for no URL.
    Invalid,
}

impl Target {
    pub fn of(path_and_query: &str) -> Option<Target> {
        if let Some(rest) = path_and_query.strip_prefix(CALLBACK) {
            return rest.split('?').next().map(|key| Target::Callback(key.to_owned()));
        }
        // A client puts the name of a metadata document before the issuer's path.
        let (name, rest) = ["", SERVER_METADATA, OPENID_METADATA]
            .into_iter()
            .find_map(|name| Some((name, path_and_query.strip_prefix(name)?.strip_prefix(PREFIX)?)))?;
        Some(real_url(name, rest).map_or(Target::Invalid, Target::Mapped))
    }
}

fn real_url(document_name: &str, url_map: &str) -> Option<Url> {
    let (scheme, rest) = url_map.split_once('/')?;
    let (authority, path) = split_authority(rest);
    let at = |authority: &str| Url::parse(&format!("{scheme}://{authority}{document_name}{path}")).ok();
    // To a client the authority is a part of the path, so it may encode the colon of a port, as mcp-remote does.
    at(authority).or_else(|| at(&percent_decode_str(authority).decode_utf8().ok()?))
}

pub struct UrlMap<'a> {
    /// The proxy's origin, as the client dialled it.
    pub proxy: String,
    pub upstream: &'a Origin,
}

impl UrlMap<'_> {
    /// `None` for a URL that a client ought to refuse, and would not if it led to this machine.
    pub fn endpoint(&self, real: &str) -> Option<String> {
        let origin = Origin::of(&Url::parse(real).ok()?)?;
        let (scheme, rest) = real.split_once("://")?;
        let is_downgrade = self.upstream.is_https() && !origin.is_https() && !origin.is_this_machine();
        (!is_downgrade).then(|| format!("{}{PREFIX}{scheme}/{rest}", self.proxy))
    }

    /// An issuer on the upstream's own origin keeps its path, as clients of 2025-03-26 expect.
    pub fn issuer(&self, real: &str) -> Option<String> {
        match after_origin(real, &self.upstream.to_string()).filter(|rest| !rest.starts_with(PREFIX)) {
            Some(rest) => Some(format!("{}{rest}", self.proxy)),
            None => self.endpoint(real),
        }
    }

    /// `None` if it is not on the upstream.
    pub fn resource(&self, real: &str) -> Option<String> {
        let is_upstreams = Origin::of(&Url::parse(real).ok()?)? == *self.upstream;
        let (_, rest) = split_authority(real.split_once("://")?.1);
        is_upstreams.then(|| format!("{}{rest}", self.proxy))
    }

    /// `None` if it is not on the proxy.
    pub fn real_resource(&self, shown: &str) -> Option<String> {
        after_origin(shown, &self.proxy).map(|rest| format!("{}{rest}", self.upstream))
    }

    pub fn callback(&self, redirect_uri: &str) -> String {
        format!("{}{CALLBACK}{}", self.proxy, key_of(redirect_uri))
    }
}

/// A short name that is the same in every run.
pub fn key_of(text: &str) -> String {
    crate::source::http::fingerprint(text.as_bytes())
}

fn split_authority(rest: &str) -> (&str, &str) {
    rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()))
}

fn after_origin<'a>(url: &'a str, origin: &str) -> Option<&'a str> {
    url.strip_prefix(origin).filter(|rest| split_authority(rest).0.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PROXY: &str = "http://127.0.0.1:9000";
    const ISSUER: &str =
        "(https?|HTTPS)://(mcp|login|MCP)\\.invalid(:443|:1)?(/|/a|/\\.mcplint/https/login\\.invalid){0,2}";

    fn upstream() -> Origin {
        Origin::of(&"https://mcp.invalid".parse().unwrap()).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn issuers_that_differ_still_differ(first in ISSUER, second in ISSUER) {
            let urls = UrlMap { proxy: PROXY.into(), upstream: &upstream() };
            let shown = |real: &String| urls.issuer(real).unwrap_or(real.clone());
            prop_assert_eq!(shown(&first) == shown(&second), first == second);
        }

        #[test]
        fn a_mapped_url_maps_back(real in "https://(login\\.invalid|\\[::1\\])(:1)?(/|/a|/%2f){0,3}(\\?a=/b)?") {
            let shown = UrlMap { proxy: PROXY.into(), upstream: &upstream() }.endpoint(&real).unwrap();
            prop_assert_eq!(Target::of(&shown[PROXY.len()..]), Some(Target::Mapped(real.parse().unwrap())));
            let encoded = shown[PROXY.len()..].replace(':', "%3A").replace('[', "%5b").replace(']', "%5D");
            prop_assert_eq!(Target::of(&encoded), Some(Target::Mapped(real.parse().unwrap())));
        }
    }

    #[test]
    fn an_invalid_url_is_not_mapped() {
        let urls = UrlMap { proxy: PROXY.into(), upstream: &upstream() };
        assert_eq!(urls.endpoint("http://login.invalid/token"), None);
        assert_eq!(urls.endpoint("javascript://login.invalid"), None);
        assert_eq!(urls.resource("https://mcp.invalid.invalid/mcp"), None);
        assert_eq!(urls.real_resource("http://127.0.0.1:90001/mcp"), None);
    }
}
