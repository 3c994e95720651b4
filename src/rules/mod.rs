//! The checks, one module per area. `docs/adding-a-rule.md` says how to write one.

mod check;
mod definitions;
mod findings;
mod house;
mod refusal;

mod authorization;
mod cancellation;
mod capabilities;
mod completion;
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

use std::sync::LazyLock;

pub use check::{Check, Hook};
pub use findings::{Breach, Findings};
pub use house::{HouseRule, HouseRules, Part, RequiredRevision};
pub use security::{gives_away, looks_secret};

/// In the order they run, so that a later check can read the `faults` that an earlier one found.
const AREAS: &[fn(&mut Registry)] = &[
    jsonrpc::register,
    stdio::register,
    http::register,
    headers::register,
    lifecycle::register,
    capabilities::register,
    shape::register,
    sessions::register,
    streams::register,
    cancellation::register,
    progress::register,
    subscriptions::register,
    schemas::register,
    tools::register,
    resources::register,
    prompts::register,
    completion::register,
    logging::register,
    lists::register,
    input::register,
    elicitation::register,
    sampling::register,
    roots::register,
    tasks::register,
    authorization::register,
    security::register,
    operations::register,
    hosts::register,
    exam::register,
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry(Vec::new());
    AREAS.iter().for_each(|register| register(&mut registry));
    registry
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Run,
    Session,
}

type Constructor = fn() -> Box<dyn Check>;

struct Registry(Vec<(Scope, Constructor)>);

impl Registry {
    /// For a check that remembers nothing, or remembers across sessions.
    fn per_run<C: Check + Default + 'static>(&mut self) {
        self.0.push((Scope::Run, || Box::<C>::default()));
    }

    /// For a check of which each session gets its own.
    fn per_session<C: Check + Default + 'static>(&mut self) {
        self.0.push((Scope::Session, || Box::<C>::default()));
    }
}

/// Every check in order, with `None` in the place of each of the [`session_checks`].
pub fn run_checks() -> Vec<Option<Box<dyn Check>>> {
    REGISTRY.0.iter().map(|(scope, make)| (*scope == Scope::Run).then(make)).collect()
}

pub fn session_checks() -> Vec<Box<dyn Check>> {
    REGISTRY.0.iter().filter(|(scope, _)| *scope == Scope::Session).map(|(_, make)| make()).collect()
}
