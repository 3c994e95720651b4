//! `--compare`: the trials in the JSON reports of earlier runs.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use serde::Deserialize;

use crate::cli::output::shown;
use crate::config::Source;
use crate::report::bench::{AgentResults, StoredTrial};

const NEXT_STEP: &str = "write one with `mcplint bench --role client --report FILE.json -- AGENT`";

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Saved {
    bench: Heading,
    trials: Vec<StoredTrial>,
}

#[derive(Deserialize)]
struct Heading {
    agent: String,
    role: String,
}

/// Agents of one name are told apart by their files' names.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<AgentResults>> {
    let mut agents = paths.iter().map(|path| read_one(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let names = Vec::from_iter(agents.iter().map(|agent| agent.name.clone()));
    for (agent, path) in agents.iter_mut().zip(paths) {
        if names.iter().filter(|name| **name == agent.name).count() > 1 {
            agent.name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
    }
    Ok(agents)
}

fn read_one(path: &Path) -> anyhow::Result<AgentResults> {
    let Saved { bench, trials } = serde_json::from_str(&Source::read(path, NEXT_STEP)?.text)
        .map_err(|error| anyhow!("{} is not the JSON report of a benchmark: {error}; {NEXT_STEP}", shown(path)))?;
    let trials = Vec::from_iter(trials.into_iter().map(StoredTrial::into_score));
    let is_valid = trials.iter().all(|trial| trial.is_valid());
    ensure!(is_valid, "{} holds an unknown revision, or a score outside 0 to 1; {NEXT_STEP}", shown(path));
    Ok(AgentResults::new(bench.agent, bench.role, trials))
}
