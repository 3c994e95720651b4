//! HTTP traffic. A [`Listener`] accepts clients, a [`client::Client`] reaches servers, `relay`
//! carries one exchange between them through the recorder, and [`Reverse`] or [`Forward`] decides where to.
//! [`OAuthRelay`] stands before a [`Reverse`], so that clients can log in through it.

mod added_header;
mod authority;
mod body;
pub mod client;
mod discovery;
mod endpoint;
mod failure;
mod forward;
mod guard;
mod headers;
mod inject;
mod listener;
mod oauth;
mod ragged;
mod reach;
mod relay;
mod reverse;
mod server;
mod tls;
mod upstream;

pub use added_header::AddedHeader;
pub use authority::Authority;
pub use failure::Failure;
pub use forward::{Forward, NamedHost, proxy_variables};
pub use guard::HostGuard;
pub use headers::{recorded, version_name};
pub use inject::{Injection, Injector};
pub use listener::{ListenAddress, Listener};
pub use oauth::OAuthRelay;
pub use reach::PrivateAddresses;
pub use relay::Relay;
pub use reverse::Reverse;
pub use server::{Handler, Peer};
pub use tls::{Trust, acceptor_from_files, self_signed_acceptor};
pub use upstream::{Origin, Upstream};

/// 24 hex digits that stand for `bytes` in a name.
fn fingerprint(bytes: &[u8]) -> String {
    crate::syntax::fingerprint(bytes, 12)
}
