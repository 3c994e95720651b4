mod declared;
mod methods;

use super::roster::{PerSession, roster};

pub type Checks = roster![PerSession<methods::Methods>, PerSession<declared::Declared>];
