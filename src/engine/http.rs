//! Follows each HTTP exchange from its request to its end.

mod bodies;
mod events;

use std::rc::Rc;

use url::Url;

use super::decode::Decoded;
use super::messages::{Channel, each_message};
use super::runner::CheckRunner;
use super::session_store::{Key, SessionStore, SharedEntry};
use super::{Engine, Report, route};
use crate::capture::record::{Action, End, EndReason, Frame, FrameKind, Gap, GapReason, Request, Response};
use crate::protocol::names::header;
use crate::protocol::{Revisions, Side};
use crate::state::{BodyState, Exchange, Id, MessageKind, Purpose, Table, WireLocation};

/// Past this many, the oldest is forgotten, and its later frames count as unchecked.
const MAX_OPEN_EXCHANGES: usize = 65_536;
/// Rules still hear of later actions, but cannot look them up.
const MAX_ACTIONS_PER_EXCHANGE: usize = 16;

#[derive(Default)]
pub struct Exchanges {
    open: Table<u64, Box<Flow>, MAX_OPEN_EXCHANGES>,
    /// The next is nearly always the same.
    latest_url: Option<Url>,
    /// Of the successful MCP responses, whether the source left out the body of any, and kept that of any.
    has_omitted_reply: bool,
    has_recorded_reply: bool,
}

impl Exchanges {
    /// Returns the exchange, and its session if that is known.
    pub fn note_action(&mut self, number: u64, action: &Action) -> Option<(&Exchange, Option<SharedEntry>)> {
        let flow = self.open.get_mut(&number)?;
        if flow.exchange.actions.len() < MAX_ACTIONS_PER_EXCHANGE {
            flow.exchange.actions.push(action.clone());
        }
        Some((&flow.exchange, flow.entry.clone()))
    }

    /// Notes what makes the run as a whole incomplete.
    pub fn conclude(&self, report: &mut Report) {
        if self.has_omitted_reply && !self.has_recorded_reply {
            report
                .note_missed(0, "the file was saved without the server's responses; save it again with their content");
        }
        if self.open.forgot() {
            report.note_missed(0, &format!("more than {MAX_OPEN_EXCHANGES} HTTP exchanges were open at once"));
        }
    }

    fn parse_url(&mut self, text: &str) -> Option<Url> {
        if self.latest_url.as_ref().is_none_or(|latest| latest.as_str() != text) {
            self.latest_url = Url::parse(text).ok();
        }
        self.latest_url.clone()
    }

    /// Visits only those that began since the last gap, as gaps come thick when many are open.
    pub fn note_gap(&mut self) {
        let newest = self.open.iter().rev().take_while(|(_, flow)| !flow.has_met_gap);
        for number in newest.map(|(number, _)| *number).collect::<Vec<_>>() {
            let Some(flow) = self.open.get_mut(&number) else { continue };
            flow.has_met_gap = true;
            if flow.entry.is_none() {
                flow.exchange.note_body(Side::Client, BodyState::Unknown);
            }
            flow.exchange.note_body(Side::Server, BodyState::Unknown);
        }
    }
}

struct Flow {
    exchange: Exchange,
    /// `None` until the request's body, or the lack of one, has decided where it belongs.
    entry: Option<SharedEntry>,
    has_met_gap: bool,
}

impl Engine {
    pub(super) fn http_request(&mut self, number: u64, location: WireLocation, request: Request) {
        let url = self.exchanges.parse_url(&request.url);
        let mut flow =
            Box::new(Flow { exchange: Exchange::new(number, location, request, url), entry: None, has_met_gap: false });
        if matches!(flow.exchange.http_method(), "GET" | "DELETE") && !flow.promises_body() {
            flow.route(&mut self.runner, &mut self.sessions, None);
        }
        self.exchanges.open.insert(number, flow);
    }

