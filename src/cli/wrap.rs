use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use anyhow::anyhow;

use super::output::{print_error, print_warning};
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::capture::file::CaptureFile;
use crate::capture::record::Preamble;
use crate::capture::recorder::{self, Recorder, Recording, Writer};
use crate::capture::retention;
use crate::source::stdio;
use crate::syntax::text::quote;

/// As shells have it.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

/// Run a stdio server and record its traffic, for `watch` and `lint`
///
/// Passes stdin, stdout and stderr on unchanged, and exits as the server does.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint wrap -- npx -y @modelcontextprotocol/server-memory
  mcplint wrap --capture run.jsonl -- python3 server.py")]
pub struct Args {
    /// Write the capture to this file [default: a new file in ~/.mcplint/captures]
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Replace the --capture file if it exists
    #[arg(long, requires = "capture")]
    overwrite: bool,
    /// The stdio server's program and its arguments, after --
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<OsString>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(args: &Args) -> ExitCode {
    let (program, arguments) = (&args.server[0], &args.server[1..]);
    let (notices, heard) = mpsc::channel::<String>();
    let recording =
        args.record(notices).inspect_err(|error| warn(&format!("{error:#}; the server runs unrecorded"))).ok();
    let prunes = args.capture.is_none();
    let housekeeper = thread::Builder::new().spawn(move || {
        if prunes && let Err(error) = retention::prune() {
            warn(&format!("{error:#}"));
        }
        heard.iter().for_each(|notice| warn(&notice));
    });

    let tap = recording.as_ref().map(|(recorder, _)| recorder.pipes());
    let outcome = stdio::relay(program, arguments, tap.as_ref());
    if let Some((recorder, writer)) = recording {
        recorder.stop();
        // A failure has been announced already, and the exit status is the server's to give.
        let _ = writer.join();
    }
    let _ = housekeeper.map(thread::JoinHandle::join);
    outcome.map(stdio::exit_as).unwrap_or_else(|error| {
        let name = quote(&program.to_string_lossy());
        let next = if arguments.is_empty() && name.contains(' ') {
            "no shell reads the words after --, so give the program and each argument as a word of its own"
        } else {
            "a host's PATH is often shorter than your shell's, so try the full path"
        };
        print_error(&anyhow!("mcplint wrap cannot start {name}: {error}; {next}"));
        ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE })
    })
}

impl Args {
    fn record(&self, notices: mpsc::Sender<String>) -> anyhow::Result<(Recorder, Writer)> {
        self.config.load()?;
        let file = match &self.capture {
            Some(path) => CaptureFile::create(path, self.overwrite)?,
            None => CaptureFile::create_default("wrap")?,
        };
        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        let mut redactor = self.redaction.redactor();
        redactor.learn_environment(std::env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value))));
        let command = self.server.iter().map(lossy).collect();
        let preamble = Preamble { from_start: true, command, ..Preamble::new("wrap") };
        let Recording { recorder, writer, .. } = recorder::start(preamble, Some(file), redactor, notices)?;
        Ok((recorder, writer))
    }
}

/// It lands among the server's own lines in the host's log, so it says who is speaking.
fn warn(warning: &str) {
    print_warning(&format!("mcplint wrap: {warning}"));
}
