//! The files in which a team says what it wants: `mcplint.toml`, house rules and baselines.

pub mod baseline;
mod file;
mod house;
mod house_schema;
mod source;
mod words;

use std::path::{Path, PathBuf};

use serde::Deserialize;

pub use source::Source;
pub use words::{Choice, FailOn, HeaderName, HostName, Word};

use crate::capture::redact;
use crate::engine::Policy;
use words::Many;

pub const FILE_NAME: &str = "mcplint.toml";
pub const STARTER: &str = include_str!("starter.toml");

#[derive(Debug, Default)]
pub struct Config {
    /// Without its baseline, which a flag may replace before it is read.
    pub policy: Policy,
    pub baseline: Option<PathBuf>,
    pub fail_on: Option<FailOn>,
    pub min_score: Option<u8>,
    pub redaction: redact::Options,
    /// The files that it was read from: `mcplint.toml` and the house rules.
    pub files: Vec<PathBuf>,
}

/// The nearest `mcplint.toml` in `folder` or above it.
pub fn find(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.symlink_metadata().is_ok())
}

/// Reads the file at `path`, if there is one, and adopts its house rules and those of `more_house_rules`.
pub fn load(path: Option<&Path>, more_house_rules: &[PathBuf]) -> anyhow::Result<Config> {
    #[derive(Deserialize)]
    struct Named {
        #[serde(default, rename = "house-rules")]
        house_rules: Many<PathBuf>,
    }
    let if_missing = "check its path, or run without it by adding --no-config";
    let source = path.map(|path| Source::read(path, if_missing)).transpose()?;
    // The rest of the file may name house rules, so they come first.
    let mut files = Vec::new();
    if let Some(source) = &source {
        files.extend(source.parse::<Named>()?.house_rules.0.iter().map(|file| source.beside(file)));
    }
    files.extend_from_slice(more_house_rules);
    let house = house::adopt(&files)?;
    let mut config = source.as_ref().map(file::read).transpose()?.unwrap_or_default();
    for (rule, severity) in house {
        config.policy.add_house_rule(rule, severity);
    }
    files.extend(path.map(Path::to_owned));
    Ok(Config { files, ..config })
}
