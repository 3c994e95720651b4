//! The settings outside a server's entry with which a user turns it off.

use std::path::PathBuf;

use serde_json::Value;

use super::entry::Entry;
use super::file::json_at;
use super::git;
use super::locations::{Host, claude_code_project, claude_code_user_file};
use super::source::{Scope, Source};
use crate::syntax::pattern::Pattern;

pub struct Switches {
    host: Host,
    current: PathBuf,
    user_folder: PathBuf,
    /// The one that outranks the others comes first.
    settings: Vec<Value>,
}

impl Switches {
    pub fn read(host: Host, sources: &[Source]) -> Switches {
        let (current, user_folder) =
            (std::env::current_dir().unwrap_or_default(), host.user_folder().unwrap_or_default());
        let settings = match host {
            Host::ClaudeCode => {
                let folders = [current.as_path()].into_iter().chain(git::top_of(&current));
                let names = [".claude/settings.local.json", ".claude/settings.json"];
                let files = folders.flat_map(|folder| names.map(|name| folder.join(name)));
                let user = json_at(&claude_code_user_file().unwrap_or_default());
                let project = user["projects"][claude_code_project().unwrap_or_default()].clone();
                files.chain([user_folder.join("settings.json")]).map(|path| json_at(&path)).chain([project]).collect()
            }
            Host::Copilot => vec![json_at(&user_folder.join("settings.json"))],
            Host::Codex => vec![json_at(&user_folder.join("config.toml"))],
            Host::Gemini | Host::Qwen => {
                let read = sources.iter().filter(|source| source.scope != Scope::Extension && !source.is_elsewhere);
                read.map(|source| json_at(&source.path)).collect()
            }
            _ => Vec::new(),
        };
        Switches { host, current, user_folder, settings }
    }

    /// Why the host does not start the server, as a clause.
    pub fn reason(&self, entry: &Entry) -> Option<String> {
        let (name, is_shared) = (entry.name.as_str(), entry.scope == Scope::Project);
        let reason = match self.host {
            Host::ClaudeCode if is_shared && self.lists("/disabledMcpjsonServers", name) == Some(true) => {
                "you declined it in Claude Code"
            }
            Host::ClaudeCode | Host::Copilot if self.lists("/disabledMcpServers", name) == Some(true) => {
                "it is disabled"
            }
            Host::Codex if is_shared && self.is_untrusted(&entry.source) => "you told Codex not to trust this project",
            Host::Gemini | Host::Qwen if self.lists("/mcp/excluded", name) == Some(true) => "`mcp.excluded` names it",
            Host::Gemini | Host::Qwen if self.lists("/mcp/allowed", name) == Some(false) => "`mcp.allowed` lacks it",
            Host::Gemini if self.is_switched_off(name) => "it is disabled",
            Host::Gemini | Host::Qwen if self.is_extension_off(&entry.source) => "its extension is disabled",
            _ => return None,
        };
        Some(reason.to_owned())
    }

    /// `None` if no such list has any name.
    fn lists(&self, pointer: &str, name: &str) -> Option<bool> {
        let lists = self.settings.iter().filter_map(|settings| settings.pointer(pointer)?.as_array());
        let matches = |listed: &str| listed == name || self.host == Host::Qwen && Pattern(listed.into()).matches(name);
        lists.flatten().filter_map(Value::as_str).map(matches).max()
    }

    fn is_untrusted(&self, source: &Source) -> bool {
        let level =
            |folder: &std::path::Path| self.settings.first()?["projects"][folder.to_str()?]["trust_level"].as_str();
        level(&source.folder).or_else(|| level(git::top_of(&source.folder)?)) == Some("untrusted")
    }

    fn is_switched_off(&self, name: &str) -> bool {
        json_at(&self.user_folder.join("mcp-server-enablement.json"))[name.trim().to_lowercase()]["enabled"] == false
    }

    /// Each rule is a folder's pattern, with `!` in front if it disables. The last that matches counts.
    fn is_extension_off(&self, source: &Source) -> bool {
        if source.scope != Scope::Extension {
            return false;
        }
        let (manifest, all) =
            (json_at(&source.path), json_at(&self.user_folder.join("extensions/extension-enablement.json")));
        let rules = all[manifest["name"].as_str().unwrap_or_default()]["overrides"].as_array().into_iter().flatten();
        let folder = format!("/{}/", self.current.to_string_lossy().replace('\\', "/").trim_matches('/'));
        let applies = |rule: &&str| Pattern(rule.trim_start_matches('!').into()).matches(&folder);
        rules.filter_map(Value::as_str).rfind(applies).is_some_and(|rule| rule.starts_with('!'))
    }
}
