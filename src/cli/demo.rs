use std::time::Duration;

use super::Exit;
use super::live::{IF_SILENT, LiveArgs};
use super::output::{print_stderr, print_warning};
use super::runtime::{self, CaptureArgs, LiveRuntime, Plan};
use crate::capture::record::Preamble;
use crate::capture::redact::Redactor;
use crate::demo::{self, WeatherServer};
use crate::source::http::client::Client;
use crate::source::http::{HostGuard, ListenAddress, Listener, Relay, Reverse, Trust, Upstream};
use crate::tui::ResendOptions;

/// Between requests, and between events, when someone is watching.
const PACE: Duration = Duration::from_millis(600);

const NEXT_STEP: &str = "\nThe demo's faults are deliberate. To check a client and a server of your own:\n  \
                         mcplint proxy --upstream http://localhost:3000/mcp\n";

/// Watch a flawed client and server in the TUI, with no set-up
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint demo\n  mcplint demo --headless --format json")]
#[command(mut_arg("fail_on", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(Args { capture, live }: &Args) -> anyhow::Result<Exit> {
    live.report.check()?;
    let session = LiveRuntime::open(live)?;
    let bind = || session.runtime.block_on(async { Listener::bind(&ListenAddress { host: None, port: 0 }) });
    let (server, proxy) = (bind()?, bind()?);
    let [served, url] = [&server, &proxy].map(|listener| format!("http://{}/mcp", listener.address()));
    let upstream = Upstream::parse(&served)?;
    let preamble = Preamble { upstream: Some(served), listen: Some(url.clone()), ..Preamble::new("demo") };
    let file = match capture.create("demo", live) {
        Err(error) if capture.is_default() => {
            print_warning(&format!("the demo is not saved: {error:#}"));
            None
        }
        created => created?,
    };

    let is_watched = !live.is_headless();
    let pace = if is_watched { PACE } else { Duration::ZERO };
    let resend = ResendOptions { upstream: Some(upstream.url().clone()), ..ResendOptions::default() };
    let plan = Plan { preamble, file, redactor: Redactor::new(), resend };
    let outcome = session.record(plan, live, |recorder, notices, mut stop| async move {
        let client = Client::new(&Trust::default(), false)?;
        let relay = Relay { client, recorder: recorder.clone(), notices: notices.clone(), injector: None };
        server.serve(WeatherServer { pace }, &notices);
        proxy.serve(Reverse { upstream, added: Vec::new(), guard: HostGuard::default(), relay }, &notices);
        tokio::select! {
            conversed = demo::converse(&url, pace) => conversed?,
            _ = stop.wanted() => return Ok(()),
        }
        runtime::wait_until_idle(&recorder).await;
        if is_watched {
            stop.wanted().await;
        }
        Ok(())
    })?;
    outcome.driven?;
    // Someone who leaves before the first request has seen no traffic, and needs no error for it.
    if outcome.report.saw_traffic {
        live.write(&outcome.report)?;
        live.report.exit(&outcome.report, IF_SILENT)?;
    }
    print_stderr(NEXT_STEP);
    outcome.written.map(|()| Exit::Clean)
}
