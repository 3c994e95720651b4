//! The public interface. Whatever is here has to keep working in every later release.

use std::io::Read;

use crate::capture::input;
use crate::engine::{self, Engine, Severity};
use crate::report;

/// Judges a capture in any format that `mcplint lint` reads.
pub fn lint(capture: impl Read) -> Result<Report, Error> {
    let mut engine = Engine::new("capture".to_owned());
    let notes = input::read(capture, &mut |entry| engine.feed(entry)).map_err(Error)?;
    let mut report = engine.finish();
    notes.into_iter().for_each(|note| report.note(note));
    Ok(Report(report))
}

/// What [`lint`] found.
#[derive(Debug)]
pub struct Report(engine::Report);

impl Report {
    /// Whether the capture holds MCP traffic, and no finding in it is an error.
    pub fn passed(&self) -> bool {
        self.0.saw_traffic && self.0.count(Severity::Error) == 0
    }

    /// What `mcplint lint --format json` prints.
    pub fn to_json(&self) -> String {
        report::json::render(&self.0)
    }
}

/// The capture could not be read. The message names the line and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);
