//! The flags and the ending that every reporting subcommand shares.

use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};

use super::destination::{self, Destination, Format};
use super::gate::GateArgs;
use super::{Exit, settings};
use crate::engine::{Engine, Severity};
use crate::report::html::Timelines;
use crate::report::threshold::NO_TRAFFIC;
use crate::report::{self, Report, Threshold, escape, outcomes, score, summary};
use crate::syntax::text::printable;

#[derive(Clone, clap::Args)]
pub struct ReportArgs {
    /// How to write the report [default: by the extension of --output, or text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the report to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also write the report to this file, in the format of its extension (repeatable)
    #[arg(long = "report", value_name = "[FORMAT=]FILE", value_parser = Destination::parse)]
    reports: Vec<Destination>,
    /// Draw the lowest grade as an SVG badge
    #[arg(long, value_name = "FILE.svg")]
    badge: Option<PathBuf>,
    /// Exit with 1 if a side scores below this, from 0 to 100
    #[arg(long, value_name = "SCORE", value_parser = clap::value_parser!(u8).range(..=100), help_heading = "Gate")]
    min_score: Option<u8>,
    #[command(flatten)]
    pub gate: GateArgs,
    #[arg(skip)]
    pub timelines: Timelines,
}

impl ReportArgs {
    /// Fails before the work, rather than after it, if the settings are wrong or a report has nowhere to go.
    pub fn check(&self) -> anyhow::Result<()> {
        self.gate.load()?;
        self.gate.baseline_path().map_or(Ok(()), |baseline| self.protect_input(baseline))?;
        destination::check(&Vec::from_iter(self.paths()))
    }

    /// Refuses a report that would replace this recording.
    pub fn protect_input(&self, recording: &Path) -> anyhow::Result<()> {
        self.paths().try_for_each(|path| destination::protect_input(recording, &path))
    }

    /// Refuses a report that would replace a file that `command` names, as a word or as in `--flag=FILE`.
    pub fn protect_command_files(&self, command: &[OsString]) -> anyhow::Result<()> {
        let values = command.iter().filter_map(|word| Some(Path::new(word.to_str()?.split_once('=')?.1)));
        let paths = command.iter().map(Path::new).chain(values);
        paths.filter(|path| path.is_file()).try_for_each(|file| self.protect_input(file))
    }

    /// An engine that judges as these flags ask.
    pub fn engine(&self, source: String) -> Engine {
        let engine = Engine::new(source).with_policy(self.gate.policy().clone());
        let shows_traffic = self.format() == Format::Html || self.files().any(|file| file.format == Format::Html);
        if shows_traffic { self.timelines.observe(engine) } else { engine }
    }

    /// Adds the traffic that the engines kept for the report.
    pub fn with_timeline(&self, report: impl Into<Report>) -> Report {
        let mut report = report.into();
        report.timeline = self.timelines.of(&report);
        report
    }

    /// Whether stdout is for people, so that findings may be streamed to it.
    pub fn is_text_on_stdout(&self) -> bool {
        self.format().is_text() && self.output.is_none()
    }

    /// Whether stdout is a document, which nothing else may write to.
    pub fn owns_stdout(&self) -> bool {
        !self.format().is_text() && self.output.is_none()
    }

    /// Writes the report, and says how to exit.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Exit> {
        self.write(report)?;
        self.exit(report, "check that this is the right file, and that it was recorded with its bodies")
    }

    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        match self.output {
            Some(_) => print_stderr(&self.format().summary(report)),
            None => print(&self.render(report)?)?,
        }
        self.write_files(report)
    }

    pub fn render(&self, report: &Report) -> anyhow::Result<String> {
        self.format().render(report, self.threshold())
    }

    /// Returns true if `--format` itself says JSON, and not just the name of a file.
    pub fn is_json_asked(&self) -> bool {
        self.format == Some(Format::Json)
    }

    /// One that cannot be written does not cost the others, since a live run cannot be repeated.
    pub fn write_files(&self, report: &Report) -> anyhow::Result<()> {
        let reports = self.files().map(|file| ("report", file.format.render(report, self.threshold()), file.path));
        let badge = self.badge.clone().map(|path| ("badge", Ok(report::badge::render(report)), path));
        let mut outcome = Ok(());
        for (what, text, path) in reports.chain(badge) {
            let written = text.and_then(|text| destination::write(&path, &text));
            let announce = |()| print_line(&format!("The {what} is in {}", shown(&path)));
            outcome = outcome.and(written.map(announce));
        }
        outcome
    }

    /// `if_silent` is the next step for a user whose run saw no traffic.
    pub fn exit(&self, report: &Report, if_silent: &str) -> anyhow::Result<Exit> {
        let incomplete = outcomes::incomplete(report).filter(|_| report.is_inconclusive());
        if !report.has_verdict() {
            bail!(incomplete.unwrap_or_else(|| format!("{NO_TRAFFIC}; {if_silent}")));
        }
        let (failed, threshold) = (self.gate.close(report)?, self.threshold());
        if let Some(why) = incomplete {
            ensure!(failed, "{why}. To let such a run pass, add --allow-incomplete");
            return Ok(Exit::Findings);
        }
        let shortfalls = threshold.alerts(report);
        shortfalls.iter().for_each(|shortfall| print_error(&anyhow!("{shortfall}")));
        if failed || !shortfalls.is_empty() {
            return Ok(Exit::Findings);
        }
        ensure!(report.saw_traffic, "{NO_TRAFFIC}; {if_silent}");
        if threshold.min_score.is_some() && score::by_side(report).iter().all(|side| side.score.exercised() == 0) {
            bail!("a minimum score is set, but no MUST or SHOULD was exercised; check --side, --select and --ignore");
        }
        Ok(Exit::Clean)
    }

    pub fn format(&self) -> Format {
        self.format.or_else(|| Format::of_file(self.output.as_ref()?)).unwrap_or(Format::Text)
    }

    pub fn formats(&self) -> impl Iterator<Item = Format> {
        self.files().map(|file| file.format).chain([self.format()])
    }

    pub fn has_badge(&self) -> bool {
        self.badge.is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.files().map(|file| file.path).chain(self.badge.clone())
    }

    fn files(&self) -> impl Iterator<Item = Destination> {
        let main = self.output.clone().map(|path| Destination { format: self.format(), path });
        main.into_iter().chain(self.reports.iter().cloned())
    }

    pub fn threshold(&self) -> Threshold {
        let min_score = self.min_score.or_else(|| settings::current()?.min_score);
        Threshold { fail_on: self.gate.least_failing(), min_score }
    }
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

/// The columns that prose on stdout may fill.
pub fn text_width() -> usize {
    const WIDEST: usize = 100;
    let terminal = std::io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    terminal.map_or(WIDEST, |(columns, _)| usize::from(columns).clamp(40, WIDEST))
}

/// Writes to stderr, if anyone is there to read it.
pub fn print_stderr(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Writes a line to stderr that a CI runner does not take for a command.
pub fn print_line(line: &str) {
    print_stderr(&escape::text_in_log(&format!("{line}\n")));
}

pub fn print_warning(warning: &str) {
    print_labelled(Severity::Warning, warning);
}

pub fn print_error(error: &anyhow::Error) {
    print_labelled(Severity::Error, &format!("{error:#}"));
}

fn print_labelled(severity: Severity, text: &str) {
    let paint = summary::style(severity);
    let text = super::redaction::without_secrets(text);
    let lines: Vec<_> = text.lines().map(printable).collect();
    print_stderr(&format!("{paint}{severity}{paint:#}: {}\n", escape::text_in_log(&lines.join("\n"))));
}
