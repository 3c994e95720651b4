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

use super::registry::{PerRun, PerSession, SkipPlainCalls, SkipPlainStdioCalls, registry};

pub type Checks = registry![
    PerRun<negotiation::Negotiation>,
    SkipPlainCalls<PerRun<extension::Extension>>,
    SkipPlainCalls<PerRun<tags::Tags>>,
    SkipPlainCalls<PerRun<dispatch::Dispatch>>,
    SkipPlainCalls<PerSession<listing::Cursors>>,
    SkipPlainStdioCalls<PerSession<polling::StreamedPolls>>,
];
