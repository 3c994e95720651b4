//! The sockets that clients dial.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::server::{self, Handler};
use super::tls;
use super::upstream::Origin;
use crate::source::Notices;

const BACKLOG: u32 = 4096;
/// How often to look for a port that is free in both address families.
const PORT_TRIES: usize = 16;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    /// `None` is loopback, in both address families.
    pub host: Option<String>,
    pub port: u16,
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "give a port from 0 to 65535, as in :9000, or an address and a port, as in 127.0.0.1:9000";
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().ok().filter(|_| !host.contains('/')).ok_or(USAGE)?;
        let is_loopback = host.is_empty() || host.eq_ignore_ascii_case("localhost");
        Ok(ListenAddress { host: (!is_loopback).then(|| host.trim_matches(['[', ']']).to_owned()), port })
    }
}

pub struct Listener {
    sockets: Vec<TcpListener>,
    /// The address of the first socket.
    address: SocketAddr,
    pub tls: Option<TlsAcceptor>,
}

impl Listener {
    /// Must be called within a runtime.
    pub fn bind(wanted: &ListenAddress) -> anyhow::Result<Listener> {
        let port = wanted.port;
        let sockets = match &wanted.host {
            None => bind_loopback(port),
            Some(host) => {
                let found = (host.as_str(), port).to_socket_addrs().ok().and_then(|mut found| found.next());
                let address = found.with_context(|| format!("cannot resolve {host}; give --listen an IP address"))?;
                bind_one(address).map(|socket| vec![socket])
            }
        };
        let sockets = sockets.map_err(|error| explain(&error, wanted))?;
        let address = sockets.first().context("no socket was bound")?.local_addr()?;
        raise_open_file_limit();
        Ok(Listener { sockets, address, tls: None })
    }

    /// The address to dial from this machine.
    pub fn address(&self) -> SocketAddr {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        SocketAddr::new(ip, self.address.port())
    }

    /// Its address, if other machines may be able to reach it.
    pub fn exposed_at(&self) -> Option<SocketAddr> {
        Some(self.address).filter(|address| !address.ip().to_canonical().is_loopback())
    }

    /// Whether a connection to `origin` would come straight back.
    pub fn answers_for(&self, origin: &Origin) -> bool {
        let is_named = |ip: IpAddr| match origin.host().parse::<IpAddr>() {
            Ok(named) => named == ip || ip.is_unspecified() && origin.is_this_machine(),
            Err(_) => origin.is_this_machine() && (ip.is_loopback() || ip.is_unspecified()),
        };
        let mut addresses = self.sockets.iter().filter_map(|socket| socket.local_addr().ok());
        addresses.any(|address| address.port() == origin.port() && is_named(address.ip()))
    }

    /// Serves clients in the background, for as long as the runtime lasts.
    pub fn serve(self, handler: impl Handler, notices: &Notices) {
        let handler = Arc::new(handler);
        for socket in self.sockets {
            tokio::spawn(accept(socket, self.tls.clone(), Arc::clone(&handler), notices.clone()));
        }
    }
}

async fn accept(socket: TcpListener, tls: Option<TlsAcceptor>, handler: Arc<impl Handler>, notices: Notices) {
    loop {
        match socket.accept().await.and_then(|(stream, _)| Ok((stream.local_addr()?, stream))) {
            Ok((local, stream)) => {
                // Without it, a small event can wait 40 ms for the last one's acknowledgement.
                let _ = stream.set_nodelay(true);
                let (handler, notices) = (Arc::clone(&handler), notices.clone());
                match tls.clone() {
                    Some(acceptor) => tokio::spawn(serve_tls(acceptor, stream, local, handler, notices)),
                    None => tokio::spawn(server::serve(Box::new(stream), local, "http", handler, notices)),
                };
            }
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                notices.say(format!("cannot accept a connection: {error}; close some, or raise `ulimit -n`"));
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

async fn serve_tls(
    acceptor: TlsAcceptor,
    stream: TcpStream,
    local: SocketAddr,
    handler: Arc<impl Handler>,
    notices: Notices,
) {
    if let Some(stream) = tls::accept(&acceptor, stream, &notices).await {
        server::serve(Box::new(stream), local, "https", handler, notices).await;
    }
}

/// A machine may lack IPv6. But if another program has the port there, `localhost` would reach it.
fn bind_loopback(port: u16) -> io::Result<Vec<TcpListener>> {
    for _ in 0..if port == 0 { PORT_TRIES } else { 1 } {
        let first = bind_one((Ipv4Addr::LOCALHOST, port).into())?;
        match bind_one((Ipv6Addr::LOCALHOST, first.local_addr()?.port()).into()) {
            Ok(second) => return Ok(vec![first, second]),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(_) => return Ok(vec![first]),
        }
    }
    Err(ErrorKind::AddrInUse.into())
}

fn bind_one(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows the option would let two programs share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn explain(error: &io::Error, ListenAddress { host, port }: &ListenAddress) -> anyhow::Error {
    let host = host.as_deref().unwrap_or("loopback");
    match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("port {port} is already in use; stop the program that has it, or take a free one with --listen :0")
        }
        ErrorKind::PermissionDenied => anyhow!("this user may not listen on port {port}; give --listen one above 1023"),
        ErrorKind::AddrNotAvailable => anyhow!("{host} is not an address of this machine; try --listen :{port}"),
        _ => anyhow!("cannot listen on port {port} of {host}: {error}; try another address with --listen"),
    }
}

/// Each stream takes two descriptors, and the usual soft limit is 256 or 1,024.
#[cfg(unix)]
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // macOS refuses more than the second, whatever its hard limit says.
    for wanted in [65_536, 10_240].map(|wanted| limit.maximum.map_or(wanted, |maximum| maximum.min(wanted))) {
        let is_enough = limit.current.is_none_or(|current| current >= wanted);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok() {
            return;
        }
    }
}

#[cfg(not(unix))]
fn raise_open_file_limit() {}

#[cfg(test)]
mod tests {
    use super::super::Upstream;
    use super::*;

    #[test]
    fn any_address_but_loopback_counts_as_exposed() {
        for (address, is_exposed) in
            [("127.0.0.1:1", false), ("[::1]:1", false), ("0.0.0.0:1", true), ("192.0.2.7:1", true)]
        {
            let listener = Listener { sockets: Vec::new(), address: address.parse().unwrap(), tls: None };
            assert_eq!(listener.exposed_at().is_some(), is_exposed, "{address}");
        }
    }

    #[tokio::test]
    async fn it_knows_its_own_address_under_any_name() {
        let listener = Listener::bind(&":0".parse().unwrap()).unwrap();
        let port = listener.address().port();
        let is_own =
            |host: &str, port| listener.answers_for(&Upstream::parse(&format!("http://{host}:{port}")).unwrap().origin);
        assert!(is_own("localhost", port) && is_own("127.0.0.1", port));
        assert!(!is_own("localhost", port - 1) && !is_own("127.0.0.2", port) && !is_own("other.invalid", port));
    }
}
