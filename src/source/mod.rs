//! Where traffic comes from. Sources move bytes and never judge them.

pub mod bridge;
pub mod command;
pub mod http;
#[cfg(windows)]
mod job;
pub mod launched;
mod notices;
pub mod program;
pub mod signals;
pub mod stdio;

pub use notices::Notices;
