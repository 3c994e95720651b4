//! Turns the engine's view of the traffic into calls, and groups what belongs together.

use std::cell::RefCell;
use std::rc::Rc;

use super::login::LoginStep;
use super::records::Indexer;
use super::{Kind, NOTHING, Row, Status, Trace, identity, record_of};
use crate::capture::record::{ActionKind, End, FrameKind};
use crate::engine::{Finding, Observer, Occurrence};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, Exchange, Id, ListKind, Message, MessageKind, Pairing, Purpose, RawFrame, Unreadable, WireLocation,
};
use crate::syntax::json::Value;
use crate::syntax::sse;
use crate::tui::wording;

/// Something that a later message can name an earlier row by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Link {
    /// By its record and its place in the batch.
    Batched(u32, usize),
    /// By session, and the digest of a token, an id or the request.
    Progress(u64, Side, u64),
    Task(u64, u64),
    Retry(u64, u64),
}

impl Link {
    fn batched(request: &Message) -> Link {
        Link::Batched(record_of(request.location), request.value().span().start)
    }

    fn progress(cx: &Context, asker: Side, token: Value) -> Link {
        Link::Progress(cx.session.number, asker, Id::digest(token.raw()))
    }

    fn task(cx: &Context, holder: Value) -> Option<Link> {
        Some(Link::Task(cx.session.number, Id::digest(holder.get_str("taskId")?)))
    }

    /// `holder` is the result that asks for input, or the params that bring it.
    fn retry(cx: &Context, message: &Message, holder: Value) -> Link {
        let state = holder.get_str("requestState").unwrap_or_default();
        let request = format!("{} {} {state}", message.method(), message.target().unwrap_or_default());
        Link::Retry(cx.session.number, Id::digest(&request))
    }
}

/// The indexer, as one launch's engine sees it.
pub struct Hooks {
    indexer: Rc<RefCell<Indexer>>,
    launch: u32,
    /// What [`super::Marks::count`] keeps for this engine.
    counted: Vec<(usize, u64)>,
}

impl Hooks {
    /// For the launch of the record at hand.
    pub fn new(indexer: &Rc<RefCell<Indexer>>) -> Hooks {
        Hooks { indexer: Rc::clone(indexer), launch: indexer.borrow().launch, counted: Vec::new() }
    }

    fn with(&self, act: impl FnOnce(&mut Indexer, &mut Trace)) {
        let indexer = &mut *self.indexer.borrow_mut();
        let shared = indexer.trace.clone();
        let trace = &mut *shared.lock();
        trace.current = self.launch;
        act(indexer, trace);
    }

    fn note_login(&self, exchange: &Exchange, cx: &Context) {
        let Some(name) = exchange.login_step.get() else { return };
        self.with(|indexer, trace| {
            trace.login.note(LoginStep { name, row: indexer.exchange_row(cx), status: exchange.status() });
            trace.version += 1;
        });
    }

    fn note_session(&self, cx: &Context) {
        self.with(|indexer, trace| trace.edit(indexer.exchange_row(cx), |row| row.session = session(cx)));
    }
}

impl Observer for Hooks {
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence) {
        let mut counted = std::mem::take(&mut self.counted);
        self.with(|indexer, trace| {
            let server = trace.launch(trace.current).map_or(NOTHING, |launch| launch.server);
            let index = trace.marks.count(finding, server, &mut counted);
            indexer.unplaced.push((index, trace.time(occurrence.evidence.location), occurrence.clone()));
        });
        self.counted = counted;
    }
}

impl Check for Hooks {
    fn http_request(&mut self, _: &Exchange, cx: &Context, _: &mut Findings) {
        self.note_session(cx);
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        let Some((location, response)) = exchange.response.as_ref().filter(|_| cx.session.id.is_some()) else { return };
        self.with(|indexer, trace| {
            let (session, at) = (cx.session.number, trace.time(*location));
            let server = trace.launch(trace.current).map_or(NOTHING, |launch| launch.server);
            match (exchange.purpose, response.status) {
                (Purpose::Post, 200..300) => drop(indexer.sessions.insert(session, at)),
                (Purpose::Post, 404) if exchange.actions.iter().all(|action| action.kind != ActionKind::Inject) => {
                    if let Some(since) = indexer.sessions.remove(&session) {
                        trace.note_restart(server, since, at, "the server restarted, or the session expired");
                    }
                }
                _ if exchange.http_method() == "DELETE" => drop(indexer.sessions.remove(&session)),
                _ => {}
            }
        });
    }

