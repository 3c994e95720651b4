//! How a conversation opens, and which era and revision it is in.

mod eras;
mod handshake;
mod ping;
mod required_revision;
mod stateless;
mod versions;

pub use required_revision::RequiredRevision;

use super::registry::{PerRun, PerSession, SkipPlainCalls, registry};

pub type Checks = registry![
    PerRun<stateless::SelfDescription>,
    PerSession<handshake::Order>,
    SkipPlainCalls<PerRun<versions::Negotiation>>,
    PerSession<eras::Eras>,
    SkipPlainCalls<PerSession<ping::Pings>>,
];
