//! A server's entry as its host reads it, without what `attach` put in front. No variable is expanded.

use anyhow::ensure;
use serde_json::{Map, Value};

use super::file::ConfigFile;
use super::locations::Host;
use super::servers::{Server, URL_KEYS, is_remote};
use super::source::{Scope, Source};
use crate::syntax::json::unquoted;
use crate::syntax::text::quote;

/// Entries are compared with each other. A file with more is refused.
const MAX_ENTRIES: usize = 2048;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub source: Source,
    pub scope: Scope,
    pub transport: Transport,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    /// Why the host does not start it, as a clause.
    pub disabled: Option<String>,
    /// The path of the `mcplint` that `attach` put in front.
    pub wrapper: Option<String>,
    /// Several files each hold a part of how it is started.
    pub is_split: bool,
    /// Its key comes again in the same table, and a host's parser keeps the last.
    pub is_replaced: bool,
    /// All its members, merged over the files where the host merges them.
    pub raw: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
    Sse,
    /// The host tries Streamable HTTP, and then HTTP+SSE.
    HttpOrSse,
    /// Why the host cannot start it, as a clause.
    Unsupported(String),
}

impl Source {
    /// Its servers, but for those of other projects and the private copies that `attach` made.
    pub fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        let file = ConfigFile::read(&self.path)?;
        let (detached, written) = (file.detached()?, file.servers());
        let is_here = |server: &&Server| server.is_for_current_folder();
        let (copies, own): (Vec<_>, Vec<_>) = written.iter().filter(is_here).partition(|server| server.is_own_copy());
        ensure!(own.len() <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} servers; check that it is the right file");
        let originals = Server::all_in(&detached);
        let originals = originals.iter().filter(is_here).filter(|server| !copies.iter().any(|copy| copy.is(server)));
        let entry = |(original, written): (&Server, &Server)| {
            let scope = if original.project.is_some() { Scope::Local } else { self.scope };
            let Value::Object(raw) = original.node.to_json() else {
                return Entry::new(original.name, self, scope, Map::new());
            };
            let wrapper = written.wrapper().filter(|wrapper| !wrapper.is_hand_written).map(|wrapper| wrapper.mcplint);
            let entry = Entry::new(original.name, self, scope, raw);
            let is_replaced =
                own.iter().any(|other| other.is(written) && other.node.key.start > written.node.key.start);
            let replaced = is_replaced.then(|| "a later entry has the same name; rename one of them".to_owned());
            let disabled = replaced.or(self.overlooks(original)).or(entry.disabled);
            Entry { wrapper, disabled, is_replaced, ..entry }
        };
        Ok(originals.zip(own.iter().copied()).map(entry).collect())
    }

    /// Why the host does not even read the entry.
    fn overlooks(&self, server: &Server) -> Option<String> {
        let host = self.host.filter(|_| self.scope != Scope::Named)?;
        let list = match host {
            Host::Vscode => server.list,
            Host::Copilot if server.list.is_empty() => server.list,
            Host::Codex => "mcp_servers",
            Host::Opencode => "mcp",
            _ => "mcpServers",
        };
        if list != server.list {
            return Some(format!("{} reads only the servers under `{list}`", host.name()));
        }
        self.is_elsewhere
            .then(|| format!("{} reads this file only when it is started in {}", host.name(), self.folder.display()))
    }
}

