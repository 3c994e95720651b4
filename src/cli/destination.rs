//! The formats of a report, and the files that it is written to.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::output::{print, shown};
pub use super::protected::protect_input;
use super::protected::{self, is_same_file};
use crate::atomic_file;
use crate::report::location::Locations;
use crate::report::{self, Report, Threshold};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Concise,
    Json,
    Sarif,
    Junit,
    Github,
    Markdown,
    Html,
}

impl Format {
    pub fn render(self, report: &Report, threshold: Threshold) -> anyhow::Result<String> {
        Ok(match self {
            Format::Concise if !report.scorecards.agents.is_empty() => report::bench::concise(&report.scorecards),
            Format::Concise | Format::Sarif | Format::Junit | Format::Github if report.scorecards.is_comparison() => {
                anyhow::bail!(
                    "a comparison supports only the formats text, json, markdown and html; choose one of them"
                )
            }
            Format::Text => report::text::render(report),
            Format::Concise => report::concise::render(report, &Locations::find(report)),
            Format::Json => report::json::render(report),
            Format::Sarif => report::sarif::render(report, &Locations::find(report)),
            Format::Junit => report::junit::render(report, threshold)?,
            Format::Github => report::github::render(report, threshold, &Locations::find(report)),
            Format::Markdown => report::markdown::render(report, threshold),
            Format::Html => report::html::render(report, threshold)?,
        })
    }

    /// Returns true if it is lines for people, among which other output may stand.
    pub fn is_text(self) -> bool {
        matches!(self, Format::Text | Format::Concise)
    }

    /// The report without its findings. A format that is a document has that of `text`.
    pub fn summary(self, report: &Report) -> String {
        match self {
            Format::Concise if report.scorecards.is_comparison() => report::exam::text::totals(&report.scorecards),
            Format::Concise => report::concise::summary(report),
            _ => report::summary::render(report),
        }
    }

    pub fn of_file(path: &Path) -> Option<Format> {
        const ENDINGS: [(&str, Format); 7] = [
            (".sarif", Format::Sarif),
            (".sarif.json", Format::Sarif),
            (".json", Format::Json),
            (".xml", Format::Junit),
            (".md", Format::Markdown),
            (".html", Format::Html),
            (".txt", Format::Text),
        ];
        let name = path.to_string_lossy().to_ascii_lowercase();
        ENDINGS.into_iter().find_map(|(ending, format)| name.ends_with(ending).then_some(format))
    }
}

#[derive(Clone)]
pub struct Destination {
    pub format: Format,
    pub path: PathBuf,
}

impl Destination {
    /// `FORMAT=FILE`, or a file whose name tells the format.
    pub fn parse(argument: &str) -> Result<Destination, String> {
        let named = argument.split_once('=').and_then(|(name, path)| Some((Format::from_str(name, true).ok()?, path)));
        match named.or_else(|| Some((Format::of_file(argument.as_ref())?, argument))) {
            Some((_, "")) => Err("name a file after the `=`".to_owned()),
            Some((format, path)) => Ok(Destination { format, path: path.into() }),
            None => Err("end the name in .sarif, .xml, .md, .html, .json or .txt, or write FORMAT=FILE with one of \
                         text, concise, json, sarif, junit, github, markdown and html"
                .to_owned()),
        }
    }
}

/// Fails before the work if an output cannot be written, or would replace something that must stay.
pub fn check(outputs: &[PathBuf]) -> anyhow::Result<()> {
    for (index, path) in outputs.iter().enumerate() {
        protected::check(path, None)?;
        atomic_file::check_writable(path).with_context(|| unwritable(path))?;
        let is_replaced = atomic_file::target_of(path).is_ok_and(|target| target.is_some());
        let is_taken = outputs[..index].iter().any(|other| other == path || is_replaced && is_same_file(other, path));
        ensure!(!is_taken, "{} is named for two reports; give each a file of its own", shown(path));
    }
    outputs.iter().try_for_each(|path| protected::protect_named_files(path))
}

pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    // A capture may have taken the name since the run began.
    protected::check(path, None)?;
    atomic_file::write(path, &anstream::adapter::strip_str(text).to_string()).with_context(|| unwritable(path))
}

pub fn write_or_print(path: Option<&Path>, text: &str) -> anyhow::Result<()> {
    path.map_or_else(|| print(text), |path| write(path, text))
}

fn unwritable(path: &Path) -> String {
    format!("cannot write the report to {} (name a file in a folder that you can write to)", shown(path))
}
