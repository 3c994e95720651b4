//! A call that runs as a task counts by how its task ends, and as unanswered until then.

use std::rc::Rc;

use super::tracker::TrackedServer;
use crate::rules::connection::refusals::{self, request_name};
use crate::state::tasks::{Snapshot, Status};
use crate::state::{CallCounts, Counter, Id, Message};
use crate::syntax::json::Value;

/// A call whose task has not handed over its result or error yet.
pub struct TaskCall {
    name: String,
    status: Status,
    /// The client has asked to cancel it, so an error may only confirm that.
    is_cancelling: bool,
}

fn counter(status: Status) -> Counter {
    match status {
        Status::Working | Status::InputRequired => |calls| &mut calls.unanswered,
        Status::Completed => |calls| &mut calls.succeeded,
        Status::Failed => |calls| &mut calls.failed,
        Status::Cancelled => |calls| &mut calls.cancelled,
    }
}

impl TrackedServer {
    #[cold]
    pub fn note_task_created(&mut self, id: Value, request: &Message, handle: &Rc<Message>) {
        self.server.calls.unanswered += 1;
        self.tasks.insert(
            Id::of(id),
            TaskCall { name: request_name(request), status: Status::Working, is_cancelling: false },
        );
        Snapshot::handle(handle).into_iter().for_each(|task| self.note_snapshot(task));
    }

    #[cold]
    pub fn note_task_cancellation(&mut self, request: &Message) {
        if let Some(call) = request.param("taskId").and_then(|id| self.tasks.get_mut(&Id::of(id))) {
            call.is_cancelling = true;
        }
    }

    /// Takes a response or a notification of the server's, whose method is about tasks.
    #[cold]
    pub fn note_task_message(&mut self, message: &Rc<Message>) {
        let asked = message.request.as_ref().and_then(|request| request.param("taskId"));
        match (message.method(), asked, Snapshot::sole(message)) {
            ("tasks/result", Some(id), _) => self.note_task_end(id, message.result(), message.error(), message),
            (_, _, Some(task)) => self.note_snapshot(task),
            // The extension only acknowledges a cancellation.
            ("tasks/cancel", Some(id), _) if message.result().is_some() => self.note_status(id, Status::Cancelled),
            _ => Snapshot::listed(message).for_each(|task| self.note_snapshot(task)),
        }
    }

    fn note_snapshot(&mut self, Snapshot { id, status, value, message, .. }: Snapshot) {
        if status.is_terminal() {
            self.note_status(id, status);
            let [result, error] = ["result", "error"].map(|name| value.get(name).filter(|it| it.is_object()));
            self.note_task_end(id, result.filter(|_| error.is_none()), error, message);
        }
    }

    fn note_status(&mut self, id: Value, status: Status) {
        if let Some(call) = self.tasks.get_mut(&Id::of(id)) {
            self.server.calls.shift(counter(std::mem::replace(&mut call.status, status)), counter(status));
        }
    }

    fn note_task_end(&mut self, id: Value, result: Option<Value>, error: Option<Value>, message: &Message) {
        // An error about a completed task is not the call's own, as when the server has deleted the task since.
        let is_completed = self.tasks.get(&Id::of(id)).is_some_and(|call| call.status == Status::Completed);
        let call = result.or(error.filter(|_| !is_completed)).and_then(|_| self.tasks.remove(&Id::of(id)));
        let call = call.filter(|call| call.status != Status::Cancelled);
        let Some(TaskCall { name, status, is_cancelling }) = call else { return };
        if is_cancelling && error.is_some() && !status.is_terminal() {
            return self.server.calls.shift(counter(status), counter(Status::Cancelled));
        }
        let ending: Counter = match (error, status) {
            (Some(_), _) => |calls| &mut calls.failed,
            (None, Status::Failed) => |calls| &mut calls.tool_errors,
            (None, _) => CallCounts::of_result(result),
        };
        self.server.calls.shift(counter(status), ending);
        match error {
            None => self.counted = Some((message.location.sequence, ending)),
            Some(_) if self.is_muted => {}
            Some(error) => {
                self.server.refused_call = refusals::of_task(&name, error, message).or(self.server.refused_call.take());
            }
        }
    }
}
