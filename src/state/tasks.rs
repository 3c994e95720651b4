//! The tasks that were seen, and how to read one from a message of either design.

use std::rc::Rc;
use std::time::Duration;

use super::{Context, Endpoint, Evidence, Id, Locate, Message, MessageKind, Session, Table, WireLocation};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::syntax::json::Value;

/// Past this many, the oldest is treated as never seen.
pub const MAX_TASKS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey {
    pub runner: Side,
    /// A server's tasks outlive its sessions, so they go by its endpoint. A client's go by its session.
    scope: u64,
    pub id: Id,
}

impl TaskKey {
    pub fn new(runner: Side, id: Value, session: &Session, endpoint: &Endpoint) -> TaskKey {
        TaskKey { runner, scope: if runner == Side::Server { endpoint.number } else { session.number }, id: Id::of(id) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    const ALL: [Status; 5] = [Self::Working, Self::InputRequired, Self::Completed, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        ["working", "input_required", "completed", "failed", "cancelled"][self as usize]
    }

    pub fn is_terminal(self) -> bool {
        !matches!(self, Status::Working | Status::InputRequired)
    }
}

/// A task as one message shows it.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub message: &'a Rc<Message>,
    pub value: Value<'a>,
    pub id: Value<'a>,
    pub status: Status,
    status_value: Value<'a>,
}

impl<'a> Snapshot<'a> {
    pub fn new(message: &'a Rc<Message>, value: Value<'a>) -> Option<Snapshot<'a>> {
        let status_value = value.get("status")?;
        let status = Status::ALL.into_iter().find(|status| status_value.as_str() == Some(status.name()))?;
        Some(Snapshot { message, value, id: value.get("taskId")?, status, status_value })
    }

    /// The task that a response hands out in place of a result.
    pub fn handle(response: &'a Rc<Message>) -> Option<Snapshot<'a>> {
        let result =
            response.result().filter(|_| !response.is_plain_call && !response.method().starts_with("tasks/"))?;
        if response.location.revisions.is_stateless() {
            (response.result_type() == Some("task")).then(|| Snapshot::new(response, result))?
        } else {
            Snapshot::new(response, result.get("task")?)
        }
    }

    /// The task in a status notification, or in the answer to a request that names one task.
    pub fn sole(message: &'a Rc<Message>) -> Option<Snapshot<'a>> {
        Snapshot::new(message, message.params().or(message.result()).filter(|_| message.method() != "tasks/result")?)
    }

    /// The tasks on a page of `tasks/list`.
    pub fn listed(page: &'a Rc<Message>) -> impl Iterator<Item = Snapshot<'a>> {
        let entries = page.result().and_then(|result| result.get("tasks"));
        entries.into_iter().flat_map(Value::items).filter_map(|task| Snapshot::new(page, task))
    }

    pub fn at_status(&self) -> impl Locate + Copy + use<'a> {
        self.message.at(self.status_value)
    }

    pub fn has_other_id(&self, asked: Value) -> bool {
        asked.as_str().zip(self.id.as_str()).is_some_and(|(asked, given)| asked != given)
    }

    /// Whether the runner is certain to have read this state after it sent `earlier`.
    pub fn is_later_than(&self, earlier: &WireLocation) -> bool {
        self.message.request.as_ref().is_some_and(|request| earlier.precedes(&request.location))
    }

    /// A member that is in milliseconds, and whose name says so in the extension.
    fn duration(&self, name: &str, extension_name: &str) -> Option<Duration> {
        let name = if self.message.location.revisions.is_stateless() { extension_name } else { name };
        Duration::try_from_secs_f64(self.value.get(name)?.as_f64()? / 1000.0).ok()
    }
}

/// The id of the task that a response hands out in place of a result, even if the handle is malformed.
pub fn created_task(response: &Message) -> Option<Value<'_>> {
    let result = response.result().filter(|_| !response.is_plain_call)?;
    if response.result_type() == Some("task") {
        return result.get("taskId");
    }
    response.request.as_ref()?.param("task").and_then(|_| result.path(&["task", "taskId"]))
}

/// The id under the related-task key of a message's `_meta`.
pub fn related_task(message: &Message) -> Option<Value<'_>> {
    message.meta(meta::RELATED_TASK)?.get("taskId")
}

