//! What `doctor` found out about each of a host's servers, and its table.

mod remarks;
pub mod text;

use std::cmp::Reverse;

use serde_json::{Map, Value, json};

use super::escape::markdown;
use crate::engine::{Finding, Outcome, OutcomeStatus};
use crate::rulebook::hosts::{Host, ToolFate};
use crate::state::Stage;
use crate::syntax::duration::spoken;
use crate::syntax::text::{printable, tidy};

pub const HEADINGS: [&str; 5] = ["Server", "Outcome", "Start-up", "Tools", "Tokens"];
const DEAREST: usize = 3;
const LONGEST_NAME: usize = 30;

#[derive(Debug, Default)]
pub struct Checkup {
    /// The title of the host that the servers were started as.
    pub started_as: Option<&'static str>,
    /// The hosts that the tools have to work in. The table is for the first.
    pub hosts: Vec<&'static Host>,
    pub files: Vec<String>,
    pub servers: Vec<ServerCheck>,
    pub skipped: Vec<Skipped>,
    pub shared: Vec<SharedNames>,
    /// The columns of the terminal that the text is for.
    pub width: Option<usize>,
}

#[derive(Debug)]
pub struct ServerCheck {
    pub name: String,
    /// The file that holds its entry.
    pub file: Option<String>,
    pub scope: Option<&'static str>,
    /// The one that opened it.
    pub transport: Option<&'static str>,
    pub outcome: Outcome,
    /// Its tools are known, if only that it has none.
    pub has_list: bool,
    pub tools: Vec<ToolCheck>,
    /// The estimated tokens of its instructions.
    pub instructions: usize,
    /// Its own, before they fold with those of the other servers.
    pub findings: Vec<Finding>,
    pub capture: String,
}

#[derive(Debug)]
pub struct ToolCheck {
    pub name: String,
    /// The estimated tokens of its definition.
    pub size: usize,
    /// The entry's own list of tools leaves it out, so it has no fate.
    pub is_left_out: bool,
    /// In each of [`Checkup::hosts`] or, if there is none, in each measured host.
    pub fates: Vec<(&'static Host, ToolFate)>,
}

/// An entry that the host does not start.
#[derive(Debug)]
pub struct Skipped {
    pub name: String,
    pub file: String,
    pub why: String,
}

/// The names that each of some servers has a tool of.
#[derive(Debug)]
pub struct SharedNames {
    pub servers: Vec<String>,
    pub tools: Vec<String>,
    pub cause: String,
}

impl ToolCheck {
    /// Returns true if it reaches the model. `has_host` says that its first fate is the one that counts.
    pub fn is_seen(&self, has_host: bool) -> bool {
        !self.is_left_out && self.fates.first().is_none_or(|(_, tool)| !has_host || tool.model_name.is_some())
    }

    fn tokens(&self, has_host: bool) -> usize {
        match self.fates.first() {
            _ if self.is_left_out => 0,
            Some((_, tool)) if has_host => tool.tokens,
            _ => self.size,
        }
    }
}

impl ServerCheck {
    fn status(&self) -> &'static str {
        match (self.outcome.status(), self.outcome.stage()) {
            (OutcomeStatus::Worked, _) => "worked",
            (OutcomeStatus::Unknown, _) => "unknown",
            (OutcomeStatus::Failed, Stage::Login) => "login failed",
            (OutcomeStatus::Failed, _) => "failed",
        }
    }
}

impl Checkup {
    fn has_host(&self) -> bool {
        !self.hosts.is_empty()
    }

    fn tokens(&self, server: &ServerCheck) -> usize {
        server.instructions + server.tools.iter().map(|tool| tool.tokens(self.has_host())).sum::<usize>()
    }

    fn total_tokens(&self) -> usize {
        self.servers.iter().map(|server| self.tokens(server)).sum()
    }

    /// Such as "12", or "12 of 14" if the model does not see them all.
    fn tool_count(&self, servers: &[ServerCheck]) -> String {
        let tools = || servers.iter().flat_map(|server| &server.tools);
        let (seen, all) = (tools().filter(|tool| tool.is_seen(self.has_host())).count(), tools().count());
        if seen == all { all.to_string() } else { format!("{seen} of {all}") }
    }

