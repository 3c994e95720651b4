//! The server behind the proxy, and how URLs map between the two.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, bail};
use http::uri::{Authority, Scheme};
use url::{Position, Url};

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub scheme: Scheme,
    /// Without the scheme's default port.
    pub authority: Authority,
}

impl Origin {
    pub fn of(url: &Url) -> Option<Origin> {
        let scheme = [Scheme::HTTP, Scheme::HTTPS].into_iter().find(|scheme| scheme == url.scheme())?;
        Some(Origin { scheme, authority: url[Position::BeforeHost..Position::AfterPort].parse().ok()? })
    }

    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// An IPv6 address comes without its brackets.
    pub fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 })
    }

    pub fn is_this_machine(&self) -> bool {
        is_this_machine(self.host())
    }

    /// A server that is dialled as `localhost` may well call itself `127.0.0.1` or `0.0.0.0`.
    fn is_same_server(&self, other: &Origin) -> bool {
        let are_local = self.is_this_machine() && other.is_this_machine();
        self == other || are_local && self.scheme == other.scheme && self.port() == other.port()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority)
    }
}

/// Whether a host name or address can mean nothing but the machine that it is used on.
pub fn is_this_machine(host: &str) -> bool {
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => {
            host.trim_end_matches('.').rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
        }
    }
}

#[derive(Clone, Debug)]
pub struct Upstream {
    pub origin: Origin,
    url: Url,
}

impl Upstream {
    /// No error repeats the URL, which may hold a secret.
    pub fn parse(text: &str) -> anyhow::Result<Upstream> {
        const EXAMPLE: &str = "as in http://localhost:3000/mcp";
        if !text.contains("://") {
            bail!("the server's URL must start with http:// or https://, {EXAMPLE}");
        }
        let url = match Url::parse(text) {
            Ok(url) => url,
            Err(error) => bail!("the server's URL is not valid ({error}); write it {EXAMPLE}"),
        };
        if !url.username().is_empty() || url.password().is_some() {
            bail!("the server's URL holds a user name or password; send it with --header 'Authorization: Basic …'");
        }
        let origin = Origin::of(&url)
            .with_context(|| format!("the server's URL must start with http:// or https://, {EXAMPLE}"))?;
        Ok(Upstream { origin, url })
    }

    /// The URL without its query, which may hold a secret.
    pub fn endpoint(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The path at which a client of the proxy finds the endpoint.
    pub fn advertised_path(&self) -> &str {
        if self.url.query().is_some() { "/" } else { self.url.path() }
    }

    /// What the server is asked for when a client asks for `target`. Only `/` is changed.
    pub fn target_for<'a>(&self, target: &'a str) -> Cow<'a, str> {
        let own = &self.url[Position::BeforePath..Position::AfterQuery];
        match target.strip_prefix("/?") {
            _ if own == "/" => Cow::Borrowed(target),
            Some(query) => Cow::Owned(format!("{own}{}{query}", if self.url.query().is_some() { '&' } else { '?' })),
            None if target == "/" => Cow::Owned(own.to_owned()),
            None => Cow::Borrowed(target),
        }
    }

    /// What to hand a client in place of `reference`, if that is meant for the server but would not
    /// reach it through the proxy. The client dialled the URL `requested`.
    pub fn proxy_url_for(&self, reference: &str, requested: &Url) -> Option<String> {
        let asked = self.target_for(&requested[Position::BeforePath..Position::AfterQuery]);
        let meant = Url::parse(&format!("{}{asked}", self.origin)).ok()?.join(reference).ok()?;
        let followed = requested.join(reference).ok()?;
        let target = &meant[Position::BeforePath..Position::AfterQuery];
        let arrives = followed.origin() == requested.origin()
            && self.target_for(&followed[Position::BeforePath..Position::AfterQuery]) == target;
        let is_reachable = self.origin.is_same_server(&Origin::of(&meant)?) && self.target_for(target) == target;
        let rest = after_authority(reference).unwrap_or(&meant[Position::BeforePath..]);
        (is_reachable && !arrives).then(|| format!("{}{rest}", &requested[..Position::BeforePath]))
    }
}

/// The path, query and fragment of an absolute reference, as they were spelled.
fn after_authority(reference: &str) -> Option<&str> {
    let (scheme, rest) = reference.split_once("//")?;
    let is_absolute = ["", "http:", "https:"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
    rest.get(rest.find(['/', '?', '#'])?..).filter(|_| is_absolute)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_root_is_mapped() {
        let upstream = Upstream::parse("http://localhost:3000/a/mcp?key=1").unwrap();
        let targets = ["/", "/?b=2", "/a/mcp", "//", "*"].map(|target| upstream.target_for(target));
        assert_eq!(targets, ["/a/mcp?key=1", "/a/mcp?key=1&b=2", "/a/mcp", "//", "*"]);
    }

    #[test]
    fn references_change_only_if_they_would_miss_the_proxy() {
        let upstream = Upstream::parse("http://localhost:3000/a/sse").unwrap();
        for (requested, reference, expected) in [
            ("/a/sse", "http://localhost:3000/m/../n?s=%2f'#f", Some("/m/../n?s=%2f'#f")),
            ("/a/sse", "HTTP://0.0.0.0:3000/m", Some("/m")),
            ("/a/sse", "//localhost:3000/m", Some("/m")),
            ("/", "m?s=1", Some("/a/m?s=1")),
            ("/", "?s=1", None),
            ("/a/sse", "m?s=1", None),
            ("/", "/m?next=http://localhost:3000/", None),
            ("/a/sse", "http://localhost:3001/m", None),
            ("/a/sse", "https://localhost:3000/m", None),
            ("/a/sse", "http://localhost:3000@other.invalid/m", None),
            ("/a/sse", "http://localhost:3000/", None),
        ] {
            let requested = Url::parse(&format!("http://127.0.0.1:9000{requested}")).unwrap();
            let expected = expected.map(|rest| format!("http://127.0.0.1:9000{rest}"));
            assert_eq!(upstream.proxy_url_for(reference, &requested), expected, "{reference}");
        }
    }
}
