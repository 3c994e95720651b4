//! A task's status over time, and whether results and cancellations agree with it.

use std::rc::Rc;

use super::dispatch::Reply;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::input::ask::is_success;
use crate::rules::refusal::{is_turned_away, verdict_code};
use crate::state::tasks::{Snapshot, Status, Task};
use crate::state::{Context, ErrorCause, Evidence, Id, Locate, Message, MessageKind};
use crate::syntax::json::Value;

/// Returns true if the result is for another task.
pub fn task_answer_mismatched(snapshot: &Snapshot, request: &Message, asked: Value, out: &mut Findings) -> bool {
    let (differs, given) = (snapshot.has_other_id(asked), snapshot.id);
    let text = || format!("the request names the task {}, but the result is for {}", Id::of(asked), Id::of(given));
    out.report_if(differs, Rule::TaskAnswerMismatched, snapshot.message.at(given), text)
        .related(request.at(asked), "the task asked for");
    differs
}

pub fn task_error_unexplained(response: &Message, out: &mut Findings) {
    if let Some(text) = response.error().and_then(|error| error.get("message")) {
        let is_blank = text.as_str().is_some_and(|text| text.trim().is_empty());
        out.report_if(is_blank, Rule::TaskErrorUnexplained, response.at(text), || "the error's message is empty");
    }
}

pub fn task_cancel_not_applied(snapshot: &Snapshot, out: &mut Findings) {
    let "tasks/cancel" = snapshot.message.method() else { return out.abstained(Rule::TaskCancelNotApplied) };
    let text = || format!("tasks/cancel succeeds, but the task is {}", snapshot.status.name());
    out.report_if(snapshot.status != Status::Cancelled, Rule::TaskCancelNotApplied, snapshot.at_status(), text);
}

pub fn task_failure_unexplained(snapshot: &Snapshot, out: &mut Findings) {
    if snapshot.status != Status::Failed || snapshot.message.method() != "tasks/get" {
        return out.abstained(Rule::TaskFailureUnexplained);
    }
    let is_silent = snapshot.value.get_str("statusMessage").is_none_or(|text| text.trim().is_empty());
    let text = "the failed task has no statusMessage";
    out.report_if(is_silent, Rule::TaskFailureUnexplained, snapshot.at_status(), || text);
}

pub fn task_failed_for_tool_error(snapshot: &Snapshot, out: &mut Findings) {
    let is_tool_error = |member| snapshot.value.path(&[member, "isError"]).and_then(Value::as_bool) == Some(true);
    let is_certain = is_tool_error("result") || is_tool_error("error");
    // The request may really have failed with an error whose data looks like this.
    let is_wrapped = snapshot.value.path(&["error", "data", "isError"]).and_then(Value::as_bool) == Some(true);
    if !is_certain && !is_wrapped {
        return out.abstained(Rule::TaskFailedForToolError);
    }
    let text = "a tool result with isError makes the task failed instead of completed";
    out.report_if(snapshot.status == Status::Failed, Rule::TaskFailedForToolError, snapshot.at_status(), || text)
        .should_unless(is_certain);
}

pub fn task_left_terminal_status(task: &Task, snapshot: &Snapshot, cx: &Context, out: &mut Findings) {
    let (Some((ended, was_notified)), message) = (&task.ended, snapshot.message) else { return };
    let is_same_stream = ended.location.exchange == message.location.exchange;
    let follows_on_stream = *was_notified && message.kind == MessageKind::Notification && is_same_stream;
    let is_later = snapshot.is_later_than(&ended.location) || follows_on_stream;
    let may_have_failed_last = snapshot.status == Status::Failed || !is_later && task.status == Status::Failed;
    let has_expired = !task.is_legacy() && may_have_failed_last && task.may_have_expired(cx);
    // Two terminal statuses disagree in whichever order they were read.
    if !(is_later || snapshot.status.is_terminal()) || has_expired {
        return out.abstained(Rule::TaskLeftTerminalStatus);
    }
    let text = || format!("the task went from {} to {}", task.status.name(), snapshot.status.name());
    out.report_if(snapshot.status != task.status, Rule::TaskLeftTerminalStatus, snapshot.at_status(), text)
        .related(ended, "where it had ended")
        .clause_if(task.status == Status::Cancelled, "tasks.cancelled-stays");
}

