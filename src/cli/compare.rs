//! `--compare`: the results in the JSON reports of earlier exams and benchmarks.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::output::shown;
use crate::config::Source;
use crate::report::bench::{AgentResults, StoredTrial};
use crate::report::exam::{ScenarioScore, Scorecard};

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Exam {
    exam: Client,
    scenarios: Vec<ScenarioScore>,
}

#[derive(Deserialize)]
struct Client {
    label: String,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Bench {
    bench: Agent,
    trials: Vec<StoredTrial>,
}

#[derive(Deserialize)]
struct Agent {
    agent: String,
    role: String,
}

pub fn exams(paths: &[PathBuf]) -> anyhow::Result<Vec<Scorecard>> {
    let parts = |Exam { exam, scenarios }| (Scorecard { label: exam.label, scenarios }, ());
    let saved = read(paths, "an exam", "mcplint exam --report FILE.json -- CLIENT", parts)?;
    Ok(saved.into_iter().map(|(scorecard, ())| scorecard).collect())
}

pub fn benchmarks(paths: &[PathBuf]) -> anyhow::Result<Vec<AgentResults>> {
    let parts = |Bench { bench, trials }| {
        let scenarios = trials.into_iter().map(StoredTrial::into_score).collect();
        (Scorecard { label: bench.agent, scenarios }, bench.role)
    };
    let saved = read(paths, "a benchmark", "mcplint bench --role client --report FILE.json -- AGENT", parts)?;
    Ok(saved.into_iter().map(|(card, role)| AgentResults::new(card.label, role, card.scenarios)).collect())
}

/// Reads the reports that `command` writes. Scorecards with one label are told apart by their files' names.
fn read<Saved: DeserializeOwned, Rest>(
    paths: &[PathBuf],
    kind: &str,
    command: &str,
    parts: fn(Saved) -> (Scorecard, Rest),
) -> anyhow::Result<Vec<(Scorecard, Rest)>> {
    let (next_step, mut all) = (format!("write one with `{command}`"), Vec::new());
    for path in paths {
        let (name, saved) = (shown(path), serde_json::from_str(&Source::read(path, &next_step)?.text));
        let saved = saved.map_err(|error| anyhow!("{name} is not the JSON report of {kind}: {error}; {next_step}"))?;
        let (scorecard, rest) = parts(saved);
        let is_valid = scorecard.scenarios.iter().all(ScenarioScore::is_valid);
        ensure!(is_valid, "{name} holds an unknown revision, or a score outside 0 to 1; {next_step}");
        all.push((scorecard, rest));
    }
    let labels = Vec::from_iter(all.iter().map(|(scorecard, _)| scorecard.label.clone()));
    for ((scorecard, _), path) in all.iter_mut().zip(paths) {
        if labels.iter().filter(|label| **label == scorecard.label).count() > 1 {
            scorecard.label = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
    }
    Ok(all)
}
