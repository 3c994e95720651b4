//! HTTP exchanges as text: what `curl -i` and `curl -v` print, with the command if that is there too.

use url::Url;

use super::documents::Saved;
use super::heads::{self, Head, Start};
use super::message::{self, Message};
use super::sequence::{Handshake, Setting};
use super::shell::{self, Body, Sent};
use super::source::{Line, Source};
use super::summary::Kind;
use super::{Reader, literal};
use crate::capture::import::{frame, not_recorded, rebuilt, rebuilt_event};
use crate::capture::origin::{DOCUMENT, TEXT};
use crate::capture::record::{End, EndReason, Event, FrameKind, Request, Response};
use crate::protocol::locality::is_loopback;
use crate::protocol::names::{header, media};
use crate::protocol::{Side, oauth};
use crate::syntax::json::Document;

/// How the paths of MCP endpoints usually end.
const ENDPOINTS: [&str; 4] = ["mcp", "sse", "message", "messages"];
const EVENT_FIELDS: [&str; 5] = ["event:", "data:", "id:", "retry:", ":"];
/// A stream that is MCP shows that within this many events.
const TELLING_EVENTS: usize = 4;
const MAX_TEXT_BYTES: usize = 64 * 1024;

/// A body, or one event of a stream.
enum Part {
    /// With the other fields of its event, if it came in one.
    Json(Message, Option<String>),
    /// An event whose data is no JSON: its line, its other fields and its data.
    Event(u64, String, String),
    /// A body that is no JSON, and whether it is certain to be the whole of it.
    Text(u64, String, bool),
}

impl Part {
    fn is_mcp(&self) -> bool {
        match self {
            Part::Json(message, _) => {
                let is_response = || message.text.as_ref().is_none_or(|text| text.contains("\"jsonrpc\""));
                message.is_mcp() || !message.is_foreign && (message.is_error || message.id.is_some()) && is_response()
            }
            Part::Event(_, fields, _) => fields.contains("endpoint"),
            Part::Text(_, text, _) => text.contains("\"jsonrpc\""),
        }
    }
}

