//! One HTTP request and its response.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use url::Url;

use super::credentials::LoginRole;
use super::header_names::HeaderNames;
use super::{
    Call, ErrorCause, ErrorText, Evidence, Excerpt, Faults, Id, Locate, LoginProgress, Message, MessageKind,
    WireLocation,
};
use crate::capture::record::{Action, Header, HeadersKnown, Request, Response};
use crate::protocol::names::{header, media};
use crate::protocol::{Revisions, Side, idle};
use crate::syntax::equal::same_in_any_case;
use crate::syntax::media::lists;

/// What an HTTP exchange is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A Streamable HTTP POST. While its `revisions` include 2024-11-05 it may yet be an `SsePost`.
    Post,
    /// A GET of the MCP endpoint; it becomes `SseStream` if an `endpoint` event arrives.
    Get,
    Delete,
    /// Messages sent to the MCP endpoint by another HTTP method, such as PUT.
    WrongMethod,
    SseStream,
    SsePost,
    /// Not MCP: authorization, a CORS preflight, a page.
    Other,
}

/// How much of a body is known, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BodyState {
    /// Nothing so far, which is final once the request was judged or the response is complete.
    Empty,
    Present,
    /// All or part of it stood for a message but could not be read as one.
    Unreadable,
    /// All or part of it is missing from the capture.
    Unknown,
}

/// The text of a body that is not JSON-RPC.
#[derive(Debug)]
pub struct Body {
    pub location: WireLocation,
    pub text: String,
}

pub struct Exchange {
    pub number: u64,
    pub purpose: Purpose,
    /// Those whose transport rules may apply. Streamable HTTP counts as 2025-03-26 at least and
    /// HTTP+SSE as 2024-11-05, whatever revision their messages are in.
    pub revisions: Revisions,
    pub url: Option<Url>,
    pub request: (WireLocation, Request),
    pub response: Option<(WireLocation, Response)>,
    pub request_body: BodyState,
    pub response_body: BodyState,
    /// Kept for refusals and for exchanges that are not MCP.
    pub request_text: Option<Body>,
    pub response_text: Option<Body>,
    /// The messages in the request's body, and the calls that they started.
    pub posted: Vec<Rc<Message>>,
    pub calls: Vec<Rc<Call>>,
    /// The latest JSON-RPC response in the response's body.
    pub answer: Option<Rc<Message>>,
    /// How many SSE events other than comments came before the one at hand.
    pub events: u64,
    /// When the latest event or comment came, and whether any had an id to resume from.
    pub last_event: Option<Duration>,
    pub has_event_id: bool,
    /// What the client has been found to have done wrong in it.
    pub faults: Faults,
    /// What mcplint provoked, expected or injected in it so far.
    pub actions: Vec<Action>,
    /// The part that it played in a login, once it has ended.
    pub login_step: Cell<Option<LoginRole>>,
    /// How the step of a login went, until the outcome takes it.
    pub login: Cell<Option<Box<LoginProgress>>>,
    /// It stands for metadata that was saved by itself, and is to be judged in its `revisions`.
    pub is_saved_document: bool,
    request_names: HeaderNames,
    response_names: HeaderNames,
    is_event_stream: bool,
}

impl Exchange {
    pub fn new(number: u64, location: WireLocation, request: Request, url: Option<Url>) -> Exchange {
        Exchange {
            number,
            purpose: Purpose::Other,
            revisions: Revisions::ALL,
            url,
            request_names: HeaderNames::of(&request.headers),
            response_names: HeaderNames::of(&[]),
            is_event_stream: false,
            request: (location, request),
            response: None,
            request_body: BodyState::Empty,
            response_body: BodyState::Empty,
            request_text: None,
            response_text: None,
            posted: Vec::new(),
            calls: Vec::new(),
            answer: None,
            events: 0,
            last_event: None,
            has_event_id: false,
            login: Cell::new(None),
            faults: Faults::default(),
            actions: Vec::new(),
            login_step: Cell::new(None),
            is_saved_document: false,
        }
    }

