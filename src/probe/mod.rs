//! Makes the traffic that a client would not think of. The rules judge it, as they would any other.
//!
//! ```text
//! detect ─▶ plan ─▶ runner ─▶ client ─▶ link ─▶ record ─▶ settle
//! eras and  suites  shares    speaks    stdio,  capture   one report, the
//! listings  → cases processes MCP       HTTP    + engine  same on every run
//! ```

mod answer;
mod bench;
mod budget;
mod case_file;
mod client;
mod conformance;
mod detect;
mod fuzz;
mod history;
mod letter;
mod link;
mod mask;
mod plan;
mod random;
mod rate;
mod recheck;
mod record;
mod resend;
mod robustness;
mod runner;
mod security;
mod server;
mod settle;
mod sitting;
mod suite;

pub use bench::{Bench, Options, Target};
pub use budget::Budget;
pub use case_file::CaseFile;
pub use client::{OrSkip, Outcome, Probe, Stop};
pub use detect::{Detected, Era, detect};
pub use history::History;
pub use letter::{Letter, Reply};
pub use plan::{Case, Plan};
pub use random::Random;
pub use rate::RateLimit;
pub use recheck::{Recheck, Verdict};
pub use resend::Calls;
pub use runner::run;
pub use security::Consent;
pub use server::{Server, Tool};
pub use settle::{Settled, account, settle};
pub use suite::Suite;
