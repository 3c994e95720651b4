//! How `exam` and `bench` choose their scenarios, and serve one to a client.

use std::path::Path;
use std::sync::mpsc;

use anyhow::bail;

use super::interrupt::runtime;
use super::output::print_warning;
use super::redaction::RedactionArgs;
use crate::capture::file::CaptureFile;
use crate::capture::recorder::Feed;
use crate::engine::{Engine, Report};
use crate::exam::{ExamSession, ScenarioCase};
use crate::syntax::text::{nearest, quote};

/// Returns true if `name` is `case`, which is NAME@REVISION, with or without the revision.
pub fn is_named(case: &str, name: &str) -> bool {
    case.eq_ignore_ascii_case(name) || without_revision(case).eq_ignore_ascii_case(name)
}

/// Returns the cases that `names` pick, or all if there is no name. `listing` says where to see them all.
pub fn pick<Case: Copy>(
    all: &[Case],
    name_of: fn(Case) -> String,
    names: &[String],
    listing: &str,
) -> anyhow::Result<Vec<Case>> {
    let known = Vec::from_iter(all.iter().copied().map(name_of));
    if let Some(unknown) = names.iter().find(|name| !known.iter().any(|case| is_named(case, name))) {
        let meant = nearest(without_revision(unknown), known.iter().map(|case| without_revision(case)));
        let hint = meant.map(|meant| format!("did you mean `{meant}`? ")).unwrap_or_default();
        bail!("there is no scenario {}; {hint}{listing}", quote(unknown));
    }
    let is_picked = |case: &Case| names.is_empty() || names.iter().any(|name| is_named(&name_of(*case), name));
    Ok(all.iter().copied().filter(is_picked).collect())
}

fn without_revision(name: &str) -> &str {
    name.split('@').next().unwrap_or_default()
}

/// Opens the scenario, lets `drive` close it, and judges what was recorded in `capture`.
///
/// It has a runtime of its own, so that its listeners end with it.
pub fn serve(
    case: ScenarioCase,
    port: u16,
    capture: &Path,
    redaction: &RedactionArgs,
    mut engine: Engine,
    drive: impl AsyncFnOnce(ExamSession) -> anyhow::Result<Feed>,
) -> anyhow::Result<Report> {
    let (runtime, (say, notices)) = (runtime()?, mpsc::channel());
    let (file, redactor) = (CaptureFile::create(capture, false)?, redaction.redactor_for_command());
    let feed = runtime.block_on(async { drive(ExamSession::open(case, port, Some(file), redactor, say)?).await });
    // A read of stdin cannot be interrupted.
    runtime.shutdown_background();
    notices.try_iter().for_each(|notice| print_warning(&format!("{}: {notice}", case.name())));
    feed?.for_each(|entry| engine.feed(entry));
    Ok(engine.finish())
}
