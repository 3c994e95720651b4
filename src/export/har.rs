//! HAR 1.2: an entry for each HTTP exchange, and for each stdio request with its response.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Exporter;
use super::pending::Pending;
use crate::capture::correlation::Correlation;
use crate::capture::har_extension::{RecordMeta, UNKNOWN_URL};
use crate::capture::record::{Entry, Event, FrameKind, Header, Launch, Record, Request, Response, value_of};
use crate::protocol::Side;
use crate::protocol::names::{header, media};

/// HAR holds an exchange in one piece, so those that are open at once have to fit in this. Otherwise the export fails.
const MAX_HELD_BYTES: usize = 512 * 1024 * 1024;
/// What a record is reckoned to take, besides its text.
const RECORD_BYTES: usize = 512;

pub struct Har {
    /// Microseconds since 1970 of each launch's start, and of the latest record.
    origins: HashMap<Option<Launch>, i64>,
    now: i64,
    exchanges: HashMap<u64, Draft>,
    calls: Pending<Draft>,
    /// Records that belong to no entry.
    loose: Vec<RecordMeta>,
    held_bytes: usize,
    /// Entries finish in one order and are listed in another, so they wait in a file.
    spool: BufWriter<File>,
    /// The start, offset and length of each.
    spooled: Vec<(i64, u64, u64)>,
}

impl Har {
    pub fn new() -> io::Result<Har> {
        let spool = BufWriter::new(tempfile::tempfile()?);
        Ok(Har {
            origins: HashMap::new(),
            now: -1,
            exchanges: HashMap::new(),
            calls: Pending::default(),
            loose: Vec::new(),
            held_bytes: 0,
            spool,
            spooled: Vec::new(),
        })
    }

    /// A stdio request waits for its response, and any other line is an entry of its own.
    fn add_line(&mut self, correlation: Correlation, from: Side, record: Record) -> io::Result<()> {
        if let Some(key) = correlation.asks().map(|id| (record.launch, from, id.to_owned())) {
            let draft = self.extend(None, record);
            self.calls.insert(key.clone(), draft);
            return self.calls.evict_duplicate(&key, 1).map_or(Ok(()), |unanswered| self.write(unanswered));
        }
        let key = correlation.answers().map(|id| (record.launch, from.peer(), id.to_owned()));
        let request = key.and_then(|key| self.calls.answer(&key, |_| ()));
        let draft = self.extend(request, record);
        self.write(draft)
    }

    fn extend(&mut self, draft: Option<Draft>, record: Record) -> Draft {
        let mut draft = draft.unwrap_or_else(|| Draft { start: self.now, ..Draft::default() });
        self.held_bytes += draft.add(Record { at: self.now.abs_diff(draft.start), ..record });
        draft
    }

    fn write(&mut self, draft: Draft) -> io::Result<()> {
        self.held_bytes -= draft.record_metas.len() * RECORD_BYTES + draft.bodies.iter().map(Vec::len).sum::<usize>();
        let (start, text) = (draft.start, draft.into_entry().to_string());
        let offset = self.spooled.last().map_or(0, |(_, offset, length)| offset + length);
        self.spooled.push((start, offset, text.len() as u64));
        self.spool.write_all(text.as_bytes())
    }
}