    fn event(&mut self, event: &sse::Event, _: &RawFrame, cx: &Context, _: &mut Findings) {
        if event.name == Some("endpoint") {
            self.note_session(cx);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, _: &mut Findings) {
        self.note_login(exchange, cx);
    }

    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        self.note_login(exchange, cx);
        self.with(|indexer, trace| {
            trace.edit(indexer.exchange_row(cx), |row| (row.kind, row.session) = (Kind::Other, session(cx)))
        });
    }

    fn unreadable(&mut self, text: &Unreadable, cx: &Context, _: &mut Findings) {
        let RawFrame { location, kind, text, .. } = text.frame;
        // A response's body stays with its exchange.
        if location.from == Side::Client || kind != FrameKind::Body {
            self.with(|indexer, trace| {
                let row = Row { gist: trace.keep_gist(text), ..trace.new_row(Kind::Stray, location, cx) };
                indexer.show(trace, row, indexer.enclosing_call(trace, cx), cx);
            });
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        let first = message.value().items().next().unwrap_or(message.value());
        let is_answer = message.kind.is_response() || MessageKind::of(first).is_response();
        self.with(|indexer, trace| {
            let is_ours = trace.resent(trace.current).is_some();
            trace.current_server().into_iter().for_each(|server| server.negotiated.note(message, is_ours));
            if !is_answer {
                indexer.show_message(trace, message, cx);
            }
            indexer.note_task_status(trace, message, cx);
        });
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, _: &mut Findings) {
        self.with(|indexer, trace| match pairing.call().map(|call| indexer.row_of(trace, &call.request)) {
            Some(row) if trace.row(row).is_some() => indexer.answer(trace, row, response, cx),
            _ => indexer.show_message(trace, response, cx),
        });
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        self.with(|indexer, trace| {
            // A poll has an outcome of its own, which is not the task's.
            if let Some(key) =
                trace.key(indexer.row_of(trace, request)).filter(|_| !request.method().starts_with("tasks/"))
            {
                for id in [key.id, key.group] {
                    trace.conclude(id, Status::Task, status_of_result(result), message.location);
                }
            }
        });
    }

    fn unanswered(&mut self, call: &Call, _: &End, _: &Context, _: &mut Findings) {
        self.with(|indexer, trace| {
            let (row, now) = (indexer.row_of(trace, &call.request), trace.clock);
            if trace.row(row).is_some_and(|row| row.status == Status::Pending) {
                trace.edit(row, |row| (row.status, row.ended) = (Status::Unanswered, now));
            }
            trace.time_tool_call(row);
        });
    }
}

impl Indexer {
    /// The row of the HTTP exchange at hand.
    fn exchange_row(&self, cx: &Context) -> u32 {
        cx.exchange.and_then(|exchange| self.exchanges.get(&exchange.number)).copied().unwrap_or(NOTHING)
    }

    /// The exchange's row, while it stands for nothing else and `from` is about to say what it is.
    fn unclaimed_row(&self, trace: &Trace, from: Side, cx: &Context) -> Option<u32> {
        let exchange_row = self.exchange_row(cx);
        trace.row(exchange_row).filter(|row| row.kind == Kind::Http && from == Side::Client).map(|_| exchange_row)
    }

    fn row_of(&self, trace: &Trace, request: &Message) -> u32 {
        if request.is_batched() {
            self.linked(Link::batched(request)).unwrap_or(NOTHING)
        } else {
            trace.owner(record_of(request.location))
        }
    }

    fn linked(&self, link: Link) -> Option<u32> {
        self.links.get(&link).copied()
    }

    fn show(&self, trace: &mut Trace, row: Row, under: u32, cx: &Context) -> u32 {
        let id = match self.unclaimed_row(trace, row.from, cx) {
            Some(id) => {
                trace.edit(id, |old| {
                    let Row { began, group, launch, latest, chained, .. } = *old;
                    *old = Row { began, group, launch, latest, chained, ..row }
                });
                trace.place(id, under);
                id
            }
            None => trace.add(row, under),
        };
        trace.attach(row.message, id, true);
        id
    }

