//! The records of a capture, as `docs/capture-format.md` describes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::prescan::Prescan;
use crate::protocol::Side;
use crate::syntax::json::Index;

/// The latest that this mcplint reads. A header names it only if the capture has several launches or is trimmed.
pub const FORMAT_VERSION: u32 = 2;
const PLAIN_VERSION: u32 = 1;

/// Tells apart the launches of `wrap` that share a file.
pub type Launch = std::num::NonZeroU32;

/// A larger body, event or line is forwarded whole and recorded as a gap.
pub const MAX_FRAME_BYTES: usize = 16 * 1024 * 1024;

/// A record and where its source holds it: what the engine is fed.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub position: Position,
    /// Where the record's line starts in a capture file, so that a view can load it again.
    pub offset: Option<u64>,
    pub record: Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    /// Counted from 1.
    #[strum(to_string = "line {0}")]
    Line(u64),
    /// An entry of a HAR file, counted from 0.
    #[strum(to_string = "entry {0}")]
    Entry(u64),
}

/// One line of a capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// Microseconds since the capture started. Never decreases.
    #[serde(default)]
    pub at: u64,
    /// The HTTP exchange this belongs to; stdio records have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<u64>,
    /// Absent in the launch that began the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    /// What rules may know of the secrets that this record is the first to hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Secret>,
}

