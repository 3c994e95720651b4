//! Event streams: their framing, their ends, resumption, and what may travel on which.

mod closing;
mod framing;
mod placement;
mod resumption;

use super::roster::{PerRun, PerSession, roster};

pub type Checks = roster![
    PerRun<framing::Framing>,
    PerSession<placement::Placement>,
    PerSession<resumption::Resumption>,
    PerSession<closing::Closing>,
];
