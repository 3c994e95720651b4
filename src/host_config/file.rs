//! Reads one host's configuration file, and replaces it safely.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::locations::Host;
use super::members::Layout;
use super::servers::{Change, Launch, Server};
use super::tree::{Node, Syntax, json_fault};
use super::{git, members};
use crate::atomic_file;
use crate::capture::redact::Edits;

/// A larger file is refused.
const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct ConfigFile {
    /// Past any symbolic links, so that writing leaves them in place.
    real_path: PathBuf,
    original: String,
    exists: bool,
    syntax: Syntax,
    root: Node,
}

impl ConfigFile {
    pub fn read(path: &Path) -> anyhow::Result<ConfigFile> {
        let real_path = fs::canonicalize(path)?;
        ensure!(real_path.is_file(), "it is not a file; name the host's JSON or TOML configuration");
        ensure!(
            fs::metadata(&real_path)?.len() <= MAX_FILE_BYTES,
            "it is larger than {} MiB; check that it is the right file",
            MAX_FILE_BYTES >> 20
        );
        let original = String::from_utf8(fs::read(&real_path)?)
            .ok()
            .context("it is not UTF-8, which hosts expect; save it as UTF-8")?;
        let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let syntax = if is_toml { Syntax::Toml } else { Syntax::Json };
        let root = Node::parse(original.trim_start_matches(BYTE_ORDER_MARK), syntax)?;
        Ok(ConfigFile { real_path, original, exists: true, syntax, root })
    }

    /// An empty JSON file, if there is none yet.
    pub(super) fn read_or_start(path: &Path) -> anyhow::Result<ConfigFile> {
        if path.symlink_metadata().is_ok() {
            return ConfigFile::read(path);
        }
        let (original, syntax) = ("{}\n".to_owned(), Syntax::Json);
        Ok(ConfigFile {
            real_path: path.to_owned(),
            root: Node::parse(&original, syntax)?,
            original,
            exists: false,
            syntax,
        })
    }

    pub fn is_tracked(&self) -> bool {
        git::is_tracked(&self.real_path)
    }

    /// Why `host` cannot parse the file, as a clause. One whose parser is not known may take what VS Code does.
    pub fn syntax_fault(&self, host: Option<Host>) -> Option<String> {
        let (takes_comments, takes_trailing_commas) = match host {
            _ if self.syntax == Syntax::Toml => return None,
            Some(Host::ClaudeCode | Host::ClaudeDesktop) => (false, false),
            Some(Host::Gemini | Host::Qwen) => (true, false),
            _ => (true, true),
        };
        let fault = json_fault(self.text(), takes_comments, takes_trailing_commas)?;
        Some(format!("its file is not valid JSON ({fault})"))
    }

    pub fn servers(&self) -> Vec<Server<'_>> {
        Server::all_in(&self.root)
    }

    pub fn would_change(&self, server: &Server, change: Change) -> bool {
        server.is_removed_by(change) || !server.edits(change, self.layout()).is_empty()
    }

    /// Why `change` cannot attach the server, as a clause.
    pub fn obstacle(&self, server: &Server, change: Change) -> Option<String> {
        let is_plain_url = matches!(server.launch(), Launch::Url { wrapper: None, .. });
        let is_undone = |attached: String| {
            let root = Node::parse(&attached, self.syntax).ok()?;
            let same = Server::all_in(&root).into_iter().find(|other| other.node.key == server.node.key)?;
            let edits = Edits(same.edits(Change::Detach, Layout { text: &attached, syntax: self.syntax }));
            edits.edited(&attached).filter(|restored| restored == self.text())
        };
        server.obstacle().or_else(|| {
            let is_lossy = is_plain_url && self.changed(&[server], change).ok().and_then(is_undone).is_none();
            is_lossy.then(|| "`detach` could not restore its layout; write its headers as one table".to_owned())
        })
    }

    /// The whole text, after any byte order mark, with `change` made to `servers`.
    pub fn changed(&self, servers: &[&Server], change: Change) -> anyhow::Result<String> {
        let mut text = self.edited(servers.iter().copied(), change);
        let targets = |root: &Node| Vec::from_iter(Server::all_in(root).iter().map(|server| server.launch().target()));
        if !Node::parse(&text, self.syntax).is_ok_and(|root| targets(&root) == targets(&self.root)) {
            bail!(
                "its layout is too unusual to edit safely; put `mcplint wrap --` before the server's command by hand"
            );
        }
        for copy in servers.iter().filter(|server| server.is_removed_by(change)) {
            text = members::remove(&text, &["projects", copy.project.unwrap_or_default(), "mcpServers", copy.name])?;
        }
        Ok(text)
    }

    /// The file as it would be without the wrappers of `attach`. Private copies stay.
    pub(super) fn detached(&self) -> anyhow::Result<Node> {
        Node::parse(&self.edited(self.servers().iter(), Change::Detach), self.syntax)
    }

    fn edited<'a>(&self, servers: impl Iterator<Item = &'a Server<'a>>, change: Change) -> String {
        let mut text = self.text().to_owned();
        Edits(servers.flat_map(|server| server.edits(change, self.layout())).collect()).apply(&mut text);
        text
    }

    fn layout(&self) -> Layout<'_> {
        Layout { text: self.text(), syntax: self.syntax }
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        self.root.to_json()
    }

    /// All at once or not at all, with the permissions that it had.
    pub fn replace(&self, text: &str) -> anyhow::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.real_path.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(&self.original.as_bytes()[..self.original.len() - self.text().len()])?;
        draft.write_all(text.as_bytes())?;
        if !self.exists {
            draft.persist_noclobber(&self.real_path)?;
            return Ok(());
        }
        let metadata = fs::metadata(&self.real_path)?;
        ensure!(!metadata.permissions().readonly(), "it is read-only; make it writable first");
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()))
                .context("cannot keep its owner (run this as that user)")?;
        }
        draft.as_file().set_permissions(metadata.permissions())?;
        draft.as_file().sync_all()?;
        ensure!(
            fs::read(&self.real_path)? == self.original.as_bytes(),
            "it changed meanwhile; quit the host and try again"
        );
        atomic_file::persist(draft, &self.real_path)?;
        Ok(())
    }

    pub(super) fn text(&self) -> &str {
        self.original.trim_start_matches(BYTE_ORDER_MARK)
    }
}

/// A host's other settings; null if the file is missing or cannot be read.
pub fn json_at(path: &Path) -> serde_json::Value {
    ConfigFile::read(path).map(|file| file.to_json()).unwrap_or_default()
}
