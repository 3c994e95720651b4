//! OpenTelemetry spans in OTLP's JSON encoding: one for each request and notification.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::json;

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
/// The same for requests that share an id.
const MAX_NAMESAKES: usize = 256;
const LONGEST_ATTRIBUTE: usize = 1024;
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;
const OPENING: &str = r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"mcplint"}}]},"scopeSpans":[{"scope":{"name":"mcplint"},"spans":["#;

/// The launch, the sender and the id of a request.
type Call = (Option<Launch>, Side, String);

/// What the head of an HTTP request, or the launch of a stdio server, says about its messages.
#[derive(Clone, Default)]
struct Context {
    launch: Option<Launch>,
    exchange: Option<u64>,
    session: Option<String>,
    traceparent: Option<String>,
}

struct Span {
    name: String,
    call: Option<Call>,
    context: Context,
    start: u64,
    attributes: Vec<(&'static str, String)>,
    error: Option<String>,
}

pub struct Otlp {
    started: Timestamp,
    /// How many microseconds after the first each launch began.
    launches: HashMap<Option<Launch>, u64>,
    now: u64,
    exchanges: BTreeMap<u64, Context>,
    /// By serial number.
    pending: BTreeMap<u64, Span>,
    calls: HashMap<Call, Vec<u64>>,
    spans: u64,
    written: bool,
}

impl Otlp {
    /// `started` is used if the capture does not say when it began.
    pub fn new(started: Timestamp) -> Otlp {
        Otlp {
            started,
            launches: HashMap::new(),
            now: 0,
            exchanges: BTreeMap::new(),
            pending: BTreeMap::new(),
            calls: HashMap::new(),
            spans: 0,
            written: false,
        }
    }

    fn begin(
        &mut self,
        message: Value,
        correlation: &Correlation,
        from: Side,
        context: Context,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let call = correlation.asks().map(|id| (context.launch, from, id.to_owned()));
        let span = Span { call: call.clone(), start: self.now, ..Span::of(message, from, context) };
        self.spans += 1;
        self.pending.insert(self.spans, span);
        let Some(call) = call else { return self.write(self.spans, out) };
        let namesakes = self.calls.entry(call).or_default();
        namesakes.push(self.spans);
        let crowded = namesakes.first().filter(|_| namesakes.len() > MAX_NAMESAKES);
        let oldest = crowded.or(self.pending.keys().next().filter(|_| self.pending.len() > MAX_PENDING)).copied();
        oldest.map_or(Ok(()), |serial| self.abandon(serial, out))
    }

    fn answer(&mut self, response: Value, call: &Call, context: &Context, out: &mut dyn Write) -> io::Result<()> {
        let closeness = |serial: &&u64| {
            let asked = self.pending.get(serial).map(|span| &span.context);
            asked.map(|asked| (asked.exchange == context.exchange, asked.session == context.session))
        };
        let Some(&serial) = self.calls.get(call).and_then(|serials| serials.iter().max_by_key(closeness)) else {
            return Ok(());
        };
        if let Some(span) = self.pending.get_mut(&serial) {
            span.note_outcome(response);
        }
        self.write(serial, out)
    }

    fn abandon(&mut self, serial: u64, out: &mut dyn Write) -> io::Result<()> {
        if let Some(span) = self.pending.get_mut(&serial) {
            span.attributes.push(("mcplint.outcome", "unanswered".into()));
        }
        self.write(serial, out)
    }

    fn write(&mut self, serial: u64, out: &mut dyn Write) -> io::Result<()> {
        let Some(span) = self.pending.remove(&serial) else { return Ok(()) };
        if let Some((call, mut namesakes)) = span.call.as_ref().and_then(|call| self.calls.remove_entry(call)) {
            namesakes.retain(|other| *other != serial);
            self.calls.extend((!namesakes.is_empty()).then_some((call, namesakes)));
        }
        let id = |seed: u64, bytes| fingerprint(format!("{} {seed}", self.started), bytes);
        let nanoseconds = |at: u64| (self.started.as_nanosecond() + i128::from(at) * 1000).max(0).to_string();
        let attribute = |(key, value): &(_, String)| json!({ "key": key, "value": { "stringValue": shorten(value, LONGEST_ATTRIBUTE) } });
        let mut fields = json!({
            "traceId": id(0, 16), "spanId": id(serial, 8), "name": shorten(&span.name, LONGEST_ATTRIBUTE), "kind": KIND_CLIENT,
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
                    let correlation = Correlation::of(message);
                    match correlation.answers() {
                        Some(id) => {
                            self.answer(message, &(record.launch, from.peer(), id.to_owned()), &context, out)?
                        }
                        None if correlation.method.is_some() => {
                            self.begin(message, &correlation, from, context.clone(), out)?
                        }
                        None => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        while let Some(&serial) = self.pending.keys().next() {
            self.abandon(serial, out)?;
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
        Span { name, call: None, context, start: 0, attributes, error: None }
    }

    fn note_outcome(&mut self, response: Value) {
        if let Some(error) = response.get("error").filter(|error| !error.is_null()) {
            self.attributes.push(("error.type", error.get("code").map_or("_OTHER", Value::raw).to_owned()));
            self.error = Some(error.get_str("message").unwrap_or_default().to_owned());
        } else if response.path(&["result", "isError"]).and_then(Value::as_bool) == Some(true) {
            self.attributes.push(("error.type", "tool_error".into()));
            self.error = Some(String::new());
        }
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
