//! Who can reach a task, for how long, and what the others are told.

use super::task::{Key, Task};
use crate::protocol::Side;
use crate::protocol::names::{TASKS_EXTENSION, code};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::findings::Draft;
use crate::rules::input::ask::error_mentions;
use crate::rules::input::caller::Caller;
use crate::rules::refusal::error_text;
use crate::state::{Context, Evidence, Locate, Message, Table, timing};

const NOT_FOUND: [&str; 6] =
    ["not found", "unknown task", "no such task", "does not exist", "invalid task id", "invalid taskid"];

/// Whether an error says that the task does not exist, rather than something that its runner needs.
fn denies_task(response: &Message) -> bool {
    let denies = |sentence: &str| {
        NOT_FOUND.iter().any(|phrase| sentence == *phrase || sentence.contains(phrase) && sentence.contains("task"))
    };
    response.error().is_some() && error_text(response).split(": ").any(denies)
}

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
    pub fn judge(&mut self, key: Key, response: &Message, request: &Message, out: &mut Findings) {
        const WHAT: &str = "a request for an unknown task";
        let is_denied = denies_task(response);
        match (response.error_code(), request.method()) {
            (Some(code::INVALID_PARAMS), method) => {
                not_refused(WHAT, response, out);
                if is_denied && method == "tasks/get" {
                    self.0.insert(key, response.evidence());
                }
            }
            (Some(code::METHOD_NOT_FOUND), _) if !error_mentions(response, &["task not found"]) => {}
            // Its error may be that of the underlying request.
            (Some(_), "tasks/result") if !error_mentions(response, &["task"]) => {}
            (Some(_), _) if is_denied && !error_mentions(response, &["session"]) => {
                not_refused(WHAT, response, out);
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
        not_found(task, response, cx, out);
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

fn not_found(task: &Task, response: &Message, cx: &Context, out: &mut Findings) {
    let is_fresh =
        cx.now.is_none() && !task.polling.was_cancelled && task.ttl.is_none_or(|ttl| ttl >= timing::FIRST_POLL);
    if !task.was_found && task.ended.is_none() && task.is_followed_here(cx) && (task.is_retained(cx) || is_fresh) {
        let is_denied = denies_task(response) && response.error_code() != Some(code::METHOD_NOT_FOUND);
        out.report_if(
            is_denied,
            Rule::TaskNotDurable,
            response,
            || "tasks/get does not find a task that was just handed out",
        )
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