impl Exporter for Har {
    fn add(&mut self, Entry { record, .. }: Entry, _: &mut dyn Write) -> io::Result<()> {
        if let Event::Capture(preamble) = &record.event {
            self.origins.insert(record.launch, preamble.started_date_time.map_or(0, Timestamp::as_microsecond));
        }
        let origin = self.origins.get(&record.launch).copied().unwrap_or(0);
        // Times are all that keeps the order, so no two may be equal.
        self.now = origin.saturating_add_unsigned(record.at).min(Timestamp::MAX.as_microsecond()).max(self.now + 1);
        self.held_bytes += RECORD_BYTES;
        match (&record.event, record.exchange) {
            (event, Some(number)) => {
                let (is_last, open) = (matches!(event, Event::End(_)), self.exchanges.remove(&number));
                let draft = self.extend(open, record);
                if is_last { self.write(draft)? } else { drop(self.exchanges.insert(number, draft)) }
            }
            (Event::Frame(frame), None) => {
                let messages =
                    if frame.kind == FrameKind::Line { Correlation::all_of(&frame.text) } else { Vec::new() };
                self.add_line(messages.into_iter().next().unwrap_or_default(), frame.from, record)?;
            }
            _ => self.loose.push(RecordMeta { record: Record { at: self.now.unsigned_abs(), ..record }, length: None }),
        }
        if self.held_bytes > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 20;
            return Err(io::Error::other(format!(
                "its streams hold more than {limit} MiB, too much for HAR; use --format messages"
            )));
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        std::mem::take(&mut self.exchanges).into_values().try_for_each(|draft| self.write(draft))?;
        while let Some(unanswered) = self.calls.evict(0) {
            self.write(unanswered)?;
        }
        let creator = json!({ "name": "mcplint", "version": env!("CARGO_PKG_VERSION") });
        write!(out, r#"{{"log":{{"version":"1.2","creator":{creator},"_mcplint":"#)?;
        serde_json::to_writer(&mut *out, &self.loose)?;
        write!(out, r#","entries":["#)?;
        let mut spool = self.spool.into_inner()?;
        self.spooled.sort_unstable();
        for (index, (_, offset, length)) in self.spooled.into_iter().enumerate() {
            writeln!(out, "{}", if index == 0 { "" } else { "," })?;
            spool.seek(SeekFrom::Start(offset))?;
            io::copy(&mut (&spool).take(length), out)?;
        }
        writeln!(out, "\n]}}}}")
    }
}

#[derive(Default)]
struct Draft {
    start: i64,
    request: Option<Request>,
    /// With the microseconds that it took to come.
    response: Option<(u64, Response)>,
    /// The client's, then the server's.
    bodies: [Vec<u8>; 2],
    record_metas: Vec<RecordMeta>,
}

impl Draft {
    /// Moves out of the record what HAR has a field for, and returns the bytes of body that it adds.
    fn add(&mut self, mut record: Record) -> usize {
        let mut length = None;
        match &mut record.event {
            Event::Request(head) => {
                self.request = Some(head.clone());
                (head.method, head.url, head.headers) = Default::default();
            }
            Event::Response(head) => {
                self.response = Some((record.at, head.clone()));
                (head.status, head.headers) = Default::default();
            }
            Event::Frame(frame) => {
                let bytes = frame.binary().unwrap_or_else(|| std::mem::take(&mut frame.text).into_bytes());
                frame.text.clear();
                length = Some(bytes.len());
                self.bodies[usize::from(frame.from != Side::Client)].extend(bytes);
            }
            _ => {}
        }
        self.record_metas.push(RecordMeta { record, length });
        length.unwrap_or(0)
    }

    fn into_entry(self) -> Value {
        let last = self.record_metas.last().map(|meta| &meta.record);
        let (time, is_stdio) = last.map_or((0, false), |record| (record.at, record.exchange.is_none()));
        let request = self.request.unwrap_or_else(|| stdio_request(&self.record_metas));
        let unseen = Response { status: if is_stdio { 200 } else { 0 }, ..Response::default() };
        let (wait, response) = self.response.unwrap_or((time, unseen));
        let [sent, received] = self.bodies;
        let url = if request.url.is_empty() { UNKNOWN_URL } else { &request.url };
        let query =
            url::Url::parse(url).map(|url| url.query_pairs().map(|(name, value)| Header::new(name, value)).collect());
        let started = Timestamp::from_microsecond(self.start).unwrap_or(Timestamp::MAX);
        let milliseconds = |micros: u64| micros as f64 / 1000.0;
        let reason = http::StatusCode::from_u16(response.status).ok().and_then(|status| status.canonical_reason());
        let mut entry = json!({
            "startedDateTime": format!("{started:.6}"),
            "time": milliseconds(time),
            "request": {
                "method": request.method, "url": url, "httpVersion": request.http_version,
                "cookies": [], "headers": request.headers, "queryString": query.unwrap_or_else(|_| Vec::new()),
                "headersSize": -1, "bodySize": sent.len(),
            },
            "response": {
                "status": response.status, "statusText": reason.unwrap_or_default(), "httpVersion": response.http_version,
                "cookies": [], "headers": response.headers,
                "content": content(received, &response.headers, "encoding", is_stdio),
                "redirectURL": value_of(&response.headers, "Location").unwrap_or_default(),
                "headersSize": -1, "bodySize": -1,
            },
            "cache": {},
            "timings": { "send": 0, "wait": milliseconds(wait), "receive": milliseconds(time.saturating_sub(wait)) },
            "_mcplint": self.record_metas,
        });
        if !sent.is_empty() {
            let mut posted = content(sent, &request.headers, "_encoding", is_stdio);
            posted.shift_remove("size");
            entry["request"]["postData"] = posted.into();
        }
        entry
    }
}

/// Named so that a viewer's list shows which pipe began it.
fn stdio_request(record_metas: &[RecordMeta]) -> Request {
    let url = match record_metas.first().map(|meta| (&meta.record.event, meta.record.exchange)) {
        Some((Event::Frame(frame), None)) if frame.kind == FrameKind::Stderr => "stdio://server/stderr",
        Some((Event::Frame(frame), None)) if frame.from == Side::Client => "stdio://server/stdin",
        Some((_, None)) => "stdio://server/stdout",
        _ => UNKNOWN_URL,
    };
    Request { method: "POST".into(), url: url.into(), ..Request::default() }
}

fn content(body: Vec<u8>, headers: &[Header], encoding_field: &str, is_stdio: bool) -> serde_json::Map<String, Value> {
    let media_type = value_of(headers, header::CONTENT_TYPE).unwrap_or(if is_stdio { media::JSON } else { "" });
    let mut fields = vec![("size", json!(body.len())), ("mimeType", json!(media_type))];
    match String::from_utf8(body) {
        Ok(text) => fields.push(("text", text.into())),
        Err(binary) => {
            fields.extend([("text", BASE64.encode(binary.as_bytes()).into()), (encoding_field, "base64".into())])
        }
    }
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
