//! `--compare`: the results in the JSON reports of earlier runs.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde::Deserialize;

use crate::cli::output::shown;
use crate::config::Source;
use crate::exam::{self, ScenarioCase};
use crate::report::exam::{ScenarioScore, Scorecard};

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

/// Unless `cases` is the whole exam, other scenarios are left out.
pub fn read(paths: &[PathBuf], cases: &[ScenarioCase]) -> anyhow::Result<Vec<Scorecard>> {
    let mut scorecards = paths.iter().map(|path| read_one(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let labels = Vec::from_iter(scorecards.iter().map(|scorecard| scorecard.label.clone()));
    let is_whole = cases.len() == exam::cases().count();
    for (scorecard, path) in scorecards.iter_mut().zip(paths) {
        scorecard.scenarios.retain(|result| is_whole || cases.iter().any(|case| case.is_named(&result.name)));
        if labels.iter().filter(|label| **label == scorecard.label).count() > 1 {
            scorecard.label = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
    }
    Ok(scorecards)
}

fn read_one(path: &Path) -> anyhow::Result<Scorecard> {
    let Saved { exam, scenarios } = serde_json::from_str(&Source::read(path, NEXT_STEP)?.text)
        .map_err(|error| anyhow!("{} is not the JSON report of an exam: {error}; {NEXT_STEP}", shown(path)))?;
    if !scenarios.iter().all(ScenarioScore::is_valid) {
        bail!("{} holds an unknown revision, or a score outside 0 to 1; {NEXT_STEP}", shown(path));
    }
    Ok(Scorecard { label: exam.label, scenarios })
}
