//! `attach` and its inverse, `detach`.

mod listing;
mod shared;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::Exit;
use super::output::{print, print_error, shown};
use crate::host_config::{self, Change, ConfigFile, Host, LocalScope, Server};
use crate::syntax::text::nearest;
use listing::describe;

/// Put `mcplint wrap` in front of a host's stdio servers
///
/// With no argument, lists the servers that it finds and changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint attach claude-code\n  mcplint attach .mcp.json --server files --dry-run")]
pub struct AttachArgs {
    #[command(flatten)]
    selection: Selection,
    /// Change a file that git tracks without asking, although it then names a path on this machine
    #[arg(long)]
    edit_tracked: bool,
}

/// Take `mcplint wrap` out of a host's configuration again
///
/// With no argument, does so for every host that it finds. A `wrap` that you wrote or gave options stays.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint detach\n  mcplint detach cursor")]
pub struct DetachArgs {
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
struct Selection {
    /// claude-desktop, claude-code, cursor, vscode, codex, gemini, or a configuration file
    #[arg(value_name = "HOST|FILE")]
    targets: Vec<PathBuf>,
    /// Only this server (repeatable)
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Show the change without making it
    #[arg(long)]
    dry_run: bool,
}

pub fn attach(AttachArgs { selection, edit_tracked }: &AttachArgs) -> anyhow::Result<Exit> {
    if selection.targets.is_empty() {
        return selection.run(None, false);
    }
    selection.run(Some(Change::Attach(&host_config::own_path()?)), *edit_tracked)
}

pub fn detach(DetachArgs { selection }: &DetachArgs) -> anyhow::Result<Exit> {
    selection.run(Some(Change::Detach), true)
}

/// A file to look at, and the host that it was found for.
type Found = (PathBuf, Option<Host>);

impl Selection {
    /// With no `change`, only lists.
    fn run(&self, change: Option<Change>, edit_tracked: bool) -> anyhow::Result<Exit> {
        let mut exit = Exit::Clean;
        let mut files = Vec::new();
        for (path, host) in self.files()? {
            match ConfigFile::read(&path).with_context(|| format!("cannot read {}", shown(&path))) {
                Ok(file) => files.push((path, host, file)),
                Err(error) => exit = report_error(&error),
            }
        }
        let names: Vec<&str> = files.iter().flat_map(|(_, _, file)| file.servers()).map(|server| server.name).collect();
        if let Some(unknown) = self.servers.iter().find(|name| !names.contains(&name.as_str())) {
            let guess = nearest(unknown, names).map_or(String::new(), |name| format!(" (did you mean `{name}`?)"));
            bail!("no server is named `{unknown}`{guess}; `mcplint attach` lists them");
        }
        let mut changed = false;
        for (path, host, _) in &files {
            let owner = host.map_or(String::new(), |host| format!(" ({})", name_of(host)));
            print(&format!("{}{owner}\n", shown(path)))?;
            match self
                .apply(path, *host, change, edit_tracked)
                .with_context(|| format!("cannot change {}", shown(path)))
            {
                Ok(did_change) => changed |= did_change,
                Err(error) => exit = report_error(&error),
            }
        }
        let closing = match change {
            _ if exit != Exit::Clean && !changed => return Ok(exit),
            _ if files.is_empty() => "No host's configuration was found. Name a file instead: mcplint attach FILE",
            None => "To record a host's servers: mcplint attach HOST",
            Some(_) if !changed => "Nothing to change.",
            Some(_) if self.dry_run => "Nothing was written. Run it again without --dry-run.",
            Some(Change::Attach(_)) => "Restart the host, then run `mcplint watch`. To undo this: mcplint detach",
            Some(Change::Detach) => "Restart the host for this to take effect.",
        };
        print(&format!("\n{closing}\n")).map(|()| exit)
    }

    /// Shows the file's servers, and says whether any of them changes.
    fn apply(
        &self,
        path: &Path,
        host: Option<Host>,
        change: Option<Change>,
        edit_tracked: bool,
    ) -> anyhow::Result<bool> {
        // The copies of an earlier file's servers may have gone into this one.
        let file = &ConfigFile::read(path)?;
        let mut servers = file.servers();
        servers.retain(|server| self.servers.is_empty() || self.servers.iter().any(|name| name == server.name));
        let is_shared = !edit_tracked && file.is_tracked();
        if is_shared
            && host == Some(Host::ClaudeCode)
            && !servers.is_empty()
            && let Some(scope) = LocalScope::of(path)?
        {
            let attaching = if let Some(Change::Attach(mcplint)) = change { Some(mcplint) } else { None };
            return shared::through_copies(file, &servers, &scope, attaching, self.dry_run);
        }
        let changes = |server: &&Server| change.is_some_and(|change| file.would_change(server, change));
        let changing: Vec<&Server> = servers.iter().filter(changes).collect();
        if let Some(change) = change.filter(|_| !changing.is_empty()) {
            let text = file.changed(&changing, change)?;
            if is_shared && self.dry_run {
                print("  Git tracks this file, so `attach` will ask before it writes this machine's path there.\n")?;
            } else if is_shared {
                shared::ask(path)?;
            }
            if !self.dry_run {
                file.replace(&text)?;
            }
        }
        for server in &servers {
            print(&describe(server, change.filter(|_| changes(&server))))?;
        }
        if servers.is_empty() {
            print("  no servers\n")?;
        }
        Ok(!changing.is_empty())
    }

    fn files(&self) -> anyhow::Result<Vec<Found>> {
        let mut found = Vec::new();
        if self.targets.is_empty() {
            for host in Host::value_variants() {
                found.extend(files_of(*host)?);
            }
        }
        for target in &self.targets {
            found.extend(resolve(target)?);
        }
        let mut seen = BTreeSet::new();
        // Claude Code's private copies do nothing for another host that was named for the same file.
        let has_copies = |path: &Path, host| {
            host == Some(Host::ClaudeCode)
                && !self.targets.is_empty()
                && ConfigFile::read(path).is_ok_and(|file| file.is_tracked())
        };
        found
            .retain(|(path, host)| seen.insert((path.canonicalize().unwrap_or(path.clone()), has_copies(path, *host))));
        Ok(found)
    }
}

fn report_error(error: &anyhow::Error) -> Exit {
    print_error(error);
    Exit::Error
}

fn name_of(host: Host) -> String {
    host.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn files_of(host: Host) -> anyhow::Result<Vec<Found>> {
    Ok(host.files()?.into_iter().map(|path| (path, Some(host))).collect())
}

fn resolve(target: &Path) -> anyhow::Result<Vec<Found>> {
    let word = target.to_string_lossy();
    if let Ok(host) = Host::from_str(&word, true) {
        let files = files_of(host)?;
        anyhow::ensure!(
            !files.is_empty(),
            "found no configuration of {word}, here or in your home folder; name its file instead"
        );
        return Ok(files);
    }
    if !target.exists() {
        let hosts: Vec<String> = Host::value_variants().iter().copied().map(name_of).collect();
        bail!("`{word}` is neither a file nor a host; the hosts are {}", hosts.join(", "));
    }
    Ok(vec![(target.to_owned(), None)])
}
