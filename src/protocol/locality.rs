//! How far away a URL's host is, going by its spelling alone.

use std::net::{IpAddr, Ipv4Addr};

use url::{Host, Url};

/// Endings that no public registry delegates.
const PRIVATE_DOMAINS: [&str; 4] = [".local", ".localdomain", ".internal", ".home.arpa"];

pub fn is_loopback(url: &Url) -> bool {
    name(url).is_some_and(|name| name == "localhost" || name.ends_with(".localhost"))
        || address(url).is_some_and(|address| address.is_loopback())
}

/// Loopback, or the address that a server binds to listen everywhere: dialling it stays on the machine.
pub fn is_this_machine(url: &Url) -> bool {
    is_loopback(url) || address(url).is_some_and(|address| address.is_unspecified())
}

/// This machine, or a name or address that only a private network can reach.
pub fn is_internal(url: &Url) -> bool {
    let is_private_name = |name: &str| !name.contains('.') || PRIVATE_DOMAINS.iter().any(|end| name.ends_with(end));
    let is_private_address = |address| match address {
        IpAddr::V4(address) => address.is_private() || address.is_link_local() || is_shared(address),
        IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
    };
    is_this_machine(url) || name(url).is_some_and(is_private_name) || address(url).is_some_and(is_private_address)
}

/// 100.64.0.0/10, which carriers and mesh VPNs use.
fn is_shared(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [100, 64..=127, ..])
}

fn name(url: &Url) -> Option<&str> {
    url.domain().map(|name| name.trim_end_matches('.'))
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_holds_the_nearer_ones() {
        let ranges = [
            ("LOCALHOST. app.localhost 127.0.0.2 [::1] [::ffff:127.0.0.1]", [true, true, true]),
            ("0.0.0.0 [::]", [false, true, true]),
            ("nas nas.local. db.internal 10.1.2.3 169.254.0.1 100.64.0.1", [false, false, true]),
            ("[fd00::1] [fe80::1] [::ffff:192.168.0.1]", [false, false, true]),
            ("localhost.example local.example 100.128.0.1 192.0.2.1 [2001:db8::1]", [false, false, false]),
        ];
        for (hosts, expected) in ranges {
            for host in hosts.split(' ') {
                let url = Url::parse(&format!("http://{host}/")).unwrap();
                assert_eq!([is_loopback(&url), is_this_machine(&url), is_internal(&url)], expected, "{host}");
            }
        }
    }
}