impl Record {
    pub fn new(at: u64, exchange: Option<u64>, event: Event) -> Record {
        Record { event, at, exchange, launch: None, secrets: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    /// The first record of the capture, and of each further launch in it.
    Capture(Box<Preamble>),
    Request(Request),
    Response(Response),
    Frame(Frame),
    End(End),
    /// Time passed without traffic.
    Tick,
    Gap(Gap),
    Action(Action),
}

impl Event {
    /// Roughly the bytes that it holds outside itself.
    pub fn weight(&self) -> usize {
        let of_headers = |headers: &[Header]| -> usize {
            headers.iter().map(|header| size_of::<Header>() + header.name.len() + header.value.len()).sum()
        };
        let of_text = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Event::Request(request) => {
                request.url.len() + of_headers(&request.headers) + of_headers(&request.added_headers)
            }
            Event::Response(response) => of_headers(&response.headers),
            Event::Frame(frame) => frame.text.len(),
            Event::End(end) => of_text(&end.detail),
            Event::Action(action) => of_text(&action.before) + of_text(&action.after) + of_text(&action.detail),
            Event::Capture(_) | Event::Tick | Event::Gap(_) => 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preamble {
    pub version: u32,
    pub creator: Creator,
    /// The subcommand or the importer that made the records, such as `proxy` or `har`.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_date_time: Option<jiff::Timestamp>,
    /// The source has no clock, so every `at` is 0.
    #[serde(default, skip_serializing_if = "is_false")]
    pub untimed: bool,
    /// The stdio server was recorded from its launch.
    #[serde(default, skip_serializing_if = "is_false")]
    pub from_start: bool,
    /// The MCP endpoint behind a reverse proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// The URL that clients dial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
    /// The stdio server's program and arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Arguments that a log shows apart from the command. Redaction learns their secrets, and then drops them.
    #[serde(skip)]
    pub arguments: Vec<String>,
    /// The folder in which `wrap` started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// What the host's configuration calls the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The messages are those of a host on stdio, and mcplint carried them over HTTP.
    #[serde(default, skip_serializing_if = "is_false")]
    pub bridged: bool,
    /// Equal for the captures that one process started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_process: Option<String>,
    /// The sides that mcplint itself played. Their faults are deliberate, and never reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plays: Vec<Side>,
    /// mcplint played the client for a user, and so made nothing up and provoked nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ordinary: bool,
    /// The probe case or exam scenario that this is the capture of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// Equal for launches that one process started, while the files in `command` stayed as they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trimmed: Option<Trimmed>,
}

/// Where the latest records of a trimmed capture begin, for a reader that comes from the file before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trimmed {
    /// The bytes between the header's line and those records.
    pub opening: u64,
    /// Their offset, had nothing been dropped.
    pub offset: u64,
}

impl Preamble {
    /// Returns true if mcplint played a client that tests the server.
    pub fn is_probe(&self) -> bool {
        self.plays.contains(&Side::Client) && !self.ordinary
    }

    pub fn new(source: &str) -> Preamble {
        Preamble {
            version: PLAIN_VERSION,
            creator: Creator { name: "mcplint".into(), version: env!("CARGO_PKG_VERSION").into() },
            source: source.into(),
            ..Preamble::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Creator {
    pub name: String,
    pub version: String,
}

/// The head of an HTTP request. Its body follows as one frame, unless it is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    pub method: String,
    /// Absolute, and as the server was asked for it. Empty if the source has no URLs.
    pub url: String,
    pub http_version: String,
    /// As the client sent them.
    pub headers: Vec<Header>,
    #[serde(skip_serializing_if = "HeadersKnown::is_all")]
    pub headers_known: HeadersKnown,
    /// Set by mcplint on the way to the server, in place of any of the same name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_headers: Vec<Header>,
    /// Equal for requests that shared a TCP connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The IP address that the URL's host led to, if the source says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_address: Option<String>,
    /// It was sent to one of the OAuth relay's URLs, and those are mapped back to the real ones.
    #[serde(skip_serializing_if = "is_false")]
    pub relayed: bool,
}

/// The head of an HTTP response, as the server sent it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Response {
    pub status: u16,
    pub http_version: String,
    pub headers: Vec<Header>,
    #[serde(skip_serializing_if = "HeadersKnown::is_all")]
    pub headers_known: HeadersKnown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub name: CompactString,
    /// A value that is not UTF-8 is read as Latin-1.
    pub value: CompactString,
}

impl Header {
    pub fn new(name: impl Into<CompactString>, value: impl Into<CompactString>) -> Header {
        Header { name: name.into(), value: value.into() }
    }
}

/// The first value of a header, trimmed.
pub fn value_of<'a>(headers: &'a [Header], name: &str) -> Option<&'a str> {
    headers.iter().find(|sent| sent.name.eq_ignore_ascii_case(name)).map(|sent| sent.value.trim())
}

/// Of which headers the absence from a list proves that they were not sent. A name that ends in
/// `*` stands for all that begin so.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeadersKnown {
    #[default]
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

impl HeadersKnown {
    pub fn is_all(&self) -> bool {
        matches!(self, HeadersKnown::All)
    }

    pub fn covers(&self, name: &str) -> bool {
        let listed = |names: &[String]| {
            names.iter().any(|listed| match listed.strip_suffix('*') {
                Some(prefix) => name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)),
                None => listed.eq_ignore_ascii_case(name),
            })
        };
        match self {
            HeadersKnown::All => true,
            HeadersKnown::Only(names) => listed(names),
            HeadersKnown::Except(names) => !listed(names),
        }
    }
}

/// A whole decompressed body, one raw SSE event, or one line without its line feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub from: Side,
    pub kind: FrameKind,
    /// The stream stopped before the frame was complete.
    #[serde(default, skip_serializing_if = "is_false")]
    pub partial: bool,
    /// The source did not time it, so its order among other exchanges' records is a guess.
    #[serde(default, skip_serializing_if = "is_false")]
    pub approximate: bool,
    /// The source kept the meaning but not the bytes, so framing and spelling prove nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub rebuilt: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Encoding>,
    pub text: String,
    /// The JSON index of `text`, if an importer had to parse it anyway.
    #[serde(skip)]
    pub index: Option<Index>,
    #[serde(skip)]
    pub prescan: Prescan,
}

impl Frame {
    pub fn new(from: Side, kind: FrameKind, bytes: Vec<u8>) -> Frame {
        let (text, encoding) = match String::from_utf8(bytes) {
            Ok(text) => (text, None),
            Err(error) => (BASE64.encode(error.as_bytes()), Some(Encoding::Base64)),
        };
        Frame { encoding, ..Frame::of_text(from, kind, text) }
    }

