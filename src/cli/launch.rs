//! Records one launch of `wrap` or `bridge`. A host starts these, so trouble with the capture does not stop them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use super::output::print_warning;
use super::redaction::RedactionArgs;
use super::settings::ConfigArgs;
use crate::capture::file::CaptureFile;
use crate::capture::record::Preamble;
use crate::capture::recorder::{self, Recorder, Recording, Writer};
use crate::capture::scope::Membership;
use crate::capture::{process, retention, unrecorded};

#[derive(clap::Args)]
pub struct LaunchArgs {
    /// The server's name in the host's configuration, which reports and the TUI show
    #[arg(long)]
    name: Option<String>,
    /// Record in this file, after any launches that it holds [default: a new file in ~/.mcplint/captures]
    #[arg(long, value_name = "FILE")]
    pub capture: Option<PathBuf>,
    /// Replace the --capture file, unless a launch is writing it or the same process started one in it
    #[arg(long, requires = "capture")]
    overwrite: bool,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub struct Launch {
    runs: Vec<Membership>,
    recording: Option<(Recorder, Writer)>,
    maintenance: Option<JoinHandle<()>>,
}

impl LaunchArgs {
    /// The values of `headers` are secrets. Fails only if the server would go unjudged without a run above it ever knowing.
    pub fn begin(&self, preamble: Preamble, headers: &[(String, String)]) -> anyhow::Result<Launch> {
        let (source, runs) = (preamble.source.clone(), Membership::of_this_process());
        let (notices, received) = mpsc::channel::<String>();
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        let mut is_named_open = false;
        match self.config.load() {
            // Without the settings, what they redact would be recorded.
            Err(error) => failures.push(error),
            Ok(_) => {
                let own = match &self.capture {
                    Some(path) => Some(CaptureFile::join(path, self.overwrite)),
                    None => runs.is_empty().then(|| CaptureFile::create_default(&source)),
                };
                is_named_open = matches!(own, Some(Ok(_)));
                for file in own.into_iter().chain(runs.iter().map(Membership::capture)) {
                    file.map_or_else(|error| failures.push(error), |file| files.push(file));
                }
            }
        }
        let started = (!files.is_empty()).then(move || self.start(preamble, headers, files, notices));
        let recording = started.and_then(|started| started.map_err(|error| failures.push(error)).ok());
        if let (Some(path), Some(error)) = (&self.capture, failures.first())
            && !(is_named_open && recording.is_some())
        {
            unrecorded::mark_launch(path, &format!("{error:#}"));
        }
        for error in &failures {
            report_failure(&runs, error)?;
            let fate = if recording.is_none() { "; the server runs unrecorded" } else { "" };
            warn(&source, &format!("{error:#}{fate}"));
        }
        let prunes = self.capture.is_none() && runs.is_empty();
        let maintenance = thread::Builder::new().spawn(move || {
            if prunes && let Err(error) = retention::prune() {
                warn(&source, &format!("{error:#}"));
            }
            received.iter().for_each(|notice| warn(&source, &notice));
        });
        Ok(Launch { runs, recording, maintenance: maintenance.ok() })
    }

    fn start(
        &self,
        preamble: Preamble,
        headers: &[(String, String)],
        files: Vec<CaptureFile>,
        notices: mpsc::Sender<String>,
    ) -> anyhow::Result<(Recorder, Writer)> {
        let mut redactor = self.redaction.redactor();
        redactor.learn_environment(std::env::vars_os());
        headers.iter().for_each(|(name, value)| redactor.learn(name, value));
        let preamble = Preamble { name: self.name.clone(), host_process: process::parent_id(), ..preamble };
        let Recording { recorder, writer, .. } = recorder::start(preamble, files, redactor, notices)?;
        Ok((recorder, writer))
    }
}

impl Launch {
    pub fn recorder(&self) -> Option<&Recorder> {
        self.recording.as_ref().map(|(recorder, _)| recorder)
    }

    /// Returns once the capture is written.
    pub fn end(self) {
        if let Some((recorder, writer)) = self.recording {
            recorder.stop();
            // A failure has been announced already, and the exit status is the server's to give.
            let _ = writer.join().or_else(|error| report_failure(&self.runs, &error));
        }
        let _ = self.maintenance.map(JoinHandle::join);
    }
}

pub fn lossy(text: &OsString) -> String {
    text.to_string_lossy().into_owned()
}

fn report_failure(runs: &[Membership], error: &anyhow::Error) -> anyhow::Result<()> {
    runs.iter().map(|run| run.report_failure(&format!("{error:#}"))).fold(Ok(()), Result::and)
}

/// It lands among the server's own lines in the host's log, so it says who is speaking.
pub fn warn(subcommand: &str, warning: &str) {
    print_warning(&format!("mcplint {subcommand}: {warning}"));
}
