//! What a text was read as, and what that leaves unjudged. A text without messages is named, with the way to get them.

use std::collections::BTreeSet;

use super::markers::NOT_JSON;
use super::message::Message;
use super::source::Line;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ClaudeDesktop,
    Trace,
    VsCode,
    HttpResponse,
    Http,
    Messages,
    Tools,
    Metadata,
}

impl Kind {
    /// Returns its name, and what it does not show.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Kind::ClaudeDesktop => {
                ("Claude Desktop's log", "the bytes on the pipe, or messages that the host rejected")
            }
            Kind::Trace => ("VS Code's trace", "the login, the bodies of refusals or the framing of streams"),
            Kind::VsCode => ("VS Code's log", "HTTP or the bytes on the pipe"),
            Kind::HttpResponse => ("HTTP as text", "the request's body (paste the command too), time or framing"),
            Kind::Http => ("HTTP as text", "time or the framing of streams"),
            Kind::Messages => ("messages in text", "the transport, time, or what was not pasted"),
            Kind::Tools => ("a tool list", "how the server behaves"),
            Kind::Metadata => ("OAuth metadata", "how the login goes"),
        }
    }
}

/// The logs that hold no whole messages, from the least telling to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Messageless {
    ClaudeDesktop,
    VsCode,
    McpRemote,
    Cursor,
    ClaudeCode,
    CompactDesktop,
}

impl Messageless {
    /// Tells those that have no markers by words of their own.
    pub fn of(text: &str) -> Option<Messageless> {
        let start = &text[..text.floor_char_boundary(200)];
        let has_any = |signs: &[&str]| signs.iter().any(|sign| start.contains(sign));
        let is_record = has_any(&["\"debug\":", "\"error\":"])
            && ["\"sessionId\":", "\"cwd\":"].iter().all(|name| text.contains(name));
        if start.contains("] MCP server \"") || is_record && !text.contains("\"jsonrpc\":") {
            Some(Messageless::ClaudeCode)
        } else if has_any(&[
            "CreateClient ",
            "ListOfferings ",
            "[V2 FSM] ",
            "] Client error: ",
            "Client error for command",
        ]) {
            Some(Messageless::Cursor)
        } else {
            has_any(&["[Local→Remote]", "[Remote→Local]", "] Using transport strategy: "])
                .then_some(Messageless::McpRemote)
        }
    }

    fn explained(self) -> String {
        let attach = |name: &str, host: &str| {
            format!("{name}; run `mcplint attach {host}`, use the host as before, and then run `mcplint lint`")
        };
        match self {
            Messageless::ClaudeDesktop => attach("a log of Claude Desktop's that holds no messages", "claude-desktop"),
            Messageless::CompactDesktop => attach(
                "a log of a recent Claude Desktop, which names each message but leaves out its content",
                "claude-desktop",
            ),
            Messageless::ClaudeCode => attach("a log of Claude Code's, which holds no whole messages", "claude-code"),
            Messageless::Cursor => attach("a log of Cursor's, which holds no whole messages", "cursor"),
            Messageless::VsCode => {
                "VS Code's output at a level that holds no messages; set that channel's log level to \
                                    Trace and restart the server, or run `mcplint attach vscode`"
                    .to_owned()
            }
            Messageless::McpRemote => {
                "a log of mcp-remote's, which holds no whole messages but the first; run `mcplint \
                                       proxy --upstream URL`, and give mcp-remote the URL that it prints"
                    .to_owned()
            }
        }
    }
}

#[derive(Default)]
pub struct Summary {
    kinds: BTreeSet<Kind>,
    /// With its first line.
    log: Option<(Messageless, u64)>,
    /// The first line on which a host says that it could not parse the server's output.
    stray_output: Option<u64>,
    /// The first line of something that was shortened, and how many more there are.
    shortened: Option<(u64, u64)>,
    /// The first line of something that was judged, although it is not JSON as it stands.
    pub rewritten: Option<u64>,
    /// The first line of a log that quotes a message or a document without a marker.
    pub in_log: Option<u64>,
    pub has_foreign_calls: bool,
    is_configuration: bool,
    has_tools_without_schemas: bool,
}

