use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use anyhow::anyhow;

use super::Exit;
use super::output::{print_error, print_warning};
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::capture::file::CaptureFile;
use crate::capture::record::Preamble;
use crate::capture::recorder::{self, Recorder, Recording, Writer};
use crate::capture::scope::Membership;
use crate::capture::{process, retention, unrecorded};
use crate::source::stdio;
use crate::syntax::text::quote;

/// The exit codes that shells use for a program that is missing, and for one that cannot be run.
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
    /// Record in this file, after any launches that it holds [default: a new file in ~/.mcplint/captures]
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Replace the --capture file, unless a launch is writing it or the same process started one in it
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
    let (notices, received) = mpsc::channel::<String>();
    let runs = Membership::of_this_process();
    let recording = match args.record(&runs, notices) {
        Ok(recording) => recording,
        Err(error) => {
            print_error(&error.context("mcplint wrap does not start the server"));
            return Exit::Error.into();
        }
    };
    let prunes = args.capture.is_none() && runs.is_empty();
    let maintenance = thread::Builder::new().spawn(move || {
        if prunes && let Err(error) = retention::prune() {
            warn(&format!("{error:#}"));
        }
        received.iter().for_each(|notice| warn(&notice));
    });

    let tap = recording.as_ref().map(|(recorder, _)| recorder.pipes());
    let outcome = stdio::relay(program, arguments, tap.as_ref());
    if let Some((recorder, writer)) = recording {
        recorder.stop();
        // A failure has been announced already, and the exit status is the server's to give.
        let _ = writer.join().or_else(|error| report_failure(&runs, &error));
    }
    let _ = maintenance.map(thread::JoinHandle::join);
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

/// For a command line that does not parse, so that what its --capture file holds does not pass in the launch's place.
pub fn mark_misuse() {
    let words = Vec::from_iter(std::env::args_os().skip(1).take_while(|word| word != "--"));
    if words.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-")).is_none_or(|word| word != "wrap") {
        return;
    }
    let named = words.iter().enumerate().find_map(|(index, word)| match word.to_str()? {
        "--capture" => words.get(index + 1).filter(|next| !next.as_encoded_bytes().starts_with(b"-")).cloned(),
        word => word.strip_prefix("--capture=").map(OsString::from),
    });
    if let Some(path) = named.filter(|path| !path.is_empty()) {
        unrecorded::mark_launch(path.as_ref(), "`mcplint wrap` was started with a wrong command line");
    }
}

impl Args {
    /// Fails only if the server would go unjudged without a run above it ever knowing.
    fn record(&self, runs: &[Membership], notices: mpsc::Sender<String>) -> anyhow::Result<Option<(Recorder, Writer)>> {
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        let mut is_named_open = false;
        match self.config.load() {
            // Without the settings, what they redact would be recorded.
            Err(error) => failures.push(error),
            Ok(_) => {
                let own = match &self.capture {
                    Some(path) => Some(CaptureFile::join(path, self.overwrite)),
                    None => runs.is_empty().then(|| CaptureFile::create_default("wrap")),
                };
                is_named_open = matches!(own, Some(Ok(_)));
                for file in own.into_iter().chain(runs.iter().map(Membership::capture)) {
                    file.map_or_else(|error| failures.push(error), |file| files.push(file));
                }
            }
        }
        let started = (!files.is_empty()).then(|| self.start(files, notices));
        let recording = started.and_then(|started| started.map_err(|error| failures.push(error)).ok());
        if let (Some(path), Some(error)) = (&self.capture, failures.first())
            && !(is_named_open && recording.is_some())
        {
            unrecorded::mark_launch(path, &format!("{error:#}"));
        }
        for error in &failures {
            report_failure(runs, error)?;
            warn(&format!("{error:#}{}", if recording.is_none() { "; the server runs unrecorded" } else { "" }));
        }
        Ok(recording)
    }

    fn start(&self, files: Vec<CaptureFile>, notices: mpsc::Sender<String>) -> anyhow::Result<(Recorder, Writer)> {
        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        let mut redactor = self.redaction.redactor();
        redactor.learn_environment(std::env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value))));
        let parent = self.capture.as_ref().and_then(|_| process::parent_of_launch(&self.server));
        let preamble = Preamble {
            from_start: true,
            command: self.server.iter().map(lossy).collect(),
            parent,
            ..Preamble::new("wrap")
        };
        let Recording { recorder, writer, .. } = recorder::start(preamble, files, redactor, notices)?;
        Ok((recorder, writer))
    }
}

fn report_failure(runs: &[Membership], error: &anyhow::Error) -> anyhow::Result<()> {
    runs.iter().map(|run| run.report_failure(&format!("{error:#}"))).fold(Ok(()), Result::and)
}

/// It lands among the server's own lines in the host's log, so it says who is speaking.
fn warn(warning: &str) {
    print_warning(&format!("mcplint wrap: {warning}"));
}
