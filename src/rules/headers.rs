//! The headers that repeat what a request's body, or its handshake, already says.

mod annotations;
mod mirrors;
mod validation;
mod version;

use super::registry::{PerRun, PerSession, SkipPlainStdioCalls, registry};

pub type Checks = registry![
    SkipPlainStdioCalls<PerRun<version::VersionHeader>>,
    SkipPlainStdioCalls<PerSession<validation::Validation>>
];
