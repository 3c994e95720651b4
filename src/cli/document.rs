//! What `diff`, `lock` and `migrate` share: they read a recording for something other than its findings.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::destination::{self, Format};
use super::lint::{name_of, open, unreadable};
use super::output::print_warning;
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::capture::{input, unrecorded};
use crate::diff::{self, Comparison};
use crate::engine::{Engine, Launches, Observer, Report};
use crate::report::escape;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DocumentFormat {
    Text,
    Concise,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub struct DocumentArgs {
    /// How to write the report [default: by the extension of --output, or text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<DocumentFormat>,
    /// Write the report to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
}

impl DocumentArgs {
    /// Loads the settings, and refuses a report that would replace one of the `inputs`.
    pub fn check(&self, inputs: &[&Path]) -> anyhow::Result<()> {
        self.config.load()?;
        self.output
            .iter()
            .try_for_each(|output| inputs.iter().try_for_each(|input| destination::protect_input(input, output)))?;
        destination::check(self.output.as_slice())
    }

    pub fn format(&self) -> DocumentFormat {
        self.format.unwrap_or_else(|| match self.output.as_deref().and_then(Format::of_file) {
            Some(Format::Json) => DocumentFormat::Json,
            Some(Format::Markdown) => DocumentFormat::Markdown,
            _ => DocumentFormat::Text,
        })
    }

    pub fn write_comparison(&self, comparison: &Comparison) -> anyhow::Result<()> {
        self.write(&match self.format() {
            DocumentFormat::Text => diff::text(comparison),
            DocumentFormat::Concise => diff::concise(comparison),
            DocumentFormat::Json => diff::json(comparison),
            DocumentFormat::Markdown => diff::markdown(comparison),
        })
    }

    /// JSON has had its own escapes, and so holds nothing more that a CI runner would obey.
    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        destination::write_or_print(self.output.as_deref(), &escape::text_in_log(text))
    }
}

pub fn observe(path: &Path, observer: impl Observer + Clone + 'static) -> anyhow::Result<Report> {
    observe_file(path, open(path).with_context(|| unreadable(path))?, observer)
}

pub fn check_traffic(path: &Path, report: &Report) -> anyhow::Result<()> {
    ensure!(report.saw_traffic, "{} holds no MCP traffic; check that it is the right file", name_of(path));
    Ok(())
}

/// `file` is the content of `path`.
pub fn observe_file(path: &Path, file: impl Read, observer: impl Observer + Clone + 'static) -> anyhow::Result<Report> {
    let name = name_of(path);
    let mut engine = Launches::new(|| Engine::new(name.clone()).observed_by(observer.clone()));
    let read = input::read_with(file, RedactionArgs::default().redactor(), &mut |entry| engine.feed(entry));
    let notes = read.with_context(|| unreadable(path))?;
    let mut report = engine.finish();
    unrecorded::note(path).into_iter().for_each(|note| report.note_unsaved(note));
    notes.iter().chain(&report.notes).for_each(|note| print_warning(&format!("{name}: {note}")));
    Ok(report)
}
