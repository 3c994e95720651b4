//! The `--save` folder of `probe` and `exam`. `--overwrite` replaces an earlier run only once the new one has finished.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tempfile::TempDir;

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
    /// Creates the folder, by default under `~/.mcplint/{kind}`.
    pub fn create(&self, kind: &str) -> anyhow::Result<SaveFolder> {
        let path = self.save.clone().map_or_else(|| folder::for_run(kind), Ok)?;
        let is_new = !path.exists();
        folder::create_private(&path).with_context(|| cannot("create", &path))?;
        Ok(SaveFolder { path, is_new, earlier: None, _scratch: None })
    }
}

pub fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {} (name another folder with --save)", shown(path))
}

/// Lists the files in the folder that belong to a run.
type Lister = Box<dyn Fn(&Path) -> Vec<PathBuf> + Send + Sync>;

/// Dropping it before [`SaveFolder::commit`] puts the files of an earlier run back in place of the new ones.
pub struct SaveFolder {
    pub path: PathBuf,
    is_new: bool,
    /// The earlier run is in this hidden folder inside `path`, where it survives even if mcplint is killed.
    earlier: Option<(PathBuf, Lister)>,
    _scratch: Option<TempDir>,
}

impl SaveFolder {
    /// A dry run saves nothing, and so leaves every earlier run alone.
    pub fn scratch() -> anyhow::Result<SaveFolder> {
        let scratch =
            TempDir::new().context("cannot make a temporary folder; set TMPDIR to a folder that you can write to")?;
        Ok(SaveFolder { path: scratch.path().to_owned(), is_new: true, earlier: None, _scratch: Some(scratch) })
    }

    /// Moves the files that `list` finds out of the new run's way, or refuses to without `overwrite`.
    pub fn set_aside(&mut self, overwrite: bool, list: Lister) -> anyhow::Result<()> {
        let (folder, files) = (&self.path, list(&self.path));
        let Some(first) = files.first() else { return Ok(()) };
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
        self.earlier = Some((backup, list));
        Ok(())
    }

    /// The run has finished, so it replaces the earlier one.
    pub fn commit(&mut self) {
        if let Some((backup, _)) = self.earlier.take().filter(|(backup, _)| fs::remove_dir_all(backup).is_err()) {
            print_warning(&format!("the earlier run could not be deleted, and is in {}", shown(&backup)));
        }
    }
}

impl Drop for SaveFolder {
    fn drop(&mut self) {
        if self.is_new {
            // This removes only an empty folder.
            let _ = fs::remove_dir(&self.path);
        }
        let Some((backup, list)) = self.earlier.take() else { return };
        let restored =
            list(&self.path).iter().try_for_each(fs::remove_file).and_then(|()| restore(&backup, &self.path));
        let place = shown(if restored.is_ok() { &self.path } else { &backup });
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
