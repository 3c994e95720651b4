//! The agent's command.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::Workspace;
use crate::exam::ClientProcess;
use crate::source::program;
use crate::syntax::text::quote;

const PLACEHOLDER: &str = "{prompt}";

pub struct Agent {
    words: Vec<OsString>,
}

impl Agent {
    /// The agent runs in another folder, so each word that names a file here becomes an absolute path.
    pub fn new(words: &[OsString]) -> anyhow::Result<Agent> {
        let (program, arguments) = words.split_first().context("name the agent's command after --")?;
        let absolute = |word: &OsString| {
            let path = std::path::absolute(word).ok().filter(|path| path.is_file());
            path.map_or_else(|| word.clone(), PathBuf::into_os_string)
        };
        let program = if Path::new(program).components().count() > 1 { absolute(program) } else { program.clone() };
        Ok(Agent { words: [program].into_iter().chain(arguments.iter().map(absolute)).collect() })
    }

    pub fn words(&self) -> &[OsString] {
        &self.words
    }

    pub fn name(&self) -> String {
        self.words.first().and_then(|word| Path::new(word).file_stem()).unwrap_or_default().to_string_lossy().into()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.words.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file())
    }

    /// Inside a sandbox, a program that is missing would look like an agent that did nothing.
    pub fn check_exists(&self) -> anyhow::Result<()> {
        let name = self.words.first().cloned().unwrap_or_default();
        let found = program::find(&name, &std::env::var_os("PATH").unwrap_or_default(), Path::new("."));
        ensure!(
            found.is_some(),
            "cannot find the agent {} (check the name and PATH; the words after -- are not read by a shell)",
            quote(&name.to_string_lossy())
        );
        Ok(())
    }

    /// The prompt takes the place of `{prompt}`, or else is the agent's stdin.
    pub fn start(
        &self,
        workspace: &Workspace,
        prompt: &str,
        variables: &[(&str, OsString)],
        log: File,
    ) -> anyhow::Result<ClientProcess> {
        let words = program::fill(&self.words, PLACEHOLDER, prompt);
        let mut stdin = tempfile::tempfile()?;
        if words == self.words {
            stdin.write_all(prompt.as_bytes())?;
            stdin.rewind()?;
        }
        let mut command = workspace.command(&words, variables)?;
        command.env("MCPLINT_TASK", prompt).stdin(stdin);
        ClientProcess::spawn(command, log).with_context(|| format!("cannot start the agent {}", quote(&self.name())))
    }
}
