//! What is known of each endpoint, and of each session and its handshake.

use std::cell::RefCell;
use std::rc::Rc;

use url::Url;

use super::progress::ProgressTokens;
use super::streams::Streams;
use super::subscriptions::Subscriptions;
use super::tasks::{Tasks, created_task};
use super::{Call, Calls, Catalog, Exchange, Id, Kept, Message, MessageKind, Table, WireLocation};
use crate::protocol::names::meta;
use crate::protocol::{Revision, Revisions, Side, apps};
use crate::rulebook::hosts::Host;
use crate::syntax::json::Value;

/// Past this many, the oldest task's request is forgotten, and the rules that need it abstain.
const REMEMBERED_TASKS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    #[default]
    Stdio,
    StreamableHttp,
    /// The two-endpoint HTTP+SSE transport of 2024-11-05.
    HttpSse,
}

/// What is known of one server URL, or of the stdio server, across its sessions.
#[derive(Debug, Default)]
pub struct Endpoint {
    pub number: u64,
    /// `None` on stdio, and when the source has no URLs.
    pub url: Option<Url>,
    /// The latest `server/discover` result given to anyone.
    pub discovery: Option<Rc<Message>>,
    /// The tools with a view on the latest page of tools that it gave to anyone. A host may read them in another session.
    pub view_tools: Vec<Kept>,
    /// How many `initialize` requests it has accepted, and how many of them with a session id.
    pub handshakes: u64,
    pub sessions_issued: u64,
    /// The latest point at which traffic of any of its sessions went unseen.
    pub gap: Option<WireLocation>,
    /// All endpoints share one table, so that its limit holds for the run.
    pub tasks: Rc<RefCell<Tasks>>,
}

impl Endpoint {
    #[cold]
    pub fn note_tools(&mut self, page: &Rc<Message>) {
        let tools = page.result().and_then(|result| result.get("tools")).into_iter().flat_map(Value::items);
        let with_view = tools.filter(|tool| apps::view_uri(*tool).is_some());
        self.view_tools = with_view.map(|tool| Kept::new(page, tool)).collect();
    }

    pub fn supported_versions(&self) -> Option<Value<'_>> {
        self.discovery.as_ref()?.result()?.get("supportedVersions").filter(|versions| versions.is_array())
    }

    /// It says that it serves no handshake-era revision, and has never been seen to.
    pub fn is_stateless_only(&self) -> bool {
        let is_handshake =
            |version: Value| version.as_str().and_then(Revision::parse).is_some_and(|r| !r.is_stateless());
        self.handshakes == 0 && self.supported_versions().is_some_and(|versions| !versions.items().any(is_handshake))
    }
}

#[derive(Debug, Default)]
pub struct Handshake {
    pub request: Option<Rc<Message>>,
    pub result: Option<Rc<Message>>,
    pub initialized: Option<WireLocation>,
    /// The revisions agreed by other handshakes that this session cannot be told apart from,
    /// when they differ from this one in revision or capabilities.
    pub contested: Option<Revisions>,
    /// What `result` names.
    agreed: Option<Revisions>,
    /// The `capabilities` of `request` and of `result`.
    declared: [Option<Kept>; 2],
}

impl Handshake {
    /// The revisions that a version in `initialize`, or in its result, may stand for.
    pub fn revisions_named(version: Option<&str>) -> Revisions {
        let known = version.and_then(Revision::parse).filter(|revision| !revision.is_stateless());
        known.map_or(Revisions::HANDSHAKE, Revisions::only)
    }

    /// `None` until the server has answered.
    pub fn revisions(&self) -> Option<Revisions> {
        Some(self.agreed?.or(self.contested.unwrap_or(Revisions::NONE)))
    }

    pub fn capabilities(&self, side: Side) -> Option<Value<'_>> {
        self.declared[usize::from(side != Side::Client)].as_ref().filter(|_| self.contested.is_none()).map(Kept::value)
    }

    fn note(&mut self, request: Option<&Rc<Message>>, result: Option<&Rc<Message>>) {
        let declared =
            |sent: &Rc<Message>| Some(Kept::new(sent, sent.params().or(sent.result())?.get("capabilities")?));
        let named = |result: Value| Handshake::revisions_named(result.get_str("protocolVersion"));
        (self.request, self.result) = (request.cloned(), result.cloned());
        self.declared = [request, result].map(|sent| declared(sent?));
        self.agreed = result.and_then(|result| result.result()).map(named);
    }

    /// Takes over from the handshake of an earlier client that looks the same on the wire.
    pub fn succeed(&mut self, earlier: &Session) {
        if earlier.handshake.result.is_none() {
            // Whoever made calls without a handshake in sight was joined late, in any revision.
            self.contested = earlier.calls.any_started().then_some(Revisions::HANDSHAKE);
            return;
        }
        let earlier = &earlier.handshake;
        let agrees = |side| self.capabilities(side).zip(earlier.capabilities(side)).is_some_and(|(a, b)| a.same_as(b));
        if !(agrees(Side::Client) && agrees(Side::Server) && self.revisions() == earlier.revisions()) {
            self.contested = earlier.revisions();
        }
    }
}

