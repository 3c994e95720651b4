//! OpenTelemetry spans in OTLP's JSON encoding: one for each request and notification.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::json;

use super::pending::Pending;
use super::{Exporter, message_in};
use crate::capture::correlation::Correlation;
use crate::capture::record::{Entry, Event, Launch, value_of};
use crate::protocol::Side;
use crate::protocol::names::header;
use crate::syntax::fingerprint;
use crate::syntax::json::Value;
use crate::syntax::text::shorten;

/// Past this many unanswered requests, or open exchanges, the oldest is given up.
const MAX_PENDING: usize = 65_536;
/// Past this many unanswered requests that share an id, the oldest of them is given up.
const MAX_DUPLICATES: usize = 256;
const LONGEST_ATTRIBUTE: usize = 1024;
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;
const OPENING: &str = r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"mcplint"}}]},"scopeSpans":[{"scope":{"name":"mcplint"},"spans":["#;

/// What the head of an HTTP request, or the launch of a stdio server, says about its messages.
#[derive(Clone, Default)]
struct Context {
    launch: Option<Launch>,
    exchange: Option<u64>,
    session: Option<String>,
    traceparent: Option<String>,
}

#[derive(Default)]
struct Span {
    name: String,
    serial: u64,
    context: Context,
    start: u64,
    attributes: Vec<(&'static str, String)>,
    error: Option<String>,
}

#[derive(Default)]
pub struct Otlp {
    started: Timestamp,
    /// How many microseconds after the first each launch began.
    launches: HashMap<Option<Launch>, u64>,
    now: u64,
    exchanges: BTreeMap<u64, Context>,
    pending: Pending<Span>,
    spans: u64,
    written: bool,
}

impl Otlp {
    /// `started` is used if the capture does not say when it began.
    pub fn new(started: Timestamp) -> Otlp {
        Otlp { started, ..Otlp::default() }
    }

    fn add_message(&mut self, message: Value, from: Side, context: &Context, out: &mut dyn Write) -> io::Result<()> {
        let correlation = Correlation::of(message);
        if let Some(id) = correlation.answers() {
            let closeness =
                |span: &Span| (span.context.exchange == context.exchange, span.context.session == context.session);
            let answered = self.pending.answer(&(context.launch, from.peer(), id.to_owned()), closeness);
            return answered.map_or(Ok(()), |span| self.write(span.with_outcome(message), out));
        }
        if correlation.method.is_none() {
            return Ok(());
        }
        self.spans += 1;
        let span = Span { serial: self.spans, start: self.now, ..Span::of(message, from, context.clone()) };
        let Some(id) = correlation.id else { return self.write(span, out) };
        let key = (context.launch, from, id);
        self.pending.insert(key.clone(), span);
        let evicted = self.pending.evict_duplicate(&key, MAX_DUPLICATES).or_else(|| self.pending.evict(MAX_PENDING));
        evicted.map_or(Ok(()), |span| self.write_unanswered(span, out))
    }

    fn write_unanswered(&mut self, mut span: Span, out: &mut dyn Write) -> io::Result<()> {
        span.attributes.push(("mcplint.outcome", "unanswered".into()));
        self.write(span, out)
    }

    fn write(&mut self, span: Span, out: &mut dyn Write) -> io::Result<()> {
        let id = |seed: u64, bytes| fingerprint(format!("{} {seed}", self.started), bytes);
        let nanoseconds = |at: u64| (self.started.as_nanosecond() + i128::from(at) * 1000).max(0).to_string();
        let attribute = |(key, value): &(_, String)| json!({ "key": key, "value": { "stringValue": shorten(value, LONGEST_ATTRIBUTE) } });
        let mut fields = json!({
            "traceId": id(0, 16), "spanId": id(span.serial, 8), "name": shorten(&span.name, LONGEST_ATTRIBUTE), "kind": KIND_CLIENT,
            "startTimeUnixNano": nanoseconds(span.start), "endTimeUnixNano": nanoseconds(self.now.max(span.start)),
            "attributes": Vec::from_iter(span.attributes.iter().map(attribute)),
        });
        if let Some((trace, parent)) = span.context.traceparent.as_deref().and_then(parse_traceparent) {
            (fields["traceId"], fields["parentSpanId"]) = (trace.into(), parent.into());
        }
        if let Some(message) = span.error {
            fields["status"] = json!({ "code": STATUS_ERROR, "message": shorten(&message, LONGEST_ATTRIBUTE) });
        }
        let before = if std::mem::replace(&mut self.written, true) { "," } else { OPENING };
        write!(out, "{before}{fields}")
    }
}

impl Exporter for Otlp {
    fn add(&mut self, Entry { record, .. }: Entry, out: &mut dyn Write) -> io::Result<()> {
        self.now = record.at.saturating_add(self.launches.get(&record.launch).copied().unwrap_or(0));
        match (record.event, record.exchange) {
            (Event::Capture(preamble), _) => {
                let started = preamble.started_date_time.unwrap_or(self.started);
                if self.launches.is_empty() {
                    self.started = started;
                }
                let delay = started.duration_since(self.started).as_micros();
                self.launches.insert(record.launch, delay.try_into().unwrap_or(0));
            }
            (Event::Request(request), Some(number)) => {
                let [session, traceparent] =
                    [header::SESSION_ID, "traceparent"].map(|name| value_of(&request.headers, name).map(String::from));
                self.exchanges.insert(number, Context { launch: None, exchange: Some(number), session, traceparent });
                if self.exchanges.len() > MAX_PENDING {
                    self.exchanges.pop_first();
                }
            }
            (Event::End(_), Some(number)) => drop(self.exchanges.remove(&number)),
            (Event::Frame(frame), number) => {
                let from = frame.from;
                let Some(document) = message_in(frame) else { return Ok(()) };
                let context = number.and_then(|number| self.exchanges.get(&number)).cloned().unwrap_or_default();
                let context = Context { launch: record.launch, ..context };
                let root = document.root();
                for message in std::iter::once(root).chain(root.items()) {
                    self.add_message(message, from, &context, out)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        while let Some(span) = self.pending.evict(0) {
            self.write_unanswered(span, out)?;
        }
        writeln!(out, "{}]}}]}}]}}", if self.written { "" } else { OPENING })
    }
}

impl Span {
    fn of(message: Value, from: Side, mut context: Context) -> Span {
        let method = message.get_str("method").unwrap_or_default();
        let param = |path: &[&str]| Some(message.get("params")?.path(path)?.as_str()?.to_owned());
        let named = |wanted| param(&["name"]).filter(|_| method == wanted);
        let (tool, prompt) = (named("tools/call"), named("prompts/get"));
        let name =
            tool.as_ref().or(prompt.as_ref()).map_or_else(|| method.to_owned(), |target| format!("{method} {target}"));
        context.traceparent =
            param(&["_meta", "traceparent"]).filter(|sent| parse_traceparent(sent).is_some()).or(context.traceparent);
        let attributes = [
            ("mcp.method.name", Some(method.to_owned())),
            ("jsonrpc.request.id", message.get("id").map(|id| id.as_str().unwrap_or(id.raw()).to_owned())),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
            ("mcp.resource.uri", param(&["uri"])),
            ("mcp.session.id", context.session.clone()),
            ("mcplint.sender", Some(from.name().to_owned())),
        ];
        let attributes = attributes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Span { name, context, attributes, ..Span::default() }
    }

    fn with_outcome(mut self, response: Value) -> Span {
        if let Some(error) = response.get("error").filter(|error| !error.is_null()) {
            self.attributes.push(("error.type", error.get("code").map_or("_OTHER", Value::raw).to_owned()));
            self.error = Some(error.get_str("message").unwrap_or_default().to_owned());
        } else if response.path(&["result", "isError"]).and_then(Value::as_bool) == Some(true) {
            self.attributes.push(("error.type", "tool_error".into()));
            self.error = Some(String::new());
        }
        self
    }
}

/// The trace's id and the parent's, from a W3C Trace Context value.
fn parse_traceparent(value: &str) -> Option<(&str, &str)> {
    let is_hex = |part: &str, length| {
        part.len() == length && part.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|digit| digit != b'0');
    let mut parts = value.split('-');
    let (version, trace, parent, flags) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    (is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
        .then_some((trace, parent))
}
