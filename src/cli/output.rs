//! The flags and the ending that every reporting subcommand shares.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::Exit;
use super::gate::GateArgs;
use crate::engine::{Engine, Report, Severity};
use crate::report::{self, summary};
use crate::syntax::text::printable;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, clap::Args)]
pub struct ReportArgs {
    /// How to write the report
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    pub format: Format,
    /// Write the report to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub gate: GateArgs,
}

impl ReportArgs {
    /// Fails before the work, rather than after it, if the settings are wrong or the report has nowhere to go.
    pub fn check(&self) -> anyhow::Result<()> {
        self.gate.load()?;
        let Some(path) = &self.output else { return Ok(()) };
        let writable = match fs::symlink_metadata(path) {
            Ok(_) if path.is_file() || path.is_dir() => File::options().append(true).open(path).map(drop),
            // Opening a pipe only to close it would end its reader.
            Ok(_) => Ok(()),
            Err(_) => File::create_new(path).map(drop).and_then(|()| fs::remove_file(path)),
        };
        writable.with_context(|| unwritable(path))
    }

    /// An engine that judges as these flags ask.
    pub fn engine(&self, source: String) -> Engine {
        Engine::new(source).with_policy(self.gate.policy().clone())
    }

    /// Whether stdout is for people, so that findings may be streamed to it.
    pub fn is_text_on_stdout(&self) -> bool {
        self.format == Format::Text && self.output.is_none()
    }

    /// Writes the report, and says how to exit.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Exit> {
        self.write(report)?;
        self.exit(report, "check that this is the right file, and that it was recorded with its bodies")
    }

    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        let text = match self.format {
            Format::Text => report::text::render(report),
            Format::Json => report::json::render(report),
        };
        let Some(path) = &self.output else { return print(&text) };
        fs::write(path, anstream::adapter::strip_str(&text).to_string()).with_context(|| unwritable(path))?;
        print_aside(&format!("{}The report is in {}\n", summary::render(report), shown(path)));
        Ok(())
    }

    /// `if_silent` is the next step for a user whose run saw no traffic.
    pub fn exit(&self, report: &Report, if_silent: &str) -> anyhow::Result<Exit> {
        if !report.saw_traffic {
            bail!("no MCP traffic was seen, so nothing was checked; {if_silent}");
        }
        let failed = self.gate.close(report)?;
        Ok(if failed { Exit::Findings } else { Exit::Clean })
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write the report to {} (give --output a file in a folder that you can write to)", shown(path))
}

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Writes to stdout, with colour only where it is wanted. A reader that has left is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(()),
    }
}

/// Writes to stderr, if anyone is there to read it.
pub fn print_aside(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn print_warning(warning: &str) {
    print_labelled(Severity::Warning, warning);
}

pub fn print_error(error: &anyhow::Error) {
    print_labelled(Severity::Error, &format!("{error:#}"));
}

fn print_labelled(severity: Severity, text: &str) {
    let (paint, label) = (summary::style(severity), report::words::severity(severity));
    let lines: Vec<_> = text.lines().map(printable).collect();
    print_aside(&format!("{paint}{label}{paint:#}: {}\n", lines.join("\n")));
}
