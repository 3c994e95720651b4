mod eras;
mod handshake;
mod ping;
mod stateless;
mod versions;

use super::roster::{PerRun, PerSession, roster};

pub type Checks = roster![
    PerRun<stateless::SelfDescription>,
    PerSession<handshake::Order>,
    PerRun<versions::Negotiation>,
    PerSession<eras::Eras>,
    PerSession<ping::Pings>,
];