    pub fn of_text(from: Side, kind: FrameKind, text: String) -> Frame {
        let (encoding, index, prescan) = Default::default();
        Frame { from, kind, partial: false, approximate: false, rebuilt: false, encoding, text, index, prescan }
    }

    /// The bytes of a frame that is not UTF-8.
    pub fn binary(&self) -> Option<Vec<u8>> {
        self.encoding.map(|Encoding::Base64| BASE64.decode(&self.text).unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Body,
    Event,
    Line,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Base64,
}

/// Each exchange has exactly one. A stdio capture has one for each pipe, signal and exit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub reason: EndReason,
    /// Absent when it was mcplint, or the source does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Side>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
}

impl End {
    pub fn new(reason: EndReason, by: Option<Side>) -> End {
        End { reason, by, detail: None, code: None, signal: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndReason {
    /// The server finished its response.
    Complete,
    /// The connection dropped first.
    Aborted,
    /// mcplint could not reach or start the server, or refused the request itself.
    Undelivered,
    /// Recording stopped first, or the source does not say how it ended.
    Unknown,
    /// The client closed the server's stdin, or the server its stdout.
    Closed,
    /// The wrapper was sent `signal`, and passed it on.
    Signalled,
    /// The stdio server ended with `code` or from `signal`.
    Exited,
}

/// Stands for traffic that passed but is not in the capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub reason: GapReason,
    /// Absent when traffic of either side, on any exchange, may be missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Side>,
    /// How many frames are missing, at least.
    pub frames: u64,
    /// In bytes, where known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

impl Gap {
    pub const CRASH: Gap = Gap { reason: GapReason::Crashed, from: None, frames: 1, size: None };
    pub const UNSAVED: Gap = Gap { reason: GapReason::Unsaved, from: None, frames: 1, size: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapReason {
    TooLarge,
    /// Its `Content-Encoding` is unknown, or the bytes are not in it.
    Undecodable,
    /// Keeping it would have delayed the traffic.
    Overload,
    /// The imported file left it out or cut it short.
    NotRecorded,
    /// mcplint itself failed on it.
    Crashed,
    /// The capture could not be written from here on.
    Unsaved,
    /// It was dropped to keep the capture within the retention limit, and changed no listing.
    Trimmed,
}

/// Something that mcplint did to the traffic, for which no peer is to blame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub kind: ActionKind,
    /// What was acted on, such as `Host`, `path` or `endpoint event`.
    pub subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// What a rule needs to know of an action that is no rewrite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Action {
    pub fn new(kind: ActionKind, subject: &str, detail: Option<String>) -> Action {
        Action { kind, subject: subject.to_owned(), before: None, after: None, detail }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    Rewrite,
    /// Says what is wrong on purpose with what mcplint sends, where the wire cannot show it.
    Provoke,
    /// Says what an exam's task demands of the client.
    Expect,
    /// A fault that the proxy caused because it was asked to.
    Inject,
}

/// Facts about a redacted secret that do not reveal it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Secret {
    /// What stands in its place: [`PSEUDONYM_PREFIX`] and 16 hex digits.
    pub pseudonym: String,
    /// Where it was first seen: a header or parameter name in lower case, such as `authorization`.
    pub role: String,
    /// In characters.
    pub length: usize,
    pub alphabet: Alphabet,
    /// For a JWT, the few claims and header members that rules read; `true` where only presence counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims: Option<serde_json::Map<String, serde_json::Value>>,
    /// For a PKCE verifier, the pseudonym of its S256 challenge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s256: Option<String>,
}

pub const PSEUDONYM_PREFIX: &str = crate::syntax::pseudonym::PREFIX;

/// The narrowest of these that holds every character of a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alphabet {
    Digits,
    Hex,
    /// Letters, digits and `-._~`.
    Unreserved,
    /// The unreserved characters, `+`, `/` and trailing `=`: what a bearer token may hold.
    Token68,
    #[default]
    Other,
}

fn is_false(flag: &bool) -> bool {
    !flag
}
