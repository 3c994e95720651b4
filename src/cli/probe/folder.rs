//! Where a run of `probe` or `replay` keeps its captures and case files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::bail;

use crate::cli::output::shown;
use crate::cli::protected::{self, Content};
use crate::cli::save_folder::{FolderArgs, SaveFolder};
use crate::probe::CaseFile;

/// `input` is the file or folder that is being replayed, which must stay.
pub fn create(args: &FolderArgs, input: Option<&Path>) -> anyhow::Result<SaveFolder> {
    let mut folder = args.create("probes")?;
    let is_in = |file: &Path, input: &Path| {
        let paths = file.canonicalize().ok().zip(input.canonicalize().ok());
        protected::is_same_file(file, input) || paths.is_some_and(|(file, input)| file.starts_with(input))
    };
    if let Some(input) = input.filter(|input| run_files(&folder.path).iter().any(|file| is_in(file, input))) {
        bail!("{} is part of the run in {}; name another folder with --save", shown(input), shown(&folder.path));
    }
    folder.set_aside(args.overwrite, Box::new(run_files))?;
    Ok(folder)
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
