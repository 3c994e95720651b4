//! `mcplint watch`: follows one recording, or the captures of a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use super::lint::check_is_file;
use super::live::{self, LiveArgs};
use super::output::{self, shown};
use super::redaction::RedactionArgs;
use super::{Exit, logging};
use crate::capture::folder;
use crate::capture::follow::{Following, follow};
use crate::engine::Report;
use crate::tui::{self, CaptureList, Feed, ResendOptions};

const IF_SILENT: &str = "start a server under `mcplint wrap` or `mcplint proxy`, and let its client talk to it";

/// Show the latest run's servers, or one recording, in the TUI
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint watch\n  mcplint watch session.har\n  mcplint watch --headless")]
pub struct Args {
    /// A recording in any format that `lint` reads, or a folder of captures [default: the captures of `wrap` and `proxy`]
    file: Option<PathBuf>,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(Args { file, live }: &Args) -> anyhow::Result<Exit> {
    live.report.check()?;
    let stop = live::interruption();
    let capture_list =
        |folder: PathBuf| CaptureList::new(folder, live.new_engine(), RedactionArgs::default().options());
    let report = match file {
        Some(path) if !path.is_dir() => {
            live.report.protect_input(path)?;
            Some(one_file(path, live, &stop).with_context(|| format!("cannot read {}", shown(path)))?)
        }
        _ => {
            let folder = file.clone().map_or_else(folder::captures, Ok)?;
            if live.is_headless() {
                Some(stream_all(capture_list(folder), live, &stop))
            } else {
                browse(capture_list(folder), &stop)?
            }
        }
    };
    let Some(report) = report.map(|report| live.report.with_timeline(report)) else { return Ok(Exit::Clean) };
    live.write(&report)?;
    // A user who only browsed gets no failing exit code.
    let gates = live.is_headless() || live.report.gate.update_baseline;
    if gates { live.report.exit(&report, IF_SILENT) } else { Ok(Exit::Clean) }
}

fn one_file(path: &Path, args: &LiveArgs, stop: &Arc<AtomicBool>) -> anyhow::Result<Report> {
    if path == Path::new("-") {
        bail!("watch needs a file; for stdin, use `mcplint lint -`");
    }
    check_is_file(path)?;
    let Following { was_running, entries, notices, reader } =
        follow(path, RedactionArgs::default().redactor(), Arc::clone(stop), !args.is_headless())?;
    let mut entries = entries.into_iter().peekable();
    // A file that is no capture gets its error at once, not inside a screen.
    let mut report = if entries.peek().is_none() {
        Report::new(shown(path))
    } else {
        let feed = Feed {
            name: shown(path),
            capture: Some(path.to_owned()),
            entries: Box::new(entries),
            notices,
            live: was_running,
        };
        let stop = Arc::clone(stop);
        live::follow(feed, Box::new(move || stop.store(true, Ordering::Relaxed)), true, resend_options(), args)?
    };
    let notes = reader.join().map_err(|_| anyhow!("reading crashed, which is a bug in mcplint"))??;
    notes.into_iter().for_each(|note| report.note(note));
    Ok(report)
}

fn browse(mut capture_list: CaptureList, stop: &AtomicBool) -> anyhow::Result<Option<Report>> {
    let held = logging::hold();
    let resent = tui::browse(&mut capture_list, resend_options(), stop)?;
    drop(held);
    live::print_resent(resent);
    let folder = capture_list.folder.clone();
    Ok(capture_list.finish().inspect(|report| match &report.sources[..] {
        [only, rest @ ..] if rest.iter().all(|other| other == only) => live::print_capture(Path::new(only)),
        _ => output::print_stderr(&format!("The captures are in {}\n", shown(&folder))),
    }))
}

fn resend_options() -> ResendOptions {
    ResendOptions { redaction: RedactionArgs::default().options(), ..ResendOptions::default() }
}

/// Prints the findings of the running captures, and of each that starts, until it is interrupted.
fn stream_all(mut capture_list: CaptureList, args: &LiveArgs, stop: &Arc<AtomicBool>) -> Report {
    output::print_stderr(&format!("Watching {}; Ctrl-C ends with a report\n", shown(&capture_list.folder)));
    let (reports, finished) = mpsc::channel();
    let mut is_first_look = true;
    while !stop.load(Ordering::Relaxed) {
        let new = capture_list.scan().unwrap_or_default();
        for capture in new
            .iter()
            .filter_map(|number| capture_list.captures.get(number))
            .filter(|found| found.is_running || !is_first_look)
        {
            output::print_stderr(&format!("Following {} in {}\n", capture.title, shown(&capture.path)));
            let (path, args, stop, reports) = (capture.path.clone(), args.clone(), Arc::clone(stop), reports.clone());
            thread::spawn(move || match one_file(&path, &args, &stop) {
                Ok(report) => drop(reports.send(report)),
                Err(error) => {
                    let (mut report, why) = (Report::new(shown(&path)), format!("cannot read {}", shown(&path)));
                    output::print_warning(&format!("{why}: {error:#}"));
                    report.accepts_incomplete = args.report.gate.policy().allow_incomplete;
                    report.note_missed(0, &format!("mcplint {why}"));
                    drop(reports.send(report));
                }
            });
        }
        is_first_look = false;
        thread::sleep(Duration::from_millis(100));
    }
    drop(reports);
    finished.into_iter().reduce(Report::merged).unwrap_or_else(|| Report::new(shown(&capture_list.folder)))
}
