//! The client that sits the exam: a command, started once for each scenario.

use std::ffi::OsString;
use std::fs::File;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use tokio::process::{Child, Command};

use super::Briefing;
use crate::syntax::text::quote;

const PLACEHOLDER: &str = "{url}";
/// How long it has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);

/// To drop it kills whatever is left of its process group.
pub struct Candidate {
    child: Child,
    /// Kept, since `child` forgets it once it has ended.
    id: Option<u32>,
}

impl Candidate {
    /// Its stdout and stderr go to `log`.
    pub fn start(words: &[OsString], briefing: &Briefing, log: File) -> anyhow::Result<Candidate> {
        let (program, arguments) = words.split_first().context("name the client's command after --")?;
        let filled = |word: &OsString| {
            let word = word.to_str().filter(|word| word.contains(PLACEHOLDER))?;
            Some(OsString::from(word.replace(PLACEHOLDER, &briefing.url)))
        };
        let has_placeholder = arguments.iter().any(|word| filled(word).is_some());
        let mut command = Command::new(program);
        command
            .args(arguments.iter().map(|word| filled(word).unwrap_or_else(|| word.clone())))
            .args((!has_placeholder).then_some(&briefing.url))
            .envs(briefing.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        let child = command.spawn().with_context(|| {
            format!(
                "cannot start the client {} (check the name and PATH; the words after -- are not read by a shell)",
                quote(&program.to_string_lossy())
            )
        })?;
        Ok(Candidate { id: child.id(), child })
    }

    pub async fn exit(&mut self) -> std::io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks it, and all that it started, to end.
    pub async fn dismiss(mut self) {
        if group::terminate(self.id) {
            let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        group::kill(self.id);
    }
}

#[cfg(unix)]
mod group {
    use rustix::process::{Pid, Signal, kill_process_group};

    /// Returns whether anyone heard it.
    pub fn terminate(leader: Option<u32>) -> bool {
        signal(leader, Signal::TERM)
    }

    pub fn kill(leader: Option<u32>) {
        signal(leader, Signal::KILL);
    }

    fn signal(leader: Option<u32>, signal: Signal) -> bool {
        let group = leader.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        group.is_some_and(|group| kill_process_group(group, signal).is_ok())
    }
}

/// Only the command itself is ended, when it is dropped.
#[cfg(not(unix))]
mod group {
    pub fn terminate(_: Option<u32>) -> bool {
        false
    }

    pub fn kill(_: Option<u32>) {}
}
