//! Takes the messages of one frame through the hooks, whatever transport carried them.

use std::rc::Rc;

use super::decode::Decoded;
use super::inference::inferred_request;
use super::runner::{CheckRunner, HookContext, Visit};
use super::session_store::SessionEntry;
use crate::capture::origin::Origin;
use crate::protocol::names::header;
use crate::protocol::{Revisions, Side};
use crate::state::{
    BodyState, Call, Exchange, Handshake, Message, MessageKind, Pairing, Purpose, RawFrame, Transport, Unreadable,
    WireLocation,
};
use crate::syntax::json::{Problem, Value};

/// Messages in one batch. The rest count as unchecked.
const MAX_BATCH: usize = 1024;

/// The session, and the exchange if there is one, that a frame belongs to.
pub struct Channel<'a> {
    pub runner: &'a mut CheckRunner,
    pub entry: &'a mut SessionEntry,
    pub exchange: Option<&'a mut Exchange>,
}

/// Takes the frame's value and, if that is a batch, its items. `revisions` says what each may be in.
pub fn each_message(
    decoded: &Decoded,
    location: WireLocation,
    revisions: impl Fn(Value) -> Revisions,
    mut take: impl FnMut(Message),
) {
    let Decoded::Json(document, prescan) = decoded else { return };
    let first = decoded.first().unwrap_or(document.root());
    let message = |value: Value, judged_as| {
        let location = WireLocation { revisions: revisions(judged_as), ..location };
        Message::new(location, Rc::clone(document), value.id(), prescan)
    };
    take(message(document.root(), first));
    document.root().items().take(MAX_BATCH).for_each(|item| take(message(item, item)));
}

