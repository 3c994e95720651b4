//! What `probe` ran, which only it can tell the report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::replay::Replayed;
use crate::protocol::Revision;

#[derive(Clone, Debug, Default)]
pub struct ProbeResults {
    pub seed: u64,
    pub cases: Vec<(CaseName, CaseStatus)>,
    /// For each finding, the case that showed each of its occurrences.
    pub cases_by_finding: Vec<Vec<CaseName>>,
    /// The tools that were not called, and why.
    pub skipped_tools: BTreeMap<String, &'static str>,
    pub calls: ToolCalls,
    /// Only `replay` of a recording has it.
    pub replayed: Option<Replayed>,
}

/// What became of the run's budget of tool calls.
#[derive(Clone, Debug, Default)]
pub struct ToolCalls {
    pub budget: Option<usize>,
    /// About how many the whole plan would take.
    pub planned: usize,
    pub made: usize,
    /// The budget has skipped a case or cut one short.
    pub is_over_budget: bool,
    /// The cases that ran with only some of their calls.
    pub cases_cut_short: usize,
    /// The listed tools that may be called.
    pub allowed: BTreeSet<String>,
    pub called: BTreeSet<String>,
    /// How many more tools `--allow-read-only` would allow.
    pub barred_read_only: usize,
}

/// A case in one of the server's eras.
#[derive(Clone, Debug)]
pub struct CaseName {
    pub name: String,
    /// The newest revision that the server speaks in that era.
    pub revision: Revision,
    pub transport: &'static str,
    /// Where it is saved for replay.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CaseStatus {
    Planned,
    Passed,
    /// It showed a finding.
    Failed,
    Skipped(String),
    #[strum(to_string = "out of time")]
    OutOfTime,
}
