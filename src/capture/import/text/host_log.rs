//! Turns the lines of a host's log into the conversations of its servers.

use hashlink::LinkedHashMap;
use jiff::{SignedDuration, Timestamp};

use super::documents::Saved;
use super::markers::{self, Host, Mark, Marker};
use super::message::{self, Message};
use super::sequence::Setting;
use super::source::Line;
use super::summary::{Kind, Messageless};
use super::{Mode, Reader, literal};
use crate::capture::import::{digest, not_recorded, rebuilt};
use crate::capture::origin::HOST_LOG;
use crate::capture::record::{End, EndReason, Event, FrameKind};
use crate::protocol::Side;
use crate::syntax::json::Document;

/// Two launches this close are at the same time, and so are a line and its copy in another log.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(2);
const REMEMBERED_LINES: usize = 4096;
/// VS Code logs a message before it sends it, and only the request shows that it goes over HTTP.
const LINES_BEFORE_FETCH: usize = 8;
const LONGEST_JOINED: usize = 256 * 1024;
/// A log is over if this much text follows without a line of the host's.
const BYTES_AFTER_LOG: usize = 256 * 1024;
const UNQUOTED_LINE: &str = "[a line that the host could not parse]";

#[derive(Default)]
pub struct HostLogs {
    /// VS Code names its server only when it starts it.
    server: String,
    /// Its server is reached over HTTP, so there is no stdout.
    is_remote: bool,
    /// A blank line has come since the host's latest line.
    may_be_over: bool,
    /// The number of the last line that was looked ahead to, and whether it is the host's.
    ahead: (u64, bool),
    /// Whether Claude Desktop's latest lines were in its shared log, and their times. `tail` shows each line from both.
    lines: LinkedHashMap<u64, (bool, Timestamp)>,
}

impl HostLogs {
    pub fn note_other_line(&mut self, text: &str) {
        self.is_remote |= [" message to http", " connecting to http"].iter().any(|words| text.contains(words));
    }

    fn is_copy(&mut self, marker: &Marker, line: &Line) -> bool {
        let Some(time) = marker.time.filter(|_| marker.host == Host::ClaudeDesktop) else { return false };
        let words = line.text[marker.start..].trim_end().trim_end_matches(" { metadata: undefined }");
        let key = digest(&words[..words.floor_char_boundary(256)]) ^ digest(&marker.server).rotate_left(1);
        let earlier = self.lines.remove(&key);
        if earlier
            .is_some_and(|(is_shared, at)| is_shared != marker.is_shared && time.duration_since(at).abs() < AT_ONCE)
        {
            return true;
        }
        self.lines.insert(key, (marker.is_shared, time));
        if self.lines.len() > REMEMBERED_LINES {
            self.lines.pop_front();
        }
        false
    }
}

