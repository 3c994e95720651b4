//! Where a run keeps each scenario's capture and the client's output.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::capture::file::{CaptureFile, private_options};
use crate::capture::folder;
use crate::cli::output::shown;
use crate::exam::Paper;

/// How many runs the per-user folder keeps.
const KEPT_RUNS: usize = 20;

#[derive(clap::Args)]
pub struct FolderArgs {
    /// Keep the captures and the client's output here [default: a new folder in ~/.mcplint/exams]
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Replace the files of an earlier run in the --save folder
    #[arg(long, requires = "save")]
    overwrite: bool,
}

pub struct Folder(PathBuf);

impl Folder {
    pub fn create(args: &FolderArgs, papers: &[Paper]) -> anyhow::Result<Folder> {
        let folder = Folder(args.save.clone().map_or_else(next_default, Ok)?);
        folder::create_private(folder.path())
            .with_context(|| format!("cannot create {} (name another folder with --save)", shown(folder.path())))?;
        let mut files = papers.iter().flat_map(|paper| [folder.capture_path(*paper), folder.log_path(*paper)]);
        match files.find(|path| !args.overwrite && path.exists()) {
            Some(path) => {
                bail!("{} already exists; name another folder with --save, or add --overwrite", shown(&path))
            }
            None => Ok(folder),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn capture_path(&self, paper: Paper) -> PathBuf {
        self.file(paper, "jsonl")
    }

    pub fn log_path(&self, paper: Paper) -> PathBuf {
        self.file(paper, "log")
    }

    pub fn capture(&self, paper: Paper) -> anyhow::Result<CaptureFile> {
        CaptureFile::create(&self.capture_path(paper), true)
    }

    pub fn log(&self, paper: Paper) -> anyhow::Result<File> {
        let path = self.log_path(paper);
        (private_options().truncate(true).open(&path))
            .with_context(|| format!("cannot write {} (name another folder with --save)", shown(&path)))
    }

    fn file(&self, paper: Paper, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", paper.name().replace('/', "-")))
    }
}

/// Also removes the oldest runs.
fn next_default() -> anyhow::Result<PathBuf> {
    const PREFIX: &str = "run-";
    let exams = folder::home()?.join("exams");
    let entries = fs::read_dir(&exams).into_iter().flatten().flatten();
    let mut runs = Vec::from_iter(entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)));
    runs.sort_by_key(fs::DirEntry::file_name);
    for run in runs.iter().rev().skip(KEPT_RUNS - 1) {
        // Another run may be removing it too.
        let _ = fs::remove_dir_all(run.path());
    }
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    Ok(exams.join(format!("{PREFIX}{time}-{}", std::process::id())))
}
