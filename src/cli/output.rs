//! The flags and the ending that every reporting subcommand shares.

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use clap::ValueEnum;

use super::Exit;
use crate::engine::{Engine, Report, Severity};
use crate::report;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, clap::Args)]
pub struct ReportArgs {
    /// How to write the report
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Write the report to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl ReportArgs {
    /// An engine that judges as these flags ask.
    pub fn engine(&self, source: String) -> Engine {
        Engine::new(source)
    }

    /// Writes the report, and says how to exit.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Exit> {
        let text = report::json::render(report);
        match &self.output {
            Some(path) => std::fs::write(path, text)?,
            None => std::io::stdout().write_all(text.as_bytes())?,
        }
        if !report.saw_traffic {
            bail!("no MCP traffic was seen");
        }
        Ok(if report.count(Severity::Error) > 0 { Exit::Findings } else { Exit::Clean })
    }
}

pub fn print_error(error: &anyhow::Error) {
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
}
