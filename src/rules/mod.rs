//! The checks, one module per area. `docs/adding-a-rule.md` says how to write one.

mod check;
mod definitions;
mod disguised;
mod findings;
mod house;
mod refusal;
mod registry;

mod apps;
mod authorization;
mod cancellation;
mod capabilities;
mod completion;
mod configuration;
pub mod connection;
mod directories;
mod elicitation;
mod exam;
mod headers;
mod hosts;
mod http;
mod input;
mod jsonrpc;
mod lifecycle;
mod lists;
mod logging;
mod operations;
mod progress;
mod prompts;
mod resources;
mod roots;
mod sampling;
mod schemas;
mod security;
mod sessions;
mod shape;
mod stdio;
mod streams;
mod subscriptions;
mod tasks;
mod tools;

pub use check::Check;
pub use directories::Directories;
pub use findings::{Findings, Judgement, Violation};
pub use house::{HouseRule, HouseRules, Part};
pub use jsonrpc::{parser_trap, shown_trigger};
pub use lifecycle::RequiredRevision;
pub use refusal::is_turned_away;
pub use registry::Caller;
use registry::{Registry, registry};
pub use security::looks_secret;

/// In the order they run, so that a later check can read the `faults` that an earlier one found.
type Areas = registry![
    jsonrpc::Checks,
    stdio::Checks,
    http::Checks,
    headers::Checks,
    lifecycle::Checks,
    capabilities::Checks,
    shape::Checks,
    sessions::Checks,
    streams::Checks,
    cancellation::Checks,
    progress::Checks,
    subscriptions::Checks,
    schemas::Checks,
    apps::Checks,
    tools::Checks,
    resources::Checks,
    prompts::Checks,
    completion::Checks,
    logging::Checks,
    lists::Checks,
    input::Checks,
    elicitation::Checks,
    sampling::Checks,
    roots::Checks,
    tasks::Checks,
    authorization::Checks,
    security::Checks,
    operations::Checks,
    hosts::Checks,
    configuration::Checks,
    exam::Checks,
];

/// The checks that a whole run shares.
#[derive(Default)]
pub struct RunChecks(Box<<Areas as Registry>::OfRun>);

#[derive(Default)]
pub struct SessionChecks(<Areas as Registry>::OfSession);

impl RunChecks {
    /// Hands `caller` these and the session's, in order.
    #[inline(always)]
    pub fn call(&mut self, of_session: &mut SessionChecks, caller: &mut impl Caller) {
        Areas::call(&mut self.0, &mut of_session.0, caller);
    }
}
