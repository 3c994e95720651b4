use std::fs::File;
use std::path::PathBuf;

use super::Exit;
use super::output::ReportArgs;
use crate::capture::input;

/// Judge a recorded conversation
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut engine = args.report.engine(args.file.display().to_string());
    input::read(File::open(&args.file)?, &mut |entry| engine.feed(entry))?;
    args.report.conclude(&engine.finish())
}
