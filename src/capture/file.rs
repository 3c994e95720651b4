//! A capture file, open for writing.

mod join;
mod reserve;

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::lock::{self, Mode};
use super::record::Launch;
use super::{folder, unrecorded};
pub use join::wait_for_launches;
use reserve::Reserve;

/// Private to the user, and locked for as long as it is open, which marks the capture as running.
pub struct CaptureFile {
    path: PathBuf,
    file: File,
    /// Not a pipe or a device.
    is_regular: bool,
    /// In the per-user folder, where retention bounds it.
    is_default: bool,
    shared: Option<Shared>,
    reserve: Reserve,
}

/// What a file needs that several launches may write at once.
struct Shared {
    /// The system puts each of its writes at the end of the file, in one piece.
    appender: File,
    launch: Option<Launch>,
    /// The other launches wait until this one has written the file's first line.
    is_exclusive: bool,
}

impl CaptureFile {
    /// A file that already holds something is replaced only if `overwrite` is set.
    pub fn create(path: &Path, overwrite: bool) -> anyhow::Result<CaptureFile> {
        let capture = CaptureFile::open(path)?;
        if capture.is_regular {
            if !lock::try_take(&capture.file, Mode::Exclusive) {
                bail!(in_use(path));
            }
            if capture.length()? > 0 && !overwrite {
                bail!(taken(path));
            }
            capture.clear()?;
        }
        Ok(capture)
    }

    /// A new file in the per-user folder, named after `label`, the time in UTC and this process.
    pub fn create_default(label: &str) -> anyhow::Result<CaptureFile> {
        let folder = folder::captures()?;
        folder::create_private(&folder).with_context(|| {
            format!("cannot create {} (name a file with --capture, or set MCPLINT_HOME)", folder.display())
        })?;
        let path = folder.join(folder::stamped(label) + ".jsonl");
        Ok(CaptureFile { is_default: true, ..CaptureFile::create(&path, false)? })
    }

    fn open(path: &Path) -> anyhow::Result<CaptureFile> {
        let file = private_options().open(path).with_context(|| unwritable(path))?;
        let is_regular = file.metadata().with_context(|| unwritable(path))?.is_file();
        let reserve = Reserve::default();
        Ok(CaptureFile { path: path.to_owned(), file, is_regular, is_default: false, shared: None, reserve })
    }

    fn length(&self) -> anyhow::Result<u64> {
        Ok(self.file.metadata().with_context(|| unwritable(&self.path))?.len())
    }

    fn clear(&self) -> anyhow::Result<()> {
        self.file.set_len(0).with_context(|| unwritable(&self.path))?;
        make_private(&self.file);
        unrecorded::clear(&self.path);
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What tells this launch's records from the others in the file. The launch that began the file has none.
    pub fn launch(&self) -> Option<Launch> {
        self.shared.as_ref()?.launch
    }

    pub(super) fn is_default(&self) -> bool {
        self.is_default
    }

    /// A handle that reads what is written, even once the file has been deleted.
    pub(super) fn reopen(&self) -> Option<File> {
        self.is_regular.then(|| File::open(&self.path).ok()).flatten()
    }

    /// Takes whole lines. The first call takes the header alone.
    pub(super) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if !self.is_regular {
            return self.file.write_all(lines);
        }
        let mut out = self.shared.as_ref().map_or(&self.file, |shared| &shared.appender);
        let written = out.write(lines).and_then(|count| Ok((count, out.stream_position()?)));
        if self.shared.as_mut().is_some_and(|shared| std::mem::take(&mut shared.is_exclusive)) {
            lock::downgrade(&self.file);
        }
        let (count, end) = written?;
        self.reserve.note(&lines[..count], end);
        // The rest is not tried again, as another launch's lines might come in between.
        if count < lines.len() {
            return Err(io::Error::other("the disk is full, or the file has reached its size limit"));
        }
        Ok(())
    }

    /// Leaves evidence that the capture ends early, although nothing more can be appended.
    pub(super) fn mark_cut(&mut self, gap_line: &[u8], cause: &str) {
        if self.is_regular && self.reserve.overwrite(&self.file, gap_line).is_err() {
            unrecorded::mark(&self.path, cause);
        }
    }

    /// Goes on in `successor`, which takes this file's name.
    pub(super) fn replace_with(&mut self, successor: CaptureFile) -> io::Result<()> {
        std::fs::rename(&successor.path, &self.path)?;
        (self.file, self.reserve) = (successor.file, Reserve::default());
        Ok(())
    }

    pub(super) fn handle(&self) -> &File {
        &self.file
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write the capture {} (name another file with --capture)", path.display())
}

fn in_use(path: &Path) -> String {
    format!("another mcplint is writing {}; name another file with --capture", path.display())
}

fn taken(path: &Path) -> String {
    format!("{} already exists; name another file with --capture, or replace it with --overwrite", path.display())
}

/// Whether `path` leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(same_file::Handle::from_file);
    open.is_ok_and(|open| same_file::Handle::from_path(path).is_ok_and(|named| named == open))
}

pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// For a file that was there before. Some file systems have no permissions to set.
#[cfg(unix)]
fn make_private(file: &File) {
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
}

#[cfg(not(unix))]
fn make_private(_: &File) {}
