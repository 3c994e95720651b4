//! Runs the scenarios of an exam, and keeps each one's capture and the client's output.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::capture::recorder::Feed;
use crate::cli::interrupt::Interrupt;
use crate::cli::output::{ReportArgs, print_stderr};
use crate::cli::program_log::ProgramLog;
use crate::cli::redaction::RedactionArgs;
use crate::cli::runtime::wait_until_idle;
use crate::cli::save_folder::{FolderArgs, SaveFolder};
use crate::cli::scenario;
use crate::engine::Report;
use crate::exam::{ClientProcess, ClientSetup, ExamSession, ScenarioCase, exit_words};
use crate::probe::map_in_parallel;
use crate::protocol::Side;
use crate::report::exam::{ScenarioScore, score_scenario};

const CAPTURE: &str = "jsonl";
const LOG: &str = "log";
const STOPPED: &str = "the server was stopped";

pub struct ExamRunner<'a> {
    pub folder: SaveFolder,
    report: &'a ReportArgs,
    redaction: &'a RedactionArgs,
    interrupt: Interrupt,
}

/// What came of one scenario.
pub struct ScenarioResult {
    pub report: Report,
    pub score: ScenarioScore,
}

impl<'a> ExamRunner<'a> {
    /// From here on, signals ask to stop.
    pub fn open(
        args: &FolderArgs,
        cases: &[ScenarioCase],
        report: &'a ReportArgs,
        redaction: &'a RedactionArgs,
    ) -> anyhow::Result<Self> {
        let mut folder = args.create("exams")?;
        let files_of = |case: &ScenarioCase| [CAPTURE, LOG].map(|extension| file(&folder.path, *case, extension));
        let files = Vec::from_iter(cases.iter().flat_map(files_of));
        files.iter().try_for_each(|file| report.protect_input(file))?;
        let is_there = |file: &&PathBuf| file.symlink_metadata().is_ok_and(|found| !found.is_dir());
        folder.set_aside(args.overwrite, Box::new(move |_| files.iter().filter(is_there).cloned().collect()))?;
        Ok(ExamRunner { folder, report, redaction, interrupt: Interrupt::catch()? })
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
            let result = self.run_client(case, client, limit).inspect_err(|_| self.interrupt.set());
            progress.inc(1);
            result
        };
        let is_stopped = || self.interrupt.is_set();
        let results = map_in_parallel(cases.to_vec(), jobs.min(cases.len()), |case| (!is_stopped()).then(|| run(case)));
        progress.finish_and_clear();
        let results = results.into_iter().flatten().collect::<anyhow::Result<_>>()?;
        ensure!(!is_stopped(), "stopped before the exam was over; run it again, or run a part with --scenario");
        Ok(results)
    }

    fn run_client(&self, case: ScenarioCase, client: &[OsString], limit: Duration) -> anyhow::Result<ScenarioResult> {
        let log_path = file(&self.folder.path, case, LOG);
        let mut result = self.run_scenario(case, 0, async |session| {
            let log = ProgramLog::create(&log_path)?;
            let mut process = ClientProcess::start(client, &session.setup, log.output()?)?;
            let ending = tokio::select! {
                status = process.exit() => {
                    wait_until_idle(session.recorder()).await;
                    exit_words(status.context("cannot wait for the client")?)
                }
                () = tokio::time::sleep(limit) => format!("it was still running after {} s", limit.as_secs_f64()),
                () = self.interrupt.wait() => STOPPED.to_owned(),
            };
            // In this order, so that the client is not blamed for how we end it.
            let feed = session.close(&ending);
            process.dismiss().await;
            log.save(self.redaction.redactor_for_command())?;
            feed
        })?;
        result.score.log = Some(log_path.display().to_string());
        Ok(result)
    }

    pub fn serve_http(&self, case: ScenarioCase, port: u16) -> anyhow::Result<ScenarioResult> {
        self.run_scenario(case, port, async |session| {
            let ClientSetup { url, task, variables, .. } = &session.setup;
            let variables = String::from_iter(variables.iter().map(|(name, value)| {
                format!("  export {name}={}\n", shlex::try_quote(&value.to_string_lossy()).unwrap_or_default())
            }));
            print_stderr(&format!(
                "Serving {}\nThe task: {task}\nA client that is a program wants these variables:\n{variables}\
                 Listening on {url}\nPoint the client there; Ctrl-C ends with the report.\n",
                case.name()
            ));
            self.interrupt.wait().await;
            session.close(STOPPED)
        })
    }

    pub fn serve_stdio(&self, case: ScenarioCase) -> anyhow::Result<ScenarioResult> {
        self.run_scenario(case, 0, async |session| {
            print_stderr(&format!("Serving {} on stdio\nThe task: {}\n", case.name(), session.setup.task));
            let ending = tokio::select! {
                () = session.serve_stdio() => "it closed the connection",
                () = self.interrupt.wait() => STOPPED,
            };
            session.close(ending)
        })
    }

    fn run_scenario(
        &self,
        case: ScenarioCase,
        port: u16,
        drive: impl AsyncFnOnce(ExamSession) -> anyhow::Result<Feed>,
    ) -> anyhow::Result<ScenarioResult> {
        let capture = file(&self.folder.path, case, CAPTURE);
        let report = scenario::serve(case, port, &capture, self.redaction, self.report.engine(case.name()), drive)?;
        let area = case.scenario.area.to_string();
        let mut score = score_scenario(&report, Side::Client, case.name(), area, case.revision);
        score.capture = Some(capture.display().to_string());
        Ok(ScenarioResult { report, score })
    }
}

fn file(folder: &Path, case: ScenarioCase, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", case.name().replace('/', "-")))
}
