//! The `--save` folder of `probe` and `exam`. `--overwrite` replaces an earlier run only once the new one has finished.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::output::{print_warning, shown};
use crate::capture::folder;
use crate::capture::lock::{self, Mode};

#[derive(clap::Args)]
pub struct FolderArgs {
    /// Put the captures and the case files here [default: a new folder in ~/.mcplint/probes]
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Replace the files of an earlier run in the --save folder
    #[arg(long, requires = "save")]
    pub overwrite: bool,
}

impl FolderArgs {
    /// Creates the folder, by default under `~/.mcplint/{kind}`. Returns its path, and whether it is new.
    pub fn create(&self, kind: &str) -> anyhow::Result<(PathBuf, bool)> {
        let path = self.save.clone().map_or_else(|| folder::for_run(kind), Ok)?;
        let is_new = !path.exists();
        folder::create_private(&path).with_context(|| cannot("create", &path))?;
        Ok((path, is_new))
    }
}

pub fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {} (name another folder with --save)", shown(path))
}

/// Lists the files in the folder that belong to a run.
type Lister = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

/// Dropping it before [`EarlierRun::delete`] puts the earlier files back in place of the new ones.
pub struct EarlierRun {
    folder: PathBuf,
    /// A hidden folder inside `folder`. The files survive there even if mcplint is killed.
    backup: Option<PathBuf>,
    list: Lister,
}

impl EarlierRun {
    /// Moves the files that `list` finds out of the new run's way, or refuses to without `overwrite`.
    pub fn set_aside(folder: &Path, overwrite: bool, list: Lister) -> anyhow::Result<EarlierRun> {
        let (files, mut earlier) = (list(), EarlierRun { folder: folder.to_owned(), backup: None, list });
        let Some(first) = files.first() else { return Ok(earlier) };
        if !overwrite {
            bail!("{} already exists; name another folder with --save, or add --overwrite", shown(first));
        }
        if let Some(running) = files.iter().find(|file| is_locked(file)) {
            bail!("another mcplint is writing {}; name another folder with --save", shown(running));
        }
        let unmovable = || cannot("replace the run in", folder);
        let backup = tempfile::Builder::new().prefix(".earlier-run-").tempdir_in(folder).with_context(unmovable)?;
        let backup = backup.keep();
        if let Err(error) = files.iter().try_for_each(|file| move_into(&backup, file)) {
            let _ = restore(&backup, folder);
            return Err(error).with_context(unmovable);
        }
        earlier.backup = Some(backup);
        Ok(earlier)
    }

    pub fn delete(&mut self) {
        if let Some(backup) = self.backup.take().filter(|backup| fs::remove_dir_all(backup).is_err()) {
            print_warning(&format!("the earlier run could not be deleted, and is in {}", shown(&backup)));
        }
    }
}

impl Drop for EarlierRun {
    fn drop(&mut self) {
        let Some(backup) = self.backup.take() else { return };
        let restored = (self.list)().iter().try_for_each(fs::remove_file).and_then(|()| restore(&backup, &self.folder));
        let place = shown(if restored.is_ok() { &self.folder } else { &backup });
        print_warning(&format!("this run did not finish, so {place} still holds the earlier one"));
    }
}

fn is_locked(file: &Path) -> bool {
    file.is_file() && fs::File::open(file).is_ok_and(|file| lock::is_refused(&file, Mode::Shared))
}

fn restore(backup: &Path, folder: &Path) -> std::io::Result<()> {
    fs::read_dir(backup)?.try_for_each(|file| move_into(folder, &file?.path()))?;
    fs::remove_dir(backup)
}

fn move_into(folder: &Path, file: &Path) -> std::io::Result<()> {
    fs::rename(file, folder.join(file.file_name().unwrap_or_default()))
}
