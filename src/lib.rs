//! A proxy and wire linter for the Model Context Protocol.
//!
//! The product is the `mcplint` binary. This library offers one thing: [`lint`] a capture, and
//! get a [`Report`].

mod capture;
mod cli;
mod config;
mod conversation;
mod demo;
mod diff;
mod engine;
mod export;
mod hosts;
mod library;
mod migration;
#[cfg(test)]
mod page_tests;
mod protocol;
mod report;
mod rulebook;
mod rules;
mod source;
mod syntax;
mod tui;

#[doc(hidden)]
pub use cli::main;
pub use library::{Error, Report, lint};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
