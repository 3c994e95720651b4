//! The source expressions of Content Security Policy Level 3, and which URLs each allows.

use percent_encoding::percent_decode_str;
use url::Url;

/// A scheme such as `https:`, or a host such as `https://*.example.com:8443/assets/`.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    scheme: Option<&'a str>,
    /// `None` for a scheme alone.
    host: Option<&'a str>,
    port: Option<&'a str>,
    pub path: &'a str,
}

impl<'a> Source<'a> {
    /// Returns `None` for a keyword, and for what a browser would discard.
    pub fn parse(text: &'a str) -> Option<Source<'a>> {
        if text.contains(|c: char| !c.is_ascii_graphic() || matches!(c, ';' | ',' | '\'' | '"')) {
            return None;
        }
        if let Some(scheme) = text.strip_suffix(':').filter(|scheme| is_scheme(scheme)) {
            return Some(Source { scheme: Some(scheme), host: None, port: None, path: "" });
        }
        let named = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
        let (scheme, rest) = named.map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = authority.split_once(':').map_or((authority, None), |(host, port)| (host, Some(port)));
        let is_label = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_host = host == "*" || name.strip_suffix('.').unwrap_or(name).split('.').all(is_label);
        let is_port = port.is_none_or(|port| port == "*" || port.parse::<u16>().is_ok());
        // Browsers pass over a query or a fragment.
        let path = path.split(['?', '#']).next().unwrap_or_default();
        (is_host && is_port).then_some(Source { scheme, host: Some(host), port, path })
    }

    /// Returns true if it allows any host of the web.
    pub fn is_open(&self) -> bool {
        let is_web = |scheme: &str| ["http", "https", "ws", "wss"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
        self.host.map_or_else(|| self.scheme.is_some_and(is_web), |host| host == "*")
    }

    /// `own_scheme` is that of the page, which stands in for one that the source leaves out.
    pub fn allows(&self, url: &Url, own_scheme: &str) -> bool {
        let is_scheme_allowed = allows_scheme(self.scheme.unwrap_or(own_scheme), url.scheme());
        match self.host {
            None => is_scheme_allowed,
            Some("*") if self.scheme.is_none() && self.port.is_none() && self.path.is_empty() => {
                matches!(url.scheme(), "http" | "https")
            }
            Some(host) => {
                is_scheme_allowed
                    && url.host_str().is_some_and(|actual| allows_host(host, actual))
                    && self.allows_port(url)
                    && self.allows_path(url.path())
            }
        }
    }

    fn allows_port(&self, url: &Url) -> bool {
        match self.port.map(str::parse::<u16>) {
            None => url.port().is_none(),
            Some(Ok(80)) if url.scheme() == "https" && url.port().is_none() => true,
            Some(Ok(port)) => url.port_or_known_default() == Some(port),
            Some(Err(_)) => true,
        }
    }

    /// A path that ends in a slash is a folder, and any other is one file.
    fn allows_path(&self, actual: &str) -> bool {
        let steps = |path: &str| Vec::from_iter(path.split('/').map(|step| Vec::from_iter(percent_decode_str(step))));
        match self.path.strip_suffix('/') {
            _ if self.path.is_empty() => true,
            Some(folder) => steps(actual).split_last().is_some_and(|(_, above)| above.starts_with(&steps(folder))),
            None => steps(actual) == steps(self.path),
        }
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
}

/// A scheme also allows its secure form.
fn allows_scheme(allowed: &str, actual: &str) -> bool {
    let allowed = allowed.to_ascii_lowercase();
    allowed == actual
        || matches!((allowed.as_str(), actual), ("http" | "wss", "https") | ("ws", "wss" | "http" | "https"))
}

/// `*.example.com` allows every depth below that name, but not the name itself.
fn allows_host(allowed: &str, actual: &str) -> bool {
    let allowed = allowed.to_ascii_lowercase();
    allowed.strip_prefix('*').map_or(allowed == actual, |ending| actual.ends_with(ending))
}
