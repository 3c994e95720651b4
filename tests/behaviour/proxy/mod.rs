//! `mcplint proxy`. The tests that end it with a signal run on Unix only.

#[cfg(unix)]
mod capture;
#[cfg(unix)]
mod command;
mod connections;
mod extremes;
mod fast_path;
mod fidelity;
mod forward;
mod login;
mod rewrites;
mod secure;
#[cfg(unix)]
mod start;
mod streams;
mod trouble;
mod unanswered;
