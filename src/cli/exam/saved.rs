//! `--compare`: the results in the JSON reports of earlier runs.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde::Deserialize;

use crate::cli::output::shown;
use crate::config::Source;
use crate::engine::{ScenarioScore, Scorecard};
use crate::exam::{self, Paper};
use crate::protocol::Revision;

const NEXT_STEP: &str = "write one with `mcplint exam --report FILE.json -- CLIENT`";

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Saved {
    exam: Labelled,
    scenarios: Vec<ScenarioScore>,
}

#[derive(Deserialize)]
struct Labelled {
    label: String,
}

/// Unless `papers` is the whole exam, other scenarios are left out.
pub fn read(paths: &[PathBuf], papers: &[Paper]) -> anyhow::Result<Vec<Scorecard>> {
    let mut sheets = paths.iter().map(|path| read_one(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let labels = Vec::from_iter(sheets.iter().map(|sheet| sheet.label.clone()));
    let is_whole = papers.len() == exam::papers().count();
    for (sheet, path) in sheets.iter_mut().zip(paths) {
        sheet.marks.retain(|mark| is_whole || papers.iter().any(|paper| paper.is_named(&mark.name)));
        if labels.iter().filter(|label| **label == sheet.label).count() > 1 {
            sheet.label = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
    }
    Ok(sheets)
}

fn read_one(path: &Path) -> anyhow::Result<Scorecard> {
    let Saved { exam, scenarios } = serde_json::from_str(&Source::read(path, NEXT_STEP)?.text)
        .map_err(|error| anyhow!("{} is not the JSON report of an exam: {error}; {NEXT_STEP}", shown(path)))?;
    let is_valid =
        |mark: &ScenarioScore| Revision::parse(&mark.revision).is_some() && (0.0..=1.0).contains(&mark.score);
    if !scenarios.iter().all(is_valid) {
        bail!("{} holds an unknown revision, or a score outside 0 to 1; {NEXT_STEP}", shown(path));
    }
    Ok(Scorecard { label: exam.label, marks: scenarios })
}
