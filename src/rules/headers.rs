//! The headers that repeat what a request's body, or its handshake, already says.

mod annotations;
mod mirrors;
mod validation;
mod version;

use super::roster::{PerRun, PerSession, roster};

pub type Checks =
    roster![PerRun<version::VersionHeader>, PerRun<annotations::Annotations>, PerSession<validation::Validation>,];
