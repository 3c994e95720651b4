//! Where the related-task key of 2025-11-25 belongs, and where it does not.

use std::rc::Rc;

use crate::protocol::names::meta::RELATED_TASK;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::tasks::{Snapshot, Status, Task, related_task};
use crate::state::{Call, Context, Id, Message, MessageKind};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Tags;

impl Check for Tags {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        task_tag_redundant(message, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, out: &mut Findings) {
        let id = match call.request.method() {
            "tasks/result" => call.request.param("taskId"),
            method if method.starts_with("tasks/") => None,
            _ => related_task(&call.request),
        };
        if let Some(id) = id.filter(|id| id.as_str().is_some()) {
            task_tag_missing(response, Taggable::Response(&call.request, id), out);
        }
    }
}

fn task_tag_redundant(message: &Message, out: &mut Findings) {
    let method = message.method();
    match method {
        "tasks/get" | "tasks/list" | "tasks/cancel" | "notifications/tasks/status"
            if message.kind != MessageKind::Error => {}
        "tasks/result" if message.kind == MessageKind::Request => {}
        _ => return out.abstained(Rule::TaskTagRedundant),
    }
    let tag = message.meta(RELATED_TASK).map(Value::key);
    let part = if message.kind.is_response() { "the result of " } else { "" };
    let text = || format!("{part}{method} has the related-task key, though it names its task itself");
    out.report_if(tag.is_some(), Rule::TaskTagRedundant, message.at(tag.unwrap_or(message.value())), text)
        .clause_if(message.kind == MessageKind::Notification, "tasks.no-tag-on-status");
}

/// Why a message belongs to a task.
pub enum Taggable<'a> {
    /// It answers this request, which has the task's id here.
    Response(&'a Message, Value<'a>),
    /// It has the task's token, which is proof unless it may be another client's or older than the task.
    Progress { task: &'a Task, is_proven: bool },
    /// It is a request for input on the task's `tasks/result`. It may still belong to other work.
    Request(&'a Task),
}

pub fn task_tag_missing(message: &Rc<Message>, kind: Taggable, out: &mut Findings) {
    let (rule, tag) = (Rule::TaskTagMissing, related_task(message));
    let is_proven = matches!(kind, Taggable::Progress { is_proven: true, .. });
    let (task, is_missing, topic, what) = match kind {
        // An error has no `_meta`, and a handle belongs to a task of its own.
        Taggable::Response(request, id) if message.result().is_some() && Snapshot::handle(message).is_none() => {
            let what = match request.method() {
                "tasks/result" => "the result of tasks/result",
                _ => "the response to a task's request",
            };
            let place = message.at_path(&["result", "_meta", RELATED_TASK, "taskId"]);
            let draft = out.report_if(!tag.is_some_and(|tag| tag.same_as(id)), rule, place, || match tag {
                Some(tag) => format!("{what} is tagged with the task {} instead of {}", Id::of(tag), Id::of(id)),
                None => format!("{what} lacks {RELATED_TASK} in its _meta"),
            });
            draft
                .related(request.at(id), "the task")
                .topic(what)
                .clause_if(request.method() == "tasks/result", "tasks.result-response-tagged");
            return;
        }
        Taggable::Progress { task, .. } if task.ended.is_none() && task.delivered.is_none() => {
            (task, tag.is_none(), "progress", "progress for a task")
        }
        Taggable::Request(task) => {
            let is_awaited = task.status == Status::InputRequired && task.tagged.open == 0;
            (task, is_awaited, "request", "a request for the input that a task awaits")
        }
        _ => return out.abstained(rule),
    };
    let (place, text) = (message.at_path(&["params", "_meta"]), || format!("{what} lacks the related-task key"));
    out.report_if(is_missing, rule, place, text)
        .related(&task.handle, "the task")
        .topic(topic)
        .should_unless(is_proven)
        .clause_if(topic == "request", "tasks.input-request-tagged");
}
