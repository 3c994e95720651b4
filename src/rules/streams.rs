//! Event streams: their framing, their ends, resumption, and what may travel on which.

mod closing;
mod framing;
mod placement;
mod resumption;

use super::registry::{PerRun, PerSession, SkipPlainStdioCalls, registry};

pub type Checks = registry![
    PerRun<framing::Framing>,
    SkipPlainStdioCalls<PerRun<placement::Placement>>,
    SkipPlainStdioCalls<PerRun<resumption::Resumption>>,
    SkipPlainStdioCalls<PerSession<closing::Closing>>,
];
