//! Keeps this machine's path out of a file that git tracks, where it would break the servers of teammates.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, bail};

use super::listing::{describe, line};
use crate::cli::output::{print, print_stderr, shown};
use crate::host_config::{Change, ConfigFile, Launch, LocalScope, Override, Server};

/// Shows the servers of `.mcp.json` and, given `attaching`, wraps private copies of them. Says whether any changes.
pub fn through_copies(
    file: &ConfigFile,
    servers: &[Server],
    scope: &LocalScope,
    attaching: Option<&str>,
    dry_run: bool,
) -> anyhow::Result<bool> {
    let (mut lines, mut changing, private) = (String::new(), Vec::new(), shown(&scope.path));
    for server in servers {
        let found = scope.find(server, file, &attaching.map_or_else(|| path_in_copy(server, scope), str::to_owned));
        let change = attaching.map(Change::Attach).filter(|change| file.would_change(server, *change));
        lines += &match found {
            Override::Declined => line(server, " left alone, since you declined it in Claude Code"),
            Override::Own => line(server, &format!(" left alone, since an entry in {private} outranks it")),
            Override::None | Override::OutdatedCopy if change.is_some() => {
                changing.push(server);
                describe(server, change)
            }
            Override::None => describe(server, None),
            Override::Copy => line(server, &format!(" runs as its private copy in {private}")),
            Override::OutdatedCopy => line(
                server,
                &format!(" its private copy in {private} is out of date; `mcplint detach claude-code` removes it"),
            ),
        };
    }
    let orphans = if attaching.is_some() { scope.orphans(file) } else { Vec::new() };
    let does_change = !changing.is_empty() || !orphans.is_empty();
    if let Some(mcplint) = attaching.filter(|_| does_change) {
        if !dry_run {
            scope.write(&changing, &orphans, file, mcplint)?;
        }
        lines += &format!(
            "  Git tracks this file, so it stays as it is, and private copies in {private} outrank it.\n  \
             Claude Code starts them without asking for approval. Attach again when the file changes.\n"
        );
    }
    print(&lines).map(|()| does_change)
}

fn path_in_copy(server: &Server, scope: &LocalScope) -> String {
    match scope.server(server.name).map(|copy| copy.launch()) {
        Some(Launch::Program { wrapper: Some(wrapper), .. }) => wrapper.mcplint,
        _ => String::new(),
    }
}

/// Fails unless the user agrees to the change.
pub fn ask(path: &Path) -> anyhow::Result<()> {
    let harm = "git tracks it, and this machine's path to mcplint would break its servers for everyone else";
    let for_claude =
        if path.ends_with(".mcp.json") { "run `mcplint attach claude-code` at the project's top, or " } else { "" };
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
