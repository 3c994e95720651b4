//! A command of the user's that makes traffic, such as their tests.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Context;
use tokio::process::{Child, Command};

use super::signals::Signal;
use crate::syntax::text::quote;

/// How long it has to end by itself after a signal. Then it is killed.
const GRACE: Duration = Duration::from_secs(3);

pub struct Running {
    child: Child,
    /// It leads a process group, so that a signal reaches the programs that it starts too.
    #[cfg(unix)]
    has_group: bool,
    #[cfg(windows)]
    job: super::job::Job,
}

impl Running {
    /// Gives it `url` in `MCP_URL` and in place of each `{url}`. With `spare_stdout` it writes to stderr.
    pub fn start(
        words: &[OsString],
        url: Option<&str>,
        variables: &[(&str, OsString)],
        spare_stdout: bool,
    ) -> anyhow::Result<Running> {
        let (program, arguments) = words.split_first().context("name a command after --")?;
        let arguments = url.map_or_else(|| arguments.to_vec(), |url| super::program::fill(arguments, "{url}", url));
        let mut command = Command::from(super::program::command(program));
        command
            .args(arguments)
            .envs(url.map(|url| ("MCP_URL", url)))
            .envs(variables.iter().cloned())
            .kill_on_drop(true);
        if spare_stdout {
            command.stdout(io::stderr());
        }
        Running::spawn(command).with_context(|| {
            format!(
                "cannot start {} (check the name and PATH; the words after -- are not read by a shell)",
                quote(&program.to_string_lossy())
            )
        })
    }

    #[cfg(unix)]
    fn spawn(mut command: Command) -> io::Result<Running> {
        // Only the terminal's own group may read from it, and Ctrl-C reaches all of that anyway.
        let has_group = !io::IsTerminal::is_terminal(&io::stdin());
        if has_group {
            command.process_group(0);
        }
        Ok(Running { child: command.spawn()?, has_group })
    }

    #[cfg(windows)]
    fn spawn(command: Command) -> io::Result<Running> {
        super::job::Job::spawn_async(command, false).map(|(job, child)| Running { child, job })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for it to end. If `stop` comes first, passes that on, and kills what does not heed it.
    pub async fn finish(mut self, stop: impl Future<Output = Signal>) -> io::Result<ExitStatus> {
        let signal = tokio::select! {
            status = self.child.wait() => return status,
            signal = stop => signal,
        };
        self.pass_on(Some(signal));
        if let Ok(status) = tokio::time::timeout(GRACE, self.child.wait()).await {
            return status;
        }
        self.pass_on(None);
        // It may be dying already, which Windows reports as an error.
        let _ = self.child.start_kill();
        self.child.wait().await
    }

    /// `None` kills it.
    #[cfg(unix)]
    fn pass_on(&self, signal: Option<Signal>) {
        use rustix::process::{self, Pid, kill_process, kill_process_group};
        let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
        let signal = match signal {
            // The terminal has sent it one already, and many programs take a second to mean "at once".
            Some(Signal::Interrupt) if !self.has_group => return,
            Some(Signal::Interrupt) => process::Signal::INT,
            Some(Signal::Terminate) => process::Signal::TERM,
            Some(Signal::Hangup) => process::Signal::HUP,
            None => process::Signal::KILL,
        };
        let _ = if self.has_group { kill_process_group(pid, signal) } else { kill_process(pid, signal) };
    }

    /// The console sends its events to every process on it.
    #[cfg(windows)]
    fn pass_on(&self, signal: Option<Signal>) {
        if signal.is_none() {
            self.job.kill();
        }
    }
}
