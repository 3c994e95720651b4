//! Finds the servers in a host's file, and tells what each one starts.
//!
//! The edits of `attach` and `detach` are exact inverses, and move the user's spelling rather than rewrite it.
//! So no entry has to be remembered in between, and whatever else the user changes stays.

use std::sync::LazyLock;

use super::bridging::{self, Bridged};
use super::executable::{is_gone, is_mcplint, is_provisional, is_target_of};
use super::locations::claude_code_project;
use super::members::{Edit, Layout, quoted};
use super::source::Source;
use super::tree::Node;
use super::wrapping;

/// The variable that marks a private copy of a shared entry. A host keeps `env` when it rewrites its file.
pub const COPY_MARK: &str = "MCPLINT_COPY_OF";
pub const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
pub const NAME_OPTION: &str = "--name=";
const LISTS: [&str; 3] = ["mcpServers", "servers", "mcp_servers"];

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// With the path of the `mcplint` to run, and the file that the server is in.
    Attach(&'a str, &'a Source),
    Detach,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Launch {
    /// A stdio server, and the program that it really is.
    Program {
        program: String,
        wrapper: Option<Wrapper>,
    },
    Url {
        url: String,
        wrapper: Option<Wrapper>,
    },
    /// Why it is left alone.
    Unsupported(&'static str),
}

impl Launch {
    /// What no edit may change.
    pub(super) fn target(self) -> Option<String> {
        match self {
            Launch::Program { program: target, .. } | Launch::Url { url: target, .. } => Some(target),
            Launch::Unsupported(_) => None,
        }
    }
}

/// The `mcplint wrap` or `mcplint bridge` in front of a server.
#[derive(Debug, PartialEq, Eq)]
pub struct Wrapper {
    /// The entry's command.
    pub mcplint: String,
    /// `attach` writes a full path and its own options, so anything else is the user's, and stays.
    pub is_hand_written: bool,
}

pub struct Server<'a> {
    pub name: &'a str,
    /// The folder that it is for, in a file that covers several.
    pub project: Option<&'a str>,
    /// The key that it stands under, which is empty at the top of the file.
    pub(super) list: &'static str,
    pub(super) node: &'a Node,
}

/// Returns true if a `type` stands for a server at a URL.
pub fn is_remote(kind: &str) -> bool {
    matches!(kind, "http" | "sse" | "remote") || kind.to_lowercase().replace(['-', '_'], "") == "streamablehttp"
}

impl<'a> Server<'a> {
    pub fn all_in(root: &'a Node) -> Vec<Server<'a>> {
        let within = |table: &'a Node, project: Option<&'a str>, list: &'static str| {
            table.members().iter().map(move |(name, node)| Server { name, project, list, node })
        };
        let has_any =
            |node: &Node, keys: &[&str]| keys.iter().any(|key| node.get(key).is_some_and(|value| !value.is_table()));
        let is_entry = |node: &Node| has_any(node, &["command", "url", "type", "enabled"]);
        let projects = root.get("projects").map_or(&[][..], Node::members);
        let scopes = [Some(root), root.get("mcp")].into_iter().flatten().map(|scope| (None, scope));
        let mut servers = Vec::new();
        for (project, scope) in scopes.chain(projects.iter().map(|(folder, scope)| (Some(folder.as_str()), scope))) {
            for list in LISTS {
                let table = scope.get(list).filter(|table| !is_entry(table));
                servers.extend(table.into_iter().flat_map(|table| within(table, project, list)));
            }
        }
        let opencode = root.get("mcp").into_iter().flat_map(|table| within(table, None, "mcp"));
        servers.extend(opencode.filter(|server| is_entry(server.node)));
        // Copilot CLI also takes a file that holds nothing but servers.
        if root.members().iter().all(|(key, node)| key == "$schema" || has_any(node, &["command", "url"])) {
            servers.extend(within(root, None, "").filter(|server| server.node.is_table()));
        }
        servers
    }

    pub fn launch(&self) -> Launch {
        let (words, kind) = (self.words(), self.node.get("type").and_then(Node::text));
        let command = words.first().and_then(|word| word.text()).filter(|word| !word.is_empty());
        let url = self.url().and_then(|(_, url)| url.text());
        if let Some(url) = url.filter(|_| command.is_none() || kind.is_some_and(is_remote)) {
            return Launch::Url { url: url.to_owned(), wrapper: None };
        }
        let Some(command) = command else { return Launch::Unsupported("it has neither a command nor a URL") };
        let wrapper = |is_plain: bool| {
            let is_hand_written = !is_plain || !std::path::Path::new(command).is_absolute();
            Some(Wrapper { mcplint: command.to_owned(), is_hand_written })
        };
        let first_word = command.split(' ').next().unwrap_or_default();
        if let Some(bridged) = Bridged::read(self) {
            Launch::Url { url: bridged.url.text().unwrap_or_default().to_owned(), wrapper: wrapper(bridged.is_plain) }
        } else if let Some((program, is_plain)) = wrapping::program(&words) {
            Launch::Program {
                program: words[program].text().unwrap_or_default().to_owned(),
                wrapper: wrapper(is_plain),
            }
        } else if self.node.get("args").is_some_and(|arguments| arguments.list().is_none()) {
            Launch::Unsupported("its `args` is not a list")
        } else if first_word != command && !first_word.contains(['/', '\\']) {
            Launch::Unsupported("its `command` holds arguments; move them to `args`")
        } else {
            Launch::Program { program: command.to_owned(), wrapper: None }
        }
    }

