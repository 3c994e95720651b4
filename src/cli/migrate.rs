use std::path::PathBuf;

use super::Exit;
use super::document::{DocumentArgs, DocumentFormat, observe};
use crate::migration::{self, Migration};

/// List what each side of a recorded conversation must change for 2026-07-28
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcplint migrate capture.jsonl --format markdown --output checklist.md")]
pub struct Args {
    /// Handshake-era traffic, in any format that `lint` reads, or - for stdin
    capture: PathBuf,
    #[command(flatten)]
    document: DocumentArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.document.config.load()?;
    let migration = Migration::default();
    observe(&args.capture, migration.clone())?;
    let render = match args.document.format {
        DocumentFormat::Text => migration::text,
        DocumentFormat::Json => migration::json,
        DocumentFormat::Markdown => migration::markdown,
    };
    args.document.write(&render(&migration.0.take()))?;
    Ok(Exit::Clean)
}
