mod orphans;

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::live::LiveArgs;
use super::output::{ReportArgs, print_error, print_stderr, print_warning, shown};
use super::redaction::RedactionArgs;
use super::runtime::{LiveRuntime, Stop};
use super::{Exit, lint};
use crate::capture::record::{EndReason, Event};
use crate::capture::scope::Scope;
use crate::capture::{follow, input};
use crate::protocol::Side;
use crate::report::Report;
use crate::source::command::Running;
use orphans::Orphans;

/// How long the servers that outlive the command have to end. What is recorded by then is judged.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const IF_SILENT: &str = "have the command start its server as `mcplint wrap -- SERVER`, and pass PATH on to it";

/// Run a command, such as your tests, and judge every `wrap` started beneath it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint run -- npm test
  mcplint run --side server --output report.sarif -- pytest")]
pub struct Args {
    #[command(flatten)]
    report: ReportArgs,
    /// The program and its arguments, after --; it starts each stdio server as `mcplint wrap -- SERVER`
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.report.check()?;
    args.report.protect_command_files(&args.command)?;
    let mut session = LiveRuntime::open(&LiveArgs { headless: true, report: args.report.clone() })?;
    let scope = Scope::create()?;
    let status = session.runtime.block_on(supervise(args, &scope, &mut session.stop));
    let folder = shown(scope.folder());
    let (captures, failures) = scope.close();
    let status = status?;

    let running = Vec::from_iter(captures.iter().filter(|path| follow::is_running_at(path)));
    let (report, unread) = lint::judge_all(&captures, &args.report, &RedactionArgs::default());
    let mut report = report.unwrap_or_else(|| args.report.engine(folder.clone()).finish().into());
    unread.iter().for_each(|error| report.note_unsaved(format!("{error:#}")));
    failures.iter().for_each(|cause| report.note_unsaved(format!("a launch could not record: {cause}")));
    running.into_iter().for_each(|path| note_running(path, &mut report));

    let if_silent = if failures.is_empty() { IF_SILENT } else { "see why a launch could not record" };
    let exit = args.report.write(&report).and_then(|()| {
        if args.report.gate.update_baseline && !(unread.is_empty() && failures.is_empty()) {
            args.report.gate.keep_baseline();
            return Ok(Exit::Error);
        }
        args.report.exit(&report, if_silent)
    });
    if !captures.is_empty() {
        print_stderr(&format!("The captures are in {folder}\n"));
    }
    if !status.success() {
        print_warning(&format!("the command failed ({status}); see its output above"));
    }
    unread.iter().for_each(print_error);
    Ok(match exit? {
        _ if !unread.is_empty() => Exit::Error,
        Exit::Clean if !status.success() => Exit::CommandFailed,
        exit => exit,
    })
}

/// Runs the command, and then waits for the launches that are still starting or closing.
async fn supervise(args: &Args, scope: &Scope, stop: &mut Stop) -> anyhow::Result<ExitStatus> {
    let orphans = Orphans::adopt();
    let running = Running::start(&args.command, None, &scope.variables(), args.report.owns_stdout())?;
    let command = running.id();
    let status = tokio::select! {
        status = running.finish(stop.wanted()) => status?,
        never = orphans.reap_all_but(command) => match never {},
    };
    let ended = Instant::now();
    let drain = async {
        while ended.elapsed() < CLOSING_TIMEOUT && (orphans.may_launch(ended.elapsed()) || scope.has_running_launches())
        {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    tokio::select! {
        () = drain => {}
        _ = stop.wanted() => {}
    }
    Ok(status)
}

/// The capture of a server that still has a client is incomplete. That of one which is only slow to exit is not.
fn note_running(capture: &Path, report: &mut Report) {
    let mut has_client = true;
    let _ = File::open(capture).map(|file| {
        input::read(file, &mut |entry| {
            let Event::End(end) = entry.record.event else { return };
            has_client &= end.reason != EndReason::Exited && end.by != Some(Side::Client);
        })
    });
    let name = shown(capture);
    if has_client {
        report.note_unsaved(format!("the server in {name} still had a client after the command ended; close it first"));
    } else {
        report.note(format!("the server in {name} was still running after the command ended"));
    }
}
