//! Keeps the per-user folder within bounds by removing its oldest finished captures.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::folder;

const SETTINGS_VERSION: u32 = 1;
const MAX_SETTINGS_BYTES: u64 = 1024 * 1024;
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

struct Finished {
    path: PathBuf,
    modified: SystemTime,
    size: u64,
}

/// Removes nothing if the settings cannot be read.
pub fn prune() -> anyhow::Result<()> {
    let path = folder::home()?.join("settings.toml");
    let limits = read_settings(&path)
        .with_context(|| format!("old captures are kept, since {} cannot be read", path.display()))?
        .retention;
    let Ok(entries) = fs::read_dir(folder::captures()?) else { return Ok(()) };
    let mut captures: Vec<Finished> = entries.filter_map(|entry| finished_capture(&entry.ok()?)).collect();
    captures.sort_by(|a, b| (b.modified, &b.path).cmp(&(a.modified, &a.path)));
    let mut bytes = 0u64;
    for (newer, capture) in captures.iter().enumerate() {
        bytes = bytes.saturating_add(capture.size);
        let is_old = capture.modified.elapsed().is_ok_and(|age| age > DAY * limits.days);
        // The latest may be all there is to see of a server that was just relaunched.
        let is_too_much = newer > 0 && bytes > limits.megabytes.saturating_mul(1024 * 1024);
        if newer >= limits.captures || is_old || is_too_much {
            // Another launch may be pruning too.
            let _ = fs::remove_file(&capture.path);
        }
    }
    Ok(())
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

/// Only a plain file that has the name we gave it, starts as a capture and has no writer.
fn finished_capture(entry: &fs::DirEntry) -> Option<Finished> {
    const START: &[u8] = br#"{"type":"capture","#;
    let name = entry.file_name().into_string().ok()?;
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let is_named_by_us = matches!(Vec::from_iter(name.strip_suffix(".jsonl")?.split('-'))[..],
        [_, day, time, process] if day.len() == 8 && time.len() == 6 && [day, time, process].into_iter().all(is_number));
    let metadata = entry.metadata().ok().filter(|metadata| is_named_by_us && metadata.is_file())?;
    let (mut file, mut start) = (File::open(entry.path()).ok()?, [0; START.len()]);
    file.read_exact(&mut start).ok().filter(|()| start == START)?;
    let modified = metadata.modified().ok()?;
    // Writers take the lock only on Unix.
    let is_finished =
        if cfg!(unix) { file.try_lock_shared().is_ok() } else { modified.elapsed().is_ok_and(|idle| idle > DAY) };
    is_finished.then(|| Finished { path: entry.path(), modified, size: metadata.len() })
}
