//! The output of a program under test, which is saved once it has been redacted.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek};
use std::path::Path;

use anyhow::Context;

use super::save_folder::cannot;
use crate::capture::file::private_options;
use crate::capture::redact::Redactor;

pub struct ProgramLog {
    /// It has no name, so that no secret is left behind if mcplint is killed.
    output: File,
    log: File,
}

impl ProgramLog {
    pub fn create(path: &Path) -> anyhow::Result<ProgramLog> {
        let unwritable = || cannot("write", path);
        let log = private_options().create_new(true).open(path).with_context(unwritable)?;
        Ok(ProgramLog { output: tempfile::tempfile_in(path.parent().unwrap_or(path)).with_context(unwritable)?, log })
    }

    /// The file for the program to write to.
    pub fn output(&self) -> anyhow::Result<File> {
        Ok(self.output.try_clone()?)
    }

    pub fn save(mut self, mut redactor: Redactor) -> anyhow::Result<()> {
        let length = self.output.metadata()?.len();
        self.output.rewind()?;
        let saved = redactor.redact_log(BufReader::new(self.output.take(length)), &mut BufWriter::new(self.log));
        saved.context("cannot write the log")
    }
}