    fn show_message(&mut self, trace: &mut Trace, message: &Message, cx: &Context) {
        let is_call = message.kind == MessageKind::Request;
        let is_named = matches!(message.method(), "tools/call" | "prompts/get");
        let row = Row {
            status: match message.kind {
                MessageKind::Request if message.method() == "subscriptions/listen" => Status::Streaming,
                MessageKind::Request => Status::Pending,
                MessageKind::Error => status_of(message),
                _ => Status::Done,
            },
            method: trace.methods.keep(wording::method(message)),
            target: message.target().filter(|_| is_named).map_or(NOTHING, |name| trace.targets.keep(name)),
            gist: trace.keep_gist(&wording::gist(message)),
            ..trace.new_row(if is_call { Kind::Call } else { Kind::Message }, message.location, cx)
        };
        let under = self.cause(trace, message, cx);
        let id = self.show(trace, row, under, cx);
        if row.is_client_call() {
            self.note_call(trace, id, message, cx);
        }
        if is_call && message.is_batched() {
            self.links.insert(Link::batched(message), id);
        }
        if let Some(token) = message.meta(meta::PROGRESS_TOKEN).filter(|_| is_call) {
            self.links.insert(Link::progress(cx, row.from, token), id);
        }
    }

    fn note_call(&mut self, trace: &mut Trace, id: u32, request: &Message, cx: &Context) {
        if let Some((server, row)) = trace.tool_call(id) {
            trace.servers[server].negotiated.note_call(trace.targets.get(row.target));
        }
        if trace.key(id).is_none_or(|key| key.is_nested()) {
            return;
        }
        let (method, identity) = (request.method(), identity::of_call(request, cx.endpoint.url.as_ref()));
        self.attempts.begin(trace, id, identity, ListKind::listed_by(method).is_some());
        let source = trace.launch(trace.current).map_or(NOTHING, |launch| launch.source);
        match trace.sources.get_mut(&source).and_then(|source| source.resent.as_mut()) {
            Some(resent)
                if resent.method == method || identity == identity::OPENING && identity::is_opening(&resent.method) =>
            {
                resent.call.get_or_insert((id, identity));
            }
            Some(_) => {}
            None => {
                trace.current_server().into_iter().for_each(|server| (server.last_call, server.resent) = (id, None))
            }
        }
    }

    /// The row that a message follows from.
    fn cause(&mut self, trace: &mut Trace, message: &Message, cx: &Context) -> u32 {
        let from = message.location.from;
        let named = message.params().and_then(|params| match message.method() {
            "notifications/progress" => self.linked(Link::progress(cx, from.peer(), params.get(meta::PROGRESS_TOKEN)?)),
            "notifications/cancelled" => self.cancel(trace, message, cx),
            _ if params.get("inputResponses").or(params.get("requestState")).is_some()
                && params.get("taskId").is_none() =>
            {
                self.links.remove(&Link::retry(cx, message, params))
            }
            _ => self.linked(Link::task(cx, message.meta(meta::RELATED_TASK).unwrap_or(params))?),
        });
        let batch = Some(trace.owner(record_of(message.location))).filter(|_| message.is_batched());
        named.or(batch).unwrap_or_else(|| match (from, message.method()) {
            (Side::Client, _) => NOTHING,
            (_, "sampling/createMessage" | "elicitation/create" | "roots/list") if cx.exchange.is_none() => {
                self.only_open_call(trace, cx)
            }
            _ => self.enclosing_call(trace, cx),
        })
    }

    /// The call whose response stream is at hand. What a subscription delivers stands alone.
    fn enclosing_call(&self, trace: &Trace, cx: &Context) -> u32 {
        let exchange_row = self.exchange_row(cx);
        let is_call =
            trace.row(exchange_row).is_some_and(|row| row.kind == Kind::Call && row.status != Status::Streaming);
        if is_call { exchange_row } else { NOTHING }
    }

    fn only_open_call(&self, trace: &Trace, cx: &Context) -> u32 {
        let mut open = cx.session.calls.open();
        match (open.next(), open.next()) {
            (Some(only), None) if only.sender() == Side::Client => self.row_of(trace, &only.request),
            _ => NOTHING,
        }
    }