impl Entry {
    pub(super) fn new(name: &str, source: &Source, scope: Scope, raw: Map<String, Value>) -> Entry {
        let list = |key| raw.get(key).and_then(Value::as_array).into_iter().flatten().map(unquoted);
        let pairs = |keys: [&str; 2]| {
            let tables = keys.into_iter().filter_map(|key| raw.get(key)?.as_object());
            Vec::from_iter(tables.flatten().map(|(name, value)| (name.clone(), unquoted(value))))
        };
        let string = |key: &str| raw.get(key)?.as_str().map(str::to_owned);
        let mut words = string("command").into_iter().chain(list("command")).chain(list("args"));
        // A flag that the host ignores does not keep it from starting the server.
        let heeds = |hosts: &[Host]| scope == Scope::Named || source.host.is_none_or(|host| hosts.contains(&host));
        let is_off = raw.get("enabled") == Some(&false.into()) && heeds(&[Host::Codex, Host::Opencode])
            || raw.get("disabled") == Some(&true.into()) && heeds(&[Host::Cursor, Host::Opencode, Host::Copilot]);
        Entry {
            name: name.to_owned(),
            source: source.clone(),
            scope,
            transport: Transport::of(&raw, source),
            command: raw.get("command").and_then(|_| words.next()),
            args: words.collect(),
            env: pairs(["env", "environment"]),
            cwd: string("cwd"),
            url: URL_KEYS.into_iter().find_map(string),
            headers: pairs(["headers", "http_headers"]),
            disabled: is_off.then(|| "it is disabled".to_owned()),
            wrapper: None,
            is_split: false,
            is_replaced: false,
            raw,
        }
    }
}

impl Transport {
    pub(super) fn of(raw: &Map<String, Value>, source: &Source) -> Transport {
        use Host::{ClaudeCode, ClaudeDesktop, Codex, Copilot, Gemini, Opencode, Qwen};
        let unsupported = |why: &str| Transport::Unsupported(why.to_owned());
        let kind = raw.get("type").and_then(Value::as_str);
        let key = URL_KEYS.into_iter().find(|key| raw.get(*key).is_some_and(Value::is_string));
        let command = raw.get("command").unwrap_or(&Value::Null);
        let has_command = command.as_str().or(command[0].as_str()).is_some_and(|program| !program.is_empty());
        let Some(key) = key.filter(|_| !has_command || kind.is_some_and(is_remote)) else {
            let has_odd_value =
                raw.get("env").and_then(Value::as_object).is_some_and(|env| !env.values().all(Value::is_string));
            let args = raw.get("args").unwrap_or(&Value::Null);
            let has_odd_word = args.as_array().is_some_and(|words| !words.iter().all(Value::is_string));
            return match source.host {
                _ if !has_command => unsupported("it has neither a command nor a URL"),
                _ if !args.is_array() && !args.is_null() => unsupported("its `args` is not a list"),
                Some(Opencode) if command.is_string() && source.scope != Scope::Named => {
                    unsupported("its `command` is not a list of the program and its arguments")
                }
                Some(host) if host != Opencode && command.is_array() => {
                    unsupported("its `command` is a list; give the program there, and the rest in `args`")
                }
                Some(ClaudeCode | Opencode) if kind.is_some_and(is_remote) => {
                    unsupported("its `type` is that of a server at a URL, but it has no `url`")
                }
                Some(ClaudeCode | Codex) if has_odd_word => {
                    unsupported("an item of its `args` is not a string; put it in quotes")
                }
                Some(ClaudeCode | Copilot) if has_odd_value => {
                    unsupported("a value in its `env` is not a string; put it in quotes")
                }
                _ => Transport::Stdio,
            };
        };
        match (source.host, key, kind) {
            (Some(ClaudeDesktop), ..) => {
                unsupported("Claude Desktop takes a URL only as a connector, not from this file")
            }
            (Some(ClaudeCode | Copilot | Codex | Opencode), "httpUrl" | "serverUrl", _) => {
                Transport::Unsupported(format!("its URL is under `{key}`, and this host reads `url`"))
            }
            (Some(ClaudeCode), _, None) => unsupported("it has a URL but no `type`; add \"type\": \"http\""),
            (Some(Codex), ..) | (_, "httpUrl", _) => Transport::Http,
            // Qwen Code goes by `type` only in the file that it shares with Claude Code.
            (Some(Qwen), _, Some("http")) if source.path.ends_with(".mcp.json") => Transport::Http,
            (Some(Qwen), ..) | (_, _, Some("sse")) => Transport::Sse,
            (_, _, Some(kind)) if !is_remote(kind) => Transport::Unsupported(format!("its `type` is {}", quote(kind))),
            (Some(Copilot), ..) | (Some(Gemini), _, Some(_)) => Transport::Http,
            _ => Transport::HttpOrSse,
        }
    }
}