impl Reader<'_> {
    pub(super) fn head(&mut self, head: Head) {
        match head.start {
            Start::Request { ref method, .. } if method == "CONNECT" => {}
            Start::Request { method, target } => {
                let by_command = self.sent.take_if(|sent| sent.is_command).or(self.redirected.take());
                let by_command = by_command.filter(|sent| sent.method == method);
                self.flush_sent();
                let mut sent = by_command.unwrap_or_default();
                let has_length = head.fields.get("content-length").is_some_and(|length| length != "0");
                sent.body = match (self.request_body(), sent.body) {
                    (Some(message), _) | (None, Body::Known(message)) => Body::Known(message),
                    _ if has_length || method == "POST" && (!head.is_whole || head.fields.has("transfer-encoding")) => {
                        Body::Unknown
                    }
                    _ => Body::Absent,
                };
                let url = absolute(&target, head.fields.get("host"), &sent.url).unwrap_or(sent.url);
                let Head { line, version, fields, is_whole: has_all_headers, .. } = head;
                self.sent = Some(Sent {
                    line,
                    method,
                    url,
                    version,
                    fields,
                    has_all_headers,
                    body: sent.body,
                    is_command: false,
                });
                self.lines_since_sent = 0;
            }
            Start::Response { status: ..200, .. } => {}
            Start::Response { ref reason, .. } if reason.eq_ignore_ascii_case("connection established") => {}
            Start::Response { status, .. } => self.exchange(status, head),
        }
    }

    /// A request that no head answers has only its message to judge.
    pub(super) fn flush_sent(&mut self) {
        self.redirected = None;
        if let Some(Sent { body: Body::Known(message), url, .. }) = self.sent.take()
            && message.text.as_ref().is_none_or(|text| text.contains("\"jsonrpc\""))
            && (message.text.is_some() || message.is_mcp())
        {
            self.server = url.parse().map(|url| oauth::address(&url)).unwrap_or_default();
            self.found_message(message, Setting::Pasted);
            self.is_adjacent = false;
        }
    }

    fn request_body(&mut self) -> Option<Message> {
        let start = |line: &Line| line.text.len() - line.text.trim_start_matches(['>', ' ']).len();
        let line = self.source.next_if(|line| literal::opens(&line.text[start(line)..]))?;
        let (literal, end) = literal::read(&line, start(&line), &mut self.source);
        end.into_iter().for_each(|end| self.source.put_back(line.rest(end)));
        Some(Message::of(literal))
    }

    fn exchange(&mut self, status: u16, head: Head) {
        let mut sent =
            self.sent.take().or(self.redirected.take()).unwrap_or(Sent { line: head.line, ..Sent::default() });
        let kind = head.fields.get(header::CONTENT_TYPE).map(str::to_ascii_lowercase);
        let length = head.fields.get("content-length").and_then(|length| length.parse::<usize>().ok());
        let is_stream = kind.as_ref().is_some_and(|kind| kind.contains(media::EVENT_STREAM));
        let is_empty = length == Some(0) || matches!(status, 204 | 304) || sent.method == "HEAD";
        let mut parts = Vec::new();
        if is_stream || kind.is_none() {
            parts.extend(std::iter::from_fn(|| event(&mut self.source)).take(TELLING_EVENTS));
        }
        let has_events = !parts.is_empty();
        if !has_events && !is_empty {
            parts.extend(body(&mut self.source, kind.as_deref(), length));
        }
        // A challenge that is all of the file is meant to be judged, although nothing in it says MCP.
        let is_mcp = status == 401 && self.is_first_line && sent.url.is_empty()
            || is_mcp(&sent, &head)
            || parts.iter().any(Part::is_mcp);
        let location = head.fields.get("location").filter(|_| matches!(status, 307 | 308)).map(str::to_owned);
        let (headers, headers_known) = head.fields.finish(head.is_whole);
        let response = Response { status, http_version: head.version, headers, headers_known };
        if let [Part::Json(Message { text: Some(text), line, .. }, None) | Part::Text(line, text, true)] = &parts[..]
            && status == 200
            && let Ok(document) = Document::parse(text.clone())
            && let Some(saved @ Saved::Metadata { .. }) = Saved::of(document.root(), false)
        {
            self.summary.note(Kind::Metadata);
            let conversation = self.conversations.of(DOCUMENT, "");
            conversation.restart();
            return saved.emit(*line, &sent.url, Some((head.line, response)), conversation);
        }
        if !is_mcp || matches!(&*sent.method, "HEAD" | "OPTIONS") {
            return;
        }
        if sent.method.is_empty() {
            // Without its URL, the stream of HTTP+SSE has only its messages to judge.
            if matches!(parts.first(), Some(part @ Part::Event(..)) if part.is_mcp()) {
                for part in parts {
                    if let Part::Json(message, _) = part {
                        self.found_message(message, Setting::Logged);
                    }
                }
                return;
            }
            sent.method = "POST".into();
        }
        let is_known = matches!(sent.body, Body::Known(_));
        self.summary.note(if matches!(sent.body, Body::Unknown) { Kind::HttpResponse } else { Kind::Http });
        let url = Url::parse(&sent.url).ok();
        // With -L, curl sends the same again, and prints only the next response.
        self.redirected = location.and_then(|location| {
            let url = url.as_ref()?.join(&location).ok()?.into();
            Some(Sent { url, version: String::new(), ..sent.clone() })
        });
        let site = url.as_ref().map_or("http".to_owned(), |url| url.origin().ascii_serialization());
        let conversation = self.conversations.of(TEXT, &format!("> {site}"));
        // Without its body, only the URL of the conversation's server shows that a request is MCP.
        let upstream = url.as_ref().map(oauth::address);
        if !is_known && !sent.fields.has(header::SESSION_ID) && conversation.header.upstream != upstream {
            conversation.restart();
        }
        if !conversation.has_begun() {
            conversation.header.upstream = upstream;
        }
        // People leave `notifications/initialized` out of what they paste, and each curl is a client of its own.
        let is = |method| matches!(&sent.body, Body::Known(message) if message.is(method));
        let handshake = if is("initialize") && status == 200 { Handshake::Answered } else { Handshake::Over };
        let was_answered = std::mem::replace(&mut conversation.sequence.handshake, handshake) == Handshake::Answered;
        if was_answered && !is("notifications/initialized") && !is("initialize") {
            conversation.doubt(sent.line);
        }
        let is_post = sent.method == "POST";
        let (headers, headers_known) = sent.fields.finish(sent.has_all_headers);
        let request = Request {
            method: sent.method,
            url: sent.url,
            http_version: sent.version,
            headers,
            headers_known,
            ..Request::default()
        };
        let number = Some(conversation.begin_exchange(sent.line, request));
        match sent.body {
            Body::Known(message) => {
                conversation
                    .emit_message(message, Side::Client, number, |bytes| rebuilt(Side::Client, FrameKind::Body, bytes));
            }
            Body::Unknown => conversation.emit(sent.line, number, not_recorded(Some(Side::Client), 1)),
            Body::Absent => {}
        }
        conversation.emit(head.line, number, Event::Response(response));
        let mut is_whole = parts.is_empty() && (is_empty || status == 202 && length.is_none());
        let later = std::iter::from_fn(|| has_events.then(|| event(&mut self.source)).flatten());
        for part in parts.into_iter().chain(later) {
            match part {
                // A filter such as jq may have printed only a part of the message.
                Part::Json(message, None)
                    if self.is_filtered && !message.text.as_ref().is_some_and(|text| text.contains("\"jsonrpc\"")) => {}
                Part::Json(message, fields) => {
                    is_whole = message.text.is_some() && (!is_stream || is_post && message.method.is_none());
                    if message.text.is_none() {
                        self.summary.note_message(&message, Kind::Http);
                    }
                    // The requests that a GET's stream answers were made in another terminal.
                    if !is_post {
                        conversation.doubt(message.line);
                    }
                    conversation.emit_message(message, Side::Server, number, |bytes| match fields {
                        None if !is_stream => rebuilt(Side::Server, FrameKind::Body, bytes),
                        fields => rebuilt_event(&fields.unwrap_or_default(), &bytes),
                    });
                }
                Part::Event(line, _, data) if message::is_placeholder(&data) => {
                    conversation.emit(line, number, not_recorded(Some(Side::Server), 1));
                }
                Part::Event(line, fields, data) => {
                    conversation.emit(line, number, rebuilt_event(&fields, data.as_bytes()))
                }
                Part::Text(line, text, is_exact) => {
                    is_whole = true;
                    let event = match (is_stream, is_exact) {
                        (true, _) => frame(Side::Server, FrameKind::Event, (text + "\n\n").into_bytes()),
                        (false, true) => frame(Side::Server, FrameKind::Body, text.into_bytes()),
                        (false, false) => rebuilt(Side::Server, FrameKind::Body, text.into_bytes()),
                    };
                    conversation.emit(line, number, event);
                }
            }
        }
        let line = conversation.line;
        if !is_whole {
            conversation.emit(line, number, not_recorded(Some(Side::Server), 0));
        }
        let end = if is_whole {
            End::new(EndReason::Complete, Some(Side::Server))
        } else {
            End::new(EndReason::Unknown, None)
        };
        conversation.emit(line, number, Event::End(end));
        // curl does not log in, and an unknown request may have deserved its refusal.
        if matches!(status, 401 | 403) || status >= 300 && !is_known || !is_post {
            conversation.doubt(line);
        }
        self.is_adjacent = false;
    }
}

