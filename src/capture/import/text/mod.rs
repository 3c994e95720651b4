//! Finds MCP in any text: a host's log, a shell session, the output of curl, Markdown, or a saved document.
//!
//! What a person shortened or a log cut becomes a gap. So does any place where the text may leave something out.

mod bodies;
mod conversation;
mod documents;
mod exchanges;
mod fetches;
mod heads;
mod host_log;
mod literal;
mod markers;
mod message;
mod sequence;
mod shell;
mod source;
mod summary;

use std::cell::{Cell, RefCell};
use std::io::BufRead;

use anyhow::ensure;

use super::{Sink, not_recorded};
use crate::capture::origin::{DOCUMENT, TEXT};
use crate::capture::record::{Entry, Event, GapReason, MAX_FRAME_BYTES};
use crate::protocol::Side;
use crate::syntax::json::{Document, Value};
use conversation::Conversations;
use documents::{LoneTools, Saved};
use heads::Head;
use host_log::HostLogs;
use literal::Literal;
use markers::Marker;
use message::Message;
use sequence::Setting;
use shell::{Command, Sent};
use source::{Line, Source};
use summary::{Kind, Messageless, Summary};

/// How often a line is read again from within a value that turned out to be no message.
const MAX_RETRIES: usize = 16;
/// After this many lines of other text, a response is no longer taken for that of the request before them.
const MAX_LINES_BETWEEN: usize = 8;

pub fn read(mut text: impl BufRead, sink: Sink) -> anyhow::Result<Option<String>> {
    let (sink, has_traffic) = (RefCell::new(sink), Cell::new(false));
    let emit = |entry: Entry| {
        has_traffic.set(has_traffic.get() || is_traffic(&entry.record.event));
        (sink.borrow_mut())(entry);
    };
    let mut reader = Reader::new(Source::new(&mut text), Conversations::new(&emit));
    while let Some(line) = reader.source.next() {
        reader.line(line);
        reader.is_first_line = false;
    }
    reader.flush_sent();
    reader.flush_tools();
    reader.conversations.finish();
    reader.source.finish()?;
    ensure!(has_traffic.get(), reader.summary.refusal());
    Ok(reader.summary.note_for_report())
}

/// Returns true if `text` is a message that only MCP has.
pub fn is_mcp(text: &str) -> bool {
    Document::parse(text.to_owned()).is_ok_and(|document| Message::whole(document.root(), 0).is_mcp())
}

fn is_traffic(event: &Event) -> bool {
    match event {
        Event::Frame(frame) => !frame.partial,
        Event::Gap(gap) => gap.reason == GapReason::TooLarge,
        other => matches!(other, Event::Response(_)),
    }
}

enum Mode {
    Text,
    /// Within a log, a line without a marker is no message, even if it quotes one.
    Log {
        stderr_of: Option<String>,
    },
}

struct Reader<'a> {
    source: Source<'a>,
    conversations: Conversations<'a>,
    summary: Summary,
    logs: HostLogs,
    mode: Mode,
    /// The request whose response may follow, and the one that curl would make to follow a redirect.
    sent: Option<Sent>,
    redirected: Option<Sent>,
    tools: Option<LoneTools>,
    lines_since_sent: usize,
    /// The latest command's output went through a pipe.
    is_filtered: bool,
    /// Whose the messages without a marker are: a container's name, a URL, or nothing.
    server: String,
    /// A pipeline has run, so the next command starts another process.
    has_piped: bool,
    is_adjacent: bool,
    is_first_line: bool,
    has_mcp: bool,
}

