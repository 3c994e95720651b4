//! Messages that are about a task without being task methods: cancellations, progress and requests for input.

use super::task::{Runner, Status, Task, Tasks, related_task};
use crate::protocol::names::meta;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Context, Id, Message, Transport, timing};
use crate::syntax::json::Value;

/// Open calls that are searched, newest first, for the one that a message belongs to.
const RECENT_CALLS: usize = 64;

pub fn subscribed_tasks(request: &Message) -> impl Iterator<Item = Value<'_>> {
    let filter = request.param("notifications").filter(|_| request.method() == "subscriptions/listen");
    filter.and_then(|filter| filter.get("taskIds")).into_iter().flat_map(Value::items)
}

pub fn cancelled(tasks: &mut Tasks, notice: &Message, cx: &Context, out: &mut Findings) {
    let (sender, request_id) = (notice.location.from, notice.param("requestId"));
    let id = request_id.map(Id::of);
    if tasks.is_empty() || id.as_ref().is_some_and(|id| cx.session.calls.open_with_id(sender, id).next().is_some()) {
        return out.exercised(Rule::TaskCancelledByNotification, notice);
    }
    let runner = Runner::of(sender.peer(), cx);
    let named = notice.param("taskId").or(request_id).filter(|id| id.as_str().is_some()).map(|id| runner.task(id));
    let named = named.filter(|key| tasks.contains(key) && cx.session.calls.finished(sender, &key.id).is_none());
    let call =
        id.as_ref().and_then(|id| cx.session.calls.finished(sender, id)).map(|call| call.request.location.sequence);
    let task = match &named {
        Some(key) => tasks.get_mut(key),
        None => call
            .filter(|_| !cx.session.shared)
            .and_then(|call| tasks.values_mut().find(|task| task.asked.sequence == call)),
    };
    let Some(task) = task else { return };
    // In the extension a client cannot know that its call is a task until the handle reaches it.
    let has_handle = task.polling.contact.is_some_and(|contact| contact.precedes(&notice.location))
        || cx.now.is_some_and(|now| now > task.handle.location.at + timing::CROSSING);
    task.polling.is_excused = true;
    let is_meant = named.is_some() || task.is_legacy() || has_handle;
    out.report_if(
        is_meant,
        Rule::TaskCancelledByNotification,
        notice.at_path(&["params", "requestId"]),
        || "a task is cancelled with notifications/cancelled instead of tasks/cancel",
    )
    .related(&task.handle, "the task");
}

pub fn judge_progress(task: &Task, update: &Message, token: Value, cx: &Context, out: &mut Findings) {
    let (id, place) = (Id::of(token), update.at(token));
    let has_token = |request: &Message| request.meta(meta::PROGRESS_TOKEN).is_some_and(|other| other.same_as(token));
    let mut calls = cx.session.calls.open().rev().take(RECENT_CALLS);
    // The token may have passed to a newer request, such as the tasks/result call.
    if calls.any(|call| call.sender() != update.location.from && has_token(&call.request)) {
        return;
    }
    if update.faults.has_any(&[Rule::ProgressTokenUnknown, Rule::ProgressAfterResponse]) {
        return;
    }
    let is_tagged = related_task(update).is_some();
    if let Some(original) = task.progress_token.as_ref().filter(|_| is_tagged) {
        out.report_if(*original != id, Rule::TaskProgressTokenChanged, place, || {
            format!("progress for the task has the token {id}, but its request gave {original}")
        })
        .related(&task.handle, "the task");
    }
    if cx.session.missed_since(update.location.from.peer(), &task.handle.location) {
        return;
    }
    match &task.ended {
        // Order holds only within one stream, unless enough time has passed.
        Some((ended, _)) => {
            let is_later = ended.location.exchange == update.location.exchange
                || ended.location.precedes(&update.location)
                    && cx.now.is_some_and(|now| now > ended.location.at + timing::CROSSING);
            out.report_if(is_later, Rule::TaskProgressAfterEnd, place, || {
                format!("progress is reported for a task that is already {}", task.status.name())
            })
            .related(ended, "where it ended");
        }
        None => {
            out.exercised(Rule::TaskProgressAfterEnd, place);
            out.report_if(
                !is_tagged,
                Rule::TaskTagMissing,
                update.at_path(&["params", "_meta"]),
                || "progress for a task lacks the related-task key",
            )
            .related(&task.handle, "the task")
            .topic("progress")
            .at_most(Level::Should);
        }
    }
}

/// It may belong to other work, so this is a warning, and only where `tasks/result` is all that could have brought it.
pub fn request_untagged(tasks: &Tasks, request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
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
    let task = tasks.get(&Runner::of(request.location.from, cx).task(id))?;
    let is_awaited = task.status == Status::InputRequired && !task.inputs.has_open_request();
    out.report_if(
        is_awaited,
        Rule::TaskTagMissing,
        request.at_path(&["params", "_meta"]),
        || "a request for the input that a task awaits lacks the related-task key",
    )
    .related(&task.handle, "the task")
    .topic("request")
    .at_most(Level::Should);
    Some(())
}
