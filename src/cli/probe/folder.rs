//! Where a run of `probe` or `replay` keeps its captures and case files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;

use crate::cli::output::shown;
use crate::cli::protected::{self, Content};
use crate::cli::save_folder::{EarlierRun, FolderArgs};
use crate::probe::CaseFile;

pub struct Folder {
    pub path: PathBuf,
    earlier: Option<EarlierRun>,
    is_new: bool,
    _scratch: Option<TempDir>,
}

impl Folder {
    /// A dry run saves nothing, and so leaves every earlier run alone.
    pub fn scratch() -> anyhow::Result<Folder> {
        let scratch =
            TempDir::new().context("cannot make a temporary folder; set TMPDIR to a folder that you can write to")?;
        Ok(Folder { path: scratch.path().to_owned(), earlier: None, is_new: true, _scratch: Some(scratch) })
    }

    /// `input` is the file or folder that is being replayed, which must stay.
    pub fn create(args: &FolderArgs, input: Option<&Path>) -> anyhow::Result<Folder> {
        let (path, is_new) = args.create("probes")?;
        let is_in = |file: &Path, input: &Path| {
            let paths = file.canonicalize().ok().zip(input.canonicalize().ok());
            protected::is_same_file(file, input) || paths.is_some_and(|(file, input)| file.starts_with(input))
        };
        let is_in_run = |input: &&Path| run_files(&path).iter().any(|file| is_in(file, input));
        if let Some(input) = input.filter(is_in_run) {
            anyhow::bail!("{} is part of the run in {}; name another folder with --save", shown(input), shown(&path));
        }
        let listed = path.clone();
        let earlier = EarlierRun::set_aside(&path, args.overwrite, Box::new(move || run_files(&listed)))?;
        Ok(Folder { path, earlier: Some(earlier), is_new, _scratch: None })
    }

    /// The run has finished, so it replaces the earlier one.
    pub fn commit(&mut self) {
        self.earlier.iter_mut().for_each(EarlierRun::delete);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new {
            // This removes only an empty folder.
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Only what a probe wrote, under the name that the probe gave it. A file that the user has renamed is theirs.
fn run_files(folder: &Path) -> Vec<PathBuf> {
    let is_of_run = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_prefix("capture-").and_then(|rest| rest.strip_suffix(".jsonl")) {
            Some(number) => {
                number.parse::<u32>().is_ok() && protected::compact_head(path).contains(r#""source":"probe""#)
            }
            None if name.ends_with(".json") && Content::of(path) == Some(Content::Case) => {
                let case = File::open(path).ok().and_then(|file| CaseFile::read(file).ok().flatten());
                case.is_some_and(|case| case.is_saved_as(&name))
            }
            None => false,
        }
    };
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = Vec::from_iter(paths.filter(|path| path.is_file()).filter(is_of_run));
    files.sort();
    files
}
