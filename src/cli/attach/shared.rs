//! Keeps this machine's path out of a file that git tracks, where it would break the servers of teammates.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, bail};

use super::listing::{describe, line};
use super::targets::Target;
use super::{Effect, Job, obstacles};
use crate::cli::output::{print, print_stderr, shown};
use crate::host_config::{Change, ConfigFile, LocalScope, Override, Server};

/// Shows the servers of `.mcp.json` and, when attaching, wraps private copies of them.
pub fn through_copies(
    job: &Job,
    target: &Target,
    file: &ConfigFile,
    servers: &[&Server],
    scope: &LocalScope,
) -> anyhow::Result<Effect> {
    let (attaching, private) = (job.change(target), shown(&scope.path));
    let found = |server: &Server| {
        let in_copy = scope.server(server.name).and_then(|copy| copy.wrapper()).map(|wrapper| wrapper.mcplint);
        let in_copy = in_copy.unwrap_or_default();
        scope.find(server, file, attaching.unwrap_or(Change::Attach(&in_copy, &target.source)))
    };
    // A copy would start a server that the user declined, or outrank a nearer file's.
    let disabled = |server: &Server| target.entry(server)?.disabled.as_deref();
    let (mut lines, mut effect, mut wanted) = (Vec::new(), Effect::default(), Vec::new());
    for server in servers.iter().copied() {
        let state = match (found(server), disabled(server)) {
            (Override::Own, _) => format!(" left alone, since an entry in {private} overrides it"),
            (Override::Copy, _) => format!(" runs as its private copy in {private}"),
            (Override::None, Some(why)) => format!(" left alone, since {why}"),
            (Override::OutdatedCopy, _) if attaching.is_none() => {
                format!(" its private copy in {private} is out of date; `mcplint attach claude-code` renews it")
            }
            _ => {
                wanted.push(server);
                continue;
            }
        };
        effect.is_recorded |= found(server) == Override::Copy;
        lines.push(line(server, &state));
    }
    let (mut changing, mut orphans) = (Vec::new(), attaching.map(|_| scope.orphans(file)).unwrap_or_default());
    let obstacles = obstacles::find(target, file, &wanted, job.trial(target), job.asks_servers());
    for (server, obstacle) in wanted.into_iter().zip(obstacles) {
        let change = attaching.filter(|change| obstacle.is_none() && file.would_change(server, *change));
        changing.extend(change.map(|_| server));
        if obstacle.is_some()
            && attaching.is_some()
            && scope.server(server.name).is_some()
            && !orphans.contains(&server.name)
        {
            orphans.push(server.name);
        }
        effect.is_recorded |= change.is_some() || server.wrapper().is_some();
        lines.push(describe(server, target.entry(server), change, obstacle.as_deref()));
    }
    effect.is_changed = !changing.is_empty() || !orphans.is_empty();
    if let Some(change) = attaching.filter(|_| effect.is_changed) {
        job.write(&scope.path, || scope.write(&changing, &orphans, file, change))?;
        lines.push(format!(
            "  Git tracks this file, so it stays as it is, and private copies in {private} override it.\n  \
             Claude Code starts them without asking for approval. Attach again when the file changes.\n"
        ));
    }
    print(&lines.concat()).map(|()| effect)
}

/// Fails unless the user agrees to the change.
pub fn ask(path: &Path) -> anyhow::Result<()> {
    let harm = "git tracks it, and this machine's path to mcplint would break its servers for everyone else";
    let for_claude =
        if path.ends_with(".mcp.json") { "run `mcplint attach claude-code` in the project, or " } else { "" };
    if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        print_stderr(&format!("{}: {harm}.\nChange it anyway, and detach before you commit? [y/N] ", shown(path)));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).context("cannot read your answer")?;
        if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            return Ok(());
        }
        bail!("you chose to leave it as it is");
    }
    bail!("{harm}; {for_claude}add --edit-tracked and detach before you commit")
}
