//! The lines of Claude Desktop's logs and of VS Code's output channel.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::protocol::Side;

const LEVELS: [&str; 6] = ["info", "error", "warn", "warning", "debug", "trace"];
/// How V8 words a failure of `JSON.parse`. Only the first quotes the text.
pub const NOT_JSON: [&str; 3] = [" is not valid JSON", " in JSON at position ", " after JSON at position "];

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    ClaudeDesktop,
    VsCode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Launch,
    Command,
    Arguments,
    Message(Side),
    Stderr,
    /// The host could not parse a line of the server's stdout.
    StrayOutput,
    /// The host is still waiting for an answer.
    Waiting,
    Closed(Side),
    Exited,
    Fetching,
    Fetched,
    /// Any other line that is certain to be the host's.
    Status,
}

/// What a line says after its time, its level and its server. The first that fits counts.
const MARKERS: [(Host, &str, Mark); 22] = [
    (Host::ClaudeDesktop, "Message from client:", Mark::Message(Side::Client)),
    (Host::ClaudeDesktop, "Message from server:", Mark::Message(Side::Server)),
    (Host::ClaudeDesktop, "Initializing server...", Mark::Launch),
    (Host::ClaudeDesktop, "Using MCP server command:", Mark::Arguments),
    (Host::ClaudeDesktop, "Server started and connected successfully", Mark::Status),
    (Host::ClaudeDesktop, "Shutting down server...", Mark::Closed(Side::Client)),
    (Host::ClaudeDesktop, "Client transport closed", Mark::Closed(Side::Client)),
    (Host::ClaudeDesktop, "Server transport closed (intentional", Mark::Closed(Side::Client)),
    (Host::ClaudeDesktop, "Server transport closed", Mark::Closed(Side::Server)),
    (Host::VsCode, "[editor -> server]", Mark::Message(Side::Client)),
    (Host::VsCode, "[server -> editor]", Mark::Message(Side::Server)),
    (Host::VsCode, "[server stderr]", Mark::Stderr),
    (Host::VsCode, "Starting server from ", Mark::Status),
    (Host::VsCode, "Starting server ", Mark::Launch),
    (Host::VsCode, "Server command line:", Mark::Command),
    (Host::VsCode, "Failed to parse message: \"", Mark::StrayOutput),
    (Host::VsCode, "Waiting for server to respond", Mark::Waiting),
    (Host::VsCode, "Stopping server ", Mark::Closed(Side::Client)),
    (Host::VsCode, "Connection state: Error Process exited with code", Mark::Exited),
    (Host::VsCode, "Connection state:", Mark::Status),
    (Host::VsCode, "Fetching ", Mark::Fetching),
    (Host::VsCode, "Fetched ", Mark::Fetched),
];

pub struct Marker {
    pub host: Host,
    pub mark: Mark,
    pub time: Option<Timestamp>,
    /// Empty where the line does not name it.
    pub server: String,
    /// The line is from Claude Desktop's log of all servers, which puts the level first and has no stderr.
    pub is_shared: bool,
    /// Where in the line the marker's words begin and end.
    pub start: usize,
    pub end: usize,
}

impl Marker {
    pub fn of(line: &str) -> Option<Marker> {
        let (before, tagged) = line.split_at(line.find(['[', '{', '"'])?);
        let (first, after_first) = tag(tagged)?;
        let (server, is_shared, rest) = match tag(after_first) {
            _ if first.contains(" -> ") => ("", false, tagged),
            Some((second, rest)) if LEVELS.contains(&second) => (first, false, rest),
            _ if !LEVELS.contains(&first) => return None,
            Some((second, rest)) if !second.contains(" -> ") && second != "server stderr" => (second, true, rest),
            _ => ("", false, after_first),
        };
        let listed = MARKERS.into_iter().find(|(_, words, _)| rest.starts_with(words));
        let is_stray = || NOT_JSON.iter().any(|words| rest.contains(words)) && line.contains("[error] ");
        let (host, words, mark) =
            listed.or_else(|| is_stray().then_some((Host::ClaudeDesktop, "", Mark::StrayOutput)))?;
        // Any program may log the other markers' words, so the rest of the line has to be as the host writes it.
        let (time, is_utc) = (time_in(before), before.trim_end().ends_with('Z'));
        let is_hosts = match (host, mark) {
            (_, Mark::Message(_) | Mark::Stderr) => true,
            (_, Mark::Fetching) => rest.contains(" with options: {"),
            (_, Mark::Fetched) => rest.contains(": {\"status\":"),
            (Host::ClaudeDesktop, _) => time.is_some() && is_utc && !server.is_empty(),
            (Host::VsCode, _) => time.is_some() && !is_utc && server.is_empty(),
        };
        let start = line.len() - rest.len();
        is_hosts.then(|| Marker {
            host,
            mark,
            time,
            server: server.to_owned(),
            is_shared,
            start,
            end: start + words.len(),
        })
    }
}

/// Returns true if the line begins with a time and a tag, as the host's own lines do and a server's stderr seldom does.
pub fn has_host_prefix(line: &str) -> bool {
    line.split_once("Z [").is_some_and(|(time, rest)| {
        time.len() <= 32 && ["info]", "error]", "warn]"].iter().any(|level| rest.contains(level))
    })
}

/// Splits `[word] rest`.
fn tag(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((word, rest.trim_start()))
}

/// The time with which `text` ends. VS Code logs local time, which is taken as UTC.
fn time_in(text: &str) -> Option<Timestamp> {
    let text = text.trim_end().trim_end_matches('Z');
    let start = text.rfind('-')?.checked_sub("2026-01".len())?;
    Offset::UTC.to_timestamp(text.get(start..)?.parse::<DateTime>().ok()?).ok()
}
