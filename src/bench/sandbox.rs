//! Confines a command with bubblewrap. The network is shared, since an agent has to reach its model.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{bail, ensure};

const PROGRAM: &str = "bwrap";
const TMP: &str = "/tmp";
/// Root would otherwise keep the right to undo the mounts.
const CONFINEMENT: &str = "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-pid --unshare-ipc \
                           --cap-drop ALL --new-session --die-with-parent";

pub struct Sandbox {
    /// Folders that look empty inside, and files that do.
    hidden: Vec<PathBuf>,
}

impl Sandbox {
    /// Fails unless bubblewrap works here. Paths that do not exist need no hiding.
    pub fn new(hidden: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<Sandbox> {
        const OTHERWISE: &str = "or add --no-sandbox to let the agent run with all your rights";
        ensure!(cfg!(target_os = "linux"), "the sandbox needs Linux; use a Linux machine, {OTHERWISE}");
        let mut trial = Command::new(PROGRAM);
        match trial.args(CONFINEMENT.split(' ')).args(["--", "/bin/sh", "-c", ":"]).stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => {}
            Ok(output) => bail!(
                "the sandbox does not work here ({}); allow bubblewrap its namespaces, {OTHERWISE}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
            Err(_) => bail!("there is no sandbox; install bubblewrap, {OTHERWISE}"),
        }
        // The session's sockets, such as D-Bus, would start programs outside.
        let all = hidden.into_iter().chain(std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from));
        Ok(Sandbox { hidden: Vec::from_iter(BTreeSet::from_iter(all.filter_map(|path| path.canonicalize().ok()))) })
    }

    /// Returns the hidden path that `path` is, or lies in.
    pub fn hides(&self, path: &Path) -> Option<&Path> {
        let path = path.canonicalize().ok()?;
        self.hidden.iter().map(PathBuf::as_path).find(|hidden| path.starts_with(hidden))
    }

    /// Runs `words` in the first of `writable`. Those paths and `readable` show even inside a hidden folder.
    pub fn command(&self, words: &[OsString], writable: &[&Path], readable: &[&Path]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(CONFINEMENT.split(' '));
        for path in named_in_tmp(words) {
            command.arg("--ro-bind-try").args([&path, &path]);
        }
        for path in &self.hidden {
            command.args(if path.is_dir() { &["--tmpfs"][..] } else { &["--ro-bind", "/dev/null"] }).arg(path);
        }
        for (mount, paths) in [("--bind", writable), ("--ro-bind", readable)] {
            paths.iter().for_each(|path| _ = command.arg(mount).args([path, path]));
        }
        command.arg("--chdir").args(writable.first()).arg("--").args(words);
        command
    }
}

/// The sandbox has a `/tmp` of its own, which would hide an agent that is installed there.
fn named_in_tmp(words: &[OsString]) -> BTreeSet<PathBuf> {
    let here = std::env::current_dir().map(PathBuf::into_os_string);
    let variables = std::env::vars_os().map(|(_, value)| value);
    let texts = Vec::from_iter(words.iter().cloned().chain(here).chain(variables));
    let entries = std::fs::read_dir(TMP).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_named = |path: &PathBuf| {
        let is_in_name = |next: char| next.is_alphanumeric() || "-_.".contains(next);
        let path = path.to_string_lossy();
        texts.iter().any(|text| text.to_string_lossy().split(&*path).skip(1).any(|rest| !rest.starts_with(is_in_name)))
    };
    entries.filter(is_named).collect()
}
