//! HTTP exchanges as text: what `curl -i` and `curl -v` print, with the command if that is there too.

use url::Url;

use super::bodies::{self, BodyStart, Part};
use super::conversation::Conversation;
use super::documents::Saved;
use super::heads::{Head, Start};
use super::message::Message;
use super::sequence::{Handshake, Setting};
use super::shell::{Body, Sent};
use super::source::Line;
use super::summary::Kind;
use super::{Reader, literal};
use crate::capture::import::not_recorded;
use crate::capture::origin::TEXT;
use crate::capture::record::{End, EndReason, Event, Request, Response, value_of};
use crate::protocol::locality::is_loopback;
use crate::protocol::names::header;
use crate::protocol::{Side, oauth};
use crate::syntax::json::Document;

/// How the paths of MCP endpoints usually end.
const ENDPOINTS: [&str; 4] = ["mcp", "sse", "message", "messages"];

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

    /// Returns true if the line is curl's own report that its request got no response.
    pub(super) fn curl_failure(&mut self, line: &Line) -> bool {
        let report = line.text.trim_start().strip_prefix("curl: (").and_then(|rest| rest.split_once(") "));
        let end = match report {
            // These codes stand for the name, the connection, the TLS handshake and the certificate.
            Some(("6" | "7" | "35" | "60", _)) => End::new(EndReason::Undelivered, None),
            // These stand for an empty reply and a reset.
            Some(("52" | "56", _)) => End::new(EndReason::Aborted, Some(Side::Server)),
            _ => return false,
        };
        let is_mcp = |sent: &mut Sent| matches!(&sent.body, Body::Known(message) if message.is_mcp());
        let Some(sent) = self.sent.take_if(is_mcp) else { return false };
        self.summary.note(Kind::Http);
        let conversation = self.conversations.of(TEXT, &key_of(&sent));
        let number = emit_request(sent, 0, conversation);
        let detail = report.map(|(_, detail)| detail.trim_end().to_owned());
        conversation.emit(line.number, Some(number), Event::End(End { detail, ..end }));
        self.is_adjacent = false;
        true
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
        let sent = self.sent.take().or(self.redirected.take()).unwrap_or(Sent { line: head.line, ..Sent::default() });
        if matches!(&*sent.method, "HEAD" | "OPTIONS") {
            return;
        }
        let body = BodyStart::read(status, &head.fields, &mut self.source);
        // A challenge that is all of the file is meant to be judged, although nothing in it says MCP.
        let is_mcp = status == 401 && self.is_first_line && sent.url.is_empty()
            || is_mcp(&sent, &head)
            || body.parts.iter().any(Part::is_mcp);
        // With -L, curl sends the same again, and prints only the next response.
        self.redirected = head.fields.get("location").filter(|_| matches!(status, 307 | 308)).and_then(|location| {
            let url = Url::parse(&sent.url).ok()?.join(location).ok()?.into();
            Some(Sent { url, version: String::new(), ..sent.clone() })
        });
        let (headers, headers_known) = head.fields.finish(head.is_whole);
        let response = Response { status, http_version: head.version, headers, headers_known };
        match &body.parts[..] {
            [Part::Json(Message { text: Some(text), line, .. }, None) | Part::Text(line, text, true)]
                if status == 200
                    && let Ok(document) = Document::parse(text.clone())
                    && let Some(Saved::Metadata { url, text }) = Saved::of(document.root(), false) =>
            {
                self.emit_metadata(*line, text, [&sent.url, &url], Some((head.line, response)));
            }
            // Without its URL, the stream of HTTP+SSE has only its messages to judge.
            [first @ Part::Event(..), ..] if first.is_mcp() && sent.method.is_empty() => {
                for part in body.parts {
                    if let Part::Json(message, _) = part {
                        self.found_message(message, Setting::Logged);
                    }
                }
            }
            _ if is_mcp => self.emit_exchange(sent, head.line, response, body),
            _ => {}
        }
        self.is_adjacent = false;
    }

    fn emit_exchange(&mut self, sent: Sent, head_line: u64, response: Response, body: BodyStart) {
        self.summary.note(if matches!(sent.body, Body::Unknown) { Kind::HttpResponse } else { Kind::Http });
        let (status, is_known) = (response.status, matches!(sent.body, Body::Known(_)));
        let is_post = matches!(&*sent.method, "POST" | "");
        let conversation = self.conversations.of(TEXT, &key_of(&sent));
        let number = Some(emit_request(sent, status, conversation));
        conversation.has_session |= value_of(&response.headers, header::SESSION_ID).is_some();
        conversation.emit(head_line, number, Event::Response(response));
        let mut is_whole = body.is_empty;
        let later = std::iter::from_fn(|| body.has_events.then(|| bodies::event(&mut self.source)).flatten());
        for part in body.parts.into_iter().chain(later) {
            if let Part::Json(message, fields) = &part {
                match &message.text {
                    None => self.summary.note_shortened(message.line),
                    // A filter such as jq may have printed only a part of the message.
                    Some(text) if self.is_filtered && fields.is_none() && !text.contains("\"jsonrpc\"") => continue,
                    Some(_) => {}
                }
                // The requests that a GET's stream answers were made in another terminal.
                if !is_post {
                    conversation.doubt(message.line);
                }
            }
            is_whole = part.emit(number, body.is_stream, conversation) && (is_post || !body.is_stream);
        }
        conversation.end_exchange(number, is_whole);
        // curl does not log in, and an unknown request may have deserved its refusal.
        if matches!(status, 401 | 403) || status >= 300 && !is_known || !is_post {
            conversation.doubt(conversation.line);
        }
    }
}

/// The requests to one origin are one conversation.
fn key_of(sent: &Sent) -> String {
    format!("> {}", Url::parse(&sent.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default())
}

/// Returns the number of its exchange.
fn emit_request(sent: Sent, status: u16, conversation: &mut Conversation) -> u64 {
    // Without its body, only the URL of the conversation's server shows that a request is MCP.
    let upstream = Url::parse(&sent.url).ok().map(|url| oauth::address(&url));
    let shows_mcp = matches!(sent.body, Body::Known(_)) || sent.fields.has(header::SESSION_ID);
    if !shows_mcp && conversation.header.upstream != upstream {
        conversation.restart();
    }
    if !conversation.has_begun() {
        conversation.header.upstream = upstream;
    }
    // People leave `notifications/initialized` out of what they paste.
    let is = |method| matches!(&sent.body, Body::Known(message) if message.is(method));
    let handshake = if is("initialize") && status == 200 { Handshake::Answered } else { Handshake::Over };
    let was_answered = std::mem::replace(&mut conversation.sequence.handshake, handshake) == Handshake::Answered;
    // Nothing that was left out would explain a request that is refused for lack of the session's id.
    let forgets_session =
        conversation.has_session && status == 400 && sent.has_all_headers && !sent.fields.has(header::SESSION_ID);
    if was_answered && !is("notifications/initialized") && !is("initialize") && !forgets_session {
        conversation.doubt(sent.line);
    }
    let Sent { line, method, url, version: http_version, fields, has_all_headers, body, .. } = sent;
    let method = if method.is_empty() { "POST".into() } else { method };
    let (headers, headers_known) = fields.finish(has_all_headers);
    let request = Request { method, url, http_version, headers, headers_known, ..Request::default() };
    let number = conversation.begin_exchange(line, request);
    match body {
        Body::Known(message) => conversation.emit_request_body(message, number),
        Body::Unknown => conversation.emit(line, Some(number), not_recorded(Some(Side::Client), 1)),
        Body::Absent => {}
    }
    number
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
