//! Runs scenarios, each on a runtime of its own so that its listeners end with it, and judges their captures.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::process::ExitStatus;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::folder::Folder;
use crate::capture::file::CaptureFile;
use crate::capture::recorder::Feed;
use crate::cli::output::{ReportArgs, print_stderr, print_warning};
use crate::cli::redaction::RedactionArgs;
use crate::cli::runtime::wait_until_idle;
use crate::engine::Report;
use crate::exam::{ClientProcess, ClientSetup, ExamSession, ScenarioCase};
use crate::probe::map_in_parallel;
use crate::report;
use crate::report::exam::ScenarioScore;
use crate::source::signals::Signals;

const STOPPED: &str = "the server was stopped";

pub struct ExamRunner<'a> {
    pub folder: Folder,
    report: &'a ReportArgs,
    redaction: &'a RedactionArgs,
    /// Set by a signal, or by a scenario that could not be run.
    stop: watch::Sender<bool>,
}

/// What came of one scenario.
pub struct ScenarioResult {
    pub report: Report,
    pub score: ScenarioScore,
}

impl<'a> ExamRunner<'a> {
    /// From here on, signals ask to stop.
    pub fn open(folder: Folder, report: &'a ReportArgs, redaction: &'a RedactionArgs) -> anyhow::Result<Self> {
        let (runtime, stop) = (runtime()?, watch::Sender::new(false));
        let mut signals = runtime.block_on(async { Signals::catch() }).context("cannot catch signals")?;
        let asked = stop.clone();
        thread::spawn(move || {
            runtime.block_on(signals.next());
            asked.send_replace(true);
        });
        Ok(ExamRunner { folder, report, redaction, stop })
    }

    /// The results are in the order of `cases`.
    pub fn run_all(
        &self,
        cases: &[ScenarioCase],
        client: &[OsString],
        limit: Duration,
        jobs: usize,
    ) -> anyhow::Result<Vec<ScenarioResult>> {
        let style = ProgressStyle::with_template("{bar:30} {pos} of {len} scenarios")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        let run = |case| {
            let result = self.run_client(case, client, limit).inspect_err(|_| self.stop.send_modify(|it| *it = true));
            progress.inc(1);
            result
        };
        let is_stopped = || *self.stop.borrow();
        let results = map_in_parallel(cases.to_vec(), jobs.min(cases.len()), |case| (!is_stopped()).then(|| run(case)));
        progress.finish_and_clear();
        let results = results.into_iter().flatten().collect::<anyhow::Result<_>>()?;
        ensure!(!is_stopped(), "stopped before the exam was over; run it again, or run a part with --scenario");
        Ok(results)
    }

    fn run_client(&self, case: ScenarioCase, client: &[OsString], limit: Duration) -> anyhow::Result<ScenarioResult> {
        let mut result = self.run_scenario(case, 0, async |session| {
            // The output waits in a file without a name, so that no secret is left behind if mcplint is killed.
            let (log, output) = (self.folder.log(case)?, self.folder.unnamed_file()?);
            let mut process = ClientProcess::start(client, &session.setup, output.try_clone()?)?;
            let ending = tokio::select! {
                status = process.exit() => {
                    wait_until_idle(session.recorder()).await;
                    exit_words(status.context("cannot wait for the client")?)
                }
                () = tokio::time::sleep(limit) => format!("it was still running after {} s", limit.as_secs_f64()),
                () = self.stopped() => STOPPED.to_owned(),
            };
            // In this order, so that the client is not blamed for how we end it.
            let feed = session.close(&ending);
            process.dismiss().await;
            self.write_log(output, log).context("cannot write the client's log")?;
            feed
        })?;
        result.score.log = Some(self.folder.log_path(case).display().to_string());
        Ok(result)
    }

    fn write_log(&self, mut output: File, log: File) -> io::Result<()> {
        let (mut redactor, text) = (self.redaction.redactor(), |word: OsString| word.to_string_lossy().into_owned());
        redactor.learn_environment(std::env::vars_os().map(|(name, value)| (text(name), text(value))));
        let length = output.metadata()?.len();
        output.rewind()?;
        redactor.redact_log(BufReader::new(output.take(length)), &mut BufWriter::new(log))
    }

    pub fn serve_http(&self, case: ScenarioCase, port: u16) -> anyhow::Result<ScenarioResult> {
        self.run_scenario(case, port, async |session| {
            let ClientSetup { url, task, variables } = &session.setup;
            let variables = String::from_iter(variables.iter().map(|(name, value)| {
                format!("  export {name}={}\n", shlex::try_quote(&value.to_string_lossy()).unwrap_or_default())
            }));
            print_stderr(&format!(
                "Serving {}\nThe task: {task}\nA client that is a program wants these variables:\n{variables}\
                 Listening on {url}\nPoint the client there; Ctrl-C ends with the report.\n",
                case.name()
            ));
            self.stopped().await;
            session.close(STOPPED)
        })
    }

    pub fn serve_stdio(&self, case: ScenarioCase) -> anyhow::Result<ScenarioResult> {
        self.run_scenario(case, 0, async |session| {
            print_stderr(&format!("Serving {} on stdio\nThe task: {}\n", case.name(), session.setup.task));
            let ending = tokio::select! {
                () = session.serve_stdio() => "it closed the connection",
                () = self.stopped() => STOPPED,
            };
            session.close(ending)
        })
    }

    /// Opens the scenario, lets `drive` close it, and judges what was recorded.
    fn run_scenario(
        &self,
        case: ScenarioCase,
        port: u16,
        drive: impl AsyncFnOnce(ExamSession) -> anyhow::Result<Feed>,
    ) -> anyhow::Result<ScenarioResult> {
        let (runtime, (say, notices)) = (runtime()?, mpsc::channel());
        let capture = self.folder.capture_path(case);
        let (file, redactor) = (CaptureFile::create(&capture, false)?, self.redaction.redactor());
        let feed = runtime.block_on(async { drive(ExamSession::open(case, port, file, redactor, say)?).await });
        // A read of stdin cannot be interrupted.
        runtime.shutdown_background();
        notices.try_iter().for_each(|notice| print_warning(&format!("{}: {notice}", case.name())));
        let mut engine = self.report.engine(case.name());
        feed?.for_each(|entry| engine.feed(entry));
        let report = engine.finish();
        let mut score = report::exam::score_scenario(&report, case.name(), case.scenario.area.name(), case.revision);
        score.capture = Some(capture.display().to_string());
        Ok(ScenarioResult { report, score })
    }

    async fn stopped(&self) {
        let _ = self.stop.subscribe().wait_for(|is_wanted| *is_wanted).await;
    }
}

fn runtime() -> anyhow::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")
}

fn exit_words(status: ExitStatus) -> String {
    status.code().map_or_else(|| format!("it ended with {status}"), |code| format!("it exited with {code}"))
}
