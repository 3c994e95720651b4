use std::borrow::Cow;

use super::write::name_of;
use crate::capture::record::{
    Action, ActionKind, End, EndReason, Event, Frame, FrameKind, Header, Launch, Record, Request, Response,
};
use crate::protocol::Side;
use crate::syntax::json::strings;

/// The record on a line without its ending, if it is a usual one in mcplint's own spelling.
pub fn parse_fast(line: &[u8]) -> Option<Record> {
    let mut rest = Rest(line);
    let event = rest.event()?;
    let at = rest.past(r#","at":"#)?.number()?;
    let exchange = match rest.past(r#","exchange":"#) {
        Some(rest) => Some(rest.number()?),
        None => None,
    };
    let launch = match rest.past(r#","launch":"#) {
        Some(rest) => Some(Launch::new(rest.number()?.try_into().ok()?)?),
        None => None,
    };
    (rest.0 == b"}").then(|| Record { event, at, exchange, launch, secrets: Vec::new() })
}

struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    fn event(&mut self) -> Option<Event> {
        self.past(r#"{"type":""#)?;
        if self.past(r#"frame","from":""#).is_some() {
            self.frame().map(Event::Frame)
        } else if self.past(r#"request""#).is_some() {
            self.request().map(Event::Request)
        } else if self.past(r#"response""#).is_some() {
            self.response().map(Event::Response)
        } else if self.past(r#"action","kind":"rewrite""#).is_some() {
            self.rewrite().map(Event::Action)
        } else {
            self.past(r#"end","reason":"complete","by":"server""#)?;
            Some(Event::End(End::new(EndReason::Complete, Some(Side::Server))))
        }
    }

    fn frame(&mut self) -> Option<Frame> {
        const KINDS: [FrameKind; 4] = [FrameKind::Body, FrameKind::Event, FrameKind::Line, FrameKind::Stderr];
        let from = Side::ALL.into_iter().find(|side| self.past(side.name()).is_some())?;
        self.past(r#"","kind":""#)?;
        let kind = KINDS.into_iter().find(|kind| self.past(name_of(*kind)).is_some())?;
        let rest = &mut self.past(r#"","text":""#)?.0;
        Some(Frame::of_text(from, kind, strings::read(rest, rest.len())?.into()))
    }

    fn request(&mut self) -> Option<Request> {
        Some(Request {
            method: self.past(r#","method":""#)?.text()?,
            url: self.past(r#","url":""#)?.text()?,
            http_version: self.past(r#","httpVersion":""#)?.text()?,
            headers: self.past(r#","headers":["#)?.headers()?,
            added_headers: self.past(r#","addedHeaders":["#).map_or(Some(Vec::new()), Rest::headers)?,
            connection: Some(self.past(r#","connection":""#)?.text()?),
            ..Request::default()
        })
    }

    fn response(&mut self) -> Option<Response> {
        Some(Response {
            status: self.past(r#","status":"#)?.number()?.try_into().ok()?,
            http_version: self.past(r#","httpVersion":""#)?.text()?,
            headers: self.past(r#","headers":["#)?.headers()?,
            ..Response::default()
        })
    }

    fn rewrite(&mut self) -> Option<Action> {
        Some(Action {
            kind: ActionKind::Rewrite,
            subject: self.past(r#","subject":""#)?.text()?,
            before: Some(self.past(r#","before":""#)?.text()?),
            after: Some(self.past(r#","after":""#)?.text()?),
            detail: None,
        })
    }

    fn headers(&mut self) -> Option<Vec<Header>> {
        const USUAL_HEADERS: usize = 12;
        let mut headers = Vec::with_capacity(USUAL_HEADERS);
        while self.past("]").is_none() {
            if !headers.is_empty() {
                self.past(",")?;
            }
            let name = self.past(r#"{"name":""#)?.text()?;
            headers.push(Header { name, value: self.past(r#","value":""#)?.text()? });
            self.past("}")?;
        }
        Some(headers)
    }

    fn text<T: for<'a> From<Cow<'a, str>>>(&mut self) -> Option<T> {
        strings::read(&mut self.0, 0).map(T::from)
    }

    fn number(&mut self) -> Option<u64> {
        let (digits, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.0 = rest;
        if matches!(digits, [] | [b'0', _, ..]) {
            return None;
        }
        digits.iter().try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))
    }

    /// Takes `literal` if it comes next.
    #[inline]
    fn past(&mut self, literal: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(literal.as_bytes())?;
        Some(self)
    }
}
