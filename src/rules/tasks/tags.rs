//! Where the related-task key of 2025-11-25 belongs, and where it does not.

use std::rc::Rc;

use super::task::{Snapshot, related_task};
use crate::protocol::names::meta;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Message, MessageKind};

#[derive(Default)]
pub struct Tags;

impl Check for Tags {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        let method = message.method();
        let names_its_task = match method {
            "tasks/get" | "tasks/list" | "tasks/cancel" | "notifications/tasks/status" => {
                message.kind != MessageKind::Error
            }
            "tasks/result" => message.kind == MessageKind::Request,
            _ => false,
        };
        if names_its_task {
            let tag = message.meta(meta::RELATED_TASK);
            out.report_if(
                tag.is_some(),
                Rule::TaskTagRedundant,
                message.at(tag.map_or(message.value(), |tag| tag.key())),
                || {
                    let part = if message.kind.is_response() { "the result of " } else { "" };
                    format!("{part}{method} has the related-task key, though it names its task itself")
                },
            );
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, out: &mut Findings) {
        let request = &call.request;
        let (expected, what) = match request.method() {
            "tasks/result" => (request.param("taskId"), "the result of tasks/result"),
            method if method.starts_with("tasks/") => return,
            _ => (related_task(request), "the response to a task's request"),
        };
        let Some(expected) = expected.filter(|id| id.as_str().is_some()) else { return };
        // An error has no `_meta`, and a handle belongs to a task of its own.
        if response.result().is_none() || Snapshot::handle(response).is_some() {
            return;
        }
        let tag = related_task(response);
        let place = response.at_path(&["result", "_meta", meta::RELATED_TASK, "taskId"]);
        out.report_if(!tag.is_some_and(|tag| tag.same_as(expected)), Rule::TaskTagMissing, place, || match tag {
            Some(tag) => format!("{what} is tagged with the task {} instead of {}", Id::of(tag), Id::of(expected)),
            None => format!("{what} lacks {} in its _meta", meta::RELATED_TASK),
        })
        .related(request.at(expected), "the task")
        .topic(what);
    }
}