pub fn subscribed_tasks(request: &Message) -> impl Iterator<Item = Value<'_>> {
    let filter = request.param("notifications").filter(|_| request.method() == "subscriptions/listen");
    filter.and_then(|filter| filter.get("taskIds")).into_iter().flat_map(Value::items)
}

#[derive(Debug)]
pub struct Task {
    pub key: TaskKey,
    /// Its handle or, if that was not seen, its first status.
    pub handle: Evidence,
    pub is_handle_seen: bool,
    /// When the call that made it was sent or, if that was not seen, its first status.
    pub asked: WireLocation,
    request_id: Option<Id>,
    pub progress_token: Option<Id>,
    pub session: u64,
    /// Another task had its id, so what is said of either proves nothing.
    pub is_ambiguous: bool,
    pub status: Status,
    pub ttl: Option<Duration>,
    /// The first sight of a terminal status, and whether that was in a notification.
    pub ended: Option<(Evidence, bool)>,
    /// The result of `tasks/result`, which shows that it has ended though no status may say so.
    pub delivered: Option<Evidence>,
    pub polling: Polling,
    pub tagged: TaggedRequests,
}

/// How the requestor has followed a task.
#[derive(Debug, Default)]
pub struct Polling {
    pub interval: Option<Duration>,
    /// Its latest request about the task.
    pub contact: Option<WireLocation>,
    /// It asked for the result, subscribed or cancelled, and so need not poll.
    pub is_excused: bool,
    pub was_cancelled: bool,
}

/// The runner's own requests that carry the task's related-task key.
#[derive(Debug, Default)]
pub struct TaggedRequests {
    pub latest: Option<WireLocation>,
    pub latest_answer: Option<WireLocation>,
    pub open: u32,
}

impl Task {
    /// `request` is the call that made it, if `first` is its handle.
    fn new(key: TaskKey, first: &Snapshot, request: Option<&Message>, session: &Session) -> Task {
        let mut task = Task {
            key,
            handle: first.message.at(first.id).evidence(),
            is_handle_seen: request.is_some(),
            asked: request.map_or(first.message.location, |request| request.location),
            request_id: request.and_then(|request| request.id.clone()),
            progress_token: request.and_then(Message::progress_token).map(Id::of),
            session: session.number,
            is_ambiguous: false,
            status: first.status,
            ttl: None,
            ended: None,
            delivered: None,
            polling: Polling::default(),
            tagged: TaggedRequests::default(),
        };
        task.note(first);
        task
    }

    pub fn is_legacy(&self) -> bool {
        !self.handle.location.revisions.is_stateless()
    }

    /// Whether `request` is the call that made it, so that a second handle only repeats the first.
    pub fn was_made_by(&self, request: &Message, session: &Session) -> bool {
        self.session == session.number && self.request_id == request.id
    }

    /// Where its terminal status was seen, if that was before `request` was sent.
    pub fn ended_before(&self, request: &Message) -> Option<&Evidence> {
        self.ended.as_ref().map(|(ended, _)| ended).filter(|ended| ended.location.precedes(&request.location))
    }

    /// Whether `request` cancels it after its end. Any status in the answer follows from its not being refused.
    pub fn is_cancelled_late_by(&self, request: &Message) -> bool {
        request.method() == "tasks/cancel" && self.ended_before(request).is_some()
    }

    pub fn may_have_expired(&self, cx: &Context) -> bool {
        let age = cx.now.filter(|_| self.is_handle_seen).map(|now| now.saturating_sub(self.asked.at));
        self.ttl.is_some_and(|ttl| age.is_none_or(|age| age >= ttl))
    }

