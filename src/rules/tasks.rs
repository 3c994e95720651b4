//! Tasks in both designs: that of 2025-11-25, where either side may run one, and the stateless era's extension.

mod access;
mod creation;
mod extension;
mod following;
mod inputs;
mod listing;
mod negotiation;
mod side_channel;
mod status;
mod tags;
mod task;
mod tracker;

use super::registry::{PerRun, PerSession, registry};

pub type Checks = registry![
    PerRun<negotiation::Negotiation>,
    PerRun<extension::Extension>,
    PerRun<tags::Tags>,
    PerRun<tracker::Tracker>,
    PerSession<listing::Cursors>,
    PerSession<following::StreamedPolls>,
];