    pub(super) fn http_response(&mut self, number: u64, location: WireLocation, response: Response) {
        let Some(flow) = self.exchanges.open.get_mut(&number) else { return };
        let mut entry = flow.route(&mut self.runner, &mut self.sessions, None);
        flow.exchange.note_response(location, response);
        if flow.exchange.purpose == Purpose::Other && route::is_challenged_stream(&flow.exchange) {
            // The URL is now a known endpoint, so the GET is routed again.
            self.sessions.endpoint(flow.exchange.url.as_ref());
            flow.entry = None;
            entry = flow.route(&mut self.runner, &mut self.sessions, None);
        }
        let exchange = &mut flow.exchange;
        if exchange.purpose == Purpose::Other {
            return;
        }
        self.runner.report.saw_traffic = true;
        if exchange.purpose == Purpose::Post && route::answered_as_streamable(exchange) {
            exchange.revisions = exchange.revisions.and(route::streamable(Revisions::ALL));
        }
        let exchange = &*exchange;
        self.runner.run(&mut entry.borrow_mut(), Some(exchange), None, |check, cx, out| {
            check.http_response(exchange, cx, out)
        });

        let issued = exchange.response_head().and_then(|head| head.get(header::SESSION_ID));
        let opening = Key::Opening(number);
        if let Some(id) = issued.filter(|_| exchange.succeeded() && self.sessions.find(&opening).is_some()) {
            entry.borrow_mut().session.id = Some(Id::from(&*id));
            self.sessions.rename(&opening, route::issued_key(exchange.url.as_ref(), &id));
        }
    }

    pub(super) fn http_frame(&mut self, number: u64, location: WireLocation, frame: Frame) {
        let Some(flow) = self.exchanges.open.get_mut(&number) else {
            if frame.text.contains("list_changed") {
                self.sessions.note_gap(location, GapReason::NotRecorded);
            }
            return self.runner.report.note_unchecked(1, "the HTTP request that it belongs to was not recorded");
        };
        if frame.text.is_empty() && !frame.partial {
            return;
        }
        flow.exchange.note_body(
            frame.from,
            if frame.partial && frame.kind == FrameKind::Body { BodyState::Unknown } else { BodyState::Present },
        );
        if frame.from == Side::Client {
            return flow.request_body(&mut self.runner, &mut self.sessions, location, frame);
        }
        flow.route(&mut self.runner, &mut self.sessions, None);
        match frame.kind {
            FrameKind::Event => flow.event(&mut self.runner, &mut self.sessions, location, &frame),
            _ => flow.response_body(&mut self.runner, location, frame),
        }
        self.exchanges.has_recorded_reply |= flow.exchange.purpose != Purpose::Other && flow.exchange.succeeded();
        flow.note_handshake(&mut self.sessions, location);
    }

    pub(super) fn http_gap(&mut self, number: u64, location: WireLocation, gap: &Gap) {
        let Some(flow) = self.exchanges.open.get_mut(&number) else { return self.runner.report.note_gap(gap) };
        flow.exchange.note_body(location.from, BodyState::Unknown);
        let entry = flow.route(&mut self.runner, &mut self.sessions, None);
        if flow.exchange.purpose != Purpose::Other {
            // A GET's stream never ends, so even a file that is saved with its content seldom has that.
            let is_post = flow.exchange.purpose == Purpose::Post;
            let is_reply = is_post && location.from == Side::Server && flow.exchange.succeeded() && gap.frames > 0;
            let is_omitted = gap.reason == GapReason::NotRecorded && !self.runner.inference.origin.is_text();
            self.exchanges.has_omitted_reply |= is_reply && is_omitted;
            self.runner.note_gap(gap);
            let endpoint = entry.borrow().endpoint.borrow().number;
            self.runner.outcomes.judge_gap(gap, location, Some(endpoint), &mut self.runner.findings);
            entry.borrow_mut().note_gap(location);
        }
    }

    pub(super) fn http_end(&mut self, number: u64, location: WireLocation, end: &End) {
        let Some(mut flow) = self.exchanges.open.remove(&number) else { return };
        if flow.entry.is_none() && end.reason != EndReason::Complete {
            flow.exchange.note_body(Side::Client, BodyState::Unknown);
        }
        let entry = flow.route(&mut self.runner, &mut self.sessions, None);
        if let Some(revisions) = self.runner.inference.of_metadata() {
            (flow.exchange.is_saved_document, flow.exchange.revisions) = (true, revisions);
        }
        let (entry, exchange) = (&mut *entry.borrow_mut(), &flow.exchange);
        if exchange.purpose == Purpose::Other {
            let is_authorization =
                self.runner.run(entry, Some(exchange), None, |check, cx, out| check.other_exchange(exchange, cx, out));
            self.runner.report.summary.exchanges += u64::from(is_authorization);
            self.runner.report.saw_traffic |= is_authorization;
            return;
        }
        let location = WireLocation { revisions: exchange.revisions, ..location };
        let refused = end.reason == EndReason::Undelivered || exchange.status().is_some() && !exchange.succeeded();
        for call in &exchange.calls {
            if !entry.session.calls.is_open(call) {
                continue;
            }
            if refused || exchange.revisions.is_stateless() {
                self.runner.run(entry, Some(exchange), None, |check, cx, out| check.unanswered(call, end, cx, out));
                entry.session.calls.finish(call, None);
            } else {
                call.disconnected.set(Some(location));
            }
        }
        self.runner.run(entry, Some(exchange), None, |check, cx, out| check.http_end(exchange, end, location, cx, out));
        entry.session.streams.connections.remove(&number);
        self.sessions.close(&Key::Opening(number));
    }

