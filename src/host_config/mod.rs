//! The configuration files in which MCP hosts list their servers.

mod attached;
pub mod bridging;
mod configuration;
mod disabled;
mod entry;
mod executable;
mod file;
mod git;
mod local_scope;
mod locations;
mod members;
mod servers;
mod source;
mod tree;
mod wrapping;

pub use attached::AttachedFiles;
pub use configuration::Configuration;
pub use entry::{Entry, Transport};
pub use executable::{Executable, is_gone};
pub use file::{ConfigFile, json_at};
pub use local_scope::{LocalScope, Override};
pub use locations::Host;
pub use servers::{Change, Launch, Server, Wrapper};
pub use source::{Scope, Source};
