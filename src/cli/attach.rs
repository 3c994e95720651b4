//! `attach` and its inverse, `detach`.

mod listing;
mod obstacles;
mod shared;
mod targets;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::Exit;
use super::output::{print, print_error, shown};
use crate::host_config::{AttachedFiles, Change, ConfigFile, Executable, Host, Launch, LocalScope, Server};
use crate::syntax::text::{nearest, printable};
use listing::describe;
use targets::Target;

/// Put mcplint between a host and its servers, so that their traffic is recorded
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
    /// Attach URL servers without first asking each whether it needs the host's login
    #[arg(long)]
    no_check: bool,
}

/// Take mcplint out of a host's configuration again
///
/// With no argument, undoes every `attach`, in any folder. A `wrap` stays if you wrote it or added options to it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint detach\n  mcplint detach cursor")]
pub struct DetachArgs {
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
struct Selection {
    /// claude-desktop, claude-code, cursor, vscode, codex, gemini, opencode, copilot, qwen, or a configuration file
    #[arg(value_name = "HOST|FILE")]
    targets: Vec<PathBuf>,
    /// Only this server (repeatable)
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Show the change without making it
    #[arg(long)]
    dry_run: bool,
}

struct Job<'a> {
    selection: &'a Selection,
    action: Action<'a>,
}

enum Action<'a> {
    List,
    Attach(&'a AttachArgs, Executable),
    Detach,
}

/// What came of a file, or of all of them.
#[derive(Default)]
struct Effect {
    is_changed: bool,
    /// Some server now runs behind mcplint.
    is_recorded: bool,
}

pub fn attach(args: &AttachArgs) -> anyhow::Result<Exit> {
    let action =
        if args.selection.targets.is_empty() { Action::List } else { Action::Attach(args, Executable::own()?) };
    Job { selection: &args.selection, action }.run()
}

pub fn detach(DetachArgs { selection }: &DetachArgs) -> anyhow::Result<Exit> {
    Job { selection, action: Action::Detach }.run()
}

