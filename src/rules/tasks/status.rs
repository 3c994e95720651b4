//! A task's status over time, and whether results and cancellations agree with it.

use std::rc::Rc;

use super::task::{Snapshot, Status, Task};
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::input::ask::is_success;
use crate::rules::refusal::is_turned_away;
use crate::state::{Context, ErrorCause, Id, Locate, Message, MessageKind};
use crate::syntax::json::Value;

pub fn note(task: &mut Task, snapshot: &Snapshot) {
    let is_notification = snapshot.message.kind == MessageKind::Notification;
    task.ttl = snapshot.duration("ttl", "ttlMs");
    task.polling.interval = snapshot.duration("pollInterval", "pollIntervalMs").or(task.polling.interval);
    if is_notification || snapshot.status != task.status {
        task.polling.previous = None;
    }
    if task.ended.is_none() {
        task.status = snapshot.status;
        let place = snapshot.message.at(snapshot.status_value);
        task.ended = snapshot.status.is_terminal().then(|| (place.evidence(), is_notification));
    }
}

pub fn is_of_other_task(snapshot: &Snapshot, request: &Message, asked: Value, out: &mut Findings) -> bool {
    let differs = asked.as_str().zip(snapshot.id.as_str()).is_some_and(|(asked, given)| asked != given);
    out.report_if(differs, Rule::TaskAnswerMismatched, snapshot.message.at(snapshot.id), || {
        format!("the request names the task {}, but the result is for {}", Id::of(asked), Id::of(snapshot.id))
    })
    .related(request.at(asked), "the task asked for");
    differs
}

pub fn error_unexplained(response: &Message, out: &mut Findings) {
    if let Some(text) = response.error().and_then(|error| error.get("message")) {
        let is_blank = text.as_str().is_some_and(|text| text.trim().is_empty());
        out.report_if(is_blank, Rule::TaskErrorUnexplained, response.at(text), || "the error's message is empty");
    }
}

/// What a snapshot proves with nothing to compare it to.
pub fn judge_alone(snapshot: &Snapshot, out: &mut Findings) {
    let (message, place) = (snapshot.message, snapshot.message.at(snapshot.status_value));
    if message.method() == "tasks/cancel" {
        out.report_if(snapshot.status != Status::Cancelled, Rule::TaskCancelNotApplied, place, || {
            format!("tasks/cancel succeeds, but the task is {}", snapshot.status.name())
        });
    }
    if snapshot.status == Status::Failed && message.method() == "tasks/get" {
        let is_silent = snapshot.value.get_str("statusMessage").is_none_or(|text| text.trim().is_empty());
        out.report_if(is_silent, Rule::TaskFailureUnexplained, place, || "the failed task has no statusMessage");
    }
    let tool_error = |member| snapshot.value.path(&[member, "isError"]).and_then(Value::as_bool) == Some(true);
    if tool_error("result") || tool_error("error") {
        out.report_if(
            snapshot.status == Status::Failed,
            Rule::TaskFailedForToolError,
            place,
            || "a tool result with isError makes the task failed instead of completed",
        );
    }
}

pub fn judge_change(task: &Task, snapshot: &Snapshot, cx: &Context, out: &mut Findings) {
    let (message, place) = (snapshot.message, snapshot.message.at(snapshot.status_value));
    if let Some((ended, was_notified)) = &task.ended {
        let follows_on_stream = *was_notified
            && message.kind == MessageKind::Notification
            && ended.location.exchange == message.location.exchange;
        let has_lapsed = !task.is_legacy() && snapshot.status == Status::Failed && task.may_have_expired(cx);
        if (snapshot.is_later_than(&ended.location) || follows_on_stream) && !has_lapsed {
            out.report_if(snapshot.status != task.status, Rule::TaskLeftTerminalStatus, place, || {
                format!("the task went from {} to {}", task.status.name(), snapshot.status.name())
            })
            .related(ended, "where it had ended");
        }
    } else if let Some(delivered) =
        task.delivered.as_ref().filter(|delivered| snapshot.is_later_than(&delivered.location))
    {
        out.report_if(!snapshot.status.is_terminal(), Rule::TaskResultEarly, delivered, || {
            format!("tasks/result was answered, but the task is later still {}", snapshot.status.name())
        })
        .related(place, "the later status");
    }
}

pub fn judge_response(task: &mut Task, response: &Rc<Message>, request: &Message, cx: &Context, out: &mut Findings) {
    if !task.is_legacy() || task.session != cx.session.number || is_turned_away(response, cx) {
        return;
    }
    match (request.method(), task.ended_before(request)) {
        ("tasks/cancel", Some(ended)) if response.error_code() != Some(code::METHOD_NOT_FOUND) => {
            super::access::not_refused("cancelling a task that has ended", response, out)
                .related(ended, "where it ended");
        }
        ("tasks/result", Some(ended)) => result_contradicts(task.status, ended, response, out),
        ("tasks/result", None) => result_early(task, response, out),
        _ => {}
    }
}

fn result_early(task: &mut Task, response: &Rc<Message>, out: &mut Findings) {
    let placeholder =
        response.result().and_then(|result| Snapshot::new(response, result.get("task").unwrap_or(result)));
    let is_early = placeholder.is_some_and(|snapshot| !snapshot.status.is_terminal());
    // The error may be the underlying request's own, which happens to read this way.
    if is_early || task.ended.is_none() && ErrorCause::of(response) == ErrorCause::TaskUnfinished {
        out.report(
            Rule::TaskResultEarly,
            response,
            "tasks/result says that the task is unfinished instead of waiting for it",
        )
        .at_most(if is_early { Level::Must } else { Level::Should });
    } else if response.result().is_some() && task.delivered.is_none() {
        task.delivered = Some(response.evidence());
    } else if task.ended.is_none() && response.error().is_some() {
        out.undecided(Rule::TaskResultEarly);
    }
}

fn result_contradicts(status: Status, ended: impl Locate, response: &Message, out: &mut Findings) {
    let (is_broken, what, level) = match (status, response.error_code()) {
        // The task may have been deleted, and the runner may fail while it looks for the result.
        (_, Some(code::INVALID_PARAMS | code::INTERNAL_ERROR)) | (Status::Cancelled, _) => return,
        (Status::Completed, error) => (error.is_some(), "an error for a completed task", Level::Must),
        _ => (is_success(response), "a successful result for a failed task", Level::Should),
    };
    out.report_if(is_broken, Rule::TaskResultContradictsStatus, response, || format!("tasks/result gives {what}"))
        .related(ended, "its status")
        .at_most(level);
}
