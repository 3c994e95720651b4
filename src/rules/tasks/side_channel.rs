//! Messages that are about a task without being task methods: cancellations, progress and requests for input.

use std::rc::Rc;

use super::tags::{Taggable, task_tag_missing};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::tasks::{Task, TaskKey, Tasks, related_task};
use crate::state::{Context, Id, Message, Transport, timing};
use crate::syntax::json::Value;

/// Open calls that are searched, newest first, for the one that a message belongs to.
const RECENT_CALLS: usize = 64;

pub fn task_cancelled_by_notification(tasks: &Tasks, notice: &Message, cx: &Context, out: &mut Findings) {
    if tasks.all.is_empty() || cx.session.calls.cancelled_by(notice).is_some() {
        return out.exercised(Rule::TaskCancelledByNotification, notice);
    }
    let Some((task, is_named)) = tasks.cancelled_by(notice, cx.session, cx.endpoint) else { return };
    // In the extension a client cannot know that its call is a task until the handle reaches it.
    let has_handle = task.polling.contact.is_some_and(|contact| contact.precedes(&notice.location))
        || cx.now.is_some_and(|now| now > task.handle.location.at + timing::CROSSING);
    let (is_meant, place) = (is_named || task.is_legacy() || has_handle, notice.at_path(&["params", "requestId"]));
    let text = "a task is cancelled with notifications/cancelled instead of tasks/cancel";
    out.report_if(is_meant, Rule::TaskCancelledByNotification, place, || text).related(&task.handle, "the task");
}

pub fn judge_progress(tasks: &Tasks, update: &Rc<Message>, cx: &Context, out: &mut Findings) {
    let Some(token) = update.param("progressToken").filter(|_| !tasks.all.is_empty()) else { return };
    let from = update.location.from;
    let Some(task) = tasks.reported_by(update, token, cx).filter(|task| task.is_legacy()) else { return };
    // The token may have passed to a newer request, such as the tasks/result call.
    let mut calls = cx.session.calls.open().rev().take(RECENT_CALLS);
    let supplied = cx.session.progress.supplied.get(&cx.session.token_key(update, token));
    let is_passed_on = supplied.is_some_and(|token| token.holder.1.location.sequence > task.asked.sequence);
    let is_tasks = (related_task(update).is_some() || !is_passed_on)
        && !calls.any(|call| call.sender() != from && call.holds_token(token))
        && !update.faults.has_any(&[Rule::ProgressTokenUnknown, Rule::ProgressAfterResponse]);
    task_progress_token_changed(is_tasks.then_some(task), update, token, out);
    let task = Some(task).filter(|task| is_tasks && !cx.session.missed_since(from.peer(), &task.handle.location));
    task_progress_after_end(task, update, token, cx, out);
    if let Some(task) = task {
        let is_proven = !cx.session.shared && cx.sent_after(&task.handle.location, update) == Some(Level::Must);
        task_tag_missing(update, Taggable::Progress { task, is_proven }, out);
    }
}

/// `task` is `None` if the update may be another request's.
fn task_progress_token_changed(task: Option<&Task>, update: &Message, token: Value, out: &mut Findings) {
    let tagged = task.filter(|_| related_task(update).is_some());
    let Some(Task { progress_token: Some(original), handle, .. }) = tagged else {
        return out.abstained(Rule::TaskProgressTokenChanged);
    };
    let (id, place) = (Id::of(token), update.at(token));
    let text = || format!("progress for the task has the token {id}, but its request gave {original}");
    out.report_if(*original != id, Rule::TaskProgressTokenChanged, place, text).related(handle, "the task");
}

/// `task` is `None` if the update may be another request's.
fn task_progress_after_end(task: Option<&Task>, update: &Message, token: Value, cx: &Context, out: &mut Findings) {
    let Some(task) = task else { return out.abstained(Rule::TaskProgressAfterEnd) };
    let ended = task.ended.as_ref().map(|(ended, _)| ended).or(task.delivered.as_ref());
    let Some((ended, level)) = ended.and_then(|ended| Some((ended, cx.sent_after(&ended.location, update)?))) else {
        return out.exercised(Rule::TaskProgressAfterEnd, update);
    };
    let status = if task.status.is_terminal() { task.status.name() } else { "over" };
    let text = format!("progress is reported for a task that is already {status}");
    out.report(Rule::TaskProgressAfterEnd, update.at(token), text).related(ended, "where it ended").at_most(level);
}

/// The task whose `tasks/result` is the only call that could have brought an untagged request for input.
pub fn carrying_task<'a>(tasks: &'a Tasks, request: &Message, cx: &Context) -> Option<&'a Task> {
    if !matches!(request.method(), "elicitation/create" | "sampling/createMessage") || related_task(request).is_some() {
        return None;
    }
    let mut carriers = cx.session.calls.open().rev().take(RECENT_CALLS).filter(|call| {
        let is_on_its_stream = cx.session.transport != Transport::StreamableHttp
            || call.request.location.exchange == request.location.exchange;
        call.sender() != request.location.from && is_on_its_stream
    });
    let (Some(call), None) = (carriers.next(), carriers.next()) else { return None };
    let id = call.request.param("taskId").filter(|_| call.request.method() == "tasks/result")?;
    tasks.all.get(&TaskKey::new(request.location.from, id, cx.session, cx.endpoint))
}
