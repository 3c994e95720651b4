//! The session logs of mcpsnoop: one message a line, and of HTTP only a few headers and the status.

use std::io::BufRead;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::skipped::Skipped;
use super::{Sink, Stamp, not_recorded, rebuilt, rebuilt_event};
use crate::capture::correlation::Correlation;
use crate::capture::lines::Lines;
use crate::capture::record::{
    End, EndReason, Event, FrameKind, Header, HeadersKnown, Position, Preamble, Request, Response,
};
use crate::protocol::Side;
use crate::protocol::names::{header, media};

/// Past this many at once, the oldest exchange is given up.
const MAX_OPEN: usize = 1024;
const CHALLENGE: &str = "WWW-Authenticate";

#[derive(Deserialize)]
struct Envelope<'a> {
    session_id: String,
    #[serde(default)]
    seq: u64,
    ts: Timestamp,
    direction: Direction,
    #[serde(default)]
    transport: String,
    /// A message that is JSON; any other is in `text`.
    #[serde(borrow)]
    raw: Option<&'a RawValue>,
    #[serde(default)]
    text: String,
    mcp_method: Option<String>,
    mcp_name: Option<String>,
    mcp_protocol_version: Option<String>,
    #[serde(default)]
    mcp_param_headers: Vec<Header>,
    #[serde(default)]
    conn_id: String,
    status: Option<u16>,
    auth_challenge: Option<String>,
    #[serde(default)]
    batch: bool,
    #[serde(default)]
    truncated: bool,
    #[serde(default)]
    redacted: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    C2s,
    S2c,
    Stderr,
    Meta,
}

impl Envelope<'_> {
    fn body(&self) -> &str {
        self.raw.map_or(&self.text, RawValue::get)
    }

    /// Cut short, rewritten, or taken out of its batch.
    fn is_altered(&self) -> bool {
        self.truncated || self.redacted || self.batch
    }

    /// Whether the body is JSON-RPC, however broken. With no URL, nothing else tells a POST from one of a login.
    fn holds_message(&self) -> bool {
        let has = |member| self.body().contains(member);
        self.batch
            || self.truncated
            || self.mcp_method.is_some()
            || has("jsonrpc")
            || has("\"method\"")
            || has("\"id\"") && (has("\"result\"") || has("\"error\""))
    }

    /// Whether this may be the data of an `endpoint` event, whose name is not logged.
    fn holds_url(&self) -> bool {
        let is_url = ["/", "?", "http://", "https://"].iter().any(|start| self.text.starts_with(start));
        self.status == Some(200) && is_url && !self.text.trim().contains(char::is_whitespace)
    }

    fn frame(&self, from: Side, kind: FrameKind) -> Event {
        if self.is_altered() { not_recorded(Some(from), 1) } else { rebuilt(from, kind, self.body().into()) }
    }
}

pub fn read(mut lines: Lines<impl BufRead>, sink: Sink) -> anyhow::Result<Option<String>> {
    let mut log = Log {
        sink,
        stamp: Stamp::default(),
        open: IndexMap::new(),
        exchanges: 0,
        is_sse: false,
        skipped: Skipped::default(),
    };
    let (mut started, mut note) = (None, None);
    let mut last: Option<(String, u64)> = None;
    while let Some(line) = lines.next()? {
        if line.is_torn() {
            note = Some(line.torn_note());
            break;
        }
        let sent: Envelope = line.json("an mcpsnoop frame")?;
        let elapsed = sent.ts.as_microsecond() - started.get_or_insert(sent.ts).as_microsecond();
        log.stamp = Stamp { line: line.number, at: log.stamp.at.max(elapsed.try_into().unwrap_or(0)) };
        match last.replace((sent.session_id.clone(), sent.seq)) {
            None => {
                let from_start = sent.direction == Direction::Meta;
                let preamble = Preamble { started_date_time: started, from_start, ..Preamble::new("mcpsnoop") };
                log.emit(None, Event::Capture(preamble.into()));
            }
            // It drops frames rather than delay them.
            Some((session, seq)) if session != sent.session_id || sent.seq > seq.saturating_add(1) => {
                log.emit(None, not_recorded(None, sent.seq.saturating_sub(seq).saturating_sub(1)));
            }
            Some(_) => {}
        }
        match (sent.direction, sent.transport.trim().eq_ignore_ascii_case("http")) {
            (Direction::Meta, _) => {}
            (Direction::Stderr, _) => log.emit(None, rebuilt(Side::Server, FrameKind::Stderr, sent.body().into())),
            (Direction::C2s, false) => log.emit(None, sent.frame(Side::Client, FrameKind::Line)),
            (Direction::S2c, false) => log.emit(None, sent.frame(Side::Server, FrameKind::Line)),
            (Direction::C2s, true) => log.post(sent),
            (Direction::S2c, true) => log.reply(&sent),
        }
    }
    while !log.open.is_empty() {
        log.end(0, EndReason::Unknown);
    }
    Ok(log.skipped.note(note))
}

