//! The JSON Lines traces of the `mcp-conformance` toolkit.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::pairing::{Head, Pairing};
use super::{Sink, Stamp, not_recorded, rebuilt};
use crate::capture::lines::Lines;
use crate::capture::record::{
    End, EndReason, Event, Frame, FrameKind, Header, HeadersKnown, MAX_FRAME_BYTES, Preamble,
};
use crate::protocol::Side;
use crate::syntax::json::{Document, Index};

/// The headers that a trace keeps whenever they were sent.
const RECORDED_HEADERS: [&str; 8] = [
    "accept",
    "content-type",
    "origin",
    "mcp-method",
    "mcp-name",
    "mcp-param-*",
    "mcp-protocol-version",
    "mcp-session-id",
];

#[derive(Deserialize)]
struct Step<'a> {
    seq: Option<u64>,
    direction: Direction,
    #[serde(default)]
    transport: String,
    kind: Kind,
    #[serde(borrow, default, deserialize_with = "present")]
    payload: Option<&'a RawValue>,
    method: Option<String>,
    status: Option<u16>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(default)]
    event: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Direction {
    ClientToServer,
    ServerToClient,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Message,
    Http,
    Lifecycle,
}

/// Tells a payload of `null` from none.
fn present<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

pub fn read(mut lines: Lines<impl BufRead>, sink: Sink) -> anyhow::Result<Option<String>> {
    let (mut pairing, mut note) = (Pairing::new(sink), None);
    let (mut began, mut saw_http) = (false, false);
    while let Some(line) = lines.next()? {
        if line.is_torn() {
            note = Some(line.torn_note());
            break;
        }
        let stamp = Stamp { line: line.number, at: 0 };
        if let Some(frame) = began.then(|| stdio_message(line.bytes)).flatten() {
            pairing.emit(stamp, None, Event::Frame(frame));
            continue;
        }
        let mut step: Step = line.json("a trace event")?;
        step.normalize();
        if !std::mem::replace(&mut began, true) {
            let from_start = step.event == "transport-open" || step.seq == Some(0) && step.transport == "stdio";
            let preamble = Preamble { untimed: true, from_start, ..Preamble::new("trace") };
            pairing.emit(stamp, None, Event::Capture(preamble.into()));
        }
        saw_http |= step.kind == Kind::Http;
        if let Some(what) = step.defect() {
            pairing.skip(stamp, what);
            if step.kind != Kind::Lifecycle {
                pairing.emit(stamp, None, not_recorded(Some(step.from()), (step.kind == Kind::Message).into()));
            }
        } else if saw_http && step.transport != "stdio" {
            step.pass_over_http(stamp, &mut pairing);
        } else if let Some(event) = step.on_pipe() {
            // Without any heads, the messages of an HTTP trace are only a sequence, like those of a pipe.
            pairing.emit(stamp, None, event);
        }
    }
    Ok(pairing.finish().note(note))
}

/// Parses the most common line of a long trace once, for both the importer and the engine.
fn stdio_message(line: &[u8]) -> Option<Frame> {
    let rest = line.strip_prefix(br#"{"seq":"#).filter(|_| line.len() <= MAX_FRAME_BYTES)?;
    let rest = &rest[rest.iter().position(|byte| !byte.is_ascii_digit()).filter(|digits| *digits > 0)?..];
    let (from, rest) = match rest.strip_prefix(br#","direction":"client-to-server""#) {
        Some(rest) => (Side::Client, rest),
        None => (Side::Server, rest.strip_prefix(br#","direction":"server-to-client""#)?),
    };
    let payload = rest.strip_prefix(br#","transport":"stdio","kind":"message","payload":"#)?.strip_suffix(b"}")?;
    let text = simdutf8::basic::from_utf8(payload).ok().filter(|text| text.starts_with('{') && text.ends_with('}'))?;
    let index = Some(Index::of(text)?);
    Some(Frame { rebuilt: true, index, ..Frame::of_text(from, FrameKind::Line, text.to_owned()) })
}

impl Step<'_> {
    fn from(&self) -> Side {
        if self.direction == Direction::ClientToServer { Side::Client } else { Side::Server }
    }

    fn normalize(&mut self) {
        self.method =
            self.method.take().map(|method| method.trim().to_ascii_uppercase()).filter(|name| !name.is_empty());
        self.transport = self.transport.trim().to_ascii_lowercase();
        self.event = self.event.trim().to_ascii_lowercase();
    }

    /// What it is, if it cannot be used.
    fn defect(&self) -> Option<&'static str> {
        Some(match (self.kind, &*self.event) {
            (Kind::Message, _) if self.payload.is_none() => "a message without a payload",
            (Kind::Http, _) if self.transport == "stdio" => "an HTTP head on the stdio transport",
            (Kind::Http, _) if self.from() == Side::Server && self.status.is_none() => {
                "a response head without a status"
            }
            (Kind::Lifecycle, "transport-open" | "transport-close" | "transport-abort") => return None,
            (Kind::Lifecycle, _) => "a lifecycle event of an unknown kind",
            _ => return None,
        })
    }

    /// The payload as it was written; a string holds a line that was not JSON.
    fn text(&self) -> String {
        let raw = self.payload.map_or("null", RawValue::get);
        let quoted = raw.starts_with('"').then(|| Document::parse(raw.to_owned()).ok()).flatten();
        quoted.as_ref().and_then(|line| line.root().as_str()).unwrap_or(raw).to_owned()
    }

    fn on_pipe(&self) -> Option<Event> {
        let end = |reason| Some(Event::End(End::new(reason, Some(self.from())))).filter(|_| self.transport == "stdio");
        match (self.kind, &*self.event) {
            (Kind::Message, _) => Some(rebuilt(self.from(), FrameKind::Line, self.text().into_bytes())),
            (Kind::Lifecycle, "transport-close") => end(EndReason::Closed),
            (Kind::Lifecycle, "transport-abort") => end(EndReason::Aborted),
            _ => None,
        }
    }

    fn pass_over_http(self, stamp: Stamp, pairing: &mut Pairing) {
        match (self.kind, self.from()) {
            (Kind::Message, Side::Client) => pairing.client_message(stamp, self.text()),
            (Kind::Message, _) => pairing.server_message(stamp, self.text()),
            (Kind::Http, Side::Client) => pairing.request(self.method.clone(), self.head(stamp)),
            (Kind::Http, _) => {
                if let Some(status) = self.status {
                    pairing.response(status, self.head(stamp));
                }
            }
            (Kind::Lifecycle, _) if self.event == "transport-open" => {}
            (Kind::Lifecycle, from) => pairing.close(stamp, from, self.event == "transport-close"),
        }
    }

    fn head(self, stamp: Stamp) -> Head {
        let recorded = if self.headers.is_some() { &RECORDED_HEADERS[..] } else { &[] };
        let known = HeadersKnown::Only(recorded.iter().map(|&name| name.to_owned()).collect());
        let headers = self.headers.into_iter().flatten().map(|(name, value)| Header::new(name, value)).collect();
        Head { stamp, headers, known }
    }
}