fn is_mcp(sent: &Sent, head: &Head) -> bool {
    let url = Url::parse(&sent.url).ok();
    let last_segment = url.as_ref().and_then(|url| url.path().trim_end_matches('/').rsplit('/').next());
    !sent.url.contains("/.well-known/")
        && (matches!(&sent.body, Body::Known(message) if message.is_mcp())
            || last_segment.is_some_and(|segment| ENDPOINTS.contains(&segment))
            || [&sent.fields, &head.fields]
                .iter()
                .any(|fields| fields.has(header::SESSION_ID) || fields.has(header::METHOD))
            || head
                .fields
                .get(header::WWW_AUTHENTICATE)
                .is_some_and(|challenge| challenge.contains("resource_metadata")))
}

/// `curl -v` prints no scheme. Without the command, only this machine is taken to be served without TLS.
fn absolute(target: &str, host: Option<&str>, known: &str) -> Option<String> {
    if target.contains("://") {
        return Some(target.to_owned());
    }
    let plain = Url::parse(&format!("http://{}{target}", host?)).ok()?;
    let is_plain = if known.is_empty() { is_loopback(&plain) } else { known.starts_with("http:") };
    Some(format!("{}://{}{target}", if is_plain { "http" } else { "https" }, host?))
}

fn is_event_field(line: &Line) -> bool {
    EVENT_FIELDS.iter().any(|field| line.text.trim_start().starts_with(field))
}

