//! A small weather server and a client for it, each with a few of the faults that real ones have.
//! Every fault is marked `Fault:` where it is committed.

mod client;
mod server;

pub use client::converse;
pub use server::WeatherServer;

const HANDSHAKE_VERSION: &str = "2025-11-25";
const STATELESS_VERSION: &str = "2026-07-28";
