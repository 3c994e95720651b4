//! How the screen puts traffic into a few words. What comes from the wire is not yet escaped.

use std::borrow::Cow;
use std::path::Path;

use super::trace::{Kind, Phase, Row, Status};
use crate::capture::record::{Action, ActionKind, End, EndReason, Frame, FrameKind, Gap, GapReason, Preamble};
use crate::protocol::Side;
use crate::report::words::counted;
use crate::state::{Message, MessageKind};
use crate::syntax::json::Value;
use crate::syntax::sse;

/// What a capture is of: a server's configured name, its command or URL, or else `name`.
pub fn title(preamble: &Preamble, name: &str) -> String {
    let base = |path: &str| Path::new(path).file_name().map_or(path.into(), |base| base.to_string_lossy().into_owned());
    let word = |word: &String| if Path::new(word).is_absolute() { base(word) } else { word.clone() };
    match (&preamble.name, &preamble.command[..], &preamble.upstream) {
        (Some(name), ..) => name.clone(),
        (_, [], Some(upstream)) => upstream.clone(),
        (_, [], None) => base(name),
        (_, command, _) => command.iter().map(word).collect::<Vec<_>>().join(" "),
    }
}

pub fn method(message: &Message) -> &str {
    match message.kind {
        MessageKind::Request | MessageKind::Notification => message.method(),
        MessageKind::Result => "(result)",
        MessageKind::Error => "(error)",
        MessageKind::Batch => "(batch)",
        MessageKind::Invalid => "(not JSON-RPC)",
    }
}

pub fn gist(message: &Message) -> Cow<'_, str> {
    fn plain(value: Value<'_>) -> &str {
        value.as_str().unwrap_or(value.raw())
    }
    let param = |name| message.param(name).map(plain).filter(|text| *text != "{}");
    let joined = |first, between, second| match (param(first), param(second)) {
        (Some(first), Some(second)) if second.len() < 1024 => Cow::Owned(format!("{first}{between}{second}")),
        (first, second) => Cow::Borrowed(second.or(first).unwrap_or_default()),
    };
    match (message.kind, message.method()) {
        (MessageKind::Invalid, _) => message.value().raw().into(),
        (MessageKind::Batch, _) => counted(message.value().items().count() as u64, "message").into(),
        (MessageKind::Result, _) => "answers no open request".into(),
        (MessageKind::Error, _) => failure(message).unwrap_or_default().into(),
        (_, "notifications/progress") => joined("progress", " of ", "total"),
        (_, "notifications/message") => joined("level", ": ", "data"),
        _ => {
            let telling = ["arguments", "uri", "status", "reason", "message", "level", "protocolVersion"];
            telling.into_iter().find_map(param).unwrap_or_default().into()
        }
    }
}

/// What an error, or a tool that failed, says.
pub fn failure(response: &Message) -> Option<&str> {
    match response.result() {
        Some(result) => {
            result.get("isError")?.as_bool()?.then(|| result.get("content")?.items().next()?.get_str("text"))?
        }
        None => response.error()?.get_str("message"),
    }
}

pub fn frame_text(frame: &Frame) -> Cow<'_, str> {
    frame.binary().map_or(Cow::Borrowed(&frame.text), |bytes| String::from_utf8_lossy(&bytes).into_owned().into())
}

/// The text that stands for a message: for an event, its data.
pub fn message_text(frame: &Frame) -> String {
    let text = frame_text(frame);
    let data = (frame.kind == FrameKind::Event).then(|| sse::Event::parse(&text).data).flatten();
    data.unwrap_or_else(|| text.into_owned())
}

/// Servers colour their logs; the row leaves the codes out, and the detail spells them.
pub fn log_line(frame: &Frame) -> String {
    let text = frame_text(frame);
    let start = &text[..text.floor_char_boundary(2048)];
    anstream::adapter::strip_str(start).to_string().trim_end().replace('\t', "    ")
}

