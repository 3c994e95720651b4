//! Who can reach a task, for how long, and what the others are told.

use super::dispatch::Reply;
use crate::protocol::Side;
use crate::protocol::names::{TASKS_EXTENSION, code};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::refusal::{is_turned_away, verdict_code};
use crate::state::tasks::{Status, Task, TaskKey};
use crate::state::{Context, ErrorCause, ErrorText, Evidence, Locate, Message, Table, timing};

/// What a request names, for which -32602 may be the only right answer.
pub enum Subject<'a> {
    /// A task whose handle was not seen, and the error by which its runner has denied knowing it.
    Unknown(Option<&'a Evidence>),
    /// A task that was seen, and may have been deleted since.
    Known,
    Ended(&'a Evidence),
    Cursor,
}

pub fn task_request_not_refused(subject: Subject, response: &Message, cx: &Context, out: &mut Findings) {
    const UNKNOWN: &str = "a request for an unknown task";
    const CURSOR: &str = "a request with an invalid cursor";
    let (rule, method, sent) = (Rule::TaskRequestNotRefused, response.method(), response.error_code());
    let is_stateless = response.location.revisions.is_stateless();
    let is_refused = sent == Some(code::INVALID_PARAMS);
    let is_change = is_stateless && matches!(method, "tasks/update" | "tasks/cancel");
    // The prober asks only for tasks that it was handed, and for ids that it made up.
    let is_made_up = cx.is_probed && matches!(subject, Subject::Unknown(_));
    let is_ended = matches!(subject, Subject::Ended(_));
    let (what, is_doubtful, cause) = match (subject, sent) {
        (Subject::Cursor, _) if is_refused || ErrorCause::of(response) == ErrorCause::Cursor => (CURSOR, true, None),
        (Subject::Cursor, _) => return out.undecided(rule),
        (Subject::Unknown(_) | Subject::Known, _) if is_refused => (UNKNOWN, false, None),
        (Subject::Unknown(Some(at)), None) if is_change => (UNKNOWN, false, Some((at, "the task is unknown here"))),
        (_, None) if is_made_up && method == "tasks/get" && is_probers_id(response) => (UNKNOWN, false, None),
        (Subject::Unknown(_) | Subject::Known, None) | (Subject::Ended(_), Some(code::METHOD_NOT_FOUND)) => {
            return out.abstained(rule);
        }
        _ if is_turned_away(response, cx) => return out.abstained(rule),
        (Subject::Ended(ended), _) => ("cancelling a task that has ended", false, Some((ended, "where it ended"))),
        _ if is_made_up && matches!(method, "tasks/get" | "tasks/cancel") && verdict_code(response, cx).is_some() => {
            (UNKNOWN, false, None)
        }
        _ => {
            // The error of `tasks/result` may be that of the underlying request.
            let may_be_other = method == "tasks/result" || sent == Some(code::METHOD_NOT_FOUND);
            let names_task = ErrorText::of(response).is_some_and(|text| text.names("task"));
            if ErrorCause::of(response) != ErrorCause::TaskMissing || may_be_other && !names_task {
                return out.undecided(rule);
            }
            (UNKNOWN, true, None)
        }
    };
    let draft = out.report_if(!is_refused, rule, response.at_path(&["error", "code"]), || {
        let answer = sent.map_or("a result".to_owned(), |sent| format!("error {sent}"));
        format!("{what} gets {answer} instead of error -32602")
    });
    let level = if is_stateless && method != "tasks/get" { Level::Should } else { Level::Must };
    let draft =
        draft.topic(what).at_most(level).doubtful_if(is_doubtful).clause_if(is_ended, "tasks.cancel-terminal-error");
    if let Some((place, label)) = cause {
        draft.related(place, label);
    }
}

/// Returns true if the prober asked for an id of its own, rather than one from a handle too malformed to track.
fn is_probers_id(response: &Message) -> bool {
    let id = response.request.as_ref().and_then(|request| request.param("taskId")?.as_str());
    id.is_some_and(|id| id.starts_with("mcplint-"))
}

/// An id that was never seen may still be valid, so only the runner's own word shows that it is not. The rule abstains
/// on a forgotten id.
#[derive(Default)]
pub struct Denials(Table<TaskKey, Evidence, 256>);

impl Denials {
    pub fn judge(&mut self, key: TaskKey, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        task_request_not_refused(Subject::Unknown(self.0.get(&key)), response, cx, out);
        match (request.method(), response.error_code()) {
            ("tasks/get", Some(code::INVALID_PARAMS)) if cx.is_valid(request) => {
                self.0.insert(key, response.evidence());
            }
            ("tasks/get", None) => drop(self.0.remove(&key)),
            _ => {}
        }
    }
}

/// A stranger has no credentials, while the task's owner had some. `is_served` is `None` if the reply does not tell.
pub fn task_open_to_strangers(
    task: &Task,
    is_stranger: bool,
    is_served: Option<bool>,
    at: impl Locate,
    out: &mut Findings,
) {
    if !is_stranger {
        return out.abstained(Rule::TaskOpenToStrangers);
    }
    let Some(is_served) = is_served else { return out.undecided(Rule::TaskOpenToStrangers) };
    let text = "a caller without credentials reaches a task that an authorized caller made";
    out.report_if(is_served, Rule::TaskOpenToStrangers, at, || text).related(&task.handle, "made with credentials");
}

pub fn legacy_task_refused(task: &Task, response: &Message, cx: &Context, out: &mut Findings) {
    let Some(declared) = cx.capabilities(Side::Client, response) else { return };
    let is_legacy_client = declared.get("tasks").is_some() && declared.path(&["extensions", TASKS_EXTENSION]).is_none();
    if !is_legacy_client || !matches!(response.method(), "tasks/get" | "tasks/cancel") {
        return out.abstained(Rule::LegacyTaskRefused);
    }
    let is_refused = response.error_code() == Some(code::MISSING_CLIENT_CAPABILITY);
    let text = "the server demands the tasks extension for a task that it made under 2025-11-25";
    out.report_if(is_refused, Rule::LegacyTaskRefused, response.at_path(&["error", "code"]), || text)
        .related(&task.handle, "the task");
}

pub fn task_not_durable(Reply { task, request, response }: Reply, was_found: bool, cx: &Context, out: &mut Findings) {
    let outlives_poll = task.ttl.is_none_or(|ttl| ttl >= timing::FIRST_POLL);
    let is_fresh = cx.now.is_none() && !task.polling.was_cancelled && task.status != Status::Cancelled && outlives_poll;
    let is_unseen = task.ended.as_ref().is_none_or(|(ended, _)| ended.location == task.handle.location);
    let is_owed = !was_found && is_unseen && task.is_followed_here(cx) && (task.is_retained(cx) || is_fresh);
    if !is_owed || response.error_code() == Some(code::METHOD_NOT_FOUND) {
        return out.abstained(Rule::TaskNotDurable);
    }
    // The specification gives an unknown task this code, and a valid `tasks/get` has no other param to refuse.
    let is_certain = response.error_code() == Some(code::INVALID_PARAMS) && cx.is_valid(request);
    let is_denied = if is_certain { Some(true) } else { ErrorCause::of(response).is(ErrorCause::TaskMissing) };
    let text = "tasks/get does not find a task that was just handed out";
    let draft = out.report_if_likely(is_denied, Rule::TaskNotDurable, response, || text);
    // A server may shorten the time to live, so a late first poll does not show that the task was never stored.
    let is_prompt = !cx.has_passed(timing::FIRST_POLL, &task.handle.location);
    draft.doubtful_if(!is_certain).should_unless(is_prompt).related(&task.handle, "the handle");
}

pub fn task_kept_past_ttl(task: &Task, response: &Message, cx: &Context, out: &mut Findings) {
    let (Some((ended, _)), Some(ttl), Some(now)) = (&task.ended, task.ttl, cx.now) else {
        return out.abstained(Rule::TaskKeptPastTtl);
    };
    let overdue = now.saturating_sub(ended.location.at).saturating_sub(ttl);
    let text = || format!("the task is still served {} minutes after its ttl ran out", overdue.as_secs() / 60);
    out.report_if(overdue > timing::TASK_CLEANUP, Rule::TaskKeptPastTtl, response, text)
        .related(ended, "where it ended");
}