impl Summary {
    pub fn note(&mut self, kind: Kind) {
        self.kinds.insert(kind);
    }

    pub fn note_message(&mut self, message: &Message, kind: Kind) {
        self.note(kind);
        if message.text.is_none() {
            self.note_shortened(message.line);
        }
    }

    pub fn note_shortened(&mut self, line: u64) {
        self.shortened = Some(self.shortened.map_or((line, 0), |(first, more)| (first, more + 1)));
    }

    pub fn note_log(&mut self, log: Messageless, line: u64) {
        self.log = self.log.filter(|(known, _)| *known >= log).or(Some((log, line)));
    }

    pub fn note_other_line(&mut self, line: &Line) {
        if self.stray_output.is_none()
            && [NOT_JSON[0], "JSON Parse error"].iter().any(|words| line.text.contains(words))
        {
            self.stray_output = Some(line.number);
        }
    }

    /// Takes JSON that is neither a message nor a document.
    pub fn note_other_json(&mut self, text: &str, line: u64) {
        let start = &text[..text.floor_char_boundary(4096)];
        self.is_configuration |= ["\"mcpServers\"", "\"servers\""].iter().any(|name| start.contains(name));
        self.has_tools_without_schemas |=
            start.contains("\"tools\"") || start.starts_with('[') && start.contains("\"name\"");
        Messageless::of(start).into_iter().for_each(|log| self.note_log(log, line));
    }

    /// One line for the report.
    pub fn note_for_report(mut self) -> Option<String> {
        for (fuller, other) in [(Kind::Trace, Kind::VsCode), (Kind::HttpResponse, Kind::Http)] {
            if self.kinds.contains(&fuller) {
                self.kinds.remove(&other);
            }
        }
        let read = self.kinds.iter().map(|kind| kind.words());
        let read = Vec::from_iter(read.map(|(name, unseen)| format!("{name}, which does not show {unseen}")));
        let read = (!read.is_empty()).then(|| format!("read as {}", read.join(", and as ")));
        let shortened = self.shortened.map(|(first, more)| match more {
            0 => format!("what begins on line {first} is shortened or not JSON, and was not judged"),
            _ => format!("what begins on line {first} and on {more} more is shortened or not JSON, and was not judged"),
        });
        let rewritten = self.rewritten.map(|line| {
            format!("what begins on line {line} is not JSON as written, and a peer would refuse it if it was sent so")
        });
        let in_log = self.in_log.map(|line| {
            format!(
                "the JSON on line {line} was taken for log text, and not judged; to judge it, put it in a code fence"
            )
        });
        let log = self.log.filter(|(log, _)| *log > Messageless::VsCode || self.kinds.is_empty());
        let log = log.map(|(log, line)| format!("from line {line} it is {}", log.explained()));
        Some(Vec::from_iter([read, shortened, rewritten, in_log, log].into_iter().flatten()).join("; "))
            .filter(|note| !note.is_empty())
    }

    /// Why a text has nothing to judge.
    pub fn refusal(self) -> String {
        match (self.shortened, self.log) {
            (Some((line, _)), _) => format!(
                "all that it holds of MCP is shortened or not JSON, from line {line} on; paste a whole message, or get \
                 one with `mcplint probe`"
            ),
            (None, Some((log, _))) => {
                let stray = self.stray_output.map(|line| {
                    format!(". Line {line} suggests that the server writes text to stdout, which is for messages only")
                });
                format!("it is {}{}", log.explained(), stray.unwrap_or_default())
            }
            _ if self.has_foreign_calls => "it holds JSON-RPC, but no method of MCP's".to_owned(),
            _ if self.is_configuration => {
                "it is a host's configuration, and holds no traffic; check it with `mcplint doctor FILE`".to_owned()
            }
            _ if self.has_tools_without_schemas => {
                "it holds no MCP message, and no tool with an `inputSchema`; save the \
                                                    result of `tools/list` as the server sends it"
                    .to_owned()
            }
            _ => "it holds no MCP message, tool list or OAuth metadata; `mcplint lint --help` lists the formats"
                .to_owned(),
        }
    }
}