/// Returns true for an error that is about the `tasks/result` request itself, which was turned away or cancelled.
fn is_excused(response: &Message, cx: &Context) -> bool {
    let mut calls = response.id.iter().flat_map(|id| cx.session.calls.open_with_id(response.location.from.peer(), id));
    is_turned_away(response, cx) || response.error().is_some() && calls.any(|call| call.cancelled.get().is_some())
}

/// What may show that `tasks/result` did not wait for the task.
pub enum Seen<'a> {
    /// Its response, to a request that was sent before the task was seen to end.
    Answer(&'a Rc<Message>),
    Status(&'a Snapshot<'a>),
}

/// The first answer that `tasks/result` gave, which only a later status can show to be early, and whether it was a
/// result. An error may be a limit on waiting.
#[derive(Default)]
pub struct Delivered(Option<(Evidence, bool)>);

impl Delivered {
    pub fn task_result_early(&mut self, task: &Task, seen: Seen, cx: &Context, out: &mut Findings) {
        let (rule, is_running) = (Rule::TaskResultEarly, task.ended.is_none());
        match (seen, &self.0) {
            (Seen::Status(later), Some((result, is_result))) if is_running && later.is_later_than(&result.location) => {
                let text = || format!("tasks/result was answered, but the task is later still {}", later.status.name());
                out.report_if(!later.status.is_terminal(), rule, result, text)
                    .related(later.at_status(), "the later status")
                    .should_unless(*is_result);
            }
            (Seen::Answer(response), _) if !is_excused(response, cx) => {
                let shown = response.result().map(|result| result.get("task").unwrap_or(result));
                let shown = shown.and_then(|task| Snapshot::new(response, task));
                let is_early = shown.is_some_and(|snapshot| !snapshot.status.is_terminal());
                // The error may be the underlying request's own, which happens to read this way.
                if is_early || is_running && ErrorCause::of(response) == ErrorCause::TaskUnfinished {
                    out.report(
                        rule,
                        response,
                        "tasks/result says that the task is unfinished instead of waiting for it",
                    )
                    .at_most(if is_early { Level::Must } else { Level::Should });
                } else if response.result().is_some() {
                    self.0.get_or_insert_with(|| (response.evidence(), true));
                    out.abstained(rule);
                } else if is_running && response.error().is_some() {
                    if verdict_code(response, cx).is_some_and(|sent| sent != code::INTERNAL_ERROR) {
                        self.0.get_or_insert_with(|| (response.evidence(), false));
                    }
                    out.undecided(rule);
                }
            }
            _ => {}
        }
    }
}

pub fn task_result_contradicts_status(reply: Reply, ended: &Evidence, cx: &Context, out: &mut Findings) {
    let (rule, Reply { task, response, .. }) = (Rule::TaskResultContradictsStatus, reply);
    let (is_broken, what, level) = match (task.status, response.error_code()) {
        _ if is_excused(response, cx) => return out.abstained(rule),
        // The task may have been deleted, and the runner may fail while it looks for the result.
        (_, Some(code::INVALID_PARAMS | code::INTERNAL_ERROR)) | (Status::Cancelled, _) => return out.abstained(rule),
        (Status::Completed, error) => (error.is_some(), "an error for a completed task", Level::Must),
        _ => (is_success(response), "a successful result for a failed task", Level::Should),
    };
    let text = || format!("tasks/result gives {what}");
    out.report_if(is_broken, rule, response, text).related(ended, "its status").at_most(level);
}
