//! The stored logins: one private file for each server, in the per-user folder.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use url::{Position, Url};

use super::Credentials;
use crate::atomic_file;
use crate::capture::file::private_options;
use crate::capture::folder;
use crate::protocol::oauth::address;
use crate::syntax::fingerprint;

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 1024 * 1024;

/// The query counts, since it may choose the tenant.
pub fn path_for(server: &Url) -> anyhow::Result<PathBuf> {
    let key = address(server) + &server[Position::AfterPath..Position::AfterQuery];
    Ok(folder::home()?.join("logins").join(fingerprint(key.as_bytes(), 16) + ".json"))
}

pub fn read(path: &Path, server: &Url) -> anyhow::Result<Option<Credentials>> {
    let read = || {
        let mut text = Vec::new();
        encoding_rs_io::DecodeReaderBytes::new(File::open(path)?.take(MAX_BYTES)).read_to_end(&mut text)?;
        // The errors of serde would quote the file.
        let stored: Value = serde_json::from_slice(&text).ok().context("it is not JSON")?;
        ensure!(stored["version"] == VERSION, "it is not of version {VERSION}, so it may need a newer mcplint");
        let credentials: Credentials = serde_json::from_value(stored).ok().context("it lacks a member")?;
        ensure!(credentials.server == address(server), "it belongs to another server");
        Ok(credentials)
    };
    let unreadable = || format!("cannot use the stored login {} (delete it with --forget-login)", path.display());
    path.exists().then(read).transpose().with_context(unreadable)
}

/// The file is private even if an earlier one was not.
pub fn write(path: &Path, credentials: &Credentials) -> anyhow::Result<()> {
    let mut kept = credentials.clone();
    // Only a refresh has any use for the client's secret.
    kept.client.secret.take_if(|_| credentials.refresh_token.is_none());
    let mut stored = serde_json::Map::from_iter([("version".to_owned(), json!(VERSION))]);
    stored.extend(json!(kept).as_object().cloned().unwrap_or_default());
    let staged = folder::stage(path, format!("{:#}\n", Value::Object(stored)).as_bytes());
    staged
        .and_then(|file| atomic_file::persist(file, path))
        .with_context(|| format!("cannot store the login in {}", path.display()))
}

pub fn delete(path: &Path) -> anyhow::Result<bool> {
    let _ = fs::remove_file(path.with_extension("lock"));
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// Keeps other runs from refreshing the login until the file is dropped. Some file systems have no locks.
pub fn lock(path: &Path) -> Option<File> {
    private_options().open(path.with_extension("lock")).ok().filter(|file| file.lock().is_ok())
}
