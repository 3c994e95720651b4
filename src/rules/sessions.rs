//! `Mcp-Session-Id`: how it is made, sent back and retired.

mod echo;
mod expiry;
mod issue;
mod stateless;

use super::registry::{PerRun, registry};

pub type Checks =
    registry![PerRun<stateless::Stateless>, PerRun<issue::Issue>, PerRun<echo::Echo>, PerRun<expiry::Expiry>];
