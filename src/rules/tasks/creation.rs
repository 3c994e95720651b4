//! The handle that begins a task, and the id in it.

use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::tasks::{Snapshot, Status, Task};
use crate::state::{Caller, Context, Id, Message, Table, Transport, timing};

/// By endpoint, the latest id that ended in a number: the digest of its prefix, the number, and how many ids in a row
/// have each been a little more than the last.
#[derive(Default)]
pub struct Counters(Table<u64, (u64, u64, u32), 256>);

impl Counters {
    pub fn task_id_guessable(&mut self, handle: &Snapshot, cx: &Context, out: &mut Findings) {
        const TELLING_STEPS: u32 = 2;
        /// Other callers take the numbers in between.
        const LONGEST_STEP: u64 = 1000;
        let (rule, location, place) = (Rule::TaskIdGuessable, handle.message.location, handle.message.at(handle.id));
        let needs_entropy = location.revisions.is_stateless() || Caller::of(cx) == Caller::Anonymous;
        let Some(id) = handle.id.as_str().filter(|_| needs_entropy && location.from == Side::Server) else {
            return out.abstained(rule);
        };
        let (prefix, digits) = id.split_at(id.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (prefix, Ok(number)) = (Id::digest(prefix), digits.parse::<u64>()) else {
            return out.exercised(rule, place);
        };
        let steps = match self.0.get(&cx.endpoint.number) {
            Some(&(same, last, steps))
                if same == prefix && (1..=LONGEST_STEP).contains(&number.saturating_sub(last)) =>
            {
                steps.saturating_add(1)
            }
            _ => 0,
        };
        self.0.insert(cx.endpoint.number, (prefix, number, steps));
        // On stdio there is no third party to do the guessing.
        let is_certain = steps >= TELLING_STEPS && cx.session.transport != Transport::Stdio;
        out.report_if(steps > 0, rule, place, || format!("the task id {} comes from a counter", Id::of(handle.id)))
            .at_most(if is_certain { Level::Must } else { Level::Should });
    }
}

pub fn task_id_reused(handle: &Snapshot, earlier: Option<&Task>, cx: &Context, out: &mut Findings) {
    let place = handle.message.at(handle.id);
    let Some(earlier) = earlier else { return out.exercised(Rule::TaskIdReused, place) };
    // The first may be gone by now, or belong to a server that has since restarted.
    let is_alive = earlier.is_retained(cx) || cx.now.is_none() && earlier.ended.is_none();
    let is_certain = earlier.session == cx.session.number && is_alive;
    out.report(Rule::TaskIdReused, place, format!("the id {} already names another task", earlier.key.id))
        .related(&earlier.handle, "the first task with this id")
        .at_most(if is_certain { Level::Must } else { Level::Should });
}

pub fn task_not_started_working(handle: &Snapshot, out: &mut Findings) {
    let text = || format!("the new task is {}, not working", handle.status.name());
    out.report_if(handle.status != Status::Working, Rule::TaskNotStartedWorking, handle.at_status(), text);
}

pub fn task_id_from_requestor(handle: &Snapshot, request: &Message, out: &mut Findings) {
    let proposed = request.param("task").and_then(|task| task.get("taskId"));
    let proposed = proposed.or_else(|| request.meta("modelcontextprotocol.io/task")?.get("taskId"));
    let (is_taken, place) = (proposed.is_some_and(|id| id.same_as(handle.id)), handle.message.at(handle.id));
    out.report_if(is_taken, Rule::TaskIdFromRequestor, place, || "the task has the id that its requestor proposed")
        .related(request.at(proposed.unwrap_or(request.value())), "proposed here");
}

pub fn task_handle_late(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    if cx.now.is_some() && !response.location.approximate {
        let delay = response.location.at.saturating_sub(request.location.at);
        let text = || format!("the task was handed out only after {} s", delay.as_secs());
        out.report_if(delay > timing::TASK_HANDLE, Rule::TaskHandleLate, response, text)
            .related(request, "the request");
    }
}
