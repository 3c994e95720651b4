//! Makes the traffic that a client would not think of. The rules judge it, as they would any other.
//!
//! ```text
//! detect ─▶ plan ─▶ runner ─▶ client ─▶ transport ─▶ record ─▶ merge
//! eras and  suites  shares    speaks    stdio,       capture   one report, the
//! listings  → cases processes MCP       HTTP         + engine  same on every run
//! ```
//!
//! [`ClientSession`] uses the same client for the requests that a user really means.

mod answer;
mod budget;
mod case_file;
mod client;
mod client_session;
mod conformance;
mod context;
mod crashes;
mod detect;
mod fuzz;
mod history;
mod login;
mod mask;
mod merge;
mod parallel;
mod plan;
mod random;
mod rate;
mod recheck;
mod record;
mod request;
mod resend;
mod robustness;
mod runner;
mod security;
mod server;
mod session;
mod setup;
mod suite;
mod transport;
mod user;
mod views;

pub use budget::Budget;
pub use case_file::CaseFile;
pub use client::{Completed, Failure, OrSkip, Outcome, Probe, Stop};
pub use client_session::{ClientSession, Listing, Opening, delete_capture};
pub use context::{Options, ProbeContext, Target, load_adjusted};
pub use detect::{Detected, Era, detect};
pub use history::History;
pub use login::{Browser, Grant, Login, LoginSettings};
pub use merge::{Merged, list_cases, merge};
pub use parallel::map_in_parallel;
pub use plan::{Case, Plan};
pub use random::Random;
pub use rate::RateLimit;
pub use recheck::{Recheck, Verdict};
pub use request::{ProbeRequest, Reply};
pub use resend::CallReader;
pub use runner::run;
pub use security::Consent;
pub use server::{Server, Tool};
pub use setup::{LOCAL_RATE, Setup, inherited_environment};
pub use suite::Suite;
pub use user::{Identity, NoUser, User};