struct Open {
    connection: String,
    /// The id of the request that it carries.
    asked: Option<String>,
    status: Option<u16>,
    /// It got a 202, and its answer is still to come.
    is_accepted: bool,
}

struct Log<'a> {
    sink: Sink<'a>,
    stamp: Stamp,
    /// By exchange number, oldest first.
    open: IndexMap<u64, Open>,
    exchanges: u64,
    /// The log has shown HTTP+SSE, so its POSTs are not held to the headers and statuses of Streamable HTTP.
    is_sse: bool,
    skipped: Skipped,
}

impl Log<'_> {
    fn emit(&mut self, exchange: Option<u64>, event: Event) {
        (self.sink)(self.stamp.entry(exchange, event));
    }

    fn begin(&mut self, request: Request, open: Open) -> u64 {
        if self.open.len() >= MAX_OPEN {
            self.end(0, EndReason::Unknown);
        }
        self.exchanges += 1;
        self.open.insert(self.exchanges, open);
        self.emit(Some(self.exchanges), Event::Request(request));
        self.exchanges
    }

    fn end(&mut self, index: usize, reason: EndReason) {
        let Some((number, _)) = self.open.shift_remove_index(index) else { return };
        self.emit(Some(number), Event::End(End::new(reason, (reason == EndReason::Complete).then_some(Side::Server))));
    }

    /// A connection carries one exchange at a time.
    fn on_connection(&self, sent: &Envelope) -> Option<usize> {
        self.open.values().rposition(|open| open.connection == sent.conn_id)
    }

    fn post(&mut self, sent: Envelope) {
        if let Some(index) = self.on_connection(&sent).filter(|_| !sent.conn_id.is_empty()) {
            self.end(index, EndReason::Unknown);
        }
        if !sent.holds_message() {
            return self
                .skipped
                .add(Position::Line(self.stamp.line), "a POST without JSON-RPC, such as one of a login");
        }
        let body = sent.frame(Side::Client, FrameKind::Body);
        let has_headers = !sent.is_altered() && (!self.is_sse || sent.mcp_method.is_some());
        let asked = Correlation::all_of(sent.body()).first().and_then(Correlation::asks).map(str::to_owned);
        let recorded = [
            (header::METHOD, sent.mcp_method),
            (header::NAME, sent.mcp_name),
            (header::PROTOCOL_VERSION, sent.mcp_protocol_version),
        ];
        let known = recorded
            .iter()
            .map(|(name, _)| *name)
            .chain(["Mcp-Param-*"])
            .filter(|_| has_headers)
            .map(String::from)
            .collect();
        let named = recorded.into_iter().filter_map(|(name, value)| Some(Header::new(name, value?)));
        let headers = named.chain(sent.mcp_param_headers).filter(|_| has_headers).collect();
        let request =
            Request { method: "POST".into(), headers, headers_known: HeadersKnown::Only(known), ..Request::default() };
        let number = self.begin(request, Open { connection: sent.conn_id, asked, status: None, is_accepted: false });
        self.emit(Some(number), body);
    }

    fn reply(&mut self, sent: &Envelope) {
        let correlation = Correlation::all_of(sent.body()).into_iter().next().unwrap_or_default();
        let answers = |open: &Open| open.asked.is_some() && open.asked.as_deref() == correlation.answers();
        // A response that HTTP+SSE or a resumed stream delivers is filed under its request.
        let is_own = |index: &usize| answers(&self.open[*index]) || !sent.conn_id.is_empty();
        let is_delivered = |open: &Open| open.is_accepted && answers(open);
        self.is_sse |= self.open.values().any(is_delivered) || self.on_connection(sent).is_none() && sent.holds_url();
        let own = self.on_connection(sent).filter(is_own).filter(|_| !self.is_sse || correlation.answers().is_none());
        let found = own.or_else(|| self.open.values().position(answers)).or_else(|| self.on_connection(sent));
        let Some(index) = found.or_else(|| correlation.method.is_some().then(|| self.begin_get(sent))) else {
            return self.skip_reply(sent);
        };
        let Some((&number, open)) = self.open.get_index_mut(index) else { return };
        let (status, is_empty) = match sent.status.unwrap_or(200) {
            // HTTP+SSE leaves it open how a POST is acknowledged.
            200..=299 if self.is_sse && open.status.is_none() && !sent.holds_message() => (202, true),
            status => (status, sent.body().is_empty()),
        };
        match status {
            // The names of events are not logged, so this may be one that is no message, such as a keep-alive.
            200 if !is_empty
                && !sent.holds_message()
                && (open.status.is_some() || !sent.body().starts_with(['{', '<'])) =>
            {
                return self.skipped.add(Position::Line(self.stamp.line), "a reply without JSON-RPC");
            }
            // mcpsnoop's own answer when the server is down.
            502 if is_empty => return self.end(index, EndReason::Undelivered),
            202 if open.asked.is_some() => {
                open.connection.clear();
                open.is_accepted = true;
                if !is_empty {
                    self.skipped.add(Position::Line(self.stamp.line), "the body of a 202 response");
                }
                return;
            }
            _ => {}
        }
        let is_stream = status == 200;
        let is_last = !is_stream || is_empty || answers(open);
        if open.status.replace(status).is_none() {
            let headers = Vec::from_iter(sent.auth_challenge.iter().map(|value| Header::new(CHALLENGE, value)));
            let headers_known = HeadersKnown::Only(Vec::from_iter(sent.status.map(|_| CHALLENGE.into())));
            self.emit(
                Some(number),
                Event::Response(Response { status, headers, headers_known, ..Response::default() }),
            );
        }
        if is_stream && !is_empty && !sent.is_altered() {
            self.emit(Some(number), rebuilt_event("", sent.body().as_bytes()));
        } else if !is_empty {
            self.emit(Some(number), sent.frame(Side::Server, FrameKind::Body));
        }
        if is_last {
            self.end(index, EndReason::Complete);
        }
    }

    fn skip_reply(&mut self, sent: &Envelope) {
        self.skipped.add(
            Position::Line(self.stamp.line),
            "a reply to a request that is not in the log or was already answered",
        );
        if sent.holds_message() {
            self.emit(None, not_recorded(Some(Side::Server), 1));
        }
    }

    /// Only POSTs are logged, so a message outside them came on a GET that asked for a stream.
    fn begin_get(&mut self, sent: &Envelope) -> usize {
        let headers = vec![Header::new(header::ACCEPT, media::EVENT_STREAM)];
        let request = Request {
            method: "GET".into(),
            headers,
            headers_known: HeadersKnown::Only(Vec::new()),
            ..Request::default()
        };
        self.begin(request, Open { connection: sent.conn_id.clone(), asked: None, status: None, is_accepted: false });
        self.open.len() - 1
    }
}
