//! Parses common records without `serde`.

use std::borrow::Cow;

use super::write::name_of;
use crate::capture::record::{
    Action, ActionKind, End, EndReason, Event, Frame, FrameKind, Header, Launch, Record, Request, Response,
};
use crate::protocol::Side;
use crate::syntax::json::strings;

/// Parses a line without its ending. Returns `None` unless it is a common record, exactly as mcplint writes it.
pub fn parse_fast(line: &[u8]) -> Option<Record> {
    let mut rest = Parser(line);
    let event = rest.event()?;
    let at = rest.eat(r#","at":"#)?.number()?;
    let exchange = match rest.eat(r#","exchange":"#) {
        Some(rest) => Some(rest.number()?),
        None => None,
    };
    let launch = match rest.eat(r#","launch":"#) {
        Some(rest) => Some(Launch::new(rest.number()?.try_into().ok()?)?),
        None => None,
    };
    (rest.0 == b"}").then(|| Record { event, at, exchange, launch, secrets: Vec::new() })
}

struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn event(&mut self) -> Option<Event> {
        self.eat(r#"{"type":""#)?;
        if self.eat(r#"frame","from":""#).is_some() {
            self.frame().map(Event::Frame)
        } else if self.eat(r#"request""#).is_some() {
            self.request().map(Event::Request)
        } else if self.eat(r#"response""#).is_some() {
            self.response().map(Event::Response)
        } else if self.eat(r#"action","kind":"rewrite""#).is_some() {
            self.rewrite().map(Event::Action)
        } else {
            self.eat(r#"end","reason":"complete","by":"server""#)?;
            Some(Event::End(End::new(EndReason::Complete, Some(Side::Server))))
        }
    }

    fn frame(&mut self) -> Option<Frame> {
        const KINDS: [FrameKind; 4] = [FrameKind::Body, FrameKind::Event, FrameKind::Line, FrameKind::Stderr];
        let from = Side::ALL.into_iter().find(|side| self.eat(side.name()).is_some())?;
        self.eat(r#"","kind":""#)?;
        let kind = KINDS.into_iter().find(|kind| self.eat(name_of(*kind)).is_some())?;
        let rest = &mut self.eat(r#"","text":""#)?.0;
        Some(Frame::of_text(from, kind, strings::read(rest, rest.len())?.into()))
    }

    fn request(&mut self) -> Option<Request> {
        Some(Request {
            method: self.eat(r#","method":""#)?.text()?,
            url: self.eat(r#","url":""#)?.text()?,
            http_version: self.eat(r#","httpVersion":""#)?.text()?,
            headers: self.eat(r#","headers":["#)?.headers()?,
            added_headers: self.eat(r#","addedHeaders":["#).map_or(Some(Vec::new()), Parser::headers)?,
            connection: Some(self.eat(r#","connection":""#)?.text()?),
            ..Request::default()
        })
    }

    fn response(&mut self) -> Option<Response> {
        Some(Response {
            status: self.eat(r#","status":"#)?.number()?.try_into().ok()?,
            http_version: self.eat(r#","httpVersion":""#)?.text()?,
            headers: self.eat(r#","headers":["#)?.headers()?,
            ..Response::default()
        })
    }

    fn rewrite(&mut self) -> Option<Action> {
        Some(Action {
            kind: ActionKind::Rewrite,
            subject: self.eat(r#","subject":""#)?.text()?,
            before: Some(self.eat(r#","before":""#)?.text()?),
            after: Some(self.eat(r#","after":""#)?.text()?),
            detail: None,
        })
    }

    fn headers(&mut self) -> Option<Vec<Header>> {
        const TYPICAL_HEADERS: usize = 12;
        let mut headers = Vec::with_capacity(TYPICAL_HEADERS);
        while self.eat("]").is_none() {
            if !headers.is_empty() {
                self.eat(",")?;
            }
            let name = self.eat(r#"{"name":""#)?.text()?;
            headers.push(Header { name, value: self.eat(r#","value":""#)?.text()? });
            self.eat("}")?;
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
    fn eat(&mut self, literal: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(literal.as_bytes())?;
        Some(self)
    }
}