    /// Judges the requests whose bodies the capture ended too soon to show.
    pub(super) fn route_remaining(&mut self) {
        let mut waiting: Vec<_> = self.exchanges.open.values_mut().filter(|flow| flow.entry.is_none()).collect();
        waiting.sort_by_key(|flow| flow.exchange.number);
        for flow in waiting {
            flow.exchange.note_body(Side::Client, BodyState::Unknown);
            flow.route(&mut self.runner, &mut self.sessions, None);
        }
    }
}

impl Flow {
    fn promises_body(&self) -> bool {
        let head = self.exchange.request_head();
        head.get("Content-Length").is_some_and(|length| length != "0") || head.get("Transfer-Encoding").is_some()
    }

    /// Decides where the exchange belongs and judges its request, the first time it is called.
    fn route(
        &mut self,
        runner: &mut CheckRunner,
        sessions: &mut SessionStore,
        body: Option<(&Decoded, WireLocation)>,
    ) -> SharedEntry {
        if let Some(entry) = &self.entry {
            return Rc::clone(entry);
        }
        // A server may answer before the body has arrived.
        if self.exchange.request_body == BodyState::Empty && self.promises_body() {
            self.exchange.note_body(Side::Client, BodyState::Unknown);
        }
        let entry = route::route(sessions, &mut self.exchange, body.and_then(|(decoded, _)| decoded.first()));
        self.entry = Some(Rc::clone(&entry));
        if self.exchange.purpose != Purpose::Other {
            runner.report.summary.exchanges += 1;
            let mut channel = Channel { runner, entry: &mut entry.borrow_mut(), exchange: None };
            let mut pairings = Vec::new();
            if let Some((decoded, location)) = body {
                let revisions = route::message_revisions(&channel.entry.session, &self.exchange, decoded.first());
                each_message(
                    decoded,
                    location,
                    |_| revisions,
                    |mut message| {
                        pairings.push(channel.pair(&mut message));
                        self.exchange.posted.push(Rc::new(message));
                    },
                );
            }
            let posted = self.exchange.posted.clone();
            self.exchange.posted.retain(|message| message.kind != MessageKind::Batch);
            let (entry, exchange) = (&mut *channel.entry, &self.exchange);
            channel.runner.run(entry, Some(exchange), None, |check, cx, out| check.http_request(exchange, cx, out));
            entry.session.streams.note_request(exchange, entry.session.shared);
            channel.exchange = Some(&mut self.exchange);
            for (message, pairing) in posted.iter().zip(pairings) {
                channel.receive_message(message, pairing);
            }
        }
        entry
    }

    fn response_revisions(&self, entry: &SharedEntry) -> Revisions {
        route::message_revisions(&entry.borrow().session, &self.exchange, None)
    }

    /// If the frame at `location` answered `initialize` without a session id, its session now stands
    /// for every client that looks the same.
    fn note_handshake(&self, sessions: &mut SessionStore, location: WireLocation) {
        let Some(entry) = self.entry.as_ref().filter(|_| self.exchange.purpose == Purpose::Post) else { return };
        let entry = &mut *entry.borrow_mut();
        if entry.session.handshake.result.as_ref().is_none_or(|result| result.location.sequence != location.sequence) {
            return;
        }
        entry.endpoint.borrow_mut().handshakes += 1;
        if entry.session.id.is_some() {
            entry.endpoint.borrow_mut().sessions_issued += 1;
        } else {
            entry.session.shared = true;
            let key = route::shared_key(sessions, &self.exchange, false);
            if let Some(earlier) = sessions.rename(&Key::Opening(self.exchange.number), key) {
                entry.session.handshake.succeed(&earlier.borrow().session);
                entry.numbering.take_over(&mut earlier.borrow_mut().numbering);
            }
            if let Some(id) = entry.session.handshake.request.as_ref().and_then(|request| request.value().get("id")) {
                entry.numbering.begin(id);
            }
        }
    }
}
