//! What `probe` ran, which only it can tell the report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::protocol::Revision;

#[derive(Clone, Debug)]
pub struct Probed {
    pub seed: u64,
    pub cases: Vec<(CaseName, CaseStatus)>,
    /// The tools that were not called, and why.
    pub skipped_tools: BTreeMap<String, &'static str>,
}

/// A case in one of the server's eras.
#[derive(Clone, Debug)]
pub struct CaseName {
    pub name: String,
    /// The newest that the server speaks in that era.
    pub revision: Revision,
    pub transport: &'static str,
    /// Where it is saved for replay.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaseStatus {
    Planned,
    Passed,
    /// It showed a finding.
    Failed,
    Skipped(String),
    OutOfTime,
}
