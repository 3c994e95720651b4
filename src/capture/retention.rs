//! Keeps the per-user folder within bounds by removing its oldest finished captures.

pub(super) mod runs;

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::{folder, follow, trim, unrecorded};

const SETTINGS_VERSION: u32 = 1;
const MAX_SETTINGS_BYTES: u64 = 1024 * 1024;
/// The subcommands that record in the per-user folder.
const LABELS: [&str; 4] = ["wrap", "bridge", "proxy", "demo"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    version: Option<u32>,
    retention: Retention,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retention {
    captures: usize,
    days: u32,
    megabytes: u64,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention { captures: 200, days: 30, megabytes: 1024 }
    }
}

impl Retention {
    fn read() -> anyhow::Result<Retention> {
        let path = folder::home()?.join("settings.toml");
        let settings = read_settings(&path);
        Ok(settings
            .with_context(|| format!("old captures are kept, since {} cannot be read", path.display()))?
            .retention)
    }

    fn bytes(&self) -> u64 {
        self.megabytes.saturating_mul(1024 * 1024)
    }
}

struct Capture {
    path: PathBuf,
    modified: SystemTime,
    size: u64,
    is_running: bool,
}

/// Removes nothing if the settings cannot be read.
pub fn prune() -> anyhow::Result<()> {
    let (limits, folder) = (Retention::read()?, folder::captures()?);
    trim::followers::prune(&folder::home()?);
    let (running, mut finished): (Vec<_>, Vec<_>) = captures_in(&folder).partition(|capture| capture.is_running);
    finished.sort_by(|a, b| (b.modified, &b.path).cmp(&(a.modified, &a.path)));
    // No capture counts for more than its share, so that an oversized one cannot evict all the others.
    let share = limits.bytes() / 2;
    let (mut kept, mut bytes) = (0, running.iter().map(|capture| capture.size).sum::<u64>().min(share));
    for (newer, capture) in finished.iter().enumerate() {
        let is_old = capture.modified.elapsed().is_ok_and(|age| age > DAY * limits.days);
        // The latest may be all there is to see of a server that was just relaunched.
        let total = bytes.saturating_add(if newer == 0 { capture.size.min(share) } else { capture.size });
        if kept >= limits.captures || is_old || newer > 0 && total > limits.bytes() {
            remove(&capture.path);
        } else {
            (kept, bytes) = (kept + 1, total);
        }
    }
    folder::paths_in(&folder).filter(|path| is_abandoned_copy(path)).for_each(|path| drop(fs::remove_file(path)));
    Ok(())
}

/// The limit of the whole folder. `None` if the settings cannot be read.
pub(super) fn limit_in_bytes() -> Option<u64> {
    Retention::read().ok().map(|limits| limits.bytes())
}

/// The sizes of the other captures that are being written beside `own`.
pub(super) fn running_sizes(own: &Path) -> Vec<u64> {
    let others = own.parent().into_iter().flat_map(captures_in).filter(|capture| capture.path != own);
    others.filter(|capture| capture.is_running).map(|capture| capture.size).collect()
}

pub(super) fn is_default_name(name: &str) -> bool {
    name.strip_suffix(".jsonl").is_some_and(|stem| LABELS.iter().any(|label| folder::is_stamped(stem, label)))
}

/// Another launch may be pruning too, so a failure means nothing.
fn remove(capture: &Path) {
    if unrecorded::note(capture).is_some() {
        let _ = fs::remove_file(unrecorded::beside(capture));
    }
    let _ = fs::remove_file(capture);
}

/// Whether a recorder was killed while it trimmed a capture into this file.
fn is_abandoned_copy(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(trim::SUFFIX));
    name.is_some_and(|name| is_default_name(name) && !follow::is_running_at(&path.with_file_name(name)))
}

fn read_settings(path: &Path) -> anyhow::Result<Settings> {
    let mut text = String::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Settings::default()),
        file => DecodeReaderBytes::new(file?).take(MAX_SETTINGS_BYTES).read_to_string(&mut text)?,
    };
    let settings: Settings = toml::from_str(&text)?;
    ensure!(
        settings.version.is_none_or(|version| version <= SETTINGS_VERSION),
        "it is for a newer mcplint; upgrade mcplint"
    );
    Ok(settings)
}

fn captures_in(folder: &Path) -> impl Iterator<Item = Capture> + use<> {
    folder::paths_in(folder).filter_map(capture_at)
}

/// Only a plain file that has the name we gave it and starts as a capture.
fn capture_at(path: PathBuf) -> Option<Capture> {
    const START: &[u8] = br#"{"type":"capture","#;
    path.file_name()?.to_str().filter(|name| is_default_name(name))?;
    let metadata = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    let (mut file, mut start) = (File::open(&path).ok()?, [0; START.len()]);
    file.read_exact(&mut start).ok().filter(|()| start == START)?;
    let modified = metadata.modified().ok()?;
    let is_running = follow::is_running_at(&path);
    Some(Capture { path, modified, size: metadata.len(), is_running })
}
