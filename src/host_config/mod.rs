//! The configuration files in which MCP hosts list their servers.

mod executable;
mod file;
mod git;
mod local_scope;
mod locations;
mod members;
mod servers;
mod tree;

pub use executable::{is_gone, own_path};
pub use file::ConfigFile;
pub use local_scope::{LocalScope, Override};
pub use locations::Host;
pub use servers::{Change, Launch, Server, Wrapper};