    /// Returns false for a server that Claude Code's user file has for another project.
    pub fn is_for_current_folder(&self) -> bool {
        static PROJECT: LazyLock<Option<String>> = LazyLock::new(claude_code_project);
        self.project.is_none() || self.project == PROJECT.as_deref()
    }

    pub fn wrapper(&self) -> Option<Wrapper> {
        match self.launch() {
            Launch::Program { wrapper, .. } | Launch::Url { wrapper, .. } => wrapper,
            Launch::Unsupported(_) => None,
        }
    }

    /// Why `mcplint` in front of it would break it, as a clause.
    pub fn obstacle(&self) -> Option<String> {
        let place =
            ["environment_id", "experimental_environment"].into_iter().find_map(|key| self.node.get(key)?.text());
        let why = match self.launch() {
            Launch::Unsupported(why) => why,
            _ if place.is_some_and(|place| place != "local") => "Codex starts it on another machine",
            Launch::Url { wrapper: None, .. } => return bridging::obstacle(self),
            Launch::Program { .. } if self.node.get("dev").is_some_and(|dev| dev.get("debug").is_some()) => {
                "VS Code debugs it (`dev.debug`) only while its command is node or python itself"
            }
            _ => return None,
        };
        Some(why.to_owned())
    }

    /// Returns true if `attach` made the whole entry, as a private copy of a shared one.
    pub fn is_copy(&self) -> bool {
        self.project.is_some() && self.node.get("env").is_some_and(|variables| variables.get(COPY_MARK).is_some())
    }

    /// A copy to which the user has added options is theirs.
    pub(super) fn is_own_copy(&self) -> bool {
        self.is_copy() && !self.is_hand_written()
    }

    pub(super) fn is_removed_by(&self, change: Change) -> bool {
        matches!(change, Change::Detach) && self.is_own_copy()
    }

    pub fn is_hand_written(&self) -> bool {
        self.wrapper().is_some_and(|wrapper| wrapper.is_hand_written)
    }

    /// Returns true if `other` is this entry in another version of the file.
    pub(super) fn is(&self, other: &Server) -> bool {
        (self.name, self.project, self.list) == (other.name, other.project, other.list)
    }

    /// The program and its arguments, which opencode keeps in one list.
    pub(super) fn words(&self) -> Vec<&'a Node> {
        let Some(command) = self.node.get("command") else { return Vec::new() };
        match command.list() {
            Some(words) => words.iter().collect(),
            None => {
                [command].into_iter().chain(self.node.get("args").and_then(Node::list).unwrap_or_default()).collect()
            }
        }
    }

    pub(super) fn url(&self) -> Option<(&'static str, &'a Node)> {
        URL_KEYS.into_iter().find_map(|key| Some((key, self.node.get(key).filter(|url| url.text().is_some())?)))
    }

    /// The word that tells `mcplint` the server's name, in quotes.
    pub(super) fn name_option(&self) -> String {
        quoted(&format!("{NAME_OPTION}{}", self.name))
    }

    /// Empty if there is nothing to do, or the whole entry is to go.
    pub(super) fn edits(&self, change: Change, layout: Layout) -> Vec<Edit> {
        let is_ours = self.wrapper().is_some_and(|wrapper| !wrapper.is_hand_written) && !self.is_copy();
        let Change::Attach(mcplint, source) = change else {
            return match Bridged::read(self) {
                _ if !is_ours => Vec::new(),
                Some(bridged) => bridged.restore(layout),
                None => wrapping::restore(self, layout),
            };
        };
        match self.launch() {
            // The user has set it up for debugging since it was attached.
            _ if self.obstacle().is_some() => self.edits(Change::Detach, layout),
            Launch::Program { wrapper: None, .. } => wrapping::attach(self, mcplint, layout),
            Launch::Url { wrapper: None, .. } => bridging::attach(self, mcplint, source, layout).unwrap_or_default(),
            _ => self.wrapper().map(|wrapper| self.mend(&wrapper, mcplint)).unwrap_or_default(),
        }
    }

    /// Brings the path of `mcplint`, and the server's name, up to date.
    fn mend(&self, Wrapper { mcplint: old, is_hand_written }: &Wrapper, mcplint: &str) -> Vec<Edit> {
        let (words, mut edits) = (self.words(), Vec::new());
        // It has moved since it was attached, or will with the next upgrade.
        let will_move = !is_hand_written && (is_target_of(old, mcplint) || is_provisional(old));
        if is_mcplint(old) && old != mcplint && (is_gone(old) || will_move) {
            edits.extend(words.first().map(|command| (command.span.clone(), quoted(mcplint))));
        }
        if let Some(word) = words.get(2).filter(|_| !is_hand_written) {
            match word.text().and_then(|option| option.strip_prefix(NAME_OPTION)) {
                Some(name) if name == self.name => {}
                Some(_) => edits.push((word.span.clone(), self.name_option())),
                None => edits.push((word.span.start..word.span.start, self.name_option() + ", ")),
            }
        }
        edits
    }
}
