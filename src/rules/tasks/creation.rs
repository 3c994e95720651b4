//! The handle that begins a task, and the id in it.

use super::inputs::{self, Inputs};
use super::task::{Key, Polling, Runner, Snapshot, Status, Task, Tasks, related_task};
use super::{side_channel, status};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Caller, Context, Id, Locate, Message, Table, Transport, timing};

/// The latest id of a runner that ended in a number.
struct Counter {
    prefix: u64,
    number: u64,
    /// How many ids in a row have each been one more than the last.
    steps: u32,
}

#[derive(Default)]
pub struct Creations {
    counters: Table<Runner, Counter, 256>,
    /// By session, the side that reports progress, and its token.
    tokens: Table<(u64, Side, Id), Key, 1024>,
}

impl Creations {
    pub fn create(
        &mut self,
        tasks: &mut Tasks,
        handle: &Snapshot,
        request: &Message,
        cx: &Context,
        out: &mut Findings,
    ) {
        let response = handle.message;
        let key = Runner::of(response.location.from, cx).task(handle.id);
        let earlier = tasks.get(&key);
        if earlier.is_some_and(|earlier| earlier.session == cx.session.number && earlier.request_id == request.id) {
            return;
        }
        id_reused(&key, earlier, handle, cx, out);
        judge_handle(handle, request, cx, out);
        self.id_guessable(&key, handle, cx, out);
        let mut task = Task {
            handle: response.at(handle.id).evidence(),
            asked: request.location,
            request_id: request.id.clone(),
            progress_token: request.meta(meta::PROGRESS_TOKEN).map(Id::of),
            session: cx.session.number,
            owner: if key.runner.side() == Side::Server { Caller::of(cx) } else { Caller::Unknown },
            is_ambiguous: earlier.is_some(),
            status: Status::Working,
            ttl: None,
            ended: None,
            delivered: None,
            unlisted: None,
            listed: 0,
            was_found: false,
            polling: Polling::default(),
            inputs: Inputs::default(),
        };
        inputs::judge_snapshot(&mut task, handle, cx, out);
        status::note(&mut task, handle);
        if let Some(token) = task.progress_token.clone() {
            self.tokens.insert((task.session, response.location.from, token), key.clone());
        }
        tasks.insert(key, task);
    }

    pub fn judge_progress(&self, tasks: &Tasks, update: &Message, cx: &Context, out: &mut Findings) {
        let Some(token) = update.param("progressToken").filter(|_| !tasks.is_empty()) else { return };
        let from = update.location.from;
        let tagged = related_task(update).map(|id| Runner::of(from, cx).task(id));
        let key = tagged.as_ref().or_else(|| self.tokens.get(&(cx.session.number, from, Id::of(token))));
        if let Some(task) = key.and_then(|key| tasks.get(key)).filter(|task| task.is_legacy() && !task.is_ambiguous) {
            side_channel::judge_progress(task, update, token, cx, out);
        }
    }

    fn id_guessable(&mut self, key: &Key, handle: &Snapshot, cx: &Context, out: &mut Findings) -> Option<()> {
        const TELLING_STEPS: u32 = 2;
        let needs_entropy = handle.message.location.revisions.is_stateless() || Caller::of(cx) == Caller::Anonymous;
        let id = handle.id.as_str().filter(|_| needs_entropy && key.runner.side() == Side::Server)?;
        let (prefix, digits) = id.split_at(id.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let place = handle.message.at(handle.id);
        out.exercised(Rule::TaskIdGuessable, place);
        let (prefix, number) = (Id::digest(prefix), digits.parse::<u64>().ok()?);
        let previous = self.counters.get(&key.runner);
        let previous =
            previous.filter(|previous| previous.prefix == prefix && number.checked_sub(1) == Some(previous.number));
        let steps = previous.map_or(0, |previous| previous.steps.saturating_add(1));
        self.counters.insert(key.runner, Counter { prefix, number, steps });
        // On stdio there is no third party to do the guessing.
        let is_certain = steps >= TELLING_STEPS && cx.session.transport != Transport::Stdio;
        out.report_if(steps > 0, Rule::TaskIdGuessable, place, || {
            format!("the task id {} comes from a counter", key.id)
        })
        .at_most(if is_certain { Level::Must } else { Level::Should });
        Some(())
    }
}

fn id_reused(key: &Key, earlier: Option<&Task>, handle: &Snapshot, cx: &Context, out: &mut Findings) {
    let place = handle.message.at(handle.id);
    let Some(earlier) = earlier else { return out.exercised(Rule::TaskIdReused, place) };
    // The first may be gone by now, or belong to a server that has since restarted.
    let is_certain = earlier.session == cx.session.number && (earlier.ended.is_none() || earlier.is_retained(cx));
    out.report(Rule::TaskIdReused, place, format!("the id {} already names another task", key.id))
        .related(&earlier.handle, "the first task with this id")
        .at_most(if is_certain { Level::Must } else { Level::Should });
}

fn judge_handle(handle: &Snapshot, request: &Message, cx: &Context, out: &mut Findings) {
    let response = handle.message;
    out.report_if(
        handle.status != Status::Working,
        Rule::TaskNotStartedWorking,
        response.at(handle.status_value),
        || format!("the new task is {}, not working", handle.status.name()),
    );
    let proposed = request.param("task").and_then(|task| task.get("taskId"));
    let proposed = proposed.or_else(|| request.meta("modelcontextprotocol.io/task")?.get("taskId"));
    out.report_if(
        proposed.is_some_and(|id| id.same_as(handle.id)),
        Rule::TaskIdFromRequestor,
        response.at(handle.id),
        || "the task has the id that its requestor proposed",
    )
    .related(request.at(proposed.unwrap_or(request.value())), "proposed here");
    if cx.now.is_some() && !response.location.approximate {
        let delay = response.location.at.saturating_sub(request.location.at);
        out.report_if(delay > timing::TASK_HANDLE, Rule::TaskHandleLate, response, || {
            format!("the task was handed out only after {} s", delay.as_secs())
        })
        .related(request, "the request");
    }
}
