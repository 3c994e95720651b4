//! Writes common records without `serde`.

use crate::capture::record::{
    Action, ActionKind, End, EndReason, Event, Frame, FrameKind, Header, HeadersKnown, Record, Request, Response,
};
use crate::protocol::Side;
use crate::syntax::json::strings;

/// Appends the record's line, without a line feed.
pub fn write(record: &Record, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let Record { event, at, exchange, launch, secrets } = record;
    let mut line = Line(out);
    if !secrets.is_empty() || !line.event(event)? {
        return serde_json::to_writer(out, record);
    }
    line.number(r#","at":"#, *at)?;
    if let Some(exchange) = exchange {
        line.number(r#","exchange":"#, *exchange)?;
    }
    if let Some(launch) = launch {
        line.number(r#","launch":"#, launch.get().into())?;
    }
    line.put("}");
    Ok(())
}

struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    /// Writes nothing unless the event is a common one. No pattern has a `..`, so that a new field cannot be missed.
    fn event(&mut self, event: &Event) -> serde_json::Result<bool> {
        match event {
            Event::Request(Request {
                method,
                url,
                http_version,
                headers,
                headers_known: HeadersKnown::All,
                added_headers,
                connection: Some(connection),
                server_address: None,
                relayed: false,
            }) => {
                self.text(r#"{"type":"request","method":"#, method);
                self.text(r#","url":"#, url);
                self.text(r#","httpVersion":"#, http_version);
                self.headers(r#","headers":["#, headers);
                if !added_headers.is_empty() {
                    self.headers(r#","addedHeaders":["#, added_headers);
                }
                self.text(r#","connection":"#, connection);
            }
            Event::Response(Response { status, http_version, headers, headers_known: HeadersKnown::All }) => {
                self.number(r#"{"type":"response","status":"#, (*status).into())?;
                self.text(r#","httpVersion":"#, http_version);
                self.headers(r#","headers":["#, headers);
            }
            Event::Frame(Frame {
                from,
                kind,
                partial: false,
                approximate: false,
                rebuilt: false,
                encoding: None,
                text,
                index: _,
                prescan: _,
            }) => {
                self.put(r#"{"type":"frame","from":""#);
                self.put(from.name());
                self.put(r#"","kind":""#);
                self.put(name_of(*kind));
                self.put(r#"","text":"#);
                strings::write(text, self.0);
            }
            Event::End(End {
                reason: EndReason::Complete,
                by: Some(Side::Server),
                detail: None,
                code: None,
                signal: None,
            }) => {
                self.put(r#"{"type":"end","reason":"complete","by":"server""#);
            }
            Event::Action(Action {
                kind: ActionKind::Rewrite,
                subject,
                before: Some(before),
                after: Some(after),
                detail: None,
            }) => {
                self.text(r#"{"type":"action","kind":"rewrite","subject":"#, subject);
                self.text(r#","before":"#, before);
                self.text(r#","after":"#, after);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn headers(&mut self, before: &str, headers: &[Header]) {
        self.put(before);
        for (index, Header { name, value }) in headers.iter().enumerate() {
            if index > 0 {
                self.put(",");
            }
            self.text(r#"{"name":"#, name);
            self.text(r#","value":"#, value);
            self.put("}");
        }
        self.put("]");
    }

    #[inline]
    fn text(&mut self, before: &str, text: &str) {
        self.put(before);
        strings::write(text, self.0);
    }

    #[inline]
    fn number(&mut self, before: &str, number: u64) -> serde_json::Result<()> {
        self.put(before);
        serde_json::to_writer(&mut *self.0, &number)
    }

    #[inline]
    fn put(&mut self, literal: &str) {
        self.0.extend_from_slice(literal.as_bytes());
    }
}

pub(super) fn name_of(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Body => "body",
        FrameKind::Event => "event",
        FrameKind::Line => "line",
        FrameKind::Stderr => "stderr",
    }
}
