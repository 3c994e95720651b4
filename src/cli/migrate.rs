use std::path::PathBuf;

use super::Exit;
use super::document::{DocumentArgs, DocumentFormat, check_traffic, observe};
use super::output::print_warning;
use crate::migration::{self, Migration};
use crate::report::outcomes;

/// List what each side of a recording must change for 2026-07-28
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcplint migrate capture.jsonl\n  mcplint migrate session.har --output checklist.md"
)]
pub struct Args {
    /// A recording of an earlier revision, in any format that `lint` reads, or - for stdin
    file: PathBuf,
    #[command(flatten)]
    document: DocumentArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.document.check(&[&args.file])?;
    let migration = Migration::default();
    let report = observe(&args.file, migration.clone())?;
    check_traffic(&args.file, &report)?;
    if let Some(why) = outcomes::incomplete(&report) {
        print_warning(&format!("{why}; the list covers only what was recorded"));
    }
    let render = match args.document.format() {
        DocumentFormat::Text => migration::text,
        DocumentFormat::Concise => migration::concise,
        DocumentFormat::Json => migration::json,
        DocumentFormat::Markdown => migration::markdown,
    };
    args.document.write(&render(&migration.0.take()))?;
    Ok(Exit::Clean)
}
