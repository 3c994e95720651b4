//! What the user named for `doctor`, and which servers that makes it start.

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::Args;
use crate::cli::output::{print_line, print_stderr, shown};
use crate::cli::server;
use crate::doctor::{Given, Launch};
use crate::host_config::{ConfigFile, Configuration, Entry, Host, Scope, Source, Transport};
use crate::probe::Target;
use crate::report::doctor::Skipped;
use crate::report::words::listed;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::{nearest, printable, quote};

/// All run at once, each with several threads and open files.
const MAX_SERVERS: usize = 128;

pub enum Subject {
    Host(Host),
    File(Source),
    Server(Target),
}

#[derive(Default)]
pub struct Plan {
    pub launches: Vec<Launch>,
    pub files: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// A clause for each of the host's files that could not be read.
    pub unreadable: Vec<String>,
}

impl Subject {
    pub fn parse(word: Option<&OsStr>, command: &[OsString]) -> anyhow::Result<Subject> {
        let Some(word) = word else {
            return if command.is_empty() { ask() } else { server::target(None, command).map(Subject::Server) };
        };
        let (text, path) = (word.to_string_lossy(), Path::new(word));
        if let Some(host) = Host::named(&text) {
            return Ok(Subject::Host(host));
        }
        if text.contains("://") {
            return server::target(Some(&text), &[]).map(Subject::Server);
        }
        if !path.exists() {
            let names = Host::ALL.map(Host::name);
            let starts_so = names.into_iter().find(|name| text.starts_with(name));
            let next = match nearest(&text, names).or(starts_so) {
                Some(name) => format!("did you mean `{name}`?"),
                None => {
                    format!("the hosts are {}; a URL starts with http, and a command goes after --", names.join(", "))
                }
            };
            bail!("{} is neither a host nor a file; {next}", quote(&text));
        }
        ensure!(!path.is_dir(), "{} is a folder; name a host, or a configuration file in it", shown(path));
        Ok(Subject::File(Source::named(path)))
    }

    pub fn host(&self) -> Option<Host> {
        match self {
            Subject::Host(host) => Some(*host),
            Subject::File(source) => source.host,
            Subject::Server(_) => None,
        }
    }

    /// `host` is the one to start the servers as.
    pub fn plan(self, host: Option<Host>, args: &Args, given: &Given) -> anyhow::Result<Plan> {
        let configuration = match self {
            Subject::Server(target) => {
                ensure!(args.servers.is_empty(), "--server chooses among a configuration's servers; leave it out");
                args.report.protect_command_files(&args.command)?;
                return Ok(Plan {
                    launches: vec![Launch::direct(target, args.name.clone(), host, given)],
                    ..Plan::default()
                });
            }
            _ if args.name.is_some() => bail!("--name is for a URL or a command; choose an entry with --server"),
            Subject::Host(host) => host.configuration()?,
            Subject::File(mut source) => {
                // A host takes a file of any other name as an addition to the folder that it is started in.
                if source.host.is_none() {
                    (source.host, source.folder) = (host, std::env::current_dir()?);
                }
                let mut entries = source.entries().with_context(|| format!("cannot read {}", shown(&source.path)))?;
                // Claude Code's user file may have a name twice: for every project, and for this one.
                let local = entries.iter().filter(|entry| entry.scope == Scope::Local);
                let local = Vec::from_iter(local.map(|entry| entry.name.clone()));
                for entry in entries.iter_mut().filter(|it| it.scope != Scope::Local && local.contains(&it.name)) {
                    entry.disabled = Some("this project's own entry overrides it".to_owned());
                }
                Configuration { sources: vec![source], entries, unreadable: Vec::new() }
            }
        };
        plan_entries(configuration, args, given)
    }
}