    /// A row for each server, and then the total if there are several. The names are wire text.
    pub fn rows(&self) -> Vec<[String; 5]> {
        let row = |server: &ServerCheck| {
            let took = server.outcome.opened.and_then(|opened| opened.took).map(spoken);
            let tools = server.has_list.then(|| self.tool_count(std::slice::from_ref(server)));
            let tokens = server.has_list.then(|| grouped(self.tokens(server)));
            let [took, tools, tokens] = [took, tools, tokens].map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
            [short(&server.name), server.status().to_owned(), took, tools, tokens]
        };
        let worked = self.servers.iter().filter(|server| server.outcome.status() == OutcomeStatus::Worked).count();
        let worked = format!("{worked} of {} worked", self.servers.len());
        let total =
            ["Total".into(), worked, String::new(), self.tool_count(&self.servers), grouped(self.total_tokens())];
        self.servers.iter().map(row).chain((self.servers.len() > 1).then_some(total)).collect()
    }

    fn dearest(&self) -> Vec<(&ServerCheck, &ToolCheck, usize)> {
        let all = self.servers.iter().flat_map(|server| server.tools.iter().map(move |tool| (server, tool)));
        let mut all = Vec::from_iter(all.map(|(server, tool)| (server, tool, tool.tokens(self.has_host()))));
        all.retain(|(.., tokens)| *tokens > 0);
        all.sort_by_key(|(.., tokens)| Reverse(*tokens));
        all.truncate(DEAREST);
        all
    }

    /// Such as "Dearest tools: search (notes) 310, add (wiki) 95".
    pub fn dearest_line(&self) -> Option<String> {
        let named = |(server, tool, tokens): (&ServerCheck, &ToolCheck, usize)| {
            let server = if self.servers.len() > 1 { format!(" ({})", short(&server.name)) } else { String::new() };
            format!("{}{server} {}", short(&tool.name), grouped(tokens))
        };
        let tools = Vec::from_iter(self.dearest().into_iter().map(named));
        (!tools.is_empty()).then(|| format!("Dearest tools: {}", tools.join(", ")))
    }

    /// A sentence for each entry that the host does not start.
    pub fn skipped_lines(&self) -> Vec<String> {
        let line = |Skipped { name, file, why }: &Skipped| format!("Not started: {} in {file}, as {why}", short(name));
        self.skipped.iter().map(|skipped| printable(&line(skipped)).into_owned()).collect()
    }

    pub fn markdown(&self) -> String {
        let row = |cells: [String; 5]| format!("| {} |\n", cells.map(|cell| markdown(&cell)).join(" | "));
        let rows = String::from_iter(self.rows().into_iter().map(row));
        let lines = self.dearest_line().into_iter().chain(self.skipped_lines()).map(|line| markdown(&line) + "\n\n");
        format!("| {} |\n| --- | --- | --: | --: | --: |\n{rows}\n{}", HEADINGS.join(" | "), String::from_iter(lines))
    }

    pub fn json(&self) -> Value {
        let tool = |tool: &ToolCheck| {
            let fates = Map::from_iter(tool.fates.iter().map(|(host, fate)| (host.name.clone(), json!(fate))));
            json!({"name": tool.name, "tokens": tool.tokens(self.has_host()), "leftOut": tool.is_left_out, "hosts": fates})
        };
        let server = |server: &ServerCheck| {
            json!({
                "server": server.name,
                "status": server.outcome.status(),
                "file": server.file,
                "scope": server.scope,
                "transport": server.transport,
                "milliseconds": server.outcome.opened.and_then(|opened| opened.took).map(|took| took.as_millis() as u64),
                "tokens": self.tokens(server),
                "tools": Value::from_iter(server.tools.iter().map(tool)),
                "capture": server.capture,
            })
        };
        let dear = |(server, tool, tokens): (&ServerCheck, &ToolCheck, usize)| json!({"server": server.name, "tool": tool.name, "tokens": tokens});
        let shared = |names: &SharedNames| json!({"servers": names.servers, "tools": names.tools});
        let skipped = |entry: &Skipped| json!({"server": entry.name, "file": entry.file, "reason": entry.why});
        json!({
            "hosts": Vec::from_iter(self.hosts.iter().map(|host| &host.name)),
            "files": self.files,
            "tokens": self.total_tokens(),
            "servers": Value::from_iter(self.servers.iter().map(server)),
            "dearest": Value::from_iter(self.dearest().into_iter().map(dear)),
            "sharedNames": Value::from_iter(self.shared.iter().map(shared)),
            "skipped": Value::from_iter(self.skipped.iter().map(skipped)),
        })
    }
}

fn short(name: &str) -> String {
    tidy(name, LONGEST_NAME)
}

/// Such as "12,400".
fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