/// The traffic that shares request ids and declared capabilities: one stdio process, one session
/// id, one HTTP+SSE stream, or else everyone who uses an endpoint in the same era with the same
/// `User-Agent` and credentials.
#[derive(Debug, Default)]
pub struct Session {
    /// Unique within the run.
    pub number: u64,
    pub transport: Transport,
    /// Its `Mcp-Session-Id`.
    pub id: Option<Id>,
    /// Nothing on the wire tells its clients apart, so there may be several.
    pub shared: bool,
    /// It was seen from its first message.
    pub seen_from_start: bool,
    /// A message has passed. A pipe whose first is the probe counts as seen from its start.
    has_messages: bool,
    /// The latest point at which traffic went unseen.
    pub gap: Option<WireLocation>,
    /// The latest text from the client, and from the server, that could not be read as a message.
    pub unreadable: [Option<WireLocation>; 2],
    pub handshake: Handshake,
    /// The host that the client's `clientInfo` names.
    pub host: Option<&'static Host>,
    has_client_info: bool,
    /// The latest `server/discover` result.
    pub discovery: Option<Rc<Message>>,
    /// The server has given a result to a stateless request.
    pub served_stateless: bool,
    /// The server has given an answer that only one of the stateless era would.
    pub revealed_stateless: bool,
    /// The latest error given to `server/discover`.
    pub refused_probe: Option<WireLocation>,
    /// The latest answer to a server's question that did not come in a retry.
    elicited: Option<WireLocation>,
    pub calls: Calls,
    pub catalog: Catalog,
    pub progress: ProgressTokens,
    pub streams: Streams,
    pub subscriptions: Subscriptions,
    /// The request behind each task, by the side that runs it and its id. [`Endpoint::tasks`] has their states.
    pub tasks: Table<(Side, Id), Rc<Message>, REMEMBERED_TASKS>,
}

impl Session {
    pub fn new(number: u64, transport: Transport) -> Session {
        Session { number, transport, ..Session::default() }
    }

    /// One client, and every one of its messages: only then does "never sent" mean anything.
    pub fn is_seen_whole(&self) -> bool {
        self.seen_from_start && !self.shared && self.gap.is_none()
    }

    /// Whether anything that `side` sent after `moment` was lost or unreadable.
    pub fn missed_since(&self, side: Side, moment: &WireLocation) -> bool {
        let unreadable = self.unreadable[usize::from(side != Side::Client)];
        [self.gap, unreadable].into_iter().flatten().any(|missed| missed.sequence > moment.sequence)
    }

    /// Whether every message of `side` was seen and could be read.
    pub fn heard_all_from(&self, side: Side) -> bool {
        self.is_seen_whole() && self.unreadable[usize::from(side != Side::Client)].is_none()
    }

    /// Whether the user may since have supplied what `request` lacked.
    pub fn took_input_for(&self, request: &Message) -> bool {
        request.param("inputResponses").or(request.param("requestState")).is_some()
            || [self.elicited, self.gap].into_iter().flatten().any(|since| since.sequence > request.location.sequence)
    }

    pub fn note_unreadable(&mut self, location: WireLocation) {
        self.unreadable[usize::from(location.from != Side::Client)] = Some(location);
    }

    /// In a log, a handshake that begins again with the same id is that of a new process.
    pub fn note_possible_restart(&mut self, request: &Message) {
        let is_again = |first: &Rc<Message>| request.method() == "initialize" && first.id == request.id;
        if self.transport == Transport::Stdio && self.handshake.request.as_ref().is_some_and(is_again) {
            self.calls.forget_open();
        }
    }

    pub fn note_gap(&mut self, gap: WireLocation) {
        self.gap = Some(gap);
        self.catalog.note_gap(gap);
    }

