//! `Mcp-Session-Id`: how it is made, sent back and retired.

mod echo;
mod expiry;
mod issue;

use super::roster::{PerRun, roster};

pub type Checks = roster![PerRun<issue::Issue>, PerRun<echo::Echo>, PerRun<expiry::Expiry>];
