//! Claude Code's local scope: servers in the user's own file that outrank those of a project's `.mcp.json`.
//!
//! A server of a shared file is attached as a copy there, so the shared file keeps no path of this machine.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::Value;

use super::file::ConfigFile;
use super::servers::{COPY_MARK, Change, Server};
use super::source::Source;
use super::{git, locations, members};

const LIST: &str = "mcpServers";

pub struct LocalScope {
    pub path: PathBuf,
    /// The folder under which Claude Code files the project: the main working tree, without links.
    project: String,
    file: ConfigFile,
}

/// What the local scope has for a server of the shared file.
#[derive(Clone, Copy, PartialEq)]
pub enum Override {
    None,
    /// An entry of the user's own.
    Own,
    Copy,
    /// The shared entry has changed since, or `mcplint` has moved.
    OutdatedCopy,
}

impl LocalScope {
    /// `None` unless `shared` is the `.mcp.json` at the top of a project, since the scope covers all of it.
    pub fn of(shared: &Source) -> anyhow::Result<Option<LocalScope>> {
        let folder = std::env::current_dir()?;
        let is_at_top = shared.folder == git::top_of(&folder).unwrap_or(&folder) && shared.path.ends_with(".mcp.json");
        let Some(project) = locations::claude_code_project().filter(|_| is_at_top) else { return Ok(None) };
        let path = locations::claude_code_user_file()?;
        let file = ConfigFile::read_or_start(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(LocalScope { path, project, file }))
    }

    pub fn server(&self, name: &str) -> Option<Server<'_>> {
        self.servers().find(|server| server.name == name)
    }

    /// `change` is what makes a copy of the server.
    pub fn find(&self, server: &Server, shared: &ConfigFile, change: Change) -> Override {
        match self.server(server.name) {
            Some(own) if !own.is_copy() || own.is_hand_written() => Override::Own,
            Some(copy) if Some(copy.node.to_json()) == copy_of(server, shared, change).ok() => Override::Copy,
            Some(_) => Override::OutdatedCopy,
            None => Override::None,
        }
    }

    /// The copies of servers that the shared file has lost, or that can no longer be attached.
    pub fn orphans(&self, shared: &ConfigFile) -> Vec<&str> {
        let originals = shared.servers();
        let is_orphan =
            |copy: &Server| !originals.iter().any(|server| server.name == copy.name && server.obstacle().is_none());
        self.servers()
            .filter(|server| server.is_removed_by(Change::Detach) && is_orphan(server))
            .map(|server| server.name)
            .collect()
    }

    /// Writes a wrapped copy of each server, in place of any earlier one, and removes `orphans`.
    pub fn write(
        &self,
        servers: &[&Server],
        orphans: &[&str],
        shared: &ConfigFile,
        change: Change,
    ) -> anyhow::Result<()> {
        let mut text = self.file.text().to_owned();
        let replaced = servers.iter().map(|server| server.name).filter(|name| self.server(name).is_some());
        for name in replaced.chain(orphans.iter().copied()) {
            text = members::remove(&text, &["projects", &self.project, LIST, name])?;
        }
        for server in servers.iter().rev() {
            let copy = copy_of(server, shared, change)?;
            text = members::insert(&text, &["projects", &self.project, LIST, server.name], &copy)?;
        }
        self.file.replace(&text).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn servers(&self) -> impl Iterator<Item = Server<'_>> {
        self.file.servers().into_iter().filter(|server| server.project == Some(&self.project))
    }
}

fn copy_of(server: &Server, shared: &ConfigFile, change: Change) -> anyhow::Result<Value> {
    let attached = shared.changed(&[server], change)?;
    let mut whole: Value = serde_json::from_str(&attached).context("Claude Code reads only plain JSON; fix it")?;
    let entry = whole.get_mut(LIST).and_then(|servers| servers.get_mut(server.name)?.as_object_mut());
    let entry = entry.context("Claude Code reads only the servers under `mcpServers`")?;
    let variables = entry.entry("env").or_insert_with(|| serde_json::json!({})).as_object_mut();
    variables.context("a server's `env` is not an object; fix it")?.insert(COPY_MARK.to_owned(), ".mcp.json".into());
    Ok(std::mem::take(entry).into())
}
