//! The lock that marks a capture as running. It lasts until its file is closed, and hinders no reader or writer.

use std::fs::{File, TryLockError};

#[derive(Clone, Copy)]
pub enum Mode {
    Exclusive,
    Shared,
}

pub use platform::downgrade;

/// Returns false if another handle's lock is in the way. A file system that has no locks refuses nobody.
pub fn try_take(file: &File, mode: Mode) -> bool {
    !matches!(platform::try_lock(file, mode), Err(TryLockError::WouldBlock))
}

/// Returns true if another handle's lock is in the way. It leaves the file unlocked.
pub fn is_refused(file: &File, mode: Mode) -> bool {
    matches!(platform::test(file, mode), Err(TryLockError::WouldBlock))
}

#[cfg(not(windows))]
mod platform {
    use super::{File, Mode, TryLockError};

    pub fn try_lock(file: &File, mode: Mode) -> Result<(), TryLockError> {
        match mode {
            Mode::Exclusive => file.try_lock(),
            Mode::Shared => file.try_lock_shared(),
        }
    }

    pub fn test(file: &File, mode: Mode) -> Result<(), TryLockError> {
        try_lock(file, mode).map(|()| drop(file.unlock()))
    }

    /// Turns this handle's exclusive lock into a shared one.
    pub fn downgrade(file: &File) {
        let _ = file.lock_shared();
    }
}

/// Windows refuses reads of a range that is locked exclusively, and writes to any locked range. `File::lock` takes
/// the whole file, so this takes one byte far past its end instead, which `LockFileEx` allows.
#[cfg(windows)]
mod platform {
    use std::io::ErrorKind;

    use file_guard::{FileGuard, Lock};

    use super::{File, Mode, TryLockError};

    const OFFSET: usize = usize::MAX / 4;

    fn guard(file: &File, mode: Mode) -> Result<FileGuard<&File>, TryLockError> {
        let lock = match mode {
            Mode::Exclusive => Lock::Exclusive,
            Mode::Shared => Lock::Shared,
        };
        file_guard::try_lock(file, lock, OFFSET, 1).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => TryLockError::WouldBlock,
            _ => TryLockError::Error(error),
        })
    }

    pub fn try_lock(file: &File, mode: Mode) -> Result<(), TryLockError> {
        guard(file, mode).map(std::mem::forget)
    }

    pub fn test(file: &File, mode: Mode) -> Result<(), TryLockError> {
        guard(file, mode).map(drop)
    }

    /// A handle may hold both kinds of lock, and its first unlock then releases the exclusive one.
    pub fn downgrade(file: &File) {
        drop(guard(file, Mode::Shared));
    }
}
