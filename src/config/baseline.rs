//! The baseline's file: JSON with one entry a line, sorted, so that it reviews and merges well.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::source::{Source, VERSION, other_version};
use crate::atomic_file;
use crate::engine::{Fingerprint, MAX_BASELINE_ENTRIES};

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
struct File {
    accepted: BTreeSet<Fingerprint>,
}

pub fn read(path: &Path) -> anyhow::Result<BTreeSet<Fingerprint>> {
    let source = Source::read(path, "--update-baseline creates a baseline, and --no-baseline runs without one")?;
    match parse::<Versioned>(&source)?.version {
        VERSION => Ok(parse::<File>(&source)?.accepted),
        version => bail!("{}: {}", path.display(), other_version(version)),
    }
}

fn parse<T: DeserializeOwned>(Source { path, text }: &Source) -> anyhow::Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let has_conflict = text.lines().any(|line| line.starts_with("<<<<<<<"));
        let next = if has_conflict { "resolve its merge conflict" } else { "fix it" };
        anyhow!("{} is not a baseline: {error}; {next}, or delete it and use --update-baseline", path.display())
    })
}

pub fn write(path: &Path, entries: &BTreeSet<&Fingerprint>) -> anyhow::Result<()> {
    if entries.len() > MAX_BASELINE_ENTRIES {
        bail!("a baseline holds up to {MAX_BASELINE_ENTRIES} entries; --ignore the rules with the most findings");
    }
    let lines = entries.iter().map(|entry| serde_json::to_string(entry).map(|line| format!("\n    {line}")));
    let lines = lines.collect::<Result<Vec<_>, _>>()?.join(",");
    let text = format!("{{\n  \"version\": {VERSION},\n  \"accepted\": [{lines}\n  ]\n}}\n");
    atomic_file::write(path, &text).with_context(|| {
        format!("cannot write {} (give --baseline a file in a folder that you can write to)", path.display())
    })
}