/// `status` is that of the row that ends so.
pub fn ending(end: &End, status: Status) -> String {
    let by = end.by.map_or("one side".to_owned(), |side| format!("the {side}"));
    let what = match (end.reason, end.code, end.signal) {
        (EndReason::Complete, ..) => "the response is complete".to_owned(),
        // This is how a client leaves a stream that it is done with, and how it cancels a call.
        (EndReason::Aborted, ..) if end.by == Some(Side::Client) => {
            let rest = if status == Status::Cancelled { " before the answer" } else { "" };
            return format!("the client closed the stream{rest}");
        }
        (EndReason::Aborted, ..) => format!("{by} dropped the connection"),
        (EndReason::Undelivered, ..) => "the server was not reached".to_owned(),
        (EndReason::Unknown, ..) => "the capture does not show how it ended".to_owned(),
        (EndReason::Closed, ..) if end.by == Some(Side::Client) => "the client closed the server's stdin".to_owned(),
        (EndReason::Closed, ..) => "the server closed its stdout".to_owned(),
        (EndReason::Signalled, _, Some(signal)) => format!("the server was sent signal {signal}"),
        (EndReason::Signalled, ..) => "the server was told to stop".to_owned(),
        (EndReason::Exited, Some(code), _) => format!("the server exited with code {code}"),
        (EndReason::Exited, _, Some(signal)) => format!("the server was ended by signal {signal}"),
        (EndReason::Exited, ..) => "the server exited".to_owned(),
    };
    end.detail.iter().fold(what, |what, detail| format!("{what}: {detail}"))
}

pub fn gap(gap: &Gap) -> String {
    let why = match gap.reason {
        GapReason::TooLarge => "too large to keep",
        GapReason::Undecodable => "could not be decompressed",
        GapReason::Overload => "came faster than it could be written",
        GapReason::NotRecorded => "left out of the file",
        GapReason::Unsaved => "could not be written",
        GapReason::Trimmed => "dropped to keep the capture small",
        GapReason::Crashed => "lost to a bug in mcplint",
    };
    format!("traffic is missing here: {why}{}", gap.size.map(|bytes| format!(" ({})", size(bytes))).unwrap_or_default())
}

pub fn action(Action { kind, subject, before, after, detail }: &Action) -> String {
    let verb = match kind {
        ActionKind::Rewrite => return rewrite(subject, before.as_deref(), after.as_deref()),
        ActionKind::Provoke => "provoked",
        ActionKind::Expect => "expects",
        ActionKind::Inject => return format!("mcplint injected {}", detail.as_ref().unwrap_or(subject)),
    };
    let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("mcplint {verb} {subject}{detail}")
}

fn rewrite(subject: &str, before: Option<&str>, after: Option<&str>) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("mcplint rewrote {subject}: {before} → {after}"),
        (Some(before), None) => format!("mcplint removed {subject}: {before}"),
        (None, Some(after)) => format!("mcplint added {subject}: {after}"),
        (None, None) => format!("mcplint changed {subject}"),
    }
}

pub fn status(row: &Row, phase: Phase) -> Cow<'static, str> {
    Cow::Borrowed(match row.status {
        Status::Done => "",
        Status::Pending if phase == Phase::Ended => "no answer",
        Status::Pending => "pending",
        Status::Streaming => "stream",
        Status::Ok => "ok",
        Status::Failed => "failed",
        Status::Error(None) => "error",
        Status::Error(Some(code)) => return format!("err {code}").into(),
        Status::Http(status) => return format!("HTTP {status}").into(),
        Status::NeedsInput => "asks input",
        Status::Task => "task",
        Status::Cancelled => "cancelled",
        Status::Unanswered => "no answer",
        Status::Undelivered if row.kind == Kind::Ending => "failed",
        Status::Undelivered => "not sent",
    })
}

/// A moment of the capture, from its start.
pub fn time(micros: u64) -> String {
    match micros / 1_000_000 {
        seconds @ ..600 => format!("{}:{:02}.{:03}", seconds / 60, seconds % 60, micros / 1000 % 1000),
        seconds @ ..360_000 => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        seconds => format!("{} d", seconds / 86_400),
    }
}

pub fn duration(micros: u64) -> String {
    match micros {
        ..9_950 => format!("{:.1} ms", micros as f64 / 1e3),
        9_950..1_000_000 => format!("{} ms", (micros + 50) / 1000),
        1_000_000..60_000_000 => format!("{:.1} s", micros as f64 / 1e6),
        60_000_000..7_200_000_000 => format!("{} min", micros / 60_000_000),
        _ => format!("{} h", micros / 3_600_000_000),
    }
}

pub fn tokens(count: usize) -> String {
    if count < 10_000 { count.to_string() } else { format!("{:.1}k", count as f64 / 1e3) }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