    pub fn note_response(&mut self, location: WireLocation, response: Response) {
        self.response_names = HeaderNames::of(&response.headers);
        self.response = Some((location, response));
        self.is_event_stream = self.response_head().is_some_and(|head| head.has_media_type(media::EVENT_STREAM));
    }

    /// What is unknown of a body stays so, whatever more of it arrives.
    pub fn note_body(&mut self, from: Side, state: BodyState) {
        let body = if from == Side::Client { &mut self.request_body } else { &mut self.response_body };
        *body = state.max(*body);
    }

    pub fn http_method(&self) -> &str {
        &self.request.1.method
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|(_, response)| response.status)
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.status(), Some(200..=299))
    }

    /// Returns true if the status is one that authorization, a redirect, a limit or a gateway may give
    /// before anything reads the request as MCP.
    pub fn was_turned_away(&self) -> bool {
        matches!(self.status(), Some(..200 | 300..=399 | 401..=403 | 407 | 408 | 413 | 414 | 421 | 429 | 431 | 502..))
    }

    /// The request that is the whole of the body.
    pub fn sole_request(&self) -> Option<&Rc<Message>> {
        self.posted.first().filter(|message| message.kind == MessageKind::Request && !message.is_batched())
    }

    pub fn is_initialize(&self) -> bool {
        self.posted.iter().any(|message| message.method() == "initialize")
    }

    pub fn session_id(&self) -> Option<Cow<'_, str>> {
        self.request_head().get(header::SESSION_ID)
    }

    /// Returns a key that is equal for requests with the same `User-Agent`.
    pub fn agent(&self) -> u64 {
        Id::digest(&self.request_head().get("User-Agent").unwrap_or_default())
    }

    /// Guesses from its words why the server refused the request.
    pub fn refusal_cause(&self) -> ErrorCause {
        ErrorText::of_refusal(self).cause()
    }

    pub fn request_head(&self) -> Head<'_> {
        let (location, request) = &self.request;
        Head {
            exchange: self,
            location,
            status: None,
            headers: &request.headers,
            names: &self.request_names,
            known: &request.headers_known,
            added: &request.added_headers,
            marked: None,
        }
    }

    pub fn response_head(&self) -> Option<Head<'_>> {
        let (location, response) = self.response.as_ref()?;
        Some(Head {
            exchange: self,
            location,
            status: Some(response.status),
            headers: &response.headers,
            names: &self.response_names,
            known: &response.headers_known,
            added: &[],
            marked: None,
        })
    }

    pub fn is_event_stream(&self) -> bool {
        self.is_event_stream
    }

    /// How long it had been silent when it ended at `end`, if that is an idle timeout of a common proxy.
    pub fn idle_limit_reached(&self, end: Duration) -> Option<Duration> {
        let head = self.response.as_ref().map_or(self.request.0.at, |(head, _)| head.at);
        let silence = end.saturating_sub(self.last_event.unwrap_or(head));
        idle::is_common_timeout(silence).then_some(silence)
    }

    /// The detail of what mcplint provoked in it under `subject`.
    pub fn provoked(&self, subject: &str) -> Option<&str> {
        let action = self.actions.iter().find(|action| action.subject == subject)?;
        Some(action.detail.as_deref().unwrap_or_default())
    }

    /// The `Authorization` value that reached the server, whoever set it.
    pub fn credential(&self) -> Option<&str> {
        let request = &self.request.1;
        let mut headers =
            request.added_headers.iter().chain(self.request_names.narrow(&request.headers, header::AUTHORIZATION));
        headers.find(|sent| same_in_any_case(&sent.name, header::AUTHORIZATION)).map(|sent| sent.value.as_str())
    }
}

