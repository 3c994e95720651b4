//! Refuses requests that were addressed to someone else.
//!
//! A web page can make its own name resolve to this machine. The server's defence is to check
//! `Host`, which the proxy replaces, so the proxy has to check it instead.

use std::net::IpAddr;

use anyhow::Context;
use http::uri::Authority;

use super::upstream::is_this_machine;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct HostGuard {
    allowed: Vec<String>,
}

impl HostGuard {
    /// Any port in `host` is ignored.
    pub fn allow(&mut self, host: &str) -> anyhow::Result<()> {
        let name = match host.parse::<IpAddr>() {
            Ok(address) => Some(address.to_string()),
            Err(_) => parse(host.as_bytes()).map(|authority| name_of(&authority).to_owned()),
        };
        let name = name.filter(|name| !name.contains('*')).with_context(|| {
            format!("{} is not a host name; give --allow-host one name, such as host.docker.internal", quote(host))
        })?;
        self.allowed.push(name);
        Ok(())
    }

    pub fn allowed(&self) -> &[String] {
        &self.allowed
    }

    /// `local` is the address that the client connected to.
    pub fn admits(&self, host: &[u8], local: IpAddr) -> bool {
        parse(host).is_some_and(|authority| {
            let name = name_of(&authority);
            is_this_machine(name)
                || name.parse() == Ok(local.to_canonical())
                || self.allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
        })
    }
}

fn parse(host: &[u8]) -> Option<Authority> {
    Authority::try_from(host).ok().filter(|_| !host.contains(&b'@'))
}

fn name_of(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']']).trim_end_matches('.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_and_allowed_ones_pass() {
        let mut guard = HostGuard::default();
        guard.allow("Dev.invalid:80").unwrap();
        let admits = |host: &str| guard.admits(host.as_bytes(), [192, 0, 2, 7].into());
        for host in
            ["localhost:9000", "LOCALHOST.", "app.localhost", "127.0.0.2", "[::1]:1", "192.0.2.7:9", "dev.invalid:9"]
        {
            assert!(admits(host), "{host}");
        }
        for host in
            ["", "a.invalid", "localhost.invalid", "127.0.0.1.invalid", "a@localhost", "192.0.2.8", "x.dev.invalid"]
        {
            assert!(!admits(host), "{host}");
        }
    }
}
