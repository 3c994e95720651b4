//! What is remembered of a task, and how to read one from a message of either design.

use std::rc::Rc;
use std::time::Duration;

use super::inputs::Inputs;
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::state::{Caller, Context, Evidence, Id, Message, Table, WireLocation};
use crate::syntax::json::Value;

pub type Tasks = Table<Key, Task, 1024>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub runner: Runner,
    pub id: Id,
}

/// A server's tasks outlive its sessions, so it goes by its endpoint; a client goes by its session.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Runner(Side, u64);

impl Runner {
    pub fn of(side: Side, cx: &Context) -> Runner {
        Runner(side, if side == Side::Server { cx.endpoint.number } else { cx.session.number })
    }

    pub fn side(self) -> Side {
        self.0
    }

    pub fn task(self, id: Value) -> Key {
        Key { runner: self, id: Id::of(id) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    const ALL: [Status; 5] =
        [Status::Working, Status::InputRequired, Status::Completed, Status::Failed, Status::Cancelled];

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
    pub status_value: Value<'a>,
}

impl<'a> Snapshot<'a> {
    pub fn new(message: &'a Rc<Message>, value: Value<'a>) -> Option<Snapshot<'a>> {
        let status_value = value.get("status")?;
        let status = Status::ALL.into_iter().find(|status| status_value.as_str() == Some(status.name()))?;
        Some(Snapshot { message, value, id: value.get("taskId")?, status, status_value })
    }

    /// The task that a response hands out in place of a result.
    pub fn handle(response: &'a Rc<Message>) -> Option<Snapshot<'a>> {
        let result = response.result().filter(|_| !response.method().starts_with("tasks/"))?;
        if response.location.revisions.is_stateless() {
            Snapshot::new(response, result).filter(|_| response.result_type() == Some("task"))
        } else {
            Snapshot::new(response, result.get("task")?)
        }
    }

    /// Whether the runner is certain to have read this state after it sent `earlier`.
    pub fn is_later_than(&self, earlier: &WireLocation) -> bool {
        self.message.request.as_ref().is_some_and(|request| earlier.precedes(&request.location))
    }

    /// A member that is in milliseconds, and whose name says so in the extension.
    pub fn duration(&self, name: &str, extension_name: &str) -> Option<Duration> {
        let name = if self.message.location.revisions.is_stateless() { extension_name } else { name };
        Duration::try_from_secs_f64(self.value.get(name)?.as_f64()? / 1000.0).ok()
    }
}

/// The id under the related-task key of a message's `_meta`.
pub fn related_task(message: &Message) -> Option<Value<'_>> {
    message.meta(meta::RELATED_TASK)?.get("taskId")
}

/// A task whose handle was seen.
pub struct Task {
    pub handle: Evidence,
    /// When the call that made it was sent.
    pub asked: WireLocation,
    pub request_id: Option<Id>,
    pub progress_token: Option<Id>,
    pub session: u64,
    pub owner: Caller,
    /// Another task had its id, so what is said of either proves nothing.
    pub is_ambiguous: bool,
    pub status: Status,
    pub ttl: Option<Duration>,
    /// The first sight of a terminal status, and whether that was in a notification.
    pub ended: Option<(Evidence, bool)>,
    /// The first result that `tasks/result` gave.
    pub delivered: Option<Evidence>,
    /// The last page of a listing that left it out.
    pub unlisted: Option<Evidence>,
    /// The sequence number of the latest page that listed it.
    pub listed: u64,
    pub was_found: bool,
    pub polling: Polling,
    pub inputs: Inputs,
}

/// How the requestor has followed a task.
#[derive(Default)]
pub struct Polling {
    pub interval: Option<Duration>,
    /// Its latest request about the task.
    pub contact: Option<WireLocation>,
    /// The latest poll, unless something has since given cause to poll again at once.
    pub previous: Option<WireLocation>,
    pub was_hasty: bool,
    /// It asked for the result, subscribed or cancelled, and so need not poll.
    pub is_excused: bool,
    pub was_cancelled: bool,
}

impl Task {
    pub fn is_legacy(&self) -> bool {
        !self.handle.location.revisions.is_stateless()
    }

    /// Where its terminal status was seen, if that was before `request` was sent.
    pub fn ended_before(&self, request: &Message) -> Option<&Evidence> {
        self.ended.as_ref().map(|(ended, _)| ended).filter(|ended| ended.location.precedes(&request.location))
    }

    pub fn may_have_expired(&self, cx: &Context) -> bool {
        self.ttl.is_some_and(|ttl| cx.now.is_none_or(|now| now.saturating_sub(self.asked.at) >= ttl))
    }

    /// Nothing on the wire gives the runner leave to have deleted it.
    pub fn is_retained(&self, cx: &Context) -> bool {
        !self.may_have_expired(cx) && self.status != Status::Cancelled && !self.polling.was_cancelled
    }

    /// Whether this session made it, and no traffic has been missed since.
    pub fn is_followed_here(&self, cx: &Context) -> bool {
        let missed = |side| cx.session.missed_since(side, &self.asked);
        self.session == cx.session.number && cx.endpoint.gap.is_none() && !missed(Side::Client) && !missed(Side::Server)
    }
}
