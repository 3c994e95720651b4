//! Where a run keeps each scenario's capture and the client's output.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::capture::file::{CaptureFile, private_options};
use crate::capture::folder;
use crate::cli::earlier_run::EarlierRun;
use crate::cli::output::{ReportArgs, shown};
use crate::exam::ScenarioCase;

const CAPTURE: &str = "jsonl";
const LOG: &str = "log";

#[derive(clap::Args)]
pub struct FolderArgs {
    /// Keep the captures and the client's output here [default: a new folder in ~/.mcplint/exams]
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Replace the files of an earlier run in the --save folder
    #[arg(long, requires = "save")]
    overwrite: bool,
}

pub struct Folder {
    path: PathBuf,
    earlier: EarlierRun,
}

impl Folder {
    pub fn create(args: &FolderArgs, cases: &[ScenarioCase], report: &ReportArgs) -> anyhow::Result<Folder> {
        let path = args.save.clone().map_or_else(|| folder::for_run("exams"), Ok)?;
        folder::create_private(&path)
            .with_context(|| format!("cannot create {} (name another folder with --save)", shown(&path)))?;
        let files = cases.iter().flat_map(|case| [CAPTURE, LOG].map(|extension| file(&path, *case, extension)));
        let files = Vec::from_iter(files);
        files.iter().try_for_each(|file| report.protect_input(file))?;
        let is_there = |file: &&PathBuf| file.symlink_metadata().is_ok_and(|found| !found.is_dir());
        let list = Box::new(move || files.iter().filter(is_there).cloned().collect());
        Ok(Folder { earlier: EarlierRun::set_aside(&path, args.overwrite, list)?, path })
    }

    /// The run has finished, so it replaces the earlier one.
    pub fn commit(&mut self) {
        self.earlier.delete();
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn capture_path(&self, case: ScenarioCase) -> PathBuf {
        file(&self.path, case, CAPTURE)
    }

    pub fn log_path(&self, case: ScenarioCase) -> PathBuf {
        file(&self.path, case, LOG)
    }

    pub fn capture(&self, case: ScenarioCase) -> anyhow::Result<CaptureFile> {
        CaptureFile::create(&self.capture_path(case), false)
    }

    pub fn unnamed_file(&self) -> anyhow::Result<File> {
        tempfile::tempfile_in(&self.path)
            .with_context(|| format!("cannot write in {} (name another folder with --save)", shown(&self.path)))
    }

    pub fn log(&self, case: ScenarioCase) -> anyhow::Result<File> {
        let path = self.log_path(case);
        (private_options().create_new(true).open(&path))
            .with_context(|| format!("cannot write {} (name another folder with --save)", shown(&path)))
    }
}

fn file(folder: &Path, case: ScenarioCase, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", case.name().replace('/', "-")))
}
