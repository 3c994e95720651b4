//! A proxy and wire linter for the Model Context Protocol.
//!
//! The product is the `mcplint` binary. This library offers one thing: [`lint`] a recording, and
//! get a [`Report`].
//!
//! ```
//! let transcript = r#"
//! --> {"jsonrpc":"2.0","id":1,"method":"ping"}
//! <-- {"jsonrpc":"2.0","id":1,"result":{}}
//! "#;
//! let report = mcp_wirelint::lint(transcript.as_bytes())?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), mcp_wirelint::Error>(())
//! ```

#![forbid(unsafe_code)]
// Much of the engine is used only by the commands. A fuzzer builds sooner without `main`, and so leaves more unused.
#![cfg_attr(any(fuzzing, not(feature = "cli")), allow(dead_code, unused_imports))]

mod capture;
mod engine;
mod failpoint;
mod library;
#[cfg(test)]
mod page_tests;
mod protocol;
mod report;
mod rulebook;
mod rules;
mod state;
mod sync;
mod syntax;

#[cfg(feature = "cli")]
mod atomic_file;
#[cfg(feature = "cli")]
mod bench;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cli")]
mod demo;
#[cfg(feature = "cli")]
mod diff;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod exam;
#[cfg(feature = "cli")]
mod export;
#[cfg(feature = "cli")]
mod host_config;
#[cfg(feature = "cli")]
mod migration;
#[cfg(feature = "cli")]
mod probe;
#[cfg(feature = "cli")]
mod source;
#[cfg(feature = "cli")]
mod tui;

#[cfg(fuzzing)]
pub mod fuzzing;

#[doc(hidden)]
#[cfg(all(feature = "cli", not(fuzzing)))]
pub use cli::main;
pub use library::{Error, Report, lint};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
