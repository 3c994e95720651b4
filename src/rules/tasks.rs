//! Tasks in both designs: that of 2025-11-25, where either side may run one, and the stateless era's extension.

mod access;
mod creation;
mod dispatch;
mod extension;
mod inputs;
mod listing;
mod negotiation;
mod polling;
mod side_channel;
mod status;
mod tags;

use super::registry::{PerRun, PerSession, registry};

pub type Checks = registry![
    PerRun<negotiation::Negotiation>,
    PerRun<extension::Extension>,
    PerRun<tags::Tags>,
    PerRun<dispatch::Dispatch>,
    PerSession<listing::Cursors>,
    PerSession<polling::StreamedPolls>,
];
