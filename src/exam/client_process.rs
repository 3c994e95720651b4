//! The client under test: a command, started once for each scenario.

use std::ffi::OsString;
use std::fs::File;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use tokio::process::Child;

use super::ClientSetup;
use crate::source::program;
use crate::source::stdio::ProcessTree;
use crate::syntax::text::quote;

const PLACEHOLDER: &str = "{url}";
/// How long it has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping it kills whatever is left of its process tree.
pub struct ClientProcess {
    child: Child,
    process_tree: ProcessTree,
}

impl ClientProcess {
    pub fn start(words: &[OsString], setup: &ClientSetup, log: File) -> anyhow::Result<ClientProcess> {
        let (program, arguments) = words.split_first().context("name the client's command after --")?;
        let filled = program::fill(arguments, PLACEHOLDER, &setup.url);
        let mut command = program::command(program);
        command
            .args(&filled)
            .args((filled == arguments).then_some(&setup.url))
            .envs(setup.variables.iter().cloned())
            .stdin(Stdio::null());
        ClientProcess::spawn(command, log).with_context(|| {
            format!(
                "cannot start the client {} (check the name and PATH; the words after -- are not read by a shell)",
                quote(&program.to_string_lossy())
            )
        })
    }

    /// Its stdout and stderr go to `log`.
    pub fn spawn(mut command: Command, log: File) -> std::io::Result<ClientProcess> {
        command.stdout(log.try_clone()?).stderr(log);
        let (process_tree, child) = ProcessTree::spawn_async(command)?;
        Ok(ClientProcess { child, process_tree })
    }

    pub async fn exit(&mut self) -> std::io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks it, and all that it started, to end.
    pub async fn dismiss(mut self) {
        self.process_tree.terminate();
        let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
    }
}

pub fn exit_words(status: ExitStatus) -> String {
    status.code().map_or_else(|| format!("it ended with {status}"), |code| format!("it exited with {code}"))
}
