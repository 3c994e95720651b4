//! What each host does to a server's tools and results, from the profiles under `rules/hosts/profiles`.

mod fate;
mod limits;
mod members;
mod names;
mod results;
mod size;
mod tokens;

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::syntax::pattern::Pattern;
pub use fate::{Cause, Fate, Harm, Listing, Reason, ToolFate};
pub use results::{Loss, rounded_integer};
pub use tokens::{is_for_model, text_tokens, tool_tokens};

const FILES: [&str; 10] = [
    include_str!("../../../rules/hosts/profiles/claude-code.toml"),
    include_str!("../../../rules/hosts/profiles/codex.toml"),
    include_str!("../../../rules/hosts/profiles/gemini.toml"),
    include_str!("../../../rules/hosts/profiles/opencode.toml"),
    include_str!("../../../rules/hosts/profiles/copilot.toml"),
    include_str!("../../../rules/hosts/profiles/qwen.toml"),
    include_str!("../../../rules/hosts/profiles/claude-desktop.toml"),
    include_str!("../../../rules/hosts/profiles/cursor.toml"),
    include_str!("../../../rules/hosts/profiles/vscode.toml"),
    include_str!("../../../rules/hosts/profiles/gemini-api.toml"),
];

static HOSTS: LazyLock<[Host; FILES.len()]> =
    LazyLock::new(|| FILES.map(|text| toml::from_str(text).expect("a test reads these files")));

/// One profile. `docs/measuring-hosts.md` describes its keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Host {
    /// What `--host` takes.
    pub name: String,
    pub title: String,
    /// `None` if all that is known of it comes from bug reports.
    pub measured: Option<Measured>,
    pub start: Start,
    pub ignores_list_changes: bool,
    /// The names that it gives itself in `clientInfo`.
    clients: Vec<Pattern>,
    first_page_only: bool,
    /// It offers the model the tools that only an MCP Apps view may call.
    shows_view_tools: bool,
    /// It uses no tool of a server that lists a name twice.
    refuses_duplicates: bool,
    names: Option<names::Naming>,
    reads: members::Reader,
    results: Option<results::Results>,
    limits: Vec<limits::Limit>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Measured {
    pub version: String,
    pub date: jiff::civil::Date,
}

/// A public bug report, and its day.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub source: String,
    pub date: jiff::civil::Date,
}

/// How many seconds a host waits for a server to open.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Start {
    limit: Option<u64>,
    http_limit: Option<u64>,
    /// For a stdio server that answers `server/discover`.
    stateless_limit: Option<u64>,
    first_request: Option<u64>,
}

impl Start {
    pub fn limit(&self, is_http: bool, is_stateless: bool) -> Option<Duration> {
        let special = if is_http { self.http_limit } else { self.stateless_limit.filter(|_| is_stateless) };
        special.or(self.limit).map(Duration::from_secs)
    }
}

impl Host {
    pub fn all() -> &'static [Host] {
        &*HOSTS
    }

    pub fn named(name: &str) -> Option<&'static Host> {
        Host::all().iter().find(|host| host.name.eq_ignore_ascii_case(name))
    }

    /// Returns the host that gives this name in `clientInfo`. A bridge such as mcp-remote adds its own after "via".
    pub fn of_client(name: &str) -> Option<&'static Host> {
        let name = name.split(" (via ").next()?;
        Host::all().iter().find(|host| host.clients.iter().any(|pattern| pattern.matches(name)))
    }

    /// How long it waits for a stdio server to open.
    pub fn start_limit(&self) -> Option<Duration> {
        self.start.limit(false, false)
    }

    /// In a headless run, the model's first request lacks the tools of a server that takes longer to open.
    pub fn first_request_wait(&self) -> Option<Duration> {
        self.start.first_request.map(Duration::from_secs)
    }

    pub fn reads_every_page(&self) -> bool {
        !self.first_page_only
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Host) -> bool {
        self.name == other.name
    }
}
