//! The groups of cases that `--suites` chooses from.

use super::{Case, Plan, Server, conformance, fuzz, robustness, security};

/// In the order they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Suite {
    /// Valid and invalid requests for every feature that the server declares
    Conformance,
    /// Broken, odd and large messages, and whether the server is alive afterwards
    Robustness,
    /// Valid, boundary and invalid arguments, made from each tool's schema
    Fuzz,
    /// Foreign origins, bad tokens, leaks, missing limits, and harmless injection tests
    Security,
}

impl Suite {
    pub fn cases(self, server: &Server) -> Vec<Case> {
        let mut plan = Plan::new(self.into(), server.options.seed);
        match self {
            Suite::Conformance => conformance::plan(server, &mut plan),
            Suite::Robustness => robustness::plan(server, &mut plan),
            Suite::Fuzz => fuzz::plan(server, &mut plan),
            Suite::Security => security::plan(server, &mut plan),
        }
        plan.into_cases()
    }
}