/// What a head says about one header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// Trimmed, with repeated lines joined by commas.
    Present(Cow<'a, str>),
    Absent,
    /// The source did not record it, or mcplint replaced it on the way.
    Unknown,
}

/// The request line or status line, and the headers. As a place, it points at that line.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    exchange: &'a Exchange,
    location: &'a WireLocation,
    status: Option<u16>,
    pub headers: &'a [Header],
    names: &'a HeaderNames,
    known: &'a HeadersKnown,
    added: &'a [Header],
    marked: Option<&'a str>,
}

impl<'a> Head<'a> {
    #[inline]
    pub fn field(&self, name: &str) -> Field<'a> {
        match self.names.narrow(self.headers, name) {
            [] if self.added.is_empty() && self.known.is_all() => Field::Absent,
            candidates => self.look_up(name, candidates),
        }
    }

    #[inline(never)]
    fn look_up(&self, name: &str, candidates: &'a [Header]) -> Field<'a> {
        let named = |header: &&Header| same_in_any_case(&header.name, name);
        if self.added.iter().any(|header| named(&header)) {
            return Field::Unknown;
        }
        let mut values = candidates.iter().filter(named).map(|header| without_padding(&header.value));
        match values.next() {
            Some(only) if candidates.len() == 1 => Field::Present(only.into()),
            Some(first) => Field::Present(values.fold(first.into(), |joined: Cow<str>, next| joined + ", " + next)),
            None if self.known.covers(name) => Field::Absent,
            None => Field::Unknown,
        }
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        match self.field(name) {
            Field::Present(value) => Some(value),
            Field::Absent | Field::Unknown => None,
        }
    }

    /// Returns true if the header was certainly not sent.
    #[inline]
    pub fn lacks(&self, name: &str) -> bool {
        matches!(self.field(name), Field::Absent)
    }

    pub fn has_media_type(&self, wanted: &str) -> bool {
        self.lists_media_type(header::CONTENT_TYPE, wanted)
    }

    /// Returns true if `Accept` names the media type. A wildcard does not count.
    pub fn accepts(&self, wanted: &str) -> bool {
        self.lists_media_type(header::ACCEPT, wanted)
    }

    /// Points at the header, or at the first line if it is absent.
    pub fn at(self, name: &'a str) -> Head<'a> {
        Head { marked: Some(name), ..self }
    }

    fn lists_media_type(&self, name: &str, wanted: &str) -> bool {
        self.get(name).is_some_and(|value| lists(&value, wanted))
    }

    pub fn first_line(&self) -> String {
        let request = &self.exchange.request.1;
        match self.status {
            None => format!("{} {}", request.method, request.url),
            Some(status) => {
                let reason = http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
                format!("HTTP {status} {}", reason.unwrap_or_default())
            }
        }
    }
}

fn without_padding(value: &str) -> &str {
    match value.as_bytes() {
        [b' ' | b'\t', ..] | [.., b' ' | b'\t'] => value.trim_matches([' ', '\t']),
        _ => value,
    }
}

impl Locate for Head<'_> {
    fn location(&self) -> WireLocation {
        WireLocation { revisions: self.exchange.revisions, ..*self.location }
    }

    fn evidence(&self) -> Evidence {
        let (line, start) = match self.marked.and_then(|name| Some((name, self.get(name)?))) {
            Some((name, value)) => (format!("{name}: {value}"), name.len() + 2),
            None => (self.first_line(), 0),
        };
        let line = line.trim_end();
        let excerpt = Excerpt::new(line, start..line.len());
        let index =
            || self.headers.iter().position(|sent| self.marked.is_some_and(|name| same_in_any_case(&sent.name, name)));
        let location = self.location().below(|| index().map_or(0, |index| index + 1));
        let evidence = Evidence { header: self.marked.map(str::to_owned), ..Evidence::new(location, excerpt) };
        match self.exchange.posted.first() {
            Some(message) => message.label(evidence),
            None => evidence,
        }
    }
}
