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

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_run::<negotiation::Negotiation>();
    checks.per_run::<extension::Extension>();
    checks.per_run::<tags::Tags>();
    checks.per_run::<tracker::Tracker>();
    checks.per_session::<listing::Cursors>();
    checks.per_session::<following::StreamedPolls>();
}
