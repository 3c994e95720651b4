//! The parties to a conversation.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A party that can be at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Client,
    Server,
    AuthServer,
}

impl Side {
    pub const ALL: [Side; 3] = [Side::Client, Side::Server, Side::AuthServer];

    /// Who receives what this side sends.
    pub fn peer(self) -> Side {
        match self {
            Side::Client => Side::Server,
            Side::Server | Side::AuthServer => Side::Client,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Side::Client => "client",
            Side::Server => "server",
            Side::AuthServer => "auth-server",
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
