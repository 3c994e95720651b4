//! Hands each message about a known task to the rules that judge it, with what those rules remember of the task.

use std::rc::Rc;

use super::access::{self, Denials, Subject, task_request_not_refused};
use super::creation::{self, Counters};
use super::inputs::{self, Inputs};
use super::listing::{Listed, Listings};
use super::polling::{self, Pace};
use super::side_channel::{self, task_cancelled_by_notification};
use super::status::{self, Delivered, Seen};
use super::tags::{Taggable, task_tag_missing};
use crate::protocol::Side;
use crate::rules::input::invalid_result::{Basis, invalid_result_acted_on};
use crate::rules::{Check, Findings};
use crate::state::tasks::{MAX_TASKS, Snapshot, Task, TaskKey, Tasks, related_task};
use crate::state::{Call, Caller, Context, Message, MessageKind, Table};

/// What only these rules need to remember of a task.
#[derive(Default)]
pub struct Notes {
    /// Who made it, if it is a server's.
    pub owner: Option<Caller>,
    was_found: bool,
    delivered: Delivered,
    pub listed: Listed,
    pace: Pace,
    inputs: Inputs,
}

/// The answer to a request that names a known task.
#[derive(Clone, Copy)]
pub struct Reply<'a> {
    pub task: &'a Task,
    pub request: &'a Message,
    pub response: &'a Rc<Message>,
}

#[derive(Default)]
pub struct NoteTable(Table<TaskKey, Notes, MAX_TASKS>);

impl NoteTable {
    pub fn of(&mut self, task: &Task) -> &mut Notes {
        self.0.get_or_insert_with(task.key.clone(), Notes::default)
    }
}

#[derive(Default)]
pub struct Dispatch {
    notes: NoteTable,
    counters: Counters,
    listings: Listings,
    denials: Denials,
}

