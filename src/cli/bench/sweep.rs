//! The folder of a sweep: one folder for each trial, and what it takes to resume.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::trial::Trial;
use crate::atomic_file;
use crate::capture::file::private_options;
use crate::capture::folder;
use crate::cli::output::shown;
use crate::cli::save_folder::cannot;
use crate::config::Source;
use crate::report::bench::StoredTrial;
use crate::report::exam::ScenarioScore;
use crate::syntax::fingerprint;

const VERSION: u32 = 1;
const MANIFEST: &str = "sweep.json";
const RESULT: &str = "result.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(rename = "mcplintSweep")]
    version: u32,
    /// A digest of the agent's command and the settings, since the command may hold a key.
    identity: String,
    finished: bool,
}

pub struct Sweep {
    pub path: PathBuf,
    manifest: Manifest,
    _lock: File,
}

/// Trials cost money, so no sweep here is ever deleted.
pub fn default_parent() -> anyhow::Result<PathBuf> {
    Ok(folder::home()?.join("benches"))
}

impl Sweep {
    /// Without `save`, it goes on with the latest sweep of this identity, if that is unfinished.
    pub fn open(save: Option<&Path>, identity: &str) -> anyhow::Result<Sweep> {
        let identity = fingerprint(identity, 16);
        let path = save.map_or_else(|| default_folder(&identity), |path| Ok(path.to_owned()))?;
        let name = shown(&path);
        match read_manifest(&path)? {
            Some(earlier) if earlier.identity != identity => {
                bail!("{name} holds the trials of another agent, or of other settings; name another folder with --save")
            }
            None if folder::paths_in(&path).next().is_some() => {
                bail!("{name} is not empty; name another folder with --save")
            }
            _ => folder::create_private(&path).with_context(|| cannot("create", &path))?,
        }
        let manifest = Manifest { version: VERSION, identity, finished: false };
        let lock =
            private_options().create(true).open(path.join(".lock")).with_context(|| cannot("write in", &path))?;
        lock.try_lock().map_err(|_| anyhow!("another mcplint is running the trials in {name}"))?;
        write(&path.join(MANIFEST), &manifest)?;
        Ok(Sweep { path, manifest, _lock: lock })
    }

    pub fn result_of(&self, trial: &Trial) -> anyhow::Result<Option<ScenarioScore>> {
        let path = self.folder_of(trial).join(RESULT);
        let score = read::<StoredTrial>(&path)?.map(StoredTrial::into_score);
        ensure!(
            score.iter().all(ScenarioScore::is_valid),
            "{} is damaged; delete it to run the trial again",
            shown(&path)
        );
        Ok(score)
    }

    /// Returns the trial's folder, rid of what an interrupted attempt left there.
    pub fn begin(&self, trial: &Trial) -> anyhow::Result<PathBuf> {
        let path = self.folder_of(trial);
        let emptied = if path.exists() { fs::remove_dir_all(&path) } else { Ok(()) };
        emptied.and_then(|()| folder::create_private(&path)).with_context(|| cannot("create", &path))?;
        Ok(path)
    }

    pub fn keep(&self, trial: &Trial, score: &ScenarioScore) -> anyhow::Result<()> {
        write(&self.folder_of(trial).join(RESULT), &StoredTrial::of(score))
    }

    pub fn finish(self) -> anyhow::Result<PathBuf> {
        write(&self.path.join(MANIFEST), &Manifest { finished: true, ..self.manifest })?;
        Ok(self.path)
    }

    fn folder_of(&self, trial: &Trial) -> PathBuf {
        let attempt = format!("{}-{}", trial.condition().replace(' ', "-"), trial.number);
        self.path.join(trial.case.name().replace('/', "-")).join(attempt)
    }
}

fn default_folder(identity: &str) -> anyhow::Result<PathBuf> {
    let parent = default_parent()?;
    let own = |path: PathBuf| Some((read_manifest(&path).ok()?.filter(|it| it.identity == identity)?.finished, path));
    let latest = folder::paths_in(&parent).filter_map(own).max_by(|(_, a), (_, b)| a.cmp(b));
    Ok(latest
        .filter(|(is_finished, _)| !is_finished)
        .map_or_else(|| parent.join(folder::stamped("run")), |(_, path)| path))
}

fn read_manifest(sweep: &Path) -> anyhow::Result<Option<Manifest>> {
    match read::<Manifest>(&sweep.join(MANIFEST))? {
        Some(Manifest { version: later @ 2.., .. }) => {
            bail!(
                "{} is in version {later} of its format, and this mcplint reads {VERSION}; upgrade mcplint",
                shown(sweep)
            )
        }
        manifest => Ok(manifest),
    }
}

fn read<T: for<'de> Deserialize<'de>>(path: &Path) -> anyhow::Result<Option<T>> {
    let parse = || {
        let text = Source::read(path, "delete it")?.text;
        serde_json::from_str(&text).map_err(|error| anyhow!("{} is damaged ({error}); delete it", shown(path)))
    };
    path.exists().then(parse).transpose()
}

fn write(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    atomic_file::write(path, &(serde_json::to_string_pretty(value)? + "\n")).with_context(|| cannot("write", path))
}