    /// Nothing on the wire allows the runner to have deleted it.
    pub fn is_retained(&self, cx: &Context) -> bool {
        !self.may_have_expired(cx) && self.status != Status::Cancelled && !self.polling.was_cancelled
    }

    /// Whether this session made it, and no traffic has been missed since.
    pub fn is_followed_here(&self, cx: &Context) -> bool {
        let missed = |side| cx.session.missed_since(side, &self.asked);
        let is_made_here = self.is_handle_seen && self.session == cx.session.number;
        is_made_here && cx.endpoint.gap.is_none() && !missed(Side::Client) && !missed(Side::Server)
    }

    fn note(&mut self, snapshot: &Snapshot) {
        self.ttl = snapshot.duration("ttl", "ttlMs");
        self.polling.interval = snapshot.duration("pollInterval", "pollIntervalMs").or(self.polling.interval);
        self.delivered.take_if(|_| !snapshot.status.is_terminal());
        if self.ended.is_none() {
            let is_notification = snapshot.message.kind == MessageKind::Notification;
            self.status = snapshot.status;
            self.ended = snapshot.status.is_terminal().then(|| (snapshot.at_status().evidence(), is_notification));
        }
    }
}

/// The tasks of a whole run.
#[derive(Debug, Default)]
pub struct Tasks {
    pub all: Table<TaskKey, Task, MAX_TASKS>,
    /// By session, runner and progress token.
    by_token: Table<(u64, Side, Id), TaskKey, MAX_TASKS>,
}

impl Tasks {
    /// Leaves out a task whose id is ambiguous.
    pub fn find(&self, runner: Side, id: Value, cx: &Context) -> Option<&Task> {
        self.all.get(&TaskKey::new(runner, id, cx.session, cx.endpoint)).filter(|task| !task.is_ambiguous)
    }

    /// The task that a progress notification is about, by its related-task key or else by its token.
    pub fn reported_by(&self, update: &Message, token: Value, cx: &Context) -> Option<&Task> {
        let runner = update.location.from;
        if let Some(id) = related_task(update) {
            return self.find(runner, id, cx);
        }
        self.with_token(runner, token, cx)
    }

    /// The session's latest task whose request supplied `token`.
    pub fn with_token(&self, runner: Side, token: Value, cx: &Context) -> Option<&Task> {
        self.all.get(self.by_token.get(&(cx.session.number, runner, Id::of(token)))?).filter(|task| !task.is_ambiguous)
    }

    /// The task that a `notifications/cancelled` is for, and whether it names the task rather than its request.
    pub fn cancelled_by(&self, notice: &Message, session: &Session, endpoint: &Endpoint) -> Option<(&Task, bool)> {
        let (sender, request_id) = (notice.location.from, notice.param("requestId"));
        if self.all.is_empty() || session.calls.cancelled_by(notice).is_some() {
            return None;
        }
        let id = notice.param("taskId").or(request_id).filter(|id| id.as_str().is_some());
        let named = id.and_then(|id| self.all.get(&TaskKey::new(sender.peer(), id, session, endpoint)));
        if let Some(task) = named.filter(|task| session.calls.finished(sender, &task.key.id).is_none()) {
            return Some((task, true));
        }
        let call = session.calls.finished(sender, &Id::of(request_id?)).filter(|_| !session.shared)?;
        let (_, task) = self.all.iter().find(|(_, task)| task.asked.sequence == call.request.location.sequence)?;
        Some((task, false))
    }