impl Check for Dispatch {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let (tasks, from) = (&*cx.endpoint.tasks.borrow(), request.location.from);
        if tasks.all.is_empty() {
            return;
        }
        if request.method().starts_with("tasks/") {
            let Some(task) = request.param("taskId").and_then(|id| tasks.find(from.peer(), id, cx)) else { return };
            let is_first = task.is_handle_seen && task.polling.contact.is_none();
            if !task.is_legacy() && is_first && task.handle.location.precedes(&request.location) {
                invalid_result_acted_on(request, Basis::TaskHandle(&task.handle), out);
            }
            let notes = self.notes.of(task);
            notes.pace.task_polled_too_fast(task, request, cx, out);
            if request.method() == "tasks/update" {
                notes.inputs.judge_update(task, request, cx, out);
            }
        } else if let Some(task) = related_task(request).and_then(|id| tasks.find(from, id, cx)) {
            self.notes.of(task).inputs.odd_polls = 0;
        } else if let Some(task) = side_channel::carrying_task(tasks, request, cx) {
            task_tag_missing(request, Taggable::Request(task), out);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let tasks = &*cx.endpoint.tasks.borrow();
        match notification.method() {
            "notifications/tasks" | "notifications/tasks/status" => {
                Snapshot::sole(notification).into_iter().for_each(|snapshot| self.observe(tasks, &snapshot, cx, out));
            }
            "notifications/cancelled" => task_cancelled_by_notification(tasks, notification, cx, out),
            "notifications/progress" => side_channel::judge_progress(tasks, notification, cx, out),
            _ => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let (tasks, request) = (&*cx.endpoint.tasks.borrow(), &*call.request);
        if let Some(handle) = Snapshot::handle(response) {
            self.judge_handle(tasks, &handle, request, cx, out);
        } else if request.method() == "tasks/list" {
            Snapshot::listed(response).for_each(|snapshot| self.observe(tasks, &snapshot, cx, out));
            self.listings.judge_page(&mut self.notes, response, cx, out);
        } else if request.method().starts_with("tasks/") {
            self.judge_response(response, request, cx, out);
        } else if let Some(task) = related_task(request).and_then(|id| tasks.find(call.sender(), id, cx)) {
            self.notes.of(task).inputs.odd_polls = 0;
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        if !cx.session.tasks.is_empty() {
            for (_, task) in cx.endpoint.tasks.borrow().all.iter() {
                polling::task_abandoned(task, &self.notes.of(task).inputs, cx, out);
            }
        }
    }
}

impl Dispatch {
    fn judge_handle(&mut self, tasks: &Tasks, handle: &Snapshot, request: &Message, cx: &Context, out: &mut Findings) {
        let key = TaskKey::new(handle.message.location.from, handle.id, cx.session, cx.endpoint);
        let earlier = tasks.all.get(&key).filter(|earlier| earlier.is_handle_seen);
        if earlier.is_some_and(|earlier| earlier.was_made_by(request, cx.session)) {
            return;
        }
        creation::task_id_reused(handle, earlier, cx, out);
        creation::task_not_started_working(handle, out);
        creation::task_id_from_requestor(handle, request, out);
        creation::task_handle_late(handle.message, request, cx, out);
        self.counters.task_id_guessable(handle, cx, out);
        let mut notes = Notes { owner: (key.runner == Side::Server).then(|| Caller::of(cx)), ..Notes::default() };
        if handle.message.location.revisions.is_stateless() {
            notes.inputs.judge_keys(handle, out);
        }
        self.notes.0.insert(key, notes);
    }

    fn judge_response(&mut self, response: &Rc<Message>, request: &Message, cx: &Context, out: &mut Findings) {
        let Some(id) = request.param("taskId") else { return };
        status::task_error_unexplained(response, out);
        let (tasks, snapshot) = (&*cx.endpoint.tasks.borrow(), Snapshot::sole(response));
        if snapshot.is_some_and(|snapshot| status::task_answer_mismatched(&snapshot, request, id, out)) {
            return;
        }
        let key = TaskKey::new(response.location.from, id, cx.session, cx.endpoint);
        match tasks.all.get(&key) {
            None => self.denials.judge(key, response, request, cx, out),
            Some(task) if task.is_ambiguous => {}
            Some(task) => {
                self.notes.of(task).judge_response(Reply { task, request, response }, cx, out);
                if task.is_cancelled_late_by(request) {
                    return;
                }
            }
        }
        snapshot.into_iter().for_each(|snapshot| self.observe(tasks, &snapshot, cx, out));
    }

    fn observe(&mut self, tasks: &Tasks, snapshot: &Snapshot, cx: &Context, out: &mut Findings) {
        status::task_cancel_not_applied(snapshot, out);
        status::task_failure_unexplained(snapshot, out);
        status::task_failed_for_tool_error(snapshot, out);
        let Some(task) = tasks.find(snapshot.message.location.from, snapshot.id, cx) else { return };
        let notes = self.notes.of(task);
        status::task_left_terminal_status(task, snapshot, cx, out);
        notes.delivered.task_result_early(task, Seen::Status(snapshot), cx, out);
        if !task.is_legacy() {
            notes.inputs.judge_keys(snapshot, out);
            if snapshot.message.kind == MessageKind::Notification {
                access::task_open_to_strangers(task, notes.is_stranger(cx), Some(true), snapshot.message, out);
            }
        } else if snapshot.message.method() == "tasks/get" && task.is_followed_here(cx) {
            notes.inputs.judge_poll(task, snapshot, out);
        }
        if snapshot.message.kind == MessageKind::Notification || snapshot.status != task.status {
            notes.pace.previous = None;
        }
    }
}

impl Notes {
    pub fn is_stranger(&self, cx: &Context) -> bool {
        self.owner.is_some_and(|owner| Caller::of(cx).is_stranger_to(owner))
    }

    fn judge_response(&mut self, reply: Reply, cx: &Context, out: &mut Findings) {
        let Reply { task, request, response } = reply;
        let (is_stranger, has_result) = (self.is_stranger(cx), response.result().is_some());
        // The extension lets a server acknowledge a change that it ignores.
        let is_acknowledged = matches!(request.method(), "tasks/update" | "tasks/cancel") && has_result;
        let is_served = Some(has_result).filter(|_| !(is_acknowledged && response.location.revisions.is_stateless()));
        access::task_open_to_strangers(task, is_stranger, is_served, response, out);
        if !is_stranger && task.is_legacy() && response.location.revisions.is_stateless() {
            access::legacy_task_refused(task, response, cx, out);
        } else if !is_stranger && request.method() == "tasks/get" && task.handle.location.precedes(&request.location) {
            access::task_not_durable(reply, self.was_found, cx, out);
            if has_result {
                self.was_found = true;
                access::task_kept_past_ttl(task, response, cx, out);
                self.listed.task_list_incomplete(reply, cx, out);
            } else if self.was_found || task.is_legacy() || !task.is_handle_seen {
                task_request_not_refused(Subject::Known, response, cx, out);
            }
        }
        let is_own_legacy = task.is_legacy() && task.session == cx.session.number;
        match (request.method(), task.ended_before(request)) {
            ("tasks/update", _) => {
                inputs::task_stale_key_refused(task, response, request, cx, out);
                self.inputs.note_acknowledgement(response, request);
            }
            _ if !is_own_legacy => {}
            ("tasks/cancel", Some(ended)) => task_request_not_refused(Subject::Ended(ended), response, cx, out),
            ("tasks/result", _) => match &task.ended {
                // An error is wrong for a completed task, even if the task ended while the request waited.
                Some((ended, _)) if !has_result || ended.location.precedes(&request.location) => {
                    status::task_result_contradicts_status(reply, ended, cx, out);
                }
                _ => self.delivered.task_result_early(task, Seen::Answer(response), cx, out),
            },
            _ => {}
        }
    }
}
