//! Where a local server listens, from the system's socket table. Nothing is dialled to find out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use listeners::{Protocol, SocketState};
use url::{Host, Url};

use super::{NOT_LOCAL, is_local};
use crate::probe::{OrSkip, Plan, Server};
use crate::protocol::markers::subject;

pub fn plan(server: &Server, plan: &mut Plan) {
    plan.case("bound-address", |probe| {
        let table = listeners::get_all().ok().or_skip("mcplint cannot read the system's list of listening sockets")?;
        let listening =
            table.iter().filter(|entry| entry.protocol == Protocol::TCP && entry.state == SocketState::Listen);
        let table = Vec::from_iter(listening.map(|entry| (entry.process.pid, entry.socket)));
        let widest = probe.server().url.as_ref().and_then(|url| widest_address(&table, url));
        let widest = widest.or_skip("this user cannot see the server among the system's listening sockets")?;
        probe.action(subject::BOUND, Some(widest.to_string()));
        Ok(())
    })
    .unless(!is_local(server), NOT_LOCAL);
}

/// Of the sockets on the URL's port that belong to the process behind the URL. Another may use the port elsewhere.
fn widest_address(table: &[(u32, SocketAddr)], url: &Url) -> Option<IpAddr> {
    let port = url.port_or_known_default()?;
    let sockets = || table.iter().filter(|(_, socket)| socket.port() == port).map(|(pid, socket)| (*pid, socket.ip()));
    let (v4, v6) = (IpAddr::from(Ipv4Addr::UNSPECIFIED), IpAddr::from(Ipv6Addr::UNSPECIFIED));
    let takers = match url.host()? {
        Host::Ipv4(dialled) => vec![dialled.into(), v4, v6],
        Host::Ipv6(dialled) => vec![dialled.into(), v6],
        Host::Domain(_) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into(), v4, v6],
    };
    let owner_of = |taker| sockets().filter(|(_, address)| address.to_canonical() == taker).map(|(pid, _)| pid).min();
    let owner = takers.into_iter().find_map(owner_of)?;
    let own = sockets().filter(|(pid, _)| *pid == owner).map(|(_, address)| address);
    own.min_by_key(|address| (address.to_canonical().is_loopback(), *address))
}

#[cfg(test)]
mod tests {
    use super::widest_address;

    #[test]
    fn only_the_dialled_process_and_port_count() {
        let widest = |url: &str, table: &[(u32, &str)]| {
            let table = Vec::from_iter(table.iter().map(|(pid, socket)| (*pid, socket.parse().unwrap())));
            widest_address(&table, &url.parse().unwrap()).map(|address| address.to_string()).unwrap_or_default()
        };
        assert_eq!(widest("http://127.0.0.1:81", &[(1, "[::]:81")]), "::");
        assert_eq!(widest("http://localhost:81", &[(1, "[::1]:81"), (1, "192.0.2.1:81")]), "192.0.2.1");
        assert_eq!(
            widest("http://127.0.0.1:81", &[(1, "127.0.0.1:81"), (2, "[::]:81"), (1, "0.0.0.0:82")]),
            "127.0.0.1"
        );
        assert_eq!(widest("http://[::1]:81", &[(1, "0.0.0.0:81")]), "");
    }
}
