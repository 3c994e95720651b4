//! Keeps a server on the internet from steering the proxy into the user's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether the URLs that a server names may lead to addresses that are not public.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum PrivateAddresses {
    /// Only if the server itself is at such an address, and never to link-local addresses
    #[default]
    Auto,
    /// Always
    Allow,
    /// Never
    Deny,
}

/// Whether the upstream was ever reached at a public address. That is never taken back, since a
/// name can be made to resolve to a private one later.
#[derive(Clone, Debug, Default)]
pub struct SeenInPublic(Arc<AtomicBool>);

impl SeenInPublic {
    pub fn note(&self, address: IpAddr) {
        self.note_if(scope_of(address) == Scope::Public);
    }

    pub fn note_if(&self, is_public: bool) {
        self.0.fetch_or(is_public, Ordering::Relaxed);
    }

    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl PrivateAddresses {
    pub fn admits(self, address: IpAddr, upstream_is_public: bool) -> bool {
        match (self, scope_of(address)) {
            (PrivateAddresses::Allow, _) | (_, Scope::Public) => true,
            (PrivateAddresses::Auto, Scope::Private) => !upstream_is_public,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Public,
    /// Loopback, private ranges, and all else that the internet does not route.
    Private,
    /// Cloud metadata services hand out credentials here.
    LinkLocal,
}

fn scope_of(address: IpAddr) -> Scope {
    match address.to_canonical() {
        IpAddr::V4(address) => scope_of_v4(address),
        IpAddr::V6(address) => scope_of_v6(address),
    }
}

fn scope_of_v4(address: Ipv4Addr) -> Scope {
    match address.octets() {
        [169, 254, ..] => Scope::LinkLocal,
        [0 | 10 | 127 | 224.., ..] | [100, 64..=127, ..] | [172, 16..=31, ..] | [192, 168, ..] => Scope::Private,
        [192, 0, 0, _] | [198, 18 | 19, ..] => Scope::Private,
        _ => Scope::Public,
    }
}

fn scope_of_v6(address: Ipv6Addr) -> Scope {
    let embedded = |high: u16, low: u16| scope_of_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 deliver to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0xfe80..=0xfebf, ..] => Scope::LinkLocal,
        // Teredo hides its IPv4 address.
        [0x2001, 0, ..] => Scope::Private,
        [0x2000..=0x3fff, ..] => Scope::Public,
        _ => Scope::Private,
    }
}

#[cfg(test)]
mod tests {
    use super::PrivateAddresses::{Allow, Auto, Deny};
    use super::*;

    const PUBLIC: &str = "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107";
    const PRIVATE: &str = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 \
                           224.0.0.1 255.255.255.255 :: ::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
                           64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1";
    const LINK_LOCAL: &str = "169.254.0.1 fe80::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1";

    #[test]
    fn what_may_be_reached_depends_on_where_the_upstream_is() {
        for (addresses, from_public, from_private) in
            [(PUBLIC, true, true), (PRIVATE, false, true), (LINK_LOCAL, false, false)]
        {
            for address in addresses.split_whitespace().map(|address| address.parse().unwrap()) {
                assert_eq!(
                    [Auto.admits(address, true), Auto.admits(address, false)],
                    [from_public, from_private],
                    "{address}"
                );
                assert_eq!(
                    [Deny.admits(address, false), Allow.admits(address, true)],
                    [from_public, true],
                    "{address}"
                );
            }
        }
    }

    #[test]
    fn an_upstream_that_was_public_once_stays_so() {
        let seen = SeenInPublic::default();
        let after = |address: &str| {
            seen.note(address.parse().unwrap());
            seen.get()
        };
        assert_eq!(["127.0.0.1", "203.0.113.7", "127.0.0.1"].map(after), [false, true, true]);
    }
}
