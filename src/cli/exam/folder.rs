//! Where a run keeps each scenario's capture and the client's output.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::capture::file::{CaptureFile, private_options};
use crate::capture::folder;
use crate::cli::output::shown;
use crate::exam::Paper;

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
        let folder = Folder(args.save.clone().map_or_else(|| folder::for_run("exams"), Ok)?);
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
