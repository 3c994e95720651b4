//! The two ways in which a client can reach the proxy: as its server, or as its proxy.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;

use crate::capture::redact::without_keys;
use crate::cli::live::IF_SILENT;
use crate::source::http::{
    AddedHeader, CertificateAuthority, Forward, HostGuard, ListenAddress, Listener, NamedHost, OAuthRelay,
    PrivateAddresses, Relay, Reverse, Upstream, acceptor_from_files, proxy_variables,
};
use crate::syntax::text::printable;

#[derive(clap::Args)]
pub struct ModeArgs {
    /// The URL of the server's MCP endpoint; for a stdio server, use `mcplint wrap`
    #[arg(long, value_name = "URL", required_unless_present = "forward")]
    upstream: Option<String>,
    /// Accept requests addressed to this name as well as to this machine (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Send the server this header, filling in each ${VARIABLE} from the environment (repeatable)
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Leave OAuth challenges and metadata as they are, instead of relaying the login
    #[arg(long)]
    no_rewrite: bool,
    /// Whether a login may lead the proxy to loopback and private addresses
    #[arg(long, value_name = "WHEN", default_value = "auto", conflicts_with = "no_rewrite")]
    private_addresses: PrivateAddresses,
    /// Listen on https, with a certificate from mcplint's own authority unless --tls-cert names one
    #[arg(long)]
    tls: bool,
    /// Listen on https with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Be the client's HTTP proxy rather than its server, and rewrite nothing
    #[arg(long, conflicts_with_all = ["allow_host", "header", "private_addresses", "tls", "tls_cert"])]
    forward: bool,
    /// With --forward, read this host's traffic as well as the upstream's (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", requires = "forward")]
    decrypt: Vec<NamedHost>,
}

pub enum Mode {
    Reverse { upstream: Upstream, added: Vec<AddedHeader>, guard: HostGuard, login: Option<PrivateAddresses> },
    Forward { upstream: Option<Upstream>, named: Vec<NamedHost>, authority: Box<CertificateAuthority> },
}

/// How a client finds its way through the proxy.
pub struct ClientSettings {
    /// What it takes for its server's URL.
    pub url: Option<String>,
    /// The same, if that is the proxy's.
    pub listen: Option<String>,
    pub variables: Vec<(&'static str, OsString)>,
    pub summary: String,
}

impl ModeArgs {
    pub fn check(&self, listen: &ListenAddress) -> anyhow::Result<Mode> {
        let upstream = self.upstream.as_deref().map(Upstream::parse).transpose()?;
        if self.forward {
            let upstreams = upstream.iter().map(|upstream| NamedHost::of(&upstream.origin));
            let named: Vec<_> = upstreams.chain(self.decrypt.iter().cloned()).collect();
            named
                .first()
                .context("--forward reads only the hosts that you name; add --upstream URL or --decrypt HOST")?;
            return Ok(Mode::Forward { upstream, named, authority: Box::new(CertificateAuthority::open()?) });
        }
        let added = self.header.iter().map(|text| AddedHeader::parse(text, |name| std::env::var(name).ok()));
        let mut guard = HostGuard::default();
        self.allow_host.iter().chain(&listen.host).try_for_each(|host| guard.allow(host))?;
        Ok(Mode::Reverse {
            upstream: upstream.context("name the server with --upstream URL")?,
            added: added.collect::<anyhow::Result<_>>()?,
            guard,
            login: (!self.no_rewrite).then_some(self.private_addresses),
        })
    }

    /// Gives the listener its certificate, if it needs one.
    pub fn client_settings(&self, mode: &Mode, listener: &mut Listener) -> anyhow::Result<ClientSettings> {
        match mode {
            Mode::Reverse { upstream, guard, .. } => {
                let variables = self.secure(listener, guard)?;
                let scheme = if listener.tls.is_some() { "https" } else { "http" };
                let endpoint = without_keys(upstream.endpoint());
                // The root leads to the upstream's own path, so the client needs no key.
                let path = if endpoint == upstream.endpoint() { upstream.advertised_path() } else { "/" };
                let url = format!("{scheme}://{}{path}", listener.address());
                let summary = format!("{url} for {endpoint}");
                Ok(ClientSettings { url: Some(url.clone()), listen: Some(url), variables, summary })
            }
            Mode::Forward { authority, .. } => {
                let proxy = format!("http://{}", listener.address());
                let variables = [proxy_variables(&proxy), authority.trust_variables()?].concat();
                let summary = format!("{proxy}/ as a forward proxy");
                Ok(ClientSettings { url: self.upstream.clone(), listen: None, variables, summary })
            }
        }
    }

    /// Returns the variables with which clients trust the certificate, if it is our own.
    fn secure(&self, listener: &mut Listener, guard: &HostGuard) -> anyhow::Result<Vec<(&'static str, OsString)>> {
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            listener.tls = Some(acceptor_from_files(certificate, key)?);
        } else if self.tls {
            let authority = CertificateAuthority::open()?;
            let own = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
            listener.tls = Some(authority.acceptor([&own, guard.allowed()].concat())?);
            return authority.trust_variables();
        }
        Ok(Vec::new())
    }

    /// The next step for a user whose run saw no traffic.
    pub fn if_silent(&self) -> &'static str {
        if self.forward {
            "check that the client uses HTTP_PROXY and HTTPS_PROXY (Node 24 does, Node 20 does not), or leave out --forward"
        } else {
            IF_SILENT
        }
    }

    /// What a stranger who reaches the proxy can reach.
    pub fn exposure(&self) -> &'static str {
        match (self.forward, self.header.is_empty()) {
            (true, _) => "all that this one can, through mcplint",
            (false, true) => "the server through mcplint",
            (false, false) => "the server through mcplint, with your --header values",
        }
    }
}

impl Mode {
    pub fn upstream(&self) -> Option<&Upstream> {
        match self {
            Mode::Reverse { upstream, .. } => Some(upstream),
            Mode::Forward { upstream, .. } => upstream.as_ref(),
        }
    }

    pub fn added_headers(&self) -> &[AddedHeader] {
        match self {
            Mode::Reverse { added, .. } => added,
            Mode::Forward { .. } => &[],
        }
    }

    pub fn serve(self, listener: Listener, relay: Relay) {
        let notices = relay.notices.clone();
        match self {
            Mode::Reverse { upstream, added, guard, login } => {
                let reverse = Reverse { upstream, added, guard, relay };
                match login {
                    Some(private_addresses) => listener.serve(OAuthRelay::new(reverse, private_addresses), &notices),
                    None => listener.serve(reverse, &notices),
                }
            }
            Mode::Forward { named, authority, .. } => listener.serve(Forward::new(named, *authority, relay), &notices),
        }
    }
}

impl ClientSettings {
    /// The variables as commands for the platform's usual shell, if there are any.
    pub fn exports(&self) -> Option<Vec<String>> {
        let export = |(name, value): &(&str, OsString)| {
            let value = printable(&value.to_string_lossy()).into_owned();
            if cfg!(windows) {
                format!("$env:{name} = '{}'", value.replace('\'', "''"))
            } else {
                format!("export {name}={}", shlex::try_quote(&value).unwrap_or_default())
            }
        };
        (!self.variables.is_empty()).then(|| self.variables.iter().map(export).collect())
    }
}