fn plan_entries(configuration: Configuration, args: &Args, given: &Given) -> anyhow::Result<Plan> {
    let Configuration { sources, mut entries, unreadable } = configuration;
    sources.iter().try_for_each(|source| args.report.protect_input(&source.path))?;
    for source in &sources {
        let Some(why) = ConfigFile::read(&source.path).ok().and_then(|file| file.syntax_fault(source.host)) else {
            continue;
        };
        let own = entries.iter_mut().filter(|entry| entry.source.path == source.path);
        own.for_each(|entry| entry.transport = Transport::Unsupported(why.clone()));
    }
    let unread =
        |(source, error): &(Source, anyhow::Error)| format!("{} cannot be read ({error:#})", abridged(&source.path));
    let mut plan = Plan { unreadable: unreadable.iter().map(unread).collect(), ..Plan::default() };
    let patterns = Vec::from_iter(args.servers.iter().cloned().map(Pattern));
    if let Some(unknown) = patterns.iter().find(|pattern| !entries.iter().any(|entry| pattern.matches(&entry.name))) {
        bail!("no server is called {}; there are {}", quote(&unknown.0), names(&entries));
    }
    entries.retain(|entry| Pattern::admit(&patterns, Some(&entry.name)));
    let (started, off): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.disabled.is_none());
    ensure!(started.len() <= MAX_SERVERS, "there are more than {MAX_SERVERS} servers; choose some with --server");
    for entry in off {
        let (file, why) = (abridged(&entry.source.path), entry.disabled.unwrap_or_default());
        plan.skipped.push(Skipped { name: entry.name, file, why });
    }
    for entry in started {
        let file = abridged(&entry.source.path);
        if !plan.files.contains(&file) {
            plan.files.push(file);
        }
        let launch = Launch::of_entry(entry, given);
        launch.files.iter().try_for_each(|file| args.report.protect_input(file))?;
        plan.launches.push(launch);
    }
    if plan.launches.is_empty() {
        let off = plan.skipped.iter().map(|it| format!("{} is left out, as {}", quote(&it.name), it.why));
        let why = Vec::from_iter(plan.unreadable.iter().cloned().chain(off));
        match listed(sources.iter().map(|source| abridged(&source.path))) {
            _ if !why.is_empty() => bail!("there is no server to start: {}", why.join("; ")),
            files if files.is_empty() => bail!("the host has no configuration here; run this in the project's folder"),
            files => bail!("there is no server in {files}; add one in the host first"),
        }
    }
    Ok(plan)
}

fn names(entries: &[Entry]) -> String {
    if entries.is_empty() { "none".to_owned() } else { listed(entries.iter().map(|entry| quote(&entry.name))) }
}

/// A path with `~` in place of the home folder.
pub fn abridged(path: &Path) -> String {
    let inside = std::env::home_dir().and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    shown(inside.as_deref().unwrap_or(path))
}

/// Lists the hosts that have servers. Nothing is started unless a person chooses one.
fn ask() -> anyhow::Result<Subject> {
    const NEXT: &str = "name a host, a configuration file or a URL, or give a server's command after --";
    let mut found = Vec::new();
    for host in Host::ALL {
        let Configuration { mut entries, unreadable, .. } = host.configuration()?;
        entries.retain(|entry| entry.disabled.is_none());
        let mut files = Vec::from_iter(entries.iter().map(|entry| abridged(&entry.source.path)));
        files.dedup();
        let servers = (!entries.is_empty()).then(|| format!("{} in {}", names(&entries), listed(files)));
        let unread = unreadable.iter().map(|(source, _)| format!("{} cannot be read", abridged(&source.path)));
        let parts = Vec::from_iter(servers.into_iter().chain(unread));
        if !parts.is_empty() {
            found.push(host);
            let line = format!("{}. {:<14}  {}", found.len(), host.name(), printable(&parts.join("; ")));
            print_line(&line);
        }
    }
    let Some(first) = found.first() else { bail!("no host has a server here; {NEXT}") };
    let unchosen = format!("nothing was started; choose one, as in `mcplint doctor {}`", first.name());
    ensure!(stdin().is_terminal() && stderr().is_terminal(), unchosen);
    print_stderr("Start the servers of which host? Type its number or name, or nothing to leave: ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    let numbered = answer.trim().parse().ok().and_then(|number: usize| found.get(number.checked_sub(1)?).copied());
    numbered.or(Host::named(answer.trim())).map(Subject::Host).context(unchosen)
}