/// Reads the next event of a stream that has data.
fn event(source: &mut Source) -> Option<Part> {
    let mut fields = String::new();
    let add = |fields: &mut String, line: &Line| {
        let field = line.text.trim();
        if !field.starts_with(':') && fields.len() < MAX_TEXT_BYTES {
            fields.extend([field, "\n"]);
        }
    };
    loop {
        let line = source.next_if(is_event_field)?;
        if line.follows_blank {
            fields.clear();
        }
        let Some(data) = line.text.trim_start().strip_prefix("data:").map(str::trim_start) else {
            add(&mut fields, &line);
            continue;
        };
        let json = literal::opens(data).then(|| literal::read(&line, line.text.len() - data.len(), source).0);
        // Fields may follow the data, unless the paste lost the blank line and they begin the next event.
        while source.peek(1).is_none_or(|after| after.follows_blank || !after.text.trim_start().starts_with("data:"))
            && let Some(next) =
                source.next_if(|next| !next.follows_blank && is_event_field(next) && !next.text.contains("data:"))
        {
            add(&mut fields, &next);
        }
        return Some(match json {
            Some(json) => Part::Json(Message::of(json), Some(fields)),
            None => Part::Event(line.number, fields, data.trim_end().to_owned()),
        });
    }
}

/// Reads a body that is no stream. Only its length can show that broken JSON was sent so, and not pasted so.
fn body(source: &mut Source, kind: Option<&str>, length: Option<usize>) -> Option<Part> {
    let is_body = |line: &Line| !line.is_fence() && !heads::begins_at(line);
    let is_text = |line: &Line| is_body(line) && shell::program_in(&line.text).is_none();
    let line =
        source.next_if(|line| is_body(line) && line.text.trim_start().starts_with(['{', '[']) || is_text(line))?;
    if length == Some(line.text.len()) && !message::has_cut(&line.text) && !line.text.contains("...") {
        return Some(Part::Text(line.number, line.text, true));
    }
    let start = line.text.len() - line.text.trim_start_matches(['<', ' ', '\t']).len();
    if literal::opens(&line.text[start..]) {
        let (literal, end) = literal::read(&line, start, source);
        end.into_iter().for_each(|end| source.put_back(line.rest(end)));
        return Some(Part::Json(Message::of(literal), None));
    }
    let is_mislabelled_stream = is_event_field(&line);
    if !is_mislabelled_stream && kind.is_none_or(|kind| kind.contains("json") || kind.contains(media::EVENT_STREAM)) {
        source.put_back(line);
        return None;
    }
    let (first, mut text) = (line.number, line.text);
    let is_more =
        |line: &Line| if is_mislabelled_stream { is_event_field(line) } else { is_text(line) && !line.follows_blank };
    while text.len() < length.unwrap_or(usize::MAX).min(MAX_TEXT_BYTES)
        && let Some(next) = source.next_if(is_more)
    {
        text.extend(["\n", &next.text]);
    }
    Some(Part::Text(first, text, false))
}
