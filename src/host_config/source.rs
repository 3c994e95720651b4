//! One configuration file, and what it is to its host.

use std::path::{Path, PathBuf};

use super::locations::{Host, install_note};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    /// What Claude Code's user file has for one project.
    Local,
    Project,
    User,
    Extension,
    /// A file that the user named.
    Named,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// Relative if it is under the current folder.
    pub path: PathBuf,
    /// For a named file, a guess from its name.
    pub host: Option<Host>,
    pub scope: Scope,
    /// The project's folder, or the extension's, or else the current one.
    pub folder: PathBuf,
    /// The host reads it only when it is started in `folder`, which is above the current one.
    pub is_elsewhere: bool,
}

impl Source {
    pub fn named(path: &Path) -> Source {
        let whole = std::path::absolute(path).unwrap_or(path.to_owned());
        let parent = whole.parent().unwrap_or(&whole);
        let word = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (inside, name) = (word(parent), word(&whole));
        let host = match (inside.as_str(), name.as_str()) {
            (_, "claude_desktop_config.json") => Some(Host::ClaudeDesktop),
            (_, ".mcp.json" | ".claude.json") => Some(Host::ClaudeCode),
            (".cursor", _) => Some(Host::Cursor),
            (".vscode", _) | ("user", "mcp.json" | "settings.json") => Some(Host::Vscode),
            (".gemini", _) | (_, "gemini-extension.json") => Some(Host::Gemini),
            (".qwen", _) | (_, "qwen-extension.json") => Some(Host::Qwen),
            (".github", "mcp.json") | (_, "mcp-config.json") => Some(Host::Copilot),
            ("opencode", _) | (_, "opencode.json" | "opencode.jsonc") => Some(Host::Opencode),
            (_, name) if name.ends_with(".toml") => Some(Host::Codex),
            _ => None,
        };
        let is_nested = host.is_some_and(|host| inside == format!(".{}", host.name())) || inside == ".github";
        let folder = parent.parent().filter(|_| is_nested).unwrap_or(parent).to_owned();
        Source { path: path.to_owned(), host, scope: Scope::Named, folder, is_elsewhere: false }
    }

    pub fn real_path(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or(self.path.clone())
    }

    /// Returns true if its host reads it in every project.
    pub fn is_the_users(&self) -> bool {
        let sources = self.host.and_then(|host| host.sources().ok()).unwrap_or_default();
        sources.iter().any(|source| source.scope == Scope::User && source.real_path() == self.real_path())
    }

    /// Returns true for the host's own copy of an extension, which may be a clone that nobody commits from.
    pub fn is_installed_extension(&self) -> bool {
        self.host.is_some_and(|host| install_note(host, &self.folder).exists())
    }
}