    /// Remembers what a message, already judged, changes.
    pub fn note(&mut self, message: &Rc<Message>, session: &Session, endpoint: &Endpoint) {
        let (from, method) = (message.location.from, message.method());
        let key = |runner, id| TaskKey::new(runner, id, session, endpoint);
        if let Some((request, handle)) = message.request.as_ref().zip(Snapshot::handle(message)) {
            return self.create(key(from, handle.id), &handle, request, session);
        } else if self.all.is_empty() && !method.starts_with("tasks/") && !method.starts_with("notifications/tasks") {
            return;
        }
        match (message.kind, &message.request, method) {
            (MessageKind::Request, ..) => self.note_request(message, key),
            (MessageKind::Notification, _, "notifications/cancelled") => {
                let named = self.cancelled_by(message, session, endpoint).map(|(task, _)| task.key.clone());
                if let Some(task) = named.and_then(|key| self.all.get_mut(&key)) {
                    task.polling.is_excused = true;
                }
            }
            (MessageKind::Notification, _, "notifications/tasks" | "notifications/tasks/status") => {
                Snapshot::sole(message).iter().for_each(|shown| self.note_snapshot(shown, session, endpoint));
            }
            (_, Some(_), "tasks/list") => {
                // A long list would push out the tasks that are being followed, so it adds none.
                for shown in Snapshot::listed(message) {
                    self.find_mut(key(from, shown.id)).into_iter().for_each(|task| task.note(&shown));
                }
            }
            (MessageKind::Result, Some(request), "tasks/result") => {
                if let Some(task) = request.param("taskId").and_then(|id| self.find_mut(key(from, id))) {
                    task.delivered.get_or_insert_with(|| message.evidence());
                }
            }
            (_, Some(request), _) if method.starts_with("tasks/") => {
                let (Some(id), Some(shown)) = (request.param("taskId"), Snapshot::sole(message)) else { return };
                let is_late = self.all.get(&key(from, id)).is_some_and(|task| task.is_cancelled_late_by(request));
                if !is_late && !shown.has_other_id(id) {
                    self.note_snapshot(&shown, session, endpoint);
                }
            }
            (_, Some(request), _) => {
                let task = related_task(request).and_then(|id| self.find_mut(key(request.location.from, id)));
                if let Some(Task { tagged, .. }) = task {
                    (tagged.latest_answer, tagged.open) = (Some(message.location), tagged.open.saturating_sub(1));
                }
            }
            _ => {}
        }
    }

    fn find_mut(&mut self, key: TaskKey) -> Option<&mut Task> {
        self.all.get_mut(&key).filter(|task| !task.is_ambiguous)
    }

    fn create(&mut self, key: TaskKey, handle: &Snapshot, request: &Message, session: &Session) {
        let earlier = self.all.get(&key).filter(|earlier| earlier.is_handle_seen);
        if earlier.is_some_and(|earlier| earlier.was_made_by(request, session)) {
            return;
        }
        let task = Task { is_ambiguous: earlier.is_some(), ..Task::new(key.clone(), handle, Some(request), session) };
        if let Some(token) = task.progress_token.clone() {
            self.by_token.insert((session.number, key.runner, token), key.clone());
        }
        self.all.insert(key, task);
    }

    fn note_request<'a>(&mut self, request: &'a Message, key: impl Fn(Side, Value<'a>) -> TaskKey) {
        let (from, method) = (request.location.from, request.method());
        if method.starts_with("tasks/") {
            let Some(task) = request.param("taskId").and_then(|id| self.find_mut(key(from.peer(), id))) else { return };
            task.polling.contact = Some(request.location);
            task.polling.is_excused |= matches!(method, "tasks/result" | "tasks/cancel");
            task.polling.was_cancelled |= method == "tasks/cancel";
        } else if let Some(Task { tagged, .. }) = related_task(request).and_then(|id| self.find_mut(key(from, id))) {
            (tagged.latest, tagged.open) = (Some(request.location), tagged.open.saturating_add(1));
        } else {
            for id in subscribed_tasks(request) {
                self.find_mut(key(from.peer(), id)).into_iter().for_each(|task| task.polling.is_excused = true);
            }
        }
    }

    /// A task that is not known may be older than the capture, and is followed from here on.
    fn note_snapshot(&mut self, snapshot: &Snapshot, session: &Session, endpoint: &Endpoint) {
        let key = TaskKey::new(snapshot.message.location.from, snapshot.id, session, endpoint);
        let task = self.all.get_or_insert_with(key.clone(), || Task::new(key, snapshot, None, session));
        if !task.is_ambiguous {
            task.note(snapshot);
        }
    }
}