impl Reader<'_> {
    pub(super) fn host_line(&mut self, marker: Marker, line: Line) {
        let details = if matches!(marker.mark, Mark::Message(_)) { String::new() } else { self.details(&line) };
        let said = line.text[marker.end..].trim();
        let is_editor = marker.host == Host::VsCode;
        if is_editor && marker.mark == Mark::Launch {
            (self.logs.server, self.logs.is_remote) = (said.to_owned(), false);
        }
        let server = if is_editor { self.logs.server.clone() } else { marker.server.clone() };
        // Other programs start servers too.
        if marker.mark != Mark::Launch {
            let has_stderr = !is_editor && !marker.is_shared;
            self.mode = Mode::Log { stderr_of: has_stderr.then(|| server.clone()) };
            self.logs.may_be_over = false;
            self.summary
                .note_log(if is_editor { Messageless::VsCode } else { Messageless::ClaudeDesktop }, line.number);
        }
        self.logs.note_other_line(if marker.mark == Mark::Status { said } else { "" });
        if self.logs.is_copy(&marker, &line) {
            return;
        }
        let conversation = self.conversations.of(HOST_LOG, &server);
        let elapsed = marker.time.zip(conversation.now).map(|(time, latest)| time.duration_since(latest));
        if marker.mark == Mark::Launch || elapsed.is_some_and(|elapsed| elapsed < -AT_ONCE) {
            let is_doubled = marker.mark == Mark::Launch
                && !is_editor
                && conversation.sequence.ending.is_none()
                && elapsed.is_some_and(|elapsed| elapsed.abs() < AT_ONCE)
                && conversation.sequence.is_opening();
            if !is_doubled {
                conversation.restart();
                (conversation.now, conversation.header.command) = (marker.time, Vec::new());
            }
            conversation.sequence.is_doubled = is_doubled;
        }
        conversation.header.name = Some(server.clone()).filter(|name| !name.is_empty());
        let mut end = |end| {
            if conversation.has_begun() && !conversation.fetches.is_in_use() {
                conversation.sequence.ending.get_or_insert((line.number, end));
            }
        };
        match marker.mark {
            Mark::Closed(side) => end(End::new(EndReason::Closed, Some(side))),
            Mark::Exited => end(End { code: said.parse().ok(), ..End::new(EndReason::Exited, Some(Side::Server)) }),
            _ => {}
        }
        // What a host logs after the end says nothing of how long anyone waited.
        if conversation.sequence.ending.as_ref().is_none_or(|(number, _)| *number == line.number)
            || matches!(marker.mark, Mark::Message(_))
        {
            conversation.now = conversation.now.max(marker.time);
        }
        match marker.mark {
            Mark::Command => conversation.header.command = said.split(' ').map(str::to_owned).collect(),
            Mark::Arguments => conversation.header.arguments = arguments_in(&format!("{said}{details}")),
            Mark::Stderr => self.stderr(&server, line.number, said),
            Mark::Waiting if conversation.has_begun() => {
                conversation.sequence.note_waiting();
                conversation.emit(line.number, None, Event::Tick);
            }
            Mark::StrayOutput if !(is_editor && (self.logs.is_remote || conversation.fetches.is_in_use())) => {
                let text = if is_editor { quoted_by_editor(&line.text[marker.end - 1..]) } else { quoted_by_v8(said) };
                if !text.trim().is_empty() {
                    conversation.emit(line.number, None, rebuilt(Side::Server, FrameKind::Line, text.into_bytes()));
                }
            }
            Mark::Fetching | Mark::Fetched => {
                self.logs.is_remote = true;
                self.summary.note(Kind::Trace);
                conversation.fetch_line(marker.mark == Mark::Fetching, said, line.number);
            }
            Mark::Message(from) => self.host_message(&marker, &server, from, line),
            _ => {}
        }
    }

    fn host_message(&mut self, marker: &Marker, server: &str, from: Side, line: Line) {
        // Pasting may put the message on a line of its own.
        let (line, end) = match line.text[marker.end..].trim().is_empty() {
            true => (
                self.source.next_if(|next| next.text.trim_start().starts_with('{')).unwrap_or(line.rest(usize::MAX)),
                0,
            ),
            false => (line, marker.end),
        };
        let said = line.text[end..].trim_start();
        let is_compact = said.starts_with("method=") || said.starts_with("id=");
        let message = if is_compact {
            self.summary.note_log(Messageless::CompactDesktop, line.number);
            let conversation = self.conversations.of(HOST_LOG, server);
            if conversation.has_begun() {
                conversation.emit(line.number, None, not_recorded(Some(from), 1));
            }
            return;
        } else if said.starts_with(['{', '[']) && !message::has_cut(said) {
            let (literal, end) = literal::read(&line, line.text.len() - said.len(), &mut self.source);
            // A web page may have joined the lines of the log.
            let next = end.filter(|_| line.text.len() <= LONGEST_JOINED).and_then(|end| {
                let rest = &line.text[end..];
                Some(end + rest[..rest.find("Z [")?].rfind(' ')?)
            });
            next.into_iter().for_each(|start| self.source.put_back(line.rest(start)));
            Message::of(literal)
        } else {
            Message::shortened(said.trim_end_matches(" { metadata: undefined }"), line.number)
        };
        let is_editor = marker.host == Host::VsCode;
        self.summary.note_message(&message, if is_editor { Kind::VsCode } else { Kind::ClaudeDesktop });
        let conversation = self.conversations.of(HOST_LOG, server);
        let is_fetching = |line: &Line| Marker::of(&line.text).is_some_and(|marker| marker.mark == Mark::Fetching);
        let is_first = is_editor && from == Side::Client && !conversation.has_begun();
        let will_fetch =
            is_first && (0..LINES_BEFORE_FETCH).any(|ahead| self.source.peek(ahead).is_some_and(is_fetching));
        match from {
            _ if !conversation.fetches.is_in_use() && !will_fetch => {
                conversation.add_message(message, Some(from), Setting::Host);
            }
            // The request that carries it follows.
            Side::Client => conversation.fetches.unsent += 1,
            _ => conversation.add_fetched_message(message),
        }
    }

    /// Takes a line without a marker, among those of a host.
    pub(super) fn unmarked_log_line(&mut self, stderr_of: Option<String>, line: Line) {
        self.summary.note_other_line(&line);
        self.logs.may_be_over |= line.follows_blank;
        if markers::has_host_prefix(&line.text) {
            self.details(&line);
            return;
        } else if self.logs.may_be_over && self.begins_mcp(&line) && !self.log_goes_on(&line) {
            self.mode = Mode::Text;
            return self.scan(line);
        }
        if line.text.contains("\"jsonrpc\"") || Saved::is_begun_in(&line.text) {
            self.summary.in_log.get_or_insert(line.number);
        }
        if let Some(server) = stderr_of.filter(|_| !line.text.starts_with("==> ")) {
            self.stderr(&server, line.number, &line.text);
            if line.is_elision() {
                self.conversations.of(HOST_LOG, &server).doubt(line.number);
            }
        }
    }

    /// Returns true if a message or a document of MCP's fills the line, and perhaps the indented lines after it.
    fn begins_mcp(&mut self, line: &Line) -> bool {
        if !literal::opens(&line.text) {
            return false;
        }
        let (mut text, mut ahead) = (line.text.clone(), 0);
        while text.len() < BYTES_AFTER_LOG
            && let Some(next) = self.source.peek(ahead).filter(|next| next.text.starts_with([' ', '\t', '}', ']']))
        {
            text.extend(["\n", &next.text]);
            ahead += 1;
        }
        Saved::is_begun_in(&text) || Message::of(literal::of_text(&text, line.number).0).is_mcp()
    }

    fn log_goes_on(&mut self, line: &Line) -> bool {
        if self.logs.ahead.0 <= line.number {
            let (mut size, mut count) = (0, 0);
            self.logs.ahead.1 = false;
            while !self.logs.ahead.1
                && size < BYTES_AFTER_LOG
                && let Some(next) = self.source.peek(count)
            {
                self.logs.ahead = (next.number, Marker::of(&next.text).is_some());
                (size, count) = (size + next.text.len(), count + 1);
            }
        }
        self.logs.ahead.1
    }

    /// Claude Desktop prints an entry's details on further lines, which are not the server's stderr.
    fn details(&mut self, line: &Line) -> String {
        let mut details = String::new();
        let is_detail = |next: &Line| next.text.starts_with([' ', '}', ']']) && Marker::of(&next.text).is_none();
        let mut goes_on = line.text.ends_with(" {") || line.text.ends_with(" [");
        while goes_on && let Some(detail) = self.source.next_if(is_detail) {
            details.extend((details.len() < LONGEST_JOINED).then_some(&*detail.text));
            goes_on = detail.text.starts_with(' ');
        }
        details
    }

    fn stderr(&mut self, server: &str, line: u64, text: &str) {
        let conversation = self.conversations.of(HOST_LOG, server);
        if conversation.has_begun() && !conversation.fetches.is_in_use() {
            conversation.emit(line, None, rebuilt(Side::Server, FrameKind::Stderr, text.into()));
        }
    }
}

/// As in `args: [ '-y', 'weather', [length]: 2 ]`.
fn arguments_in(details: &str) -> Vec<String> {
    let list = details.split_once("args: [").and_then(|(_, rest)| rest.split("[length]").next());
    list.unwrap_or_default().split('\'').skip(1).step_by(2).map(str::to_owned).collect()
}

fn quoted_by_editor(string: &str) -> String {
    let document = Document::parse(string.to_owned()).ok();
    document.as_ref().and_then(|line| line.root().as_str()).unwrap_or(UNQUOTED_LINE).to_owned()
}

/// As in `Unexpected token 'L', "Loading no"... is not valid JSON`.
fn quoted_by_v8(report: &str) -> String {
    let quote = report
        .split_once(markers::NOT_JSON[0])
        .map(|(start, _)| start.split_once("', ").map_or(start, |(_, quote)| quote));
    match quote {
        Some(quote) => quote.replacen("...\"", "…", 1).replace("\"...", "…").trim_matches('"').to_owned(),
        None => UNQUOTED_LINE.to_owned(),
    }
}
