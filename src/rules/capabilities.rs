mod declared;
mod methods;

use super::registry::{PerSession, registry};

pub type Checks = registry![PerSession<methods::Methods>, PerSession<declared::Declared>];
