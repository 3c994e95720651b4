mod latest;
mod search;

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use indicatif::{ProgressBar, ProgressStyle};

use super::Exit;
use super::output::{ReportArgs, print_error, shown};
use super::redaction::RedactionArgs;
use crate::capture::latest::Run;
use crate::capture::{file, follow, input, read_ahead, unrecorded};
use crate::engine::Launches;
use crate::report::{Report, location};
pub use search::files_in;

/// Less than this is read too quickly to need a progress bar.
const LONG_INPUT_BYTES: u64 = 8 * 1024 * 1024;
/// How many reports a worker may finish ahead of their turn.
const REPORTS_AHEAD: usize = 16;

/// Judge recordings, logs, pasted messages, curl output and tool lists
///
/// Reads mcplint's captures, HAR 1.2 files, stdio transcripts (`--> ` before the client's lines,
/// `<-- ` before the server's), mcp-conformance traces, mcpsnoop session logs, and the Protocol and
/// Network exports of the MCP Inspector. It also finds messages in any text, such as the logs of
/// Claude Desktop and VS Code, a shell session or the output of `curl -i` and `curl -v`, and judges
/// a saved tool list or OAuth metadata. The format is told from the content, and gzip is unpacked.
///
/// With no argument, judges all the servers of the latest run, or a recording that is piped in.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint lint
  mcplint lint capture.jsonl
  mcplint lint recordings/ --side server --output report.json
  mcplint lint tools.json --host gemini
  mcplint lint - < pasted.txt")]
pub struct Args {
    /// Recordings, folders to search, or - for stdin [default: the latest run]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.report.check()?;
    let Run { captures: mut files, failures } = if args.files.is_empty() { latest::find()? } else { Run::default() };
    for path in &args.files {
        files.extend(files_in(path)?);
    }
    files.iter().try_for_each(|file| args.report.protect_input(file))?;
    let is_running =
        |file: &&PathBuf| !file::wait_for_launches(file) || args.files.is_empty() && follow::is_running_at(file);
    let running = Vec::from_iter(files.iter().filter(is_running));
    let (mut merged, unread) = judge_all(&files, &args.report, &args.redaction);
    if !unread.is_empty() && args.report.gate.update_baseline {
        unread.iter().for_each(print_error);
        args.report.gate.keep_baseline();
        return Ok(Exit::Error);
    }
    if let Some(report) = &mut merged {
        failures.iter().for_each(|cause| report.note_unsaved(format!("a launch could not record: {cause}")));
        running.iter().for_each(|file| report.note(format!("{}: a launch is still being recorded", name_of(file))));
    }
    let exit = merged.map(|report| args.report.conclude(&report)).transpose();
    unread.iter().for_each(print_error);
    Ok(exit?.filter(|_| unread.is_empty()).unwrap_or(Exit::Error))
}

/// Returns one report on the files that could be read, and an error for each of the others.
pub fn judge_all(
    files: &[PathBuf],
    flags: &ReportArgs,
    redaction: &RedactionArgs,
) -> (Option<Report>, Vec<anyhow::Error>) {
    let progress = progress_bar(files);
    let (mut merged, mut unread) = (None::<Report>, Vec::new());
    in_parallel(files, &|path| judge(path, flags, redaction, &progress), &mut |path, outcome| match outcome {
        Ok(mut report) => {
            if files.len() > 1 && !report.has_verdict() {
                report.note(format!("{} holds no MCP traffic", name_of(path)));
            }
            unrecorded::note(path).into_iter().for_each(|note| report.note_unsaved(note));
            match &mut merged {
                Some(merged) => merged.append(report),
                None => merged = Some(report),
            }
        }
        Err(error) => {
            let error = unrecorded::note(path).into_iter().fold(error, anyhow::Error::context);
            unread.push(error.context(unreadable(path)));
        }
    });
    progress.finish_and_clear();
    (merged, unread)
}

fn judge(path: &Path, flags: &ReportArgs, redaction: &RedactionArgs, progress: &ProgressBar) -> anyhow::Result<Report> {
    // Files are judged in parallel, and none may use up the room for another's timeline.
    let mut flags = flags.clone();
    flags.timelines = Default::default();
    let mut launches = Launches::new(|| flags.engine(name_of(path)));
    let notes = read_ahead::read(
        |sink| input::read_without_offsets(progress.wrap_read(open(path)?), redaction.redactor(), sink),
        &mut |entry| launches.feed(entry),
    )?;
    let mut report = flags.with_timeline(launches.finish());
    notes.into_iter().for_each(|note| report.note(format!("{}: {note}", name_of(path))));
    Ok(report)
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    check_is_file(path)?;
    Ok(Box::new(File::open(path)?))
}

/// Says what to do about a path that names no recording.
pub fn check_is_file(path: &Path) -> io::Result<()> {
    let is_url = path.to_str().is_some_and(|path| path.starts_with("http://") || path.starts_with("https://"));
    let problem = match path.metadata() {
        Ok(found) if found.is_dir() => "it is a folder; name a file in it".to_owned(),
        Ok(_) => return Ok(()),
        Err(_) if is_url => "it is a URL, not a recording; for a running server, use `mcplint probe URL` or \
                             `mcplint proxy --upstream URL`"
            .to_owned(),
        Err(error) => format!("{error}; check the path, or look for recent captures with `mcplint watch`"),
    };
    Err(io::Error::other(problem))
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { location::STDIN.to_owned() } else { shown(path) }
}

pub fn unreadable(path: &Path) -> String {
    format!("cannot read {}", name_of(path))
}

/// Does the `work` on every core, and hands its results to `take` in the order of `files`.
fn in_parallel<T: Send>(files: &[PathBuf], work: &(dyn Fn(&Path) -> T + Sync), take: &mut dyn FnMut(&Path, T)) {
    let workers = std::thread::available_parallelism().map_or(1, NonZero::get).min(files.len());
    std::thread::scope(|scope| {
        let spawn = |first| {
            let (results, queue) = mpsc::sync_channel(REPORTS_AHEAD);
            scope.spawn(move || {
                files.iter().skip(first).step_by(workers).try_for_each(|file| results.send(work(file))).is_ok()
            });
            queue
        };
        let queues: Vec<_> = (0..workers).map(spawn).collect();
        for (file, queue) in files.iter().zip(queues.iter().cycle()) {
            queue.recv().into_iter().for_each(|result| take(file, result));
        }
    });
}

/// Drawn only when stderr is a terminal.
fn progress_bar(files: &[PathBuf]) -> ProgressBar {
    let total: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum();
    match ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left") {
        Ok(style) if total >= LONG_INPUT_BYTES => ProgressBar::new(total).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
