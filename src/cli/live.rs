//! Judges traffic while it is being recorded, and shows the findings as they come.

use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use signal_hook::consts::{SIGINT, TERM_SIGNALS};

use super::destination::Format;
use super::output::{self, ReportArgs};
use super::{Exit, logging};
use crate::engine::{Finding, Launches, Observer, Occurrence, Report};
use crate::report::{self, concise, text};
use crate::rules::Check;
use crate::tui::{self, Feed, Followed, NewEngine, ResendOptions};

pub const IF_SILENT: &str = "point the client at mcplint rather than at the server, and check that the server is up";

#[derive(Clone, clap::Args)]
pub struct LiveArgs {
    /// Print findings as they occur instead of opening the TUI [default without a terminal]
    #[arg(long)]
    pub headless: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl LiveArgs {
    pub fn is_headless(&self) -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        self.headless || is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal()
    }

    pub fn new_engine(&self) -> NewEngine {
        let args = self.report.clone();
        Arc::new(move |name| args.engine(name))
    }

    /// Text on stdout has shown the findings already, so it gets only their summary.
    pub fn write(&self, report: &report::Report) -> anyhow::Result<()> {
        let format = self.report.format();
        // The screen leaves nothing behind, and the concise summary names no finding.
        if self.report.is_text_on_stdout() && (self.is_headless() || format == Format::Text) {
            output::print(&format.summary(report))?;
            self.report.write_files(report)
        } else {
            self.report.write(report)
        }
    }
}

pub fn print_capture(path: &Path) {
    match path.try_exists() {
        Ok(false) => output::print_warning(&format!("the capture {} has been deleted", output::shown(path))),
        _ => output::print_stderr(&format!("The capture is in {}\n", output::shown(path))),
    }
}

/// Says where the calls that were sent from the screen are recorded.
pub fn print_resent(folder: Option<PathBuf>) {
    if let Some(folder) = folder {
        output::print_stderr(&format!("The calls that you sent are in {}\n", output::shown(&folder)));
    }
}

/// `stop` is called when the user leaves the screen, and has to end the feed. A screen that is to
/// `linger` stays open after the feed has ended.
pub fn follow(
    feed: Feed,
    stop: Box<dyn FnOnce() + Send>,
    linger: bool,
    resend: ResendOptions,
    args: &LiveArgs,
) -> anyhow::Result<Report> {
    const CRASHED: &str = "judging crashed, which is a bug in mcplint; the capture is intact";
    if args.is_headless() {
        return stream(feed, &args.report).context(CRASHED);
    }
    let held = logging::hold();
    let followed = Followed::start(feed, &args.new_engine());
    let shown = catch_unwind(AssertUnwindSafe(|| tui::show(&followed, linger, resend, &interruption())));
    let shown = shown.unwrap_or_else(|_| Err(anyhow!("the TUI crashed, which is a bug in mcplint; try --headless")));
    drop(held);
    stop();
    let trace = followed.trace.clone();
    let report = followed.finish();
    // What a file's reader has to say is in the report, or is its error.
    if !linger {
        trace.lock().warnings.iter().for_each(|notice| output::print_warning(notice));
    }
    print_resent(shown?);
    report.context(CRASHED)
}

/// Set by the signals that ask a program to end. A second Ctrl-C ends it at once.
pub fn interruption() -> Arc<AtomicBool> {
    let flag = Arc::default();
    let _ = signal_hook::flag::register_conditional_shutdown(SIGINT, Exit::Error as i32, Arc::clone(&flag));
    for signal in TERM_SIGNALS {
        let _ = signal_hook::flag::register(*signal, Arc::clone(&flag));
    }
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::clone(&flag));
    flag
}

fn stream(Feed { name, entries, notices, .. }: Feed, args: &ReportArgs) -> Option<Report> {
    let printer =
        Printer { sources: [name.clone()], format: args.format(), on_stdout: args.is_text_on_stdout(), printed: 0 };
    let args = args.clone();
    let judge = thread::spawn(move || {
        let mut engine = Launches::new(|| args.engine(name.clone()).observed_by(printer.clone()));
        entries.for_each(|entry| engine.feed(entry));
        engine.finish()
    });
    while !judge.is_finished() {
        match notices.recv_timeout(Duration::from_millis(50)) {
            Ok(notice) => output::print_warning(&notice),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let report = judge.join().ok();
    notices.try_iter().for_each(|notice| output::print_warning(&notice));
    report
}

/// Prints each finding the first time that it occurs.
#[derive(Clone)]
struct Printer {
    sources: [String; 1],
    format: Format,
    on_stdout: bool,
    printed: usize,
}

impl Check for Printer {}

impl Observer for Printer {
    fn found(&mut self, finding: &Finding, _: &Occurrence) {
        if finding.index < self.printed {
            return;
        }
        self.printed = finding.index + 1;
        // The summary names its rule.
        if finding.is_pedantic {
            return;
        }
        let text = match self.format {
            Format::Concise => concise::finding(finding, &self.sources[0]),
            _ => text::finding(finding, &self.sources),
        };
        if self.on_stdout {
            // Printing the summary will fail in the same way, and reports the error.
            let _ = output::print(&text);
        } else {
            output::print_stderr(&text);
        }
    }
}
