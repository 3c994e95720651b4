//! Trials of a coding agent: what it is asked, where it runs, and how the server that it wrote is tried.
//! The exam's scenarios and the probe's cases make the traffic, and the ordinary rules judge it.

mod agent;
mod dropped;
pub mod prompt;
mod sandbox;
mod server_check;
mod server_scenarios;
mod server_trial;
mod workspace;

pub use agent::Agent;
pub use sandbox::Sandbox;
pub use server_scenarios::{ServerCase, server_cases};
pub use server_trial::{LaunchedServer, Verdict, try_server};
pub use workspace::{Workspace, content_digest};
