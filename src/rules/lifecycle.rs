mod eras;
mod handshake;
mod ping;
mod stateless;
mod versions;

use super::registry::{PerRun, PerSession, registry};

pub type Checks = registry![
    PerRun<stateless::SelfDescription>,
    PerSession<handshake::Order>,
    PerRun<versions::Negotiation>,
    PerSession<eras::Eras>,
    PerSession<ping::Pings>,
];
