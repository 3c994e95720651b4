//! A capture file, open for writing.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::folder;

/// Private to the user, and locked for as long as it is open, which marks the capture as running.
pub struct CaptureFile {
    path: PathBuf,
    file: File,
    /// Not a pipe or a device.
    is_regular: bool,
}

impl CaptureFile {
    /// A file that already holds something is replaced only if `overwrite` is set.
    pub fn create(path: &Path, overwrite: bool) -> anyhow::Result<CaptureFile> {
        let shown = path.display();
        let unwritable = || format!("cannot write the capture {shown} (name another file with --capture)");
        let file = private_options().open(path).with_context(unwritable)?;
        let metadata = file.metadata().with_context(unwritable)?;
        if metadata.is_file() {
            // Windows would enforce the lock against readers too.
            if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                bail!("another mcplint is writing {shown}; name another file with --capture");
            }
            if metadata.len() > 0 && !overwrite {
                bail!("{shown} already exists; name another file with --capture, or replace it with --overwrite");
            }
            file.set_len(0).with_context(unwritable)?;
            make_private(&file);
        }
        Ok(CaptureFile { path: path.to_owned(), file, is_regular: metadata.is_file() })
    }

    /// A new file in the per-user folder, named after `label`, the time in UTC and this process.
    pub fn create_default(label: &str) -> anyhow::Result<CaptureFile> {
        let folder = folder::captures()?;
        folder::create_private(&folder).with_context(|| {
            format!("cannot create {} (name a file with --capture, or set MCPLINT_HOME)", folder.display())
        })?;
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        CaptureFile::create(&folder.join(format!("{label}-{time}-{}.jsonl", std::process::id())), false)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A handle that reads what is written, even once the file has been deleted.
    pub(super) fn reopen(&self) -> Option<File> {
        self.is_regular.then(|| File::open(&self.path).ok()).flatten()
    }

    pub(super) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all(lines)
    }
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
