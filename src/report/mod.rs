//! The report of a run, and the formats that it and the rule book can be written in.

pub mod badge;
pub mod bench;
pub mod cases;
pub mod checklist;
pub mod concise;
pub mod coverage;
pub mod doctor;
pub mod escape;
pub mod exam;
pub mod excused;
pub mod explanation;
pub mod github;
pub mod hosts;
#[cfg(feature = "cli")]
pub mod html;
pub mod json;
#[cfg(feature = "cli")]
pub mod junit;
pub mod known;
pub mod location;
pub mod markdown;
mod notation;
pub mod outcomes;
pub mod probe;
pub mod prose;
pub mod ranking;
pub mod replay;
pub mod rules;
pub mod sarif;
pub mod score;
pub mod summary;
pub mod text;
pub mod threshold;
pub mod timeline;
pub mod tool_calls;
pub mod words;

use std::ops::{Deref, DerefMut};

use crate::engine::{self, Finding};
pub use threshold::Threshold;

/// The engine's report, to which it dereferences, and what only the command that ran can add to it.
#[derive(Debug, Default)]
pub struct Report {
    engine: engine::Report,
    /// Empty unless a format shows the traffic.
    pub timeline: timeline::Timeline,
    /// What `probe` or `replay` ran.
    pub probe: Option<probe::ProbeResults>,
    pub scorecards: exam::Scorecards,
    /// What `doctor` found out about each server.
    pub checkup: Option<doctor::Checkup>,
}

impl Report {
    /// Adds the findings and the timeline of another recording.
    pub fn append(&mut self, other: Report) {
        self.timeline.merge(other.timeline, self.engine.sources.len());
        self.engine.merge(other.engine);
    }

    /// The probe case that showed each occurrence of the finding. Empty in any report but a probe's.
    pub fn cases_of(&self, finding: &Finding) -> &[probe::CaseName] {
        self.probe.as_ref().and_then(|probe| probe.cases_by_finding.get(finding.index)).map_or(&[], Vec::as_slice)
    }

    /// The result of the exam's scenario that this source is the traffic of.
    fn scenario(&self, source: usize) -> Option<&exam::ScenarioScore> {
        let name = self.sources.get(source)?;
        self.scorecards.own.as_ref()?.scenarios.iter().find(|scenario| scenario.name == *name)
    }

    /// The file that holds a source. In an exam the source has its scenario's name.
    fn file_of(&self, source: usize) -> &str {
        let capture = self.scenario(source).and_then(|scenario| scenario.capture.as_ref());
        capture.or(self.sources.get(source)).map_or("", String::as_str)
    }

    /// Returns true if the sources are an exam's scenarios, and not files.
    fn is_exam(&self) -> bool {
        self.scorecards.own.is_some()
    }
}

impl From<engine::Report> for Report {
    fn from(engine: engine::Report) -> Report {
        Report { engine, ..Report::default() }
    }
}

impl Deref for Report {
    type Target = engine::Report;

    fn deref(&self) -> &engine::Report {
        &self.engine
    }
}

impl DerefMut for Report {
    fn deref_mut(&mut self) -> &mut engine::Report {
        &mut self.engine
    }
}
