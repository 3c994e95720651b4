//! HTTP traffic. A [`Listener`] accepts clients, a [`client::Client`] reaches servers, `relay`
//! carries one exchange between them through the recorder, and [`Reverse`] or [`Forward`] decides where to.
//! [`OAuthRelay`] stands before a [`Reverse`], so that clients can log in through it. For those two, `fast_path`
//! carries the simple exchanges, and hyper the rest.

mod added_header;
mod body;
mod ca;
pub mod client;
mod discovery;
mod endpoint;
mod failure;
mod fast_path;
mod forward;
mod guard;
mod header_policy;
mod headers;
mod inject;
mod keep_alive;
mod linger;
mod listener;
mod oauth;
mod relay;
mod reverse;
mod server;
mod sniff;
mod socket;
mod ssrf_guard;
mod tls;
mod upstream;

use tokio::io::{AsyncRead, AsyncWrite};

pub use added_header::AddedHeader;
pub use ca::CertificateAuthority;
pub use failure::Failure;
#[cfg(fuzzing)]
pub use fast_path::test_harness::assert_cuts_do_not_matter;
pub use forward::{Forward, NamedHost, proxy_variables};
pub use guard::HostGuard;
pub use headers::{recorded, recorded_request};
pub use inject::{Injection, Injector};
pub use listener::{ListenAddress, Listener};
pub use oauth::OAuthRelay;
pub use relay::{Relay, describe_response};
pub use reverse::Reverse;
pub use server::{Handler, Peer};
pub use ssrf_guard::PrivateAddresses;
pub use tls::{Trust, acceptor_from_files, self_signed_acceptor};
pub use upstream::{Origin, Upstream};

/// A connection, with or without TLS.
type Stream = Box<dyn Duplex>;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

/// 24 hex digits that stand for `bytes` in a name.
fn fingerprint(bytes: &[u8]) -> String {
    crate::syntax::fingerprint(bytes, 12)
}