    /// The final result that `message` delivers and the request that it is for, whether directly or
    /// through a task. A task handle and a request for input are not final.
    pub fn outcome<'a>(&'a self, message: &'a Message) -> Option<(&'a Message, Value<'a>)> {
        let task_request =
            |task: Value| self.tasks.get(&(message.location.from, Id::of(task.get("taskId")?))).map(Rc::as_ref);
        let completed = |task: Value<'a>| {
            let result = task.get("result").filter(|_| task.get_str("status") == Some("completed"))?;
            Some((task_request(task)?, result))
        };
        let stateless = message.location.revisions.is_stateless();
        if stateless && message.kind == MessageKind::Notification && message.method() == "notifications/tasks" {
            return completed(message.params()?);
        }
        let (request, result) = (message.request.as_deref()?, message.result()?);
        match request.method() {
            "tasks/get" if stateless => completed(result),
            "tasks/result" => Some((task_request(request.params()?)?, result)),
            _ if created_task(message).is_some() || stateless && message.result_type() != Some("complete") => None,
            _ => Some((request, result)),
        }
    }

    /// Remembers what a message, already judged, changes. `ended` is the call that it pairs with, if it is a response.
    pub fn note(&mut self, message: &Rc<Message>, ended: Option<&Rc<Call>>, exchange: Option<&Exchange>) {
        if let Some(call) = ended {
            self.calls.finish(call, Some(message.location));
        }
        if !self.has_client_info {
            self.note_client_info(message);
        }
        self.note_progress(message, ended.filter(|_| message.request.is_some()));
        self.note_subscriptions(message, exchange);
        let from = message.location.from;
        match (message.kind, from, message.method()) {
            (MessageKind::Request, Side::Client, "initialize")
                if self.handshake.result.is_none() && message.location.revisions.is_handshake() =>
            {
                // On HTTP+SSE, the server's half is seen only if its stream was.
                self.seen_from_start |= self.transport != Transport::HttpSse;
                self.handshake.note(Some(message), None);
            }
            (MessageKind::Request, Side::Client, "server/discover") if self.transport == Transport::Stdio => {
                self.seen_from_start |= !self.has_messages;
            }
            (MessageKind::Result, Side::Server, "initialize") if message.location.revisions.is_handshake() => {
                self.handshake.note(message.request.as_ref(), Some(message));
            }
            (MessageKind::Result, Side::Server, "server/discover") => self.discovery = Some(Rc::clone(message)),
            (MessageKind::Error, Side::Server, "server/discover") => self.refused_probe = Some(message.location),
            (MessageKind::Result, Side::Client, "elicitation/create")
            | (MessageKind::Request, Side::Client, "tasks/update") => self.elicited = Some(message.location),
            (MessageKind::Result, Side::Server, _) => self.catalog.note_result(message),
            (MessageKind::Notification, Side::Client, "notifications/initialized") => {
                self.handshake.initialized.get_or_insert(message.location);
            }
            (MessageKind::Notification, _, "notifications/cancelled") => self.note_cancellation(message),
            (MessageKind::Notification, Side::Server, _) => self.catalog.note_notification(message),
            _ => {}
        }
        self.has_messages = true;
        self.served_stateless |= message.kind == MessageKind::Result && message.location.revisions.is_stateless();
        self.revealed_stateless = self.revealed_stateless || message.reveals_stateless_server();
        if let (Some(task), Some(request)) = (created_task(message), &message.request) {
            self.tasks.insert((from, Id::of(task)), Rc::clone(request));
        }
    }

    fn note_client_info(&mut self, message: &Message) {
        // On HTTP, a session begins with the answer to `initialize`.
        let request = message.request.as_deref().unwrap_or(message);
        let in_handshake = || request.param("clientInfo").filter(|_| request.method() == "initialize");
        if let Some(info) = request.meta(meta::CLIENT_INFO).or_else(in_handshake) {
            (self.host, self.has_client_info) = (info.get_str("name").and_then(Host::of_client), true);
        }
    }

    fn note_cancellation(&self, notification: &Message) {
        // A stateless server has no requests of its own, and cancels the client's subscription.
        let location = notification.location;
        let sender = if location.revisions.is_stateless() { Side::Client } else { location.from };
        let Some(id) = notification.param("requestId").map(Id::of) else { return };
        if let Some(call) = self.calls.open_with_id(sender, &id).next_back() {
            call.cancelled.set(call.cancelled.get().or(Some(location)));
        }
    }
}
