//! Where a run keeps each scenario's capture and the client's output.

use std::path::{Path, PathBuf};

use crate::cli::output::ReportArgs;
use crate::cli::save_folder::{EarlierRun, FolderArgs};
use crate::exam::ScenarioCase;

const CAPTURE: &str = "jsonl";
const LOG: &str = "log";

pub struct Folder {
    pub path: PathBuf,
    pub earlier: EarlierRun,
}

impl Folder {
    pub fn create(args: &FolderArgs, cases: &[ScenarioCase], report: &ReportArgs) -> anyhow::Result<Folder> {
        let (path, _) = args.create("exams")?;
        let files = cases.iter().flat_map(|case| [CAPTURE, LOG].map(|extension| file(&path, *case, extension)));
        let files = Vec::from_iter(files);
        files.iter().try_for_each(|file| report.protect_input(file))?;
        let is_there = |file: &&PathBuf| file.symlink_metadata().is_ok_and(|found| !found.is_dir());
        let list = Box::new(move || files.iter().filter(is_there).cloned().collect());
        Ok(Folder { earlier: EarlierRun::set_aside(&path, args.overwrite, list)?, path })
    }

    pub fn capture_path(&self, case: ScenarioCase) -> PathBuf {
        file(&self.path, case, CAPTURE)
    }

    pub fn log_path(&self, case: ScenarioCase) -> PathBuf {
        file(&self.path, case, LOG)
    }
}

fn file(folder: &Path, case: ScenarioCase, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", case.name().replace('/', "-")))
}
