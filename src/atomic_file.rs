//! Writes a user's file all at once, and only when the whole of its new content is ready.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// The permissions of a new file, before the umask.
const SHARED: u32 = 0o666;
const PRIVATE: u32 = 0o600;

/// Nothing changes on disk until [`AtomicFile::commit`]. A pipe or a device cannot be replaced, so it is written to
/// directly.
pub struct AtomicFile {
    /// It has no name, so a run that is killed leaves nothing behind.
    content: File,
    /// The file to replace, past any symbolic links. `None` for a pipe or a device.
    target: Option<PathBuf>,
    mode: u32,
}

pub fn write(path: &Path, content: &str) -> io::Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(content.as_bytes())?;
    file.commit()
}

/// Fails with [`ErrorKind::AlreadyExists`] instead of replacing anything.
pub fn write_new(path: &Path, content: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    let mut draft = draft_beside(path, SHARED)?;
    draft.write_all(content.as_bytes())?;
    draft.persist_noclobber(path).map(drop).map_err(|failed| failed.error)
}

/// Gives `draft` the name `path`. On Windows `NamedTempFile::persist` fails while anybody reads the old file, and
/// `fs::rename` does not.
pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let (_, staged) = draft.keep()?;
    fs::rename(&staged, path).inspect_err(|_| drop(fs::remove_file(&staged)))
}

/// Fails if [`write`] is bound to, and changes nothing.
pub fn check_writable(path: &Path) -> io::Result<()> {
    // Opening a pipe only to close it would end its reader.
    let Some(target) = target_of(path)? else { return Ok(()) };
    match File::options().append(true).open(&target) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            File::create_new(&target).map(drop).and_then(|()| fs::remove_file(&target))
        }
        opened => opened.map(drop),
    }
}

/// Returns the file that writing to `path` would replace or create, or `None` for a pipe, a device or a descriptor.
pub fn target_of(path: &Path) -> io::Result<Option<PathBuf>> {
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Ok(None);
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = folder_of(&path).canonicalize()?;
        // `/dev/stdout` leads here, and then on to a log that the shell holds open.
        if folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(next) => path = folder.join(next),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => break,
            Err(_) => return Ok(Some(folder.join(path.file_name().ok_or(ErrorKind::IsADirectory)?))),
        }
    }
    Err(path.metadata().err().unwrap_or(ErrorKind::IsADirectory.into()))
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<AtomicFile> {
        AtomicFile::with_mode(path, SHARED)
    }

    /// If the file is new, only this user can read it.
    pub fn create_private(path: &Path) -> io::Result<AtomicFile> {
        AtomicFile::with_mode(path, PRIVATE)
    }

    fn with_mode(path: &Path, mode: u32) -> io::Result<AtomicFile> {
        check_writable(path)?;
        let target = target_of(path)?;
        let content = match &target {
            Some(target) => tempfile::tempfile_in(folder_of(target)).or_else(|_| tempfile::tempfile())?,
            None => open_stream(path)?,
        };
        Ok(AtomicFile { content, target, mode })
    }

    /// A file that exists keeps its owner and permissions.
    pub fn commit(mut self) -> io::Result<()> {
        use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
        let Some(target) = self.target.take() else { return Ok(()) };
        match self.rename_onto(&target) {
            // The file is another user's, or a container's mount, or its folder takes no new names.
            Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy) => {
                self.copy_into(&mut File::options().write(true).truncate(true).open(&target).map_err(|_| error)?)
            }
            renamed => renamed,
        }
    }

    fn rename_onto(&mut self, target: &Path) -> io::Result<()> {
        let earlier = target.metadata().ok();
        let mut draft = draft_beside(target, if earlier.is_some() { PRIVATE } else { self.mode })?;
        earlier.iter().try_for_each(|earlier| copy_access(earlier, draft.as_file()))?;
        self.copy_into(draft.as_file_mut())?;
        persist(draft, target)
    }

    fn copy_into(&mut self, file: &mut File) -> io::Result<()> {
        self.content.rewind()?;
        io::copy(&mut self.content, file)?;
        file.sync_all()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.content.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Our own stdout or stderr is shared instead of opened again, so that what else we print follows in order.
fn open_stream(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).open(path)?;
    let Ok(opened) = Handle::from_file(file.try_clone()?) else { return Ok(file) };
    let own = [Handle::stdout(), Handle::stderr()].into_iter().flatten().find(|own| *own == opened);
    own.map_or(Ok(file), |own| own.as_file().try_clone())
}

#[cfg_attr(not(unix), allow(unused_variables, unused_mut))]
fn draft_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    builder.prefix(".mcplint-").tempfile_in(folder_of(path))
}

fn copy_access(earlier: &Metadata, draft: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let own = draft.metadata()?;
        if (own.uid(), own.gid()) != (earlier.uid(), earlier.gid()) {
            fchown(draft, Some(earlier.uid()), Some(earlier.gid())).map_err(|_| ErrorKind::PermissionDenied)?;
        }
    }
    // Some file systems have no permissions to set.
    draft.set_permissions(earlier.permissions()).map_err(|_| ErrorKind::PermissionDenied.into())
}
