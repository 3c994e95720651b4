//! `Mcp-Session-Id`: how it is made, sent back and retired.

mod echo;
mod expiry;
mod issue;
mod stateless;

use super::registry::{PerRun, SkipPlainStdioCalls, registry};

pub type Checks = registry![
    PerRun<stateless::Stateless>,
    SkipPlainStdioCalls<PerRun<issue::Issue>>,
    SkipPlainStdioCalls<PerRun<echo::Echo>>,
    PerRun<expiry::Expiry>
];
