//! The configuration files in which MCP hosts list their servers.

mod file;
mod locations;
mod servers;
mod tree;

pub use file::ConfigFile;
pub use locations::Host;
pub use servers::{Change, Launch, Server};
