//! What `diff` and `migrate` share: both read a capture for something other than its findings.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::lint::{name_of, open};
use super::output::{print, print_warning, shown};
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::capture::input;
use crate::engine::{Engine, Observer, Report};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DocumentFormat {
    Text,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub struct DocumentArgs {
    /// How to write the result
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    pub format: DocumentFormat,
    /// Write the result to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub config: ConfigArgs,
}

impl DocumentArgs {
    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        let Some(path) = &self.output else { return print(text) };
        std::fs::write(path, anstream::adapter::strip_str(text).to_string())
            .with_context(|| format!("cannot write {}", shown(path)))
    }
}

pub fn observe(path: &Path, observer: impl Observer + 'static) -> anyhow::Result<Report> {
    let name = name_of(path);
    let mut engine = Engine::new(name.clone()).observed_by(observer);
    let read = open(path)
        .map_err(anyhow::Error::from)
        .and_then(|file| input::read_with(file, RedactionArgs::default().redactor(), &mut |entry| engine.feed(entry)));
    let notes = read.with_context(|| format!("cannot read {name}"))?;
    let report = engine.finish();
    ensure!(report.saw_traffic, "{name} holds no MCP traffic; check that it is the right file");
    notes.iter().chain(&report.notes).for_each(|note| print_warning(&format!("{name}: {note}")));
    Ok(report)
}
