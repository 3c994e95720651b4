//! The list of the files that `attach` has changed, so that a bare `detach` finds them from any folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::file::ConfigFile;
use crate::atomic_file::AtomicFile;
use crate::capture::file::private_options;
use crate::capture::folder;

const VERSION: u64 = 1;
const NAME: &str = "attached.json";

/// It holds paths only, since an entry may hold secrets.
#[derive(Default, Serialize, Deserialize)]
pub struct AttachedFiles {
    version: u64,
    pub files: BTreeSet<PathBuf>,
}

impl AttachedFiles {
    pub fn read() -> anyhow::Result<AttachedFiles> {
        let path = folder::home()?.join(NAME);
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(AttachedFiles::default());
        }
        let read = || {
            let list = ConfigFile::read(&path)?.to_json();
            let is_known = list["version"].as_u64().is_none_or(|version| version <= VERSION);
            ensure!(is_known, "it is from a newer mcplint; upgrade mcplint");
            serde_json::from_value(list).context("it is damaged; delete it, and name your files to `detach`")
        };
        read().with_context(|| format!("cannot read {}, the list of attached files", path.display()))
    }

    /// Call it before the file changes, so that no change goes unlisted.
    pub fn add(file: &Path) -> anyhow::Result<()> {
        // The name stays, even that of a link, since it tells JSON from TOML.
        let whole = std::path::absolute(file)?;
        let real = whole
            .parent()
            .zip(whole.file_name())
            .and_then(|(folder, name)| Some(folder.canonicalize().ok()?.join(name)));
        AttachedFiles::update(|files| files.extend([real.unwrap_or(whole)]))
    }

    /// Drops the files that are gone, or in which nothing is attached any more.
    pub fn prune() -> anyhow::Result<()> {
        let is_attached = |path: &PathBuf| match ConfigFile::read(path) {
            Ok(file) => file.servers().iter().any(|server| server.wrapper().is_some() && !server.is_hand_written()),
            Err(_) => path.try_exists().unwrap_or(true),
        };
        if AttachedFiles::read()?.files.is_empty() {
            return Ok(());
        }
        AttachedFiles::update(|files| files.retain(is_attached))
    }

    fn update(change: impl FnOnce(&mut BTreeSet<PathBuf>)) -> anyhow::Result<()> {
        let home = folder::home()?;
        let unwritable = || format!("cannot write {} (set MCPLINT_HOME to another folder)", home.join(NAME).display());
        let lock = folder::create_private(&home).and_then(|()| private_options().open(home.join("attached.lock")));
        let _lock: fs::File = lock.and_then(|lock| lock.lock().map(|()| lock)).with_context(unwritable)?;
        let mut list = AttachedFiles { version: VERSION, ..AttachedFiles::read()? };
        change(&mut list.files);
        let text = serde_json::to_string_pretty(&list)? + "\n";
        let mut file = AtomicFile::create_private(&home.join(NAME)).with_context(unwritable)?;
        file.write_all(text.as_bytes()).and_then(|()| file.commit()).with_context(unwritable)
    }
}
