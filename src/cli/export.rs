use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;

use super::Exit;
use super::lint::{name_of, open, unreadable};
use super::output::{print_warning, shown};
use super::protected::{self, Content};
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::atomic_file::AtomicFile;
use crate::capture::input;
use crate::export::{Exporter, Har, Messages, Otlp};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// HAR 1.2, for browser tools; it lints to the same findings
    Har,
    /// One JSON-RPC message a line, for jq
    Messages,
    /// OpenTelemetry spans as OTLP JSON, for tracing back ends
    Otlp,
}

/// Convert a recording for other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint export capture.jsonl --output capture.har
  mcplint export capture.jsonl --format messages | jq 'select(.message.error)'")]
pub struct Args {
    /// A recording in any format that `lint` reads, or - for stdin
    file: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value = "har", ignore_case = true)]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.config.load()?;

    let file = open(&args.file).with_context(|| unreadable(&args.file))?;
    let mut output = args.output.as_deref().map(|path| create(path, &args.file)).transpose()?;
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &mut output {
        Some(file) => Box::new(file),
        None => Box::new(io::stdout().lock()),
    });
    let mut exporter: Box<dyn Exporter> = match args.format {
        Format::Har => {
            Box::new(Har::new().context("cannot make a temporary file; set TMPDIR to a folder that you can write to")?)
        }
        Format::Messages => Box::new(Messages),
        Format::Otlp => Box::new(Otlp::new(jiff::Timestamp::now())),
    };
    let mut written = Ok(());
    let notes = input::read_with(file, args.redaction.redactor(), &mut |entry| {
        if written.is_ok() {
            written = exporter.add(entry, &mut out);
        }
    });
    notes.with_context(|| unreadable(&args.file))?.iter().for_each(|note| print_warning(note));
    let written = written.and_then(|()| exporter.finish(&mut out)).and_then(|()| out.flush());
    drop(out);
    match written.and_then(|()| output.map_or(Ok(()), AtomicFile::commit)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context(format!("cannot export {}", name_of(&args.file)))
        }
        _ => Ok(Exit::Clean),
    }
}

/// As private as the capture that it is made from.
fn create(path: &Path, source: &Path) -> anyhow::Result<AtomicFile> {
    protected::protect_input(source, path)?;
    protected::check(path, Some(Content::Export))?;
    AtomicFile::create_private(path).with_context(|| {
        format!("cannot write {} (give --output a file in a folder that you can write to)", shown(path))
    })
}
