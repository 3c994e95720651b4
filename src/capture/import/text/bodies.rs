//! The body of an HTTP response in text: JSON, the events of a stream, or other text.

use super::conversation::Conversation;
use super::heads::{self, Fields};
use super::message::{self, Message};
use super::source::{Line, Source};
use super::{literal, shell};
use crate::capture::import::{frame, not_recorded, rebuilt, rebuilt_event};
use crate::capture::record::FrameKind;
use crate::protocol::Side;
use crate::protocol::names::{header, media};

const EVENT_FIELDS: [&str; 5] = ["event:", "data:", "id:", "retry:", ":"];
/// A stream that is MCP shows that within this many events.
const TELLING_EVENTS: usize = 4;
const MAX_TEXT_BYTES: usize = 64 * 1024;

/// As much of a body as shows whether it is MCP.
pub struct BodyStart {
    pub parts: Vec<Part>,
    pub is_stream: bool,
    /// The head says that there is no body.
    pub is_empty: bool,
    /// More events may follow.
    pub has_events: bool,
}

impl BodyStart {
    pub fn read(status: u16, fields: &Fields, source: &mut Source) -> BodyStart {
        let kind = fields.get(header::CONTENT_TYPE).map(str::to_ascii_lowercase);
        let length = fields.get("content-length").and_then(|length| length.parse::<usize>().ok());
        let is_stream = kind.as_ref().is_some_and(|kind| kind.contains(media::EVENT_STREAM));
        let is_empty = length == Some(0) || matches!(status, 204 | 304);
        let mut parts = Vec::new();
        if is_stream || kind.is_none() {
            parts.extend(std::iter::from_fn(|| event(source)).take(TELLING_EVENTS));
        }
        let has_events = !parts.is_empty();
        if !has_events && !is_empty {
            parts.extend(body(source, kind.as_deref(), length));
        }
        let is_empty = parts.is_empty() && (is_empty || status == 202 && length.is_none());
        BodyStart { parts, is_stream, is_empty, has_events }
    }
}

/// A body, or one event of a stream.
pub enum Part {
    /// With the other fields of its event, if it came in one.
    Json(Message, Option<String>),
    /// An event whose data is no JSON: its line, its other fields and its data.
    Event(u64, String, String),
    /// A body that is no JSON, and whether it is certain to be the whole of it.
    Text(u64, String, bool),
}

impl Part {
    /// Returns true if the body may end with it: a stream ends with its response.
    pub fn emit(self, number: Option<u64>, is_stream: bool, conversation: &mut Conversation) -> bool {
        match self {
            Part::Json(message, fields) => {
                let is_last = message.text.is_some() && (!is_stream || message.method.is_none());
                conversation.emit_message(message, Side::Server, number, |bytes| match fields {
                    None if !is_stream => rebuilt(Side::Server, FrameKind::Body, bytes),
                    fields => rebuilt_event(&fields.unwrap_or_default(), &bytes),
                });
                is_last
            }
            Part::Event(line, fields, data) => {
                let event = match message::is_placeholder(&data) {
                    true => not_recorded(Some(Side::Server), 1),
                    false => rebuilt_event(&fields, data.as_bytes()),
                };
                conversation.emit(line, number, event);
                false
            }
            Part::Text(line, text, is_exact) => {
                let event = match (is_stream, is_exact) {
                    (true, _) => frame(Side::Server, FrameKind::Event, (text + "\n\n").into_bytes()),
                    (false, true) => frame(Side::Server, FrameKind::Body, text.into_bytes()),
                    (false, false) => rebuilt(Side::Server, FrameKind::Body, text.into_bytes()),
                };
                conversation.emit(line, number, event);
                true
            }
        }
    }

    pub fn is_mcp(&self) -> bool {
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

fn is_event_field(line: &Line) -> bool {
    EVENT_FIELDS.iter().any(|field| line.text.trim_start().starts_with(field))
}

/// Reads the next event of a stream that has data.
pub fn event(source: &mut Source) -> Option<Part> {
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
