//! Who can reach a task, for how long, and what the others are told.

use super::task::{Key, Task};
use crate::protocol::Side;
use crate::protocol::names::{TASKS_EXTENSION, code};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::findings::Draft;
use crate::rules::refusal::{is_turned_away, verdict_code};
use crate::state::{Caller, Context, ErrorCause, ErrorText, Evidence, Locate, Message, Table, timing};

/// For a request whose only right answer is -32602.
pub fn not_refused<'a>(what: &'static str, response: &Message, out: &'a mut Findings) -> Draft<'a> {
    let is_recommended = response.location.revisions.is_stateless() && response.method() != "tasks/get";
    let (sent, place) = (response.error_code(), response.at_path(&["error", "code"]));
    out.report_if(sent != Some(code::INVALID_PARAMS), Rule::TaskRequestNotRefused, place, || {
        let answer = sent.map_or("a result".to_owned(), |sent| format!("error {sent}"));
        format!("{what} gets {answer} instead of error -32602")
    })
    .topic(what)
    .at_most(if is_recommended { Level::Should } else { Level::Must })
}

/// An id that was never seen may still be valid, so only the runner's own word shows that it is not.
#[derive(Default)]
pub struct UnknownIds(Table<Key, Evidence, 256>);

impl UnknownIds {
    pub fn judge(&mut self, key: Key, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        const WHAT: &str = "a request for an unknown task";
        match (response.error_code(), request.method()) {
            (Some(code::INVALID_PARAMS), method) => {
                not_refused(WHAT, response, out);
                if method == "tasks/get" && cx.is_valid(request) {
                    self.0.insert(key, response.evidence());
                }
            }
            (Some(_), _) if is_turned_away(response, cx) => {}
            // The prober asks only for tasks that it was handed, and for ids that it made up.
            (Some(_), "tasks/get" | "tasks/cancel") if cx.is_probed && verdict_code(response, cx).is_some() => {
                not_refused(WHAT, response, out);
            }
            // The error of `tasks/result` may be that of the underlying request.
            (Some(code), method) => {
                let may_be_other = method == "tasks/result" || code == code::METHOD_NOT_FOUND;
                let names_task = ErrorText::of(response).is_some_and(|text| text.names("task"));
                if ErrorCause::of(response) == ErrorCause::TaskMissing && (names_task || !may_be_other) {
                    not_refused(WHAT, response, out).doubtful_if(true);
                } else {
                    out.undecided(Rule::TaskRequestNotRefused);
                }
            }
            (None, "tasks/get") => drop(self.0.remove(&key)),
            (None, "tasks/update" | "tasks/cancel") if response.location.revisions.is_stateless() => {
                if let Some(denial) = self.0.get(&key) {
                    not_refused(WHAT, response, out).related(denial, "the task is unknown here");
                }
            }
            _ => {}
        }
    }
}

pub fn judge_response(task: &mut Task, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    if response.location.from == Side::Server && Caller::of(cx).is_stranger_to(task.owner) {
        return open_to_stranger(task, response.result().is_some(), response, out);
    }
    if task.is_legacy() && response.location.revisions.is_stateless() {
        legacy_refused(task, response, cx, out);
        return;
    }
    if request.method() == "tasks/get" && task.handle.location.precedes(&request.location) {
        not_found(task, response, request, cx, out);
        if response.result().is_some() {
            task.was_found = true;
            kept_past_ttl(task, response, cx, out);
            super::listing::incomplete(task, response, request, cx, out);
        }
    }
}

pub fn open_to_stranger(task: &Task, is_served: bool, place: impl Locate, out: &mut Findings) {
    out.report_if(
        is_served,
        Rule::TaskOpenToStrangers,
        place,
        || "a caller without credentials reaches a task that an authorized caller made",
    )
    .related(&task.handle, "made with credentials");
}

fn legacy_refused(task: &Task, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let declared = cx.capabilities(Side::Client, response)?;
    let is_legacy_client = declared.get("tasks").is_some() && declared.path(&["extensions", TASKS_EXTENSION]).is_none();
    if is_legacy_client && matches!(response.method(), "tasks/get" | "tasks/cancel") {
        let is_refused = response.error_code() == Some(code::MISSING_CLIENT_CAPABILITY);
        out.report_if(
            is_refused,
            Rule::LegacyTaskRefused,
            response.at_path(&["error", "code"]),
            || "the server demands the tasks extension for a task that it made under 2025-11-25",
        )
        .related(&task.handle, "the task");
    }
    Some(())
}

fn not_found(task: &Task, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    let is_fresh =
        cx.now.is_none() && !task.polling.was_cancelled && task.ttl.is_none_or(|ttl| ttl >= timing::FIRST_POLL);
    if !task.was_found && task.ended.is_none() && task.is_followed_here(cx) && (task.is_retained(cx) || is_fresh) {
        // The specification gives an unknown task this code, and a valid `tasks/get` has no other param to refuse.
        let is_certain = response.error_code() == Some(code::INVALID_PARAMS) && cx.is_valid(request);
        let is_denied = match response.error_code() {
            Some(code::METHOD_NOT_FOUND) => return,
            _ if is_certain => Some(true),
            _ => ErrorCause::of(response).is(ErrorCause::TaskMissing),
        };
        out.report_if_likely(
            is_denied,
            Rule::TaskNotDurable,
            response,
            || "tasks/get does not find a task that was just handed out",
        )
        .doubtful_if(!is_certain)
        .related(&task.handle, "the handle");
    }
}

fn kept_past_ttl(task: &Task, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let ((ended, _), ttl) = (task.ended.as_ref()?, task.ttl?);
    let overdue = cx.now?.saturating_sub(ended.location.at).saturating_sub(ttl);
    out.report_if(overdue > timing::TASK_CLEANUP, Rule::TaskKeptPastTtl, response, || {
        format!("the task is still served {} minutes after its ttl ran out", overdue.as_secs() / 60)
    })
    .related(ended, "where it ended");
    Some(())
}