impl Job<'_> {
    fn run(&self) -> anyhow::Result<Exit> {
        let (mut exit, mut files, mut names) = (Exit::Clean, Vec::new(), Vec::new());
        let remembered = AttachedFiles::read().map_err(|error| exit = report_error(&error));
        if remembered.is_err() && matches!(self.action, Action::Attach(..)) {
            return Ok(exit);
        }
        let is_list_sound = remembered.is_ok();
        for target in targets::find(&self.selection.targets, &remembered.unwrap_or_default().files)? {
            let path = &target.source.path;
            match ConfigFile::read(path).with_context(|| format!("cannot read {}", shown(path))) {
                Ok(file) => {
                    names.extend(
                        file.servers()
                            .iter()
                            .filter(|server| self.concerns(server))
                            .map(|server| server.name.to_owned()),
                    );
                    files.push(target);
                }
                Err(error) => exit = report_error(&error),
            }
        }
        if let Some(unknown) = self.selection.servers.iter().find(|name| !names.contains(name)) {
            let guess = nearest(unknown, names.iter().map(String::as_str));
            let guess = guess.map_or(String::new(), |name| format!(" (did you mean `{name}`?)"));
            bail!("no server is named `{unknown}`{guess}; `mcplint attach` lists them");
        }
        let mut all = Effect::default();
        for target in &files {
            let (path, owner) = (shown(&target.source.path), target.host().map(|host| format!(" ({})", host.name())));
            print(&format!("{path}{}\n", owner.unwrap_or_default()))?;
            match self.apply(target).with_context(|| format!("cannot change {path}")) {
                Ok(effect) => {
                    all.is_changed |= effect.is_changed;
                    all.is_recorded |= effect.is_recorded;
                }
                Err(error) => exit = report_error(&error),
            }
        }
        match &self.action {
            Action::Attach(..) if names.is_empty() && exit == Exit::Clean => {
                bail!("there is no server to attach for this folder; run this in your project, or name its file")
            }
            Action::Attach(_, own) if own.cached.is_some() && all.is_recorded && !self.selection.dry_run => {
                own.keep()?;
                print(&format!(
                    "\nThis mcplint is in a temporary cache, so hosts start its copy, {}.\n",
                    printable(&own.path)
                ))?;
            }
            Action::Detach if is_list_sound && !self.selection.dry_run => AttachedFiles::prune()?,
            _ => {}
        }
        let closing = match self.action {
            _ if exit != Exit::Clean && !all.is_changed => return Ok(exit),
            _ if files.is_empty() => "No host's configuration was found. Name a file instead: mcplint attach FILE",
            Action::List => "To record a host's servers: mcplint attach HOST",
            Action::Attach(..) if !all.is_recorded && !all.is_changed => "No server was attached.",
            _ if !all.is_changed => "Nothing to change.",
            _ if self.selection.dry_run => "Nothing was written. Run it again without --dry-run.",
            Action::Attach(..) => "Restart the host, then run `mcplint watch`. To undo this: mcplint detach",
            Action::Detach => "Restart the host for this to take effect.",
        };
        print(&format!("\n{closing}\n")).map(|()| exit)
    }

    /// Another project's server is no business of `attach`, but whatever is attached can be listed and undone.
    fn concerns(&self, server: &Server) -> bool {
        server.is_for_current_folder() || !matches!(self.action, Action::Attach(..)) && server.wrapper().is_some()
    }

    /// `None` when it only lists.
    fn change<'a>(&'a self, target: &'a Target) -> Option<Change<'a>> {
        match &self.action {
            Action::List => None,
            Action::Attach(_, own) => Some(Change::Attach(&own.path, &target.source)),
            Action::Detach => Some(Change::Detach),
        }
    }

    /// A change by which to tell whether a server could be attached.
    fn trial<'a>(&self, target: &'a Target) -> Change<'a> {
        Change::Attach(if cfg!(windows) { r"C:\mcplint" } else { "/mcplint" }, &target.source)
    }

    fn asks_servers(&self) -> bool {
        matches!(self.action, Action::Attach(args, _) if !args.no_check && !self.selection.dry_run)
    }

    /// Shows the file's servers, and changes those that it should.
    fn apply(&self, target: &Target) -> anyhow::Result<Effect> {
        // The copies of an earlier file's servers may have gone into this one.
        let (source, file) = (&target.source, &ConfigFile::read(&target.source.path)?);
        let (all, chosen) = (file.servers(), &self.selection.servers);
        let is_chosen = |server: &&Server| chosen.is_empty() || chosen.iter().any(|name| name == server.name);
        let servers = Vec::from_iter(all.iter().filter(is_chosen).filter(|server| self.concerns(server)));
        if servers.is_empty() {
            let place = if all.iter().any(|server| !server.is_for_current_folder()) { " for this folder" } else { "" };
            return print(&format!("  no servers{place}\n")).map(|()| Effect::default());
        }
        let minds_git = match self.action {
            Action::List => true,
            Action::Attach(args, _) => !args.edit_tracked,
            Action::Detach => false,
        };
        let is_shared = minds_git && !source.is_installed_extension() && file.is_tracked();
        if is_shared
            && target.host() == Some(Host::ClaudeCode)
            && let Some(scope) = LocalScope::of(source)?
        {
            return shared::through_copies(self, target, file, &servers, &scope);
        }
        let obstacles = obstacles::find(target, file, &servers, self.trial(target), self.asks_servers());
        let (mut lines, mut changing, mut effect) = (String::new(), Vec::new(), Effect::default());
        for (server, obstacle) in servers.into_iter().zip(obstacles) {
            let obstacle = obstacle.filter(|_| !matches!(self.action, Action::Detach));
            let is_open = obstacle.is_none() || server.wrapper().is_some();
            let change = self.change(target).filter(|change| is_open && file.would_change(server, *change));
            changing.extend(change.map(|_| server));
            effect.is_recorded |= obstacle.is_none() && (change.is_some() || server.wrapper().is_some());
            lines += &describe(server, target.entry(server), change, obstacle.as_deref());
            if let Some(why) = target.entry(server).and_then(|entry| entry.disabled.as_ref())
                && obstacle.is_none()
                && !source.is_elsewhere
                && !matches!(self.action, Action::Detach)
            {
                lines += &format!("    The host does not start it here, since {}.\n", printable(why));
            }
        }
        if let Some(change) = self.change(target).filter(|_| !changing.is_empty()) {
            let text = file.changed(&changing, change)?;
            let is_new_url = |server: &&Server| matches!(server.launch(), Launch::Url { wrapper: None, .. });
            if self.selection.dry_run && changing.iter().any(is_new_url) {
                lines += "  A dry run asks no URL server whether it needs the host's login. One that does will be left alone.\n";
            }
            if is_shared && self.selection.dry_run {
                print("  Git tracks this file, so `attach` will ask before it writes this machine's path there.\n")?;
            } else if is_shared {
                shared::ask(&source.path)?;
            }
            self.write(&source.path, || file.replace(&text))?;
            lines.extend(listing::consequence(source).map(|sentence| format!("  {sentence}\n")));
            effect.is_changed = true;
        }
        if let Some(host) = source.host.filter(|_| source.is_elsewhere && !matches!(self.action, Action::Detach)) {
            lines +=
                &format!("  {} reads this file only when it is started in {}.\n", host.name(), shown(&source.folder));
        }
        print(&lines).map(|()| effect)
    }

    /// Calls `replace` unless this is a dry run, once what the changed file depends on is in place.
    fn write(&self, path: &Path, replace: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        if self.selection.dry_run {
            return Ok(());
        }
        if let Action::Attach(_, own) = &self.action {
            own.keep()?;
            AttachedFiles::add(path)?;
        }
        replace()
    }
}

fn report_error(error: &anyhow::Error) -> Exit {
    print_error(error);
    Exit::Error
}