impl<'a> Reader<'a> {
    fn new(source: Source<'a>, conversations: Conversations<'a>) -> Reader<'a> {
        Reader {
            source,
            conversations,
            summary: Summary::default(),
            logs: HostLogs::default(),
            mode: Mode::Text,
            sent: None,
            redirected: None,
            tools: None,
            lines_since_sent: 0,
            is_filtered: false,
            server: String::new(),
            has_piped: false,
            is_adjacent: true,
            is_first_line: true,
            has_mcp: false,
        }
    }

    fn line(&mut self, line: Line) {
        if let Some(marker) = Marker::of(&line.text) {
            return self.host_line(marker, line);
        }
        self.logs.note_other_line(&line.text);
        let program = shell::program_in(&line.text);
        if line.is_fence() || program.is_some_and(|(_, has_prompt)| has_prompt) {
            self.mode = Mode::Text;
        }
        let may_hold_mcp =
            || line.text.contains("\"jsonrpc\"") || literal::opens(&line.text) && Saved::is_begun_in(&line.text);
        if let Mode::Log { stderr_of } = &self.mode {
            self.unmarked_log_line(stderr_of.clone(), line);
        } else if let Some((start, _)) = program {
            let command = Command::read(&line, start, &mut self.source);
            self.command(command);
        } else if let Some(head) = Head::read(&line, &mut self.source) {
            self.head(head);
        } else if let Some(log) = Messageless::of(&line.text).filter(|_| !may_hold_mcp()) {
            self.summary.note_log(log, line.number);
            self.summary.note_other_line(&line);
            self.mode = Mode::Log { stderr_of: None };
        } else if !self.curl_failure(&line) {
            self.scan(line);
        }
    }

    fn command(&mut self, command: Command) {
        self.flush_sent();
        self.flush_tools();
        let receiver = command.receiver();
        self.is_filtered = receiver.is_some();
        if command.is_curl() {
            (self.sent, self.lines_since_sent) = (Some(Sent::of_curl(command)), 0);
            return;
        }
        self.server.clear();
        let conversation = self.conversations.of(TEXT, "");
        if std::mem::replace(&mut self.has_piped, receiver.is_some()) {
            conversation.restart();
        }
        if !conversation.has_begun() {
            conversation.header.command = receiver.unwrap_or_default();
        }
        for word in command.words.iter().filter(|word| word.text.contains("jsonrpc")) {
            let text = if word.text.starts_with("{\\\"") { &literal::unescaped(&word.text).0 } else { &word.text };
            let (mut rest, mut line) = (text.as_str(), word.line);
            while let Some(start) = rest.find('{') {
                line += rest[..start].matches('\n').count() as u64;
                let (literal, length) = literal::of_text(&rest[start..], line);
                line += rest[start..start + length].matches('\n').count() as u64;
                self.take(literal, Setting::Pasted, false);
                rest = &rest[start + length..];
            }
        }
        self.is_adjacent = true;
    }

    /// Takes each value that begins in the line.
    fn scan(&mut self, line: Line) {
        if line.follows_blank {
            self.flush_tools();
        }
        let (mut from, mut retries, mut is_used) = (0, 0, false);
        while let Some(start) = line.text[from..].find(['{', '[']).map(|found| from + found) {
            let (before, text) = line.text.split_at(start);
            let is_bare = from == 0 && before.trim_start_matches(['`', '>', ' ', '\t']).is_empty();
            let setting = match is_bare || is_used && line.text[from..start].trim().is_empty() {
                true if self.is_adjacent && line.container.is_empty() => Setting::Adjacent,
                true if line.container.is_empty() => Setting::Pasted,
                _ => Setting::Logged,
            };
            // The value's end, unless it went on in other lines.
            let (literal, end) = if text.starts_with("{\\\"") {
                let (plain, length) = literal::unescaped(text);
                (literal::of_text(&plain, line.number).0, Some(start + length))
            } else if literal::opens(text) {
                literal::read(&line, start, &mut self.source)
            } else {
                from = start + 1;
                continue;
            };
            if !line.container.is_empty() {
                self.server.clone_from(&line.container);
            }
            let may_hold_message = literal.text.contains("jsonrpc");
            let is_taken = self.take(literal, setting, is_bare);
            is_used |= is_taken;
            retries += usize::from(!is_taken);
            from = match end {
                // A structured log holds its message as a member, or in a string.
                _ if !is_taken && may_hold_message && retries <= MAX_RETRIES && end.is_some() => start + 1,
                // A body that ends without a line feed runs into the next prompt.
                Some(end) if is_taken && shell::program_in(&line.text[end..]).is_some() => {
                    return self.source.put_back(line.rest(end));
                }
                Some(end) => end.max(start + 1),
                None => break,
            };
        }
        if !is_used {
            self.is_adjacent = false;
            self.flush_tools();
            self.lines_since_sent += usize::from(!line.is_fence());
            if self.lines_since_sent > MAX_LINES_BETWEEN {
                self.flush_sent();
            }
        }
    }

    /// Returns false if the value is neither a message nor a document. Only one that `begins_line` can be a document.
    fn take(&mut self, literal: Literal, setting: Setting, begins_line: bool) -> bool {
        let (line, is_rewritten) = (literal.line, literal.is_rewritten);
        let document = match message::parse(literal) {
            Ok(document) => document,
            Err(text) => return self.take_shortened(&text, line, setting, begins_line),
        };
        let root = document.root();
        if root.get("jsonrpc").is_some() || root.get("id").is_some() && self.is_unlabelled_response(root) {
            self.flush_sent();
            self.found_message(Message::whole(root, line), setting);
        } else if root.items().next().is_some_and(|first| first.get("jsonrpc").is_some()) {
            // People list messages in an array far more often than they paste a batch.
            self.flush_sent();
            let (mut line, mut counted) = (line, 0);
            for item in root.items().filter(|item| item.is_object()) {
                line += document.text()[std::mem::replace(&mut counted, item.span().start)..counted]
                    .matches('\n')
                    .count() as u64;
                self.found_message(Message::whole(item, line), Setting::Pasted);
            }
        } else if let Some(saved) = begins_line.then(|| Saved::of(root, self.is_first_line)).flatten() {
            self.found_document(saved, line);
        } else {
            self.summary.note_other_json(document.text(), line);
            return false;
        }
        self.summary.rewritten = self.summary.rewritten.or(is_rewritten.then_some(line));
        true
    }

    /// A response that lacks `jsonrpc` is known by the request that it answers, or by its result.
    fn is_unlabelled_response(&mut self, value: Value) -> bool {
        if value.get("result").or(value.get("error")).is_none() {
            return false;
        }
        self.flush_sent();
        let message = Message::whole(value, 0);
        message.shape.is_some() && self.is_first_line
            || self.conversations.of(TEXT, &self.server).sequence.awaits(Side::Client, message.id.as_ref())
    }

    fn take_shortened(&mut self, text: &str, line: u64, setting: Setting, begins_line: bool) -> bool {
        let message = Message::shortened(text, line);
        let is_too_large = text.len() > MAX_FRAME_BYTES;
        if text.contains("\"jsonrpc\"") || message.is_mcp() && message.id.is_some() {
            self.flush_sent();
            self.found_message(message, setting);
        } else if begins_line && Saved::is_begun_in(text) {
            self.summary.note_shortened(line);
            let gap = if is_too_large {
                super::too_large(Side::Server, text.len() as u64)
            } else {
                not_recorded(Some(Side::Server), 1)
            };
            self.conversations.of(DOCUMENT, "").emit(line, None, gap);
        } else {
            self.summary.note_other_json(text, line);
            return false;
        }
        true
    }

    /// Other protocols use JSON-RPC too, so their calls and answers count only beside those of MCP.
    fn found_message(&mut self, message: Message, setting: Setting) {
        self.has_mcp |= message.is_mcp();
        self.summary.has_foreign_calls |= message.is_foreign;
        if self.has_mcp && !(message.is_foreign && message.is("initialize")) || !self.summary.has_foreign_calls {
            self.summary.note_message(&message, Kind::Messages);
            self.conversations.of(TEXT, &self.server).add_message(message, None, setting);
            self.is_adjacent = true;
        }
    }
}
