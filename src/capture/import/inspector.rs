//! The Protocol and Network exports of the MCP Inspector.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::marker::PhantomData;

use anyhow::bail;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::document::ReadBudget;
use super::har::model::{self, Content, Pair, Text, Timings};
use super::har::{Flow, Recorder, Timeline};
use super::skipped::Skipped;
use super::{Sink, not_recorded, rebuilt};
use crate::capture::correlation::Correlation;
use crate::capture::record::{Entry, Event, FrameKind, Position, Preamble, Record};
use crate::protocol::Side;
use crate::syntax::pseudonym;

/// What the Inspector writes in place of a secret, in brackets.
const PLACEHOLDER: &str = "REDACTED";

/// A Protocol export's items have a `message`, and a Network export's a `url`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    timestamp: Timestamp,
    /// Milliseconds until the response.
    duration: Option<f64>,
    origin: Option<Side>,
    message: Option<Box<RawValue>>,
    response: Option<Box<RawValue>>,
    url: Option<Text>,
    method: Option<String>,
    request_headers: Option<BTreeMap<String, Text>>,
    request_body: Option<Text>,
    response_status: Option<i64>,
    response_headers: Option<BTreeMap<String, Text>>,
    response_body: Option<Text>,
}

pub fn read(text: impl BufRead, sink: Sink) -> anyhow::Result<Option<String>> {
    let items: Vec<Item> = ReadBudget::new().read(text, "an Inspector export", PhantomData)?;
    if items.iter().all(|item| item.url.is_some()) {
        let (mut timeline, mut skipped) = (Timeline::new(sink, "inspector"), Skipped::default());
        let flow = |(index, item): (u64, Item)| Flow::of_entry(index, item.into_har(), Recorder::Script, &mut skipped);
        (0..).zip(items).filter_map(flow).for_each(|flow| timeline.add(flow));
        return Ok(skipped.note(timeline.finish()));
    }
    read_messages(&items, sink).map(|()| None)
}

/// Each response is stored with its request, and has to be put back where it happened.
fn read_messages(items: &[Item], sink: Sink) -> anyhow::Result<()> {
    let started = items.iter().map(|item| item.timestamp).min().unwrap_or_default();
    let mut now = 0;
    let mut emit = |index: usize, at: i64, event| {
        now = at.max(now);
        sink(Entry {
            position: Position::Entry(index as u64),
            offset: None,
            record: Record::new(now as u64, None, event),
        });
    };
    emit(0, 0, Event::Capture(Preamble { started_date_time: Some(started), ..Preamble::new("inspector") }.into()));
    let mut responses: BTreeSet<(i64, usize, Side, &str)> = BTreeSet::new();
    let mut sequence = Sequence::default();
    for (index, item) in items.iter().enumerate() {
        let (Some(from), Some(message)) = (item.origin, &item.message) else {
            bail!(
                "entry {index} has no `message` and `origin`; export the Protocol or Network tab of a current Inspector"
            );
        };
        let at = item.timestamp.as_microsecond() - started.as_microsecond();
        // Within one millisecond a side's response follows its other messages, and precedes its peer's.
        while let Some(&(due, index, by, text)) =
            responses.first().filter(|(due, _, by, _)| *due < at || *due == at && *by != from)
        {
            emit(index, due, line(by, text));
            responses.pop_first();
        }
        if from == Side::Client && sequence.skips_to(message.get()) {
            emit(index, at, not_recorded(None, 0));
        }
        emit(index, at, line(from, message.get()));
        if let Some(response) = &item.response {
            let due = at.saturating_add((item.duration.unwrap_or(0.0) * 1000.0) as i64);
            responses.insert((due, index, from.peer(), response.get()));
        }
    }
    responses.into_iter().for_each(|(due, index, by, text)| emit(index, due, line(by, text)));
    Ok(())
}

/// An export may hold only the pinned or the unpinned messages. The Inspector numbers its requests in order and
/// always completes its handshake, which shows where some of its own are left out.
#[derive(Default)]
struct Sequence {
    last_id: Option<u64>,
    awaits_initialized: bool,
}

impl Sequence {
    /// Whether something is missing before this message of the client's.
    fn skips_to(&mut self, message: &str) -> bool {
        let Some(correlation) = Correlation::all_of(message).pop().filter(|correlation| correlation.method.is_some())
        else {
            return false;
        };
        let was_awaited = std::mem::replace(&mut self.awaits_initialized, correlation.is("initialize"));
        let id = correlation.asks().and_then(|id| id.parse::<u64>().ok());
        let skips_id = id.zip(self.last_id).is_some_and(|(id, last)| id.saturating_sub(last) > 1);
        self.last_id = id.or(self.last_id);
        skips_id || was_awaited && !correlation.is("notifications/initialized") && !correlation.is("initialize")
    }
}

fn line(from: Side, indented: &str) -> Event {
    rebuilt(from, FrameKind::Line, indented.lines().map(str::trim_start).collect::<String>().into_bytes())
}

/// In any JSON or form, the Inspector replaces the string of each member with a name such as `code` or `token`.
fn usable(body: Text) -> Option<Text> {
    let text = body.lossy();
    if !text.contains(PLACEHOLDER) || text.lines().any(|line| line.starts_with("data:")) {
        return Some(body);
    }
    // The rules of a login could take equal placeholders for equal secrets, so only a message is kept.
    let replaced = text.replace(&format!("\":\"[{PLACEHOLDER}]\""), &format!("\":\"{}\"", pseudonym::UNKNOWN));
    text.contains("\"jsonrpc\"").then(|| Text(replaced.into_bytes()))
}

impl Item {
    fn into_har(self) -> model::Entry {
        let pair = |(name, value): (String, Text)| Pair { name: Text(name.into_bytes()), value: Some(value) };
        let pairs =
            |headers: Option<BTreeMap<String, Text>>| headers.map(|headers| headers.into_iter().map(pair).collect());
        let content = |body: Option<Text>| Some(Content { text: body.and_then(usable), ..Content::default() });
        let request = model::Request {
            method: self.method.unwrap_or_else(|| "GET".into()),
            url: self.url.unwrap_or_default(),
            headers: pairs(self.request_headers),
            post_data: content(self.request_body),
            ..model::Request::default()
        };
        let response = model::Response {
            status: self.response_status,
            headers: pairs(self.response_headers),
            content: content(self.response_body),
            ..model::Response::default()
        };
        model::Entry {
            started_date_time: self.timestamp,
            timings: Some(Timings { wait: self.duration, ..Timings::default() }),
            request,
            response: Some(response),
            ..model::Entry::default()
        }
    }
}