impl Channel<'_> {
    pub fn run(&mut self, visit: impl Visit) -> bool {
        self.runner.run(self.entry, self.exchange.as_deref(), None, visit)
    }

    /// Judges text that stands where a message belongs.
    pub fn receive(&mut self, decoded: &Decoded, frame: RawFrame, revisions: impl Fn(Value) -> Revisions) {
        self.receive_unless_json(decoded, frame);
        each_message(decoded, frame.location, revisions, |mut message| {
            let pairing = self.pair(&mut message);
            self.receive_message(&Rc::new(message), pairing);
        });
    }

    pub fn receive_unless_json(&mut self, decoded: &Decoded, frame: RawFrame) {
        let (problem, offset) = match decoded {
            Decoded::Json(document, _) => {
                let surplus = document.root().items().count().saturating_sub(MAX_BATCH);
                if surplus > 0 {
                    self.lose(frame.location, surplus as u64, &format!("a batch held more than {MAX_BATCH} messages"));
                }
                return;
            }
            Decoded::Broken(error) if error.problem == Problem::TooLarge => {
                return self.lose(frame.location, 1, &format!("a message is too large: {}", error.problem));
            }
            Decoded::Broken(error) => (Some(error.problem), error.offset),
            Decoded::NotUtf8 { offset, .. } => (None, *offset),
        };
        if !frame.partial {
            self.runner.report.summary.messages += 1;
            let text = Unreadable { frame: RawFrame { text: decoded.text(), ..frame }, problem, offset };
            self.run(|check, cx, out| check.unreadable(&text, cx, out));
        }
        self.note_unreadable(frame.location, if frame.partial { BodyState::Unknown } else { BodyState::Unreadable });
    }

    /// Links a response to its request, which also decides its revision.
    pub fn pair(&self, message: &mut Message) -> Option<Pairing> {
        message.location.revisions = self.runner.inference.narrow(message.location.revisions);
        if !message.kind.is_response() {
            return None;
        }
        let pairing = self.find_call(message);
        if self.lacks_request(&pairing) {
            self.runner.inference.supply_request(message, &self.entry.session);
        }
        if let Some(call) = pairing.call() {
            let (asked, session) = (call.request.location.revisions, message.location.revisions);
            message.location.revisions = match (call.request.method(), message.result()) {
                ("initialize", Some(result)) if asked.is_handshake() => {
                    Handshake::revisions_named(result.get_str("protocolVersion"))
                }
                _ if asked.is_handshake() && asked.overlaps(session) => asked.and(session),
                _ => asked,
            };
            if !matches!(pairing, Pairing::Ambiguous(_)) {
                message.answer(&call.request);
            }
            self.runner.inference.narrow_by_result(message);
        }
        Some(pairing)
    }

    /// Returns true if text may have left out the request that a response answers.
    #[inline]
    fn lacks_request(&self, pairing: &Pairing) -> bool {
        matches!(pairing, Pairing::Orphan)
            && self.runner.inference.origin != Origin::Recording
            && !self.entry.session.is_seen_whole()
            && self.exchange.as_ref().is_none_or(|exchange| exchange.posted.is_empty())
    }

    /// Judges a response as far as its shape tells what it answers.
    #[cold]
    fn receive_without_request(&mut self, response: &Rc<Message>) {
        let Some(id) = response.id.clone().filter(|id| !id.is_null() || response.request.is_some()) else { return };
        let request = response.request.clone().or_else(|| inferred_request(response, "", &serde_json::json!({})));
        let Some(call) = request.map(|request| Rc::new(Call::new(0, id, request))) else { return };
        if let Some(post) = self.exchange.as_mut().filter(|post| post.purpose == Purpose::Post && post.succeeded()) {
            post.calls = vec![Rc::clone(&call)];
        }
        if response.request.is_some() {
            self.run_on(response, |check, cx, out| check.answer(response, &call, cx, out));
        } else if response.result().is_some_and(|result| result.members().next().is_some()) {
            let report = &mut self.runner.report;
            report.summary.messages = report.summary.messages.saturating_sub(1);
            report.note_unchecked(
                1,
                "a result came without its request, and its members do not show which method it answers",
            );
        }
    }

    fn find_call(&self, response: &Message) -> Pairing {
        let session = &self.entry.session;
        let own_post = self.exchange.as_deref().filter(|exchange| {
            response.location.from == Side::Server
                && (exchange.purpose != Purpose::Get && exchange.purpose != Purpose::SseStream)
        });
        let Some(exchange) = own_post else { return session.calls.pair(response) };
        if let Some(pairing) = session.calls.pair_among(&exchange.calls, response) {
            return pairing;
        }
        if exchange.is_event_stream() && !session.shared {
            let pairing = session.calls.pair(response);
            if matches!(pairing, Pairing::Answers(_)) {
                return pairing;
            }
        }
        match &exchange.calls[..] {
            [only] if session.calls.is_open(only) => Pairing::WrongId(Rc::clone(only)),
            _ => Pairing::Orphan,
        }
    }

    pub fn receive_message(&mut self, message: &Rc<Message>, pairing: Option<Pairing>) {
        if message.kind != MessageKind::Batch {
            self.runner.report.note_message(message);
        }
        if matches!(pairing, Some(Pairing::Repeats(_))) && message.location.from == Side::Server && self.is_resumed() {
            return;
        }
        self.run_on(message, |check, cx, out| check.message(message, cx, out));
        match (message.kind, &pairing) {
            (MessageKind::Request, _) => self.receive_request(message),
            (MessageKind::Notification, _) => {
                self.run_on(message, |check, cx, out| check.notification(message, cx, out))
            }
            (MessageKind::Invalid, _) => self.note_unreadable(message.location, BodyState::Unreadable),
            (_, Some(pairing)) => self.receive_response(message, pairing),
            (_, None) => {}
        }
        let (entry, exchange) = (&mut *self.entry, self.exchange.as_deref());
        if let Some((request, result)) = entry.session.outcome(message) {
            let hook =
                HookContext { session: &entry.session, endpoint: &entry.endpoint, exchange, message: Some(message) };
            self.runner
                .run_in(hook, &mut entry.checks, |check, cx, out| check.outcome(request, result, message, cx, out));
        }
        entry.session.note(message, pairing.as_ref().and_then(Pairing::call), exchange);
        if !message.is_plain_call {
            self.note_for_endpoint(message);
        }
    }

    #[cold]
    fn note_for_endpoint(&self, message: &Rc<Message>) {
        let endpoint = &mut *self.entry.endpoint.borrow_mut();
        endpoint.tasks.borrow_mut().note(message, &self.entry.session, endpoint);
        if message.kind == MessageKind::Result && message.method() == "server/discover" {
            endpoint.discovery = Some(Rc::clone(message));
        } else if message.kind == MessageKind::Result && message.method() == "tools/list" {
            endpoint.note_tools(message);
        }
    }

    pub fn is_resumed(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| {
            exchange.purpose == Purpose::Get && !exchange.request_head().lacks(header::LAST_EVENT_ID)
        })
    }

    fn receive_request(&mut self, request: &Rc<Message>) {
        self.entry.session.note_possible_restart(request);
        self.run_on(request, |check, cx, out| check.request(request, cx, out));
        if self.entry.session.transport == Transport::Stdio {
            self.runner.report.summary.exchanges += 1;
        }
        let Some(id) = request.id.clone() else { return };
        let call = self.entry.session.calls.start(id, Rc::clone(request));
        if let Some(exchange) = self.exchange.as_mut().filter(|_| request.location.from == Side::Client) {
            exchange.calls.push(call);
        }
    }

    fn receive_response(&mut self, response: &Rc<Message>, pairing: &Pairing) {
        if let Some(exchange) = self.exchange.as_mut().filter(|_| response.location.from == Side::Server) {
            if response.method() == "initialize"
                && response.kind == MessageKind::Result
                && exchange.purpose == Purpose::Post
            {
                exchange.revisions = super::route::streamable(response.location.revisions);
            }
            exchange.answer = Some(Rc::clone(response));
        }
        self.run_on(response, |check, cx, out| check.response(response, pairing, cx, out));
        if let Pairing::Answers(call) | Pairing::WrongId(call) = pairing {
            self.run_on(response, |check, cx, out| check.answer(response, call, cx, out));
        } else if self.lacks_request(pairing) {
            self.receive_without_request(response);
        }
        if self.runner.inference.origin != Origin::Recording && response.kind == MessageKind::Result {
            self.runner.inference.note_result(response);
        }
    }

    fn run_on(&mut self, message: &Message, visit: impl Visit) {
        self.runner.run(self.entry, self.exchange.as_deref(), Some(message), visit);
    }

    fn lose(&mut self, location: WireLocation, messages: u64, why: &str) {
        self.runner.report.note_missed(messages, why);
        self.entry.note_gap(location);
        self.set_body_state(location.from, BodyState::Unknown);
    }

    pub fn note_unreadable(&mut self, location: WireLocation, state: BodyState) {
        self.entry.session.note_unreadable(location);
        self.set_body_state(location.from, state);
    }

    fn set_body_state(&mut self, from: Side, state: BodyState) {
        if let Some(exchange) = &mut self.exchange {
            exchange.note_body(from, state);
        }
    }
}
