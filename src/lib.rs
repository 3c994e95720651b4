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
// A fuzzer builds much sooner without `main`, which leaves most of the crate unused.
#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod atomic_file;
mod capture;
mod cli;
mod config;
mod demo;
mod diff;
mod engine;
mod exam;
mod export;
mod failpoint;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host_config;
mod library;
mod migration;
#[cfg(test)]
mod page_tests;
mod probe;
mod protocol;
mod report;
mod rulebook;
mod rules;
mod source;
mod state;
mod sync;
mod syntax;
mod tui;

#[doc(hidden)]
#[cfg(not(fuzzing))]
pub use cli::main;
pub use library::{Error, Report, lint};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
