//! HTTP traffic. A [`Listener`] accepts clients, a [`client::Client`] reaches servers, `relay`
//! carries one exchange between them through the recorder, and [`Reverse`] decides where to.

mod added_header;
mod body;
pub mod client;
mod endpoint;
mod failure;
mod guard;
mod headers;
mod listener;
mod relay;
mod reverse;
mod server;
mod tls;
mod upstream;

pub use added_header::AddedHeader;
pub use guard::HostGuard;
pub use listener::{ListenAddress, Listener};
pub use relay::Relay;
pub use reverse::Reverse;
pub use server::{Handler, Peer};
pub use tls::Trust;
pub use upstream::{Origin, Upstream};
