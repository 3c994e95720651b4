use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::Exit;
use super::document::{DocumentArgs, DocumentFormat, observe};
use crate::diff::{self, Profiler};

/// Compare two recordings, leaving out ids and times
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcplint diff inspector.har my-host.jsonl\n  mcplint diff v1.jsonl v2.jsonl --format markdown"
)]
pub struct Args {
    /// The recording that works, or the older one, in any format that `lint` reads
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The recording to compare with it
    #[arg(value_name = "B")]
    after: PathBuf,
    #[command(flatten)]
    document: DocumentArgs,
    /// Exit with 1 on this kind of difference
    #[arg(long, value_enum, value_name = "KIND", default_value = "breaking", ignore_case = true)]
    fail_on: FailOn,
    /// Do not exit with 2 if a recording is incomplete
    #[arg(long)]
    allow_incomplete: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Breaking,
    Any,
    Never,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.document.check(&[&args.before, &args.after])?;
    let profile = |path: &Path| {
        let profiler = Profiler::default();
        observe(path, profiler.clone()).map(|report| (profiler.0.take(), report))
    };
    let comparison = diff::compare(profile(&args.before)?, profile(&args.after)?);
    let render = match args.document.format() {
        DocumentFormat::Text => diff::text,
        DocumentFormat::Json => diff::json,
        DocumentFormat::Markdown => diff::markdown,
    };
    args.document.write(&render(&comparison))?;
    let fails = comparison.differences.iter().any(|difference| match args.fail_on {
        FailOn::Breaking => difference.breaking,
        FailOn::Any => true,
        FailOn::Never => false,
    });
    ensure!(
        fails || comparison.is_complete || args.allow_incomplete,
        "a recording is incomplete, so not everything was compared. To let that pass, add --allow-incomplete"
    );
    Ok(if fails { Exit::Findings } else { Exit::Clean })
}
