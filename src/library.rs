//! The public interface. Whatever is here has to keep working in every later release.

use std::fmt;
use std::io::Read;

use crate::capture::input;
use crate::engine::{Engine, Launches, Severity};
use crate::report;
use crate::report::threshold::NO_TRAFFIC;

/// Judges a recording in any format that `mcplint lint` reads. It applies every built-in rule, and
/// reads no `mcplint.toml`.
pub fn lint(recording: impl Read) -> Result<Report, Error> {
    let mut engine = Launches::new(|| Engine::new("recording".to_owned()));
    let notes = input::read(recording, &mut |entry| engine.feed(entry)).map_err(Error)?;
    let mut report = engine.finish();
    notes.into_iter().for_each(|note| report.note(note));
    Ok(Report(report.into()))
}

/// What [`lint`] found. It displays as the text report, without colour.
#[derive(Debug)]
pub struct Report(report::Report);

impl Report {
    /// Whether the recording holds MCP traffic, all of it could be judged, and no finding in it is an error.
    pub fn passed(&self) -> bool {
        self.0.saw_traffic && !self.0.is_inconclusive() && self.0.count(Severity::Error) == 0
    }

    /// What `mcplint lint --format json` prints.
    pub fn to_json(&self) -> String {
        report::json::render(&self.0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", anstream::adapter::strip_str(&report::text::render(&self.0)))?;
        if self.0.has_verdict() { Ok(()) } else { writeln!(f, "{NO_TRAFFIC}") }
    }
}

/// The recording could not be read. The message names the line and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);
