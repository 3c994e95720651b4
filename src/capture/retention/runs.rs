//! Removes the oldest folders of `probe`, `exam` and `run`, but only as mcplint itself left them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::capture::reader::header_of;
use crate::capture::{folder, scope, unrecorded};

/// Older folders are removed, unless they are in use or from the last hour.
const KEPT_RUNS: usize = 20;
const IN_USE: SignedDuration = SignedDuration::from_hours(1);
const MAX_CASE_BYTES: u64 = 16 * 1024 * 1024;

/// Makes room for one more folder in `parent`.
pub fn make_room(parent: &Path) {
    let is_run = |path: &PathBuf| {
        name_of(path).is_some_and(|name| folder::is_stamped(name, folder::RUN_LABEL))
            && path.symlink_metadata().is_ok_and(|found| found.is_dir())
    };
    let runs = BTreeSet::from_iter(folder::paths_in(parent).filter(is_run));
    let recent = parent.join(folder::stamped_at(folder::RUN_LABEL, Timestamp::now() - IN_USE));
    for run in runs.iter().rev().skip(KEPT_RUNS - 1).filter(|run| **run < recent && !scope::is_in_use(run)) {
        let files = Vec::from_iter(folder::paths_in(run));
        if files.iter().all(|file| is_ours(file) == Some(true)) {
            // Another run may be removing it too.
            files.iter().for_each(|file| drop(fs::remove_file(file)));
            let _ = fs::remove_dir(run);
        }
    }
}

/// Whether mcplint wrote the file, and under this name.
fn is_ours(path: &Path) -> Option<bool> {
    let name = name_of(path).filter(|_| path.symlink_metadata().is_ok_and(|found| found.is_file()))?;
    if let Some(capture) = name.strip_suffix(unrecorded::SUFFIX) {
        return Some(unrecorded::note(&path.with_file_name(capture)).is_some());
    }
    let Some((stem, extension)) = name.rsplit_once('.') else { return Some(scope::is_own_name(name)) };
    match extension {
        "jsonl" => {
            let file = File::open(path).ok()?;
            let is_numbered = stem.strip_prefix("capture-").is_some_and(folder::is_number) || scope::is_own_name(stem);
            let Some((header, _)) = header_of(&file) else {
                return Some(is_numbered && file.metadata().ok()?.len() == 0);
            };
            Some(is_numbered || header.case.is_some_and(|case| case.replace('/', "-") == stem))
        }
        "log" => is_ours(&path.with_extension("jsonl")),
        "json" => {
            let stem =
                stem.rsplit_once('.').filter(|(_, count)| folder::is_number(count)).map_or(stem, |(rule, _)| rule);
            Some(rule_of_case(path)?.replace(|c: char| !c.is_ascii_alphanumeric(), "-") == stem)
        }
        _ => None,
    }
}

fn rule_of_case(path: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Case {
        #[serde(rename = "mcplintCase")]
        _version: u32,
        rule: String,
    }
    let text = BufReader::new(File::open(path).ok()?.take(MAX_CASE_BYTES));
    serde_json::from_reader(text).ok().map(|case: Case| case.rule)
}

fn name_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}
