//! `wrap`, which a host starts in the place of a stdio server.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::anyhow;

use super::Exit;
use super::launch::{LaunchArgs, lossy};
use super::output::print_error;
use crate::capture::record::Preamble;
use crate::capture::recorder::Recorder;
use crate::capture::{process, unrecorded};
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
    /// The stdio server's program and its arguments, after --
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<OsString>,
    #[command(flatten)]
    launch: LaunchArgs,
}

pub fn run(args: &Args) -> ExitCode {
    let (program, arguments) = (&args.server[0], &args.server[1..]);
    let preamble = Preamble {
        from_start: true,
        cwd: std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
        command: args.server.iter().map(lossy).collect(),
        parent: args.launch.capture.as_ref().and_then(|_| process::parent_of_launch(&args.server)),
        ..Preamble::new("wrap")
    };
    let launch = match args.launch.begin(preamble, &[]) {
        Ok(launch) => launch,
        Err(error) => {
            print_error(&error.context("mcplint wrap does not start the server"));
            return Exit::Error.into();
        }
    };
    let outcome = stdio::relay(program, arguments, launch.recorder().map(Recorder::pipes).as_ref());
    launch.end();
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