    fn cancel(&self, trace: &mut Trace, notification: &Message, cx: &Context) -> Option<u32> {
        let id = Id::of(notification.param("requestId")?);
        let call = cx.session.calls.open_with_id(notification.location.from, &id).next_back()?;
        let row = self.row_of(trace, &call.request);
        let at = trace.time(notification.location);
        trace.edit(row, |row| (row.status, row.ended) = (Status::Cancelled, at));
        Some(row)
    }

    fn answer(&mut self, trace: &mut Trace, id: u32, response: &Message, cx: &Context) {
        // The POST by which a client answers is part of the server's call.
        if let (Some(exchange_row), Some(exchange)) =
            (self.unclaimed_row(trace, response.location.from, cx), cx.exchange)
        {
            trace.merge(exchange_row, id);
            self.exchanges.insert(exchange.number, id);
        }
        let (record, status, at) = (record_of(response.location), status_of(response), trace.time(response.location));
        let gist = wording::failure(response).map(|failure| trace.keep_gist(failure));
        trace.attach(record, id, true);
        trace.edit(id, |row| {
            (row.status, row.ended, row.answer) = (status, at, record);
            row.gist = gist.unwrap_or(row.gist);
        });
        let link = response.result().and_then(|result| match status {
            Status::NeedsInput => Some(Link::retry(cx, response, result)),
            Status::Task => Link::task(cx, result.get("task").unwrap_or(result)),
            _ => None,
        });
        if let Some(link) = link {
            self.links.insert(link, id);
        }
        trace.time_tool_call(id);
        let is_retry =
            |row: &&Row| row.group != id && trace.row(row.group).is_some_and(|first| first.method == row.method);
        if let Some(group) = trace.row(id).filter(is_retry).map(|row| row.group) {
            trace.conclude(group, Status::NeedsInput, status, response.location);
        }
    }

    fn note_task_status(&self, trace: &mut Trace, message: &Message, cx: &Context) {
        let Some(task) = message.result().or(message.params()) else { return };
        let status = match task.get_str("status") {
            Some("failed") => Status::Failed,
            Some("cancelled") => Status::Cancelled,
            _ => return,
        };
        if let Some(key) = Link::task(cx, task).and_then(|link| trace.key(self.linked(link)?)) {
            trace.conclude(key.group, Status::Task, status, message.location);
        }
    }
}

impl Trace {
    /// Gives a call that was left `waiting` the outcome that a later message brings.
    fn conclude(&mut self, id: u32, waiting: Status, status: Status, location: WireLocation) {
        if self.row(id).is_some_and(|row| row.status == waiting) {
            let at = self.time(location);
            self.edit(id, |row| (row.status, row.ended) = (status, at));
            self.time_tool_call(id);
        }
    }

    /// The row and its server's index, if it is a call of a tool and not a further round trip of one.
    fn tool_call(&self, id: u32) -> Option<(usize, Row)> {
        let row = self.row(id).filter(|row| self.method(row) == "tools/call" && row.target != NOTHING)?;
        let is_retry = row.group != id && self.row(row.group).is_some_and(|first| first.method == row.method);
        let server = self.server_number(row) as usize;
        (!is_retry && server < self.servers.len()).then_some((server, *row))
    }

    /// A call is timed once it is over, with all of its round trips.
    pub(super) fn time_tool_call(&mut self, id: u32) {
        if let Some((server, row)) = self.tool_call(id).filter(|(_, row)| !row.status.is_open()) {
            self.servers[server].negotiated.note_end(self.targets.get(row.target), &row);
        }
    }

    fn new_row(&self, kind: Kind, location: WireLocation, cx: &Context) -> Row {
        let (message, revisions) = (record_of(location), location.revisions);
        Row { message, revisions, session: session(cx), ..Row::new(kind, location.from, self.time(location)) }
    }
}

fn session(cx: &Context) -> u32 {
    u32::try_from(cx.session.number).unwrap_or(NOTHING)
}

fn status_of(response: &Message) -> Status {
    let Some(result) = response.result() else {
        return Status::Error(response.error_code().and_then(|code| i16::try_from(code).ok()));
    };
    match response.result_type() {
        Some("input_required") => Status::NeedsInput,
        Some("task") if !response.method().starts_with("tasks/") => Status::Task,
        _ if result.path(&["task", "taskId"]).is_some() => Status::Task,
        _ => status_of_result(result),
    }
}

fn status_of_result(result: Value) -> Status {
    if result.get("isError").and_then(Value::as_bool) == Some(true) { Status::Failed } else { Status::Ok }
}
