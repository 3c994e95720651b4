//! Waiting for the server to listen, and starting it first if `--start` says how.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

use crate::capture::recorder::Recorder;
use crate::capture::redact::Redactor;
use crate::cli::output::print_stderr;
use crate::cli::runtime::Stop;
use crate::report::escape;
use crate::source::http::{Origin, client};
use crate::source::launched::LaunchedServer;
use crate::syntax::text::tidy;

const RETRY_AFTER: Duration = Duration::from_millis(100);
const SHOWN_LINES: usize = 20;
const SHOWN_CHARS: usize = 500;

/// A server left over from an earlier run would be judged in place of the new one.
pub async fn check_is_free(origin: &Origin) -> anyhow::Result<()> {
    ensure!(
        client::dial(origin).await.is_err(),
        "something already listens at {origin}, and would be judged instead; end it, or leave out --start"
    );
    Ok(())
}

pub fn launch(line: &str, recorder: &Recorder) -> anyhow::Result<LaunchedServer> {
    LaunchedServer::start(line, recorder.pipes()).context("cannot start a shell for --start")
}

/// Returns false if `server` has exited instead, which the capture then shows.
pub async fn wait_for(
    origin: &Origin,
    server: Option<&LaunchedServer>,
    timeout: Duration,
    stop: &mut Stop,
) -> anyhow::Result<bool> {
    let attempts = async {
        let (started, mut is_announced) = (Instant::now(), server.is_some());
        while let Err(failure) = client::dial(origin).await {
            if server.is_some_and(LaunchedServer::has_exited) {
                return Ok(false);
            }
            if started.elapsed() >= timeout {
                let why = match server {
                    Some(_) => format!("the server runs, but does not listen at {origin}; check its port"),
                    None => failure.explain(origin),
                };
                bail!("gave up after {} s (--wait): {why}", timeout.as_secs());
            }
            if !std::mem::replace(&mut is_announced, true) {
                print_stderr(&format!("Waiting up to {} s for {origin}\n", timeout.as_secs()));
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Ok(true)
    };
    let advice = if server.is_some() { "" } else { "; start the server first" };
    tokio::select! {
        waited = attempts => waited,
        _ = stop.wanted() => bail!("stopped while waiting for {origin}{advice}"),
    }
}

/// The server gets our variables and those on its command line, and may log any of them.
pub fn learn_secrets(redactor: &mut Redactor, line: &str) {
    redactor.learn_environment(std::env::vars_os());
    redactor.learn_command(shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect()));
}

pub fn print_tail(server: &LaunchedServer, mut redactor: Redactor) {
    let mut redacted = Vec::new();
    let _ = redactor.redact_log(&server.tail()[..], &mut redacted);
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&redacted)).to_string();
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
    let shown = String::from_iter(shown.map(|line| format!("  | {}\n", tidy(line, SHOWN_CHARS))));
    if !shown.is_empty() {
        print_stderr(&escape::text_in_log(&format!("The server's last output:\n{shown}")));
    }
}
