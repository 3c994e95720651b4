//! Judges traffic while it is being recorded, and shows the findings as they come.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::anyhow;

use super::Exit;
use super::output::{self, ReportArgs};
use crate::capture::record::Entry;
use crate::engine::{Finding, Observer, Occurrence, Report};
use crate::report::{summary, text};
use crate::rules::Check;

#[derive(Clone, clap::Args)]
pub struct LiveArgs {
    /// Print findings as they occur instead of opening the screen [default without a terminal]
    #[arg(long)]
    pub headless: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

/// Traffic that is being recorded.
pub struct Source {
    /// What the report calls it.
    pub name: String,
    /// The file that the entries' offsets point into.
    pub capture: Option<PathBuf>,
    /// Ends when recording does.
    pub entries: Box<dyn Iterator<Item = Entry> + Send>,
    /// Asks for recording to end.
    pub stop: Box<dyn FnOnce() + Send>,
    /// The source's own troubles, such as a dead upstream.
    pub notices: Receiver<String>,
    /// The screen stays open once recording has ended.
    pub linger: bool,
}

impl LiveArgs {
    pub fn is_headless(&self) -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        self.headless || is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal()
    }

    /// Ends a [`run`], whose findings have been shown already, and says how to exit.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Exit> {
        if self.report.is_text_on_stdout() {
            output::print(&summary::render(report))?;
        } else {
            self.report.write(report)?;
        }
        self.report
            .exit(report, "point the client at mcplint rather than at the server, and check that the server is up")
    }
}

/// Returns once recording has ended and all of it is judged.
pub fn run(source: Source, args: &LiveArgs) -> anyhow::Result<Report> {
    let capture = source.capture.clone();
    let report = stream(source, &args.report)?;
    if let Some(path) = capture {
        output::print_aside(&format!("The capture is in {}\n", output::shown(&path)));
    }
    Ok(report)
}

fn stream(source: Source, args: &ReportArgs) -> anyhow::Result<Report> {
    let Source { name, entries, notices, stop: _kept_until_the_end, .. } = source;
    let printer = Printer { sources: [name.clone()], on_stdout: args.is_text_on_stdout(), printed: 0 };
    let args = args.clone();
    let judge = thread::spawn(move || {
        let mut engine = args.engine(name).observed_by(printer);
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
    let report = judge.join().map_err(|_| anyhow!("judging crashed, which is a bug in mcplint; the capture is intact"));
    notices.try_iter().for_each(|notice| output::print_warning(&notice));
    report
}

/// Prints each finding the first time that it occurs.
struct Printer {
    sources: [String; 1],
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
        let text = text::finding(finding, &self.sources);
        if self.on_stdout {
            // The summary meets the same trouble, and reports it.
            let _ = output::print(&text);
        } else {
            output::print_aside(&text);
        }
    }
}
