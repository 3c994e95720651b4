//! What the subcommands that record HTTP traffic share: a runtime, signals, the recorder and the live view.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::live::{self, LiveArgs};
use super::{Exit, output};
use crate::capture::file::CaptureFile;
use crate::capture::record::Preamble;
use crate::capture::recorder::{self, Recorder};
use crate::capture::redact::Redactor;
use crate::capture::{folder, retention};
use crate::report::Report;
use crate::source::Notices;
use crate::source::signals::{Signal, Signals};
use crate::tui::{Feed, ResendOptions};

/// A signal often arrives twice, from the terminal and from a parent. Only one this much later forces an exit.
const INSIST_AFTER: Duration = Duration::from_secs(4);
/// How long the hang-ups of a client that has just ended may take to arrive.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct CaptureArgs {
    /// Write the capture to this file [default: a new file in ~/.mcplint/captures]
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Replace the --capture file if it exists
    #[arg(long, requires = "capture")]
    overwrite: bool,
    /// Judge the traffic without saving it
    #[arg(long, conflicts_with = "capture")]
    no_capture: bool,
}

impl CaptureArgs {
    pub fn is_default(&self) -> bool {
        self.capture.is_none()
    }

    /// `label` begins the name of a default file.
    pub fn create(&self, label: &str, live: &LiveArgs) -> anyhow::Result<Option<CaptureFile>> {
        match &self.capture {
            Some(path) => {
                live.report.protect_input(path).and_then(|()| CaptureFile::create(path, self.overwrite)).map(Some)
            }
            None if self.no_capture => Ok(None),
            None => CaptureFile::create_default(label).map(Some),
        }
    }
}

/// Receives the user's request to stop, by a signal or by leaving the screen.
pub struct Stop(UnboundedReceiver<Signal>);

impl Stop {
    pub async fn wanted(&mut self) -> Signal {
        self.0.recv().await.unwrap_or(Signal::Terminate)
    }
}

pub struct LiveRuntime {
    pub runtime: Runtime,
    pub stop: Stop,
    ask_to_stop: UnboundedSender<Signal>,
}

/// What is to be recorded, and where.
pub struct Plan {
    pub preamble: Preamble,
    pub file: Option<CaptureFile>,
    pub redactor: Redactor,
    pub resend: ResendOptions,
}

pub struct Outcome<T> {
    pub report: Report,
    /// What the traffic's driver returned.
    pub driven: anyhow::Result<T>,
    pub written: anyhow::Result<()>,
}

impl LiveRuntime {
    /// From here on, signals ask to stop.
    pub fn open(live: &LiveArgs) -> anyhow::Result<LiveRuntime> {
        // One thread relays more than a server answers, and costs less for each request than several.
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("wire").enable_all().build().context("cannot start")?;
        let (ask_to_stop, asked) = unbounded_channel();
        let signals = runtime.block_on(async { Signals::catch() }).context("cannot catch signals")?;
        runtime.spawn(relay_signals(signals, ask_to_stop.clone(), !live.is_headless()));
        Ok(LiveRuntime { runtime, stop: Stop(asked), ask_to_stop })
    }

    /// Records and judges until the future that `drive` makes has ended.
    pub fn record<T, F>(
        self,
        Plan { preamble, file, redactor, resend }: Plan,
        live: &LiveArgs,
        drive: impl FnOnce(Recorder, Notices, Stop) -> F,
    ) -> anyhow::Result<Outcome<T>>
    where
        T: Send + 'static,
        F: Future<Output = anyhow::Result<T>> + Send + 'static,
    {
        let LiveRuntime { runtime, stop, ask_to_stop } = self;
        let capture = file.as_ref().map(|file| file.path().to_owned());
        let name = capture.as_ref().map_or_else(|| preamble.source.clone(), |path| path.display().to_string());
        let (say, notices) = mpsc::channel();
        let recorder::Recording { recorder, feed, writer } = recorder::start(preamble, file, redactor, say.clone())?;
        if capture.as_ref().is_some_and(|path| folder::captures().is_ok_and(|folder| path.starts_with(folder))) {
            let say = say.clone();
            runtime.spawn_blocking(move || retention::prune().map_err(|error| say.send(format!("{error:#}"))));
        }
        let driver = runtime.spawn(drive(recorder.clone(), Notices::new(say), stop));
        let driver = runtime.spawn(async move {
            let driven = driver.await;
            recorder.stop();
            driven
        });
        let quit = ask_to_stop.clone();
        let stop = Box::new(move || quit.send(Signal::Terminate).unwrap_or_default());
        let feed = Feed { name, capture: capture.clone(), entries: Box::new(feed), notices, live: true };
        let report = live::follow(feed, stop, false, ResendOptions { is_unsaved: capture.is_none(), ..resend }, live);
        capture.iter().filter(|_| report.is_ok()).for_each(|path| live::print_capture(path));

        // The view may have failed while the traffic was still going.
        let _ = ask_to_stop.send(Signal::Terminate);
        let driven = runtime.block_on(driver)?.context("mcplint crashed; please report it").and_then(|driven| driven);
        let written = writer.join();
        // A name lookup that hangs must not hold up the report.
        runtime.shutdown_background();
        Ok(Outcome { report: live.report.with_timeline(report?), driven, written })
    }
}

/// Lets the exchanges of a client that has ended end too, so that they are recorded as its doing.
pub async fn wait_until_idle(recorder: &Recorder) {
    let deadline = Instant::now() + IDLE_TIMEOUT;
    while !recorder.is_idle() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn relay_signals(mut signals: Signals, ask_to_stop: UnboundedSender<Signal>, has_screen: bool) {
    let _ = ask_to_stop.send(signals.next().await);
    let first = Instant::now();
    while first.elapsed() < INSIST_AFTER {
        signals.next().await;
    }
    if has_screen {
        ratatui::restore();
    }
    output::print_warning("stopped before all traffic was judged; run `mcplint lint` on the capture for the report");
    std::process::exit(Exit::Error as i32);
}
