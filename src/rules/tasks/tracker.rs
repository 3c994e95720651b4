//! Keeps the table of tasks, and hands each message about one to the rules that judge it.

use std::rc::Rc;

use super::access::{self, UnknownIds};
use super::creation::Creations;
use super::listing::Listings;
use super::task::{Runner, Snapshot, Task, Tasks, related_task};
use super::{following, inputs, side_channel, status};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Tracker {
    tasks: Tasks,
    creations: Creations,
    listings: Listings,
    unknown_ids: UnknownIds,
}

impl Check for Tracker {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if self.tasks.is_empty() {
            return;
        }
        let (own, peer) = (Runner::of(request.location.from, cx), Runner::of(request.location.from.peer(), cx));
        if request.method().starts_with("tasks/") {
            let Some(task) = self.find(peer, request.param("taskId")) else { return };
            following::note_request(task, request, cx, out);
            if request.method() == "tasks/update" {
                inputs::judge_update(task, request, cx, out);
            }
        } else if let Some(task) = self.find(own, related_task(request)) {
            task.inputs.note_tagged_request(request);
        } else {
            side_channel::request_untagged(&self.tasks, request, cx, out);
            for id in side_channel::subscribed_tasks(request) {
                self.find(peer, Some(id)).into_iter().for_each(|task| task.polling.is_excused = true);
            }
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        match notification.method() {
            "notifications/tasks" | "notifications/tasks/status" => {
                let snapshot = notification.params().and_then(|params| Snapshot::new(notification, params));
                snapshot.into_iter().for_each(|snapshot| self.observe(&snapshot, cx, out));
            }
            "notifications/cancelled" => side_channel::cancelled(&mut self.tasks, notification, cx, out),
            "notifications/progress" => self.creations.judge_progress(&self.tasks, notification, cx, out),
            _ => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let (request, runner) = (&*call.request, Runner::of(response.location.from, cx));
        if let Some(handle) = Snapshot::handle(response) {
            self.creations.create(&mut self.tasks, &handle, request, cx, out);
        } else if request.method() == "tasks/list" {
            let page = response.result().and_then(|result| result.get("tasks"));
            for snapshot in page.into_iter().flat_map(Value::items).filter_map(|task| Snapshot::new(response, task)) {
                self.observe(&snapshot, cx, out);
            }
            self.listings.note_page(&mut self.tasks, response, request, cx, out);
        } else if request.method().starts_with("tasks/") {
            self.judge_response(runner, response, request, cx, out);
        } else if let Some(task) = self.find(Runner::of(call.sender(), cx), related_task(request)) {
            task.inputs.note_tagged_answer(response);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        if !cx.session.tasks.is_empty() {
            self.tasks.iter().for_each(|(key, task)| following::abandoned(key, task, cx, out));
        }
    }
}

impl Tracker {
    fn find(&mut self, runner: Runner, id: Option<Value>) -> Option<&mut Task> {
        self.tasks.get_mut(&runner.task(id?)).filter(|task| !task.is_ambiguous)
    }

    /// For a request that names one task.
    fn judge_response(
        &mut self,
        runner: Runner,
        response: &Rc<Message>,
        request: &Message,
        cx: &Context,
        out: &mut Findings,
    ) {
        let Some(id) = request.param("taskId") else { return };
        status::error_unexplained(response, out);
        let snapshot = response.result().and_then(|result| Snapshot::new(response, result));
        let snapshot = snapshot.filter(|_| request.method() != "tasks/result");
        if snapshot.is_some_and(|snapshot| status::is_of_other_task(&snapshot, request, id, out)) {
            return;
        }
        match self.tasks.get_mut(&runner.task(id)) {
            None => self.unknown_ids.judge(runner.task(id), response, request, cx, out),
            Some(task) if task.is_ambiguous => {}
            Some(task) => {
                access::judge_response(task, response, request, cx, out);
                status::judge_response(task, response, request, cx, out);
                inputs::judge_acknowledgement(task, response, request, cx, out);
                // Whatever status this shows follows from its not having been refused.
                if request.method() == "tasks/cancel" && task.ended_before(request).is_some() {
                    return;
                }
            }
        }
        snapshot.into_iter().for_each(|snapshot| self.observe(&snapshot, cx, out));
    }

    fn observe(&mut self, snapshot: &Snapshot, cx: &Context, out: &mut Findings) {
        status::judge_alone(snapshot, out);
        if let Some(task) = self.find(Runner::of(snapshot.message.location.from, cx), Some(snapshot.id)) {
            status::judge_change(task, snapshot, cx, out);
            inputs::judge_snapshot(task, snapshot, cx, out);
            status::note(task, snapshot);
        }
    }
}
