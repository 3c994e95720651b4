//! Which methods a peer may use, given its revision and the declared capabilities.

mod declared;
mod methods;

use super::registry::{PerSession, registry};

pub type Checks = registry![PerSession<methods::Methods>, PerSession<declared::Declared>];
