//! Which files `attach` and `detach` look at, and what the host makes of the servers in each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use crate::host_config::{ConfigFile, Configuration, Entry, Host, Scope, Server, Source};

pub struct Target {
    pub source: Source,
    entries: Vec<Entry>,
}

impl Target {
    /// `None` for a server of another project, and for a private copy.
    pub fn entry(&self, server: &Server) -> Option<&Entry> {
        let is_its =
            |entry: &&Entry| entry.name == server.name && (entry.scope == Scope::Local) == server.project.is_some();
        self.entries.iter().filter(|entry| !entry.is_replaced).find(is_its).filter(|_| server.is_for_current_folder())
    }

    /// The host whose files it was found among.
    pub fn host(&self) -> Option<Host> {
        self.source.host.filter(|_| self.source.scope != Scope::Named)
    }

    /// A file that cannot be read is reported when it is read for its servers.
    fn named(path: &Path) -> Target {
        let source = Source::named(path);
        Target { entries: source.entries().unwrap_or_default(), source }
    }
}

/// The files of each host or file that was named. With none, those of every host, and then `remembered`.
pub fn find(words: &[PathBuf], remembered: &BTreeSet<PathBuf>) -> anyhow::Result<Vec<Target>> {
    let mut found = Vec::new();
    if words.is_empty() {
        for host in Host::ALL {
            found.extend(files_of(host)?);
        }
        found.extend(remembered.iter().filter(|path| path.exists()).map(|path| Target::named(path)));
    }
    for word in words {
        found.extend(resolve(word)?);
    }
    let mut seen = BTreeSet::new();
    // Claude Code's private copies do nothing for another host that was named for the same file.
    let has_copies = |target: &Target| {
        target.host() == Some(Host::ClaudeCode)
            && !words.is_empty()
            && ConfigFile::read(&target.source.path).is_ok_and(|file| file.is_tracked())
    };
    found.retain(|target| seen.insert((target.source.real_path(), has_copies(target))));
    Ok(found)
}

fn files_of(host: Host) -> anyhow::Result<Vec<Target>> {
    let Configuration { sources, mut entries, .. } = host.configuration()?;
    let target = |source: Source| Target {
        entries: entries.extract_if(.., |entry| entry.source.path == source.path).collect(),
        source,
    };
    Ok(sources.into_iter().map(target).collect())
}

fn resolve(target: &Path) -> anyhow::Result<Vec<Target>> {
    let word = target.to_string_lossy();
    if let Some(host) = Host::named(&word) {
        let files = files_of(host)?;
        ensure!(
            !files.is_empty(),
            "found no configuration of {word}, for this folder or in your home folder; name its file instead"
        );
        return Ok(files);
    }
    if !target.exists() {
        bail!("`{word}` is neither a file nor a host; the hosts are {}", Host::ALL.map(Host::name).join(", "));
    }
    Ok(vec![Target::named(target)])
}
