//! Event streams: their framing, their ends, resumption, and what may travel on which.

mod closing;
mod framing;
mod placement;
mod resumption;

use super::registry::{PerRun, PerSession, registry};

pub type Checks = registry![
    PerRun<framing::Framing>,
    PerRun<placement::Placement>,
    PerRun<resumption::Resumption>,
    PerSession<closing::Closing>,
];
