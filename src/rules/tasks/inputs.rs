//! Input that a task needs: tagged requests in 2025-11-25, and keyed `inputRequests` in the extension.

use super::task::{Snapshot, Status, Task};
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::input::ask::{Ask, content_digest, input_responses};
use crate::rules::shape::is_malformed;
use crate::state::{Context, Evidence, Id, Kept, Locate, Message, Table, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Per task. The answers to a heavier snapshot are not judged.
const MAX_KEYS: usize = 32;
const MAX_KEPT_BYTES: usize = 64 * 1024;
/// How many polls in a row must show a status before it cannot be put down to lag.
const TELLING_POLLS: u32 = 3;

struct Input {
    digest: u64,
    /// It has stood for two requests, so an answer could be to either.
    is_reused: bool,
    place: Evidence,
    acknowledged: Option<Evidence>,
    /// The first snapshot that was without it after its answer.
    gone: Option<WireLocation>,
}

#[derive(Default)]
pub struct Inputs {
    keyed: Table<Id, Input, MAX_KEYS>,
    /// The latest `inputRequests`.
    outstanding: Option<Kept>,
    /// The latest tagged request, and how many such requests are unanswered.
    asked: Option<Evidence>,
    open: u32,
    answered: Option<WireLocation>,
    /// Polls in a row whose status was at odds with those requests.
    odd_polls: u32,
}

impl Inputs {
    pub fn note_tagged_request(&mut self, request: &Message) {
        (self.asked, self.open, self.odd_polls) = (Some(request.evidence()), self.open.saturating_add(1), 0);
    }

    pub fn note_tagged_answer(&mut self, response: &Message) {
        (self.answered, self.open, self.odd_polls) = (Some(response.location), self.open.saturating_sub(1), 0);
    }

    /// Whether a person may still be at work on an answer.
    pub fn is_waiting(&self) -> bool {
        self.open > 0 || self.keyed.is_empty() || self.keyed.iter().any(|(_, input)| input.acknowledged.is_none())
    }

    pub fn has_open_request(&self) -> bool {
        self.open > 0
    }
}

pub fn judge_snapshot(task: &mut Task, snapshot: &Snapshot, cx: &Context, out: &mut Findings) {
    if !task.is_legacy() {
        note_keys(&mut task.inputs, snapshot, out);
    } else if snapshot.message.method() == "tasks/get" && task.is_followed_here(cx) {
        judge_poll(task, snapshot, out);
    }
}

fn judge_poll(task: &mut Task, poll: &Snapshot, out: &mut Findings) {
    let (inputs, place) = (&mut task.inputs, poll.message.at(poll.status_value));
    let needs_input = poll.status == Status::InputRequired;
    let (rule, is_odd, message) = match (&inputs.asked, inputs.answered) {
        (Some(asked), _) if inputs.open > 0 && poll.is_later_than(&asked.location) => (
            Rule::TaskInputStatusWrong,
            poll.status == Status::Working,
            "the task stays working while it waits for an answer",
        ),
        // Only a pending tasks/result is sure to have delivered any further request.
        (_, Some(answered)) if inputs.open == 0 && task.polling.is_excused && poll.is_later_than(&answered) => (
            Rule::TaskInputStatusWrong,
            needs_input,
            "the task stays input_required after all its requests were answered",
        ),
        (None, _) if needs_input => (
            Rule::TaskInputNotFetched,
            !task.polling.is_excused,
            "the task needs input, but is polled on without a tasks/result",
        ),
        _ => return inputs.odd_polls = 0,
    };
    inputs.odd_polls = if is_odd { inputs.odd_polls.saturating_add(1) } else { 0 };
    let runner = poll.message.location.from;
    let place = place.against(if rule == Rule::TaskInputNotFetched { runner.peer() } else { runner });
    out.report_if(inputs.odd_polls >= TELLING_POLLS, rule, place, || message).related(&task.handle, "the task");
}

fn note_keys(inputs: &mut Inputs, snapshot: &Snapshot, out: &mut Findings) {
    let (message, requests) = (snapshot.message, snapshot.value.get("inputRequests"));
    for (key, request) in requests.into_iter().flat_map(Value::members) {
        let digest = ask_digest(request);
        let input = inputs.keyed.get_or_insert_with(Id::from(key), || Input {
            digest,
            is_reused: false,
            place: message.at(request).evidence(),
            acknowledged: None,
            gone: None,
        });
        let differs = input.digest != digest;
        let has_returned = input.gone.is_some_and(|gone| snapshot.is_later_than(&gone));
        out.report_if(differs || has_returned, Rule::TaskInputKeyReused, message.at(request.key()), || {
            let how = if differs { "stands for a different request" } else { "returns after it was answered" };
            format!("the input key {} {how}", quote(key))
        })
        .related(&input.place, "its first use");
        input.is_reused |= differs || has_returned;
    }
    inputs.outstanding =
        requests.filter(|_| message.weight() <= MAX_KEPT_BYTES).map(|requests| Kept::new(message, requests));
    if snapshot.status == Status::Working && requests.is_none() {
        for input in inputs.keyed.values_mut().filter(|input| input.acknowledged.is_some()) {
            input.gone.get_or_insert(message.location);
        }
    }
}

/// Leaves out `_meta`, which may differ from poll to poll.
fn ask_digest(request: Value) -> u64 {
    let params = request.get("params").into_iter().flat_map(Value::members).filter(|(name, _)| *name != "_meta");
    params.map(|(_, value)| value).chain(request.get("method")).map(content_digest).fold(0, u64::wrapping_add)
}

pub fn judge_update(task: &Task, update: &Message, cx: &Context, out: &mut Findings) {
    let is_all_seen = task.is_followed_here(cx) && !task.inputs.keyed.forgot() && !update.location.approximate;
    for (key, answer) in input_responses(update) {
        let (input, place) = (task.inputs.keyed.get(&Id::from(key)), update.at(answer.key()));
        if is_all_seen {
            out.report_if(input.is_none(), Rule::TaskUpdateKeyUnknown, place, || {
                format!("tasks/update answers {}, which the task never asked for", quote(key))
            })
            .related(&task.handle, "the task");
        }
        let Some(input) = input.filter(|input| !input.is_reused) else { continue };
        match input.acknowledged.as_ref().filter(|earlier| earlier.location.precedes(&update.location)) {
            Some(earlier) => {
                out.report(
                    Rule::TaskUpdateRepeated,
                    place,
                    format!("the input {} is answered a second time", quote(key)),
                )
                .related(earlier, "the first answer was accepted");
            }
            None => out.exercised(Rule::TaskUpdateRepeated, place),
        }
        if let Some(ask) =
            task.inputs.outstanding.as_ref().and_then(|asks| Ask::new(&asks.message, asks.value().get(key)?))
        {
            ask.judge_answer(update, answer, cx, out);
        }
    }
}

pub fn judge_acknowledgement(task: &mut Task, response: &Message, update: &Message, cx: &Context, out: &mut Findings) {
    if update.method() != "tasks/update" {
        return;
    }
    let is_stale = update.faults.has_any(&[Rule::TaskUpdateKeyUnknown, Rule::TaskUpdateRepeated]);
    let has_bad_answer = is_malformed(update) || update.faults.has(Rule::ElicitationAnswerInvalid);
    if is_stale && task.ended.is_none() && !task.may_have_expired(cx) && !has_bad_answer {
        let is_refused = matches!(response.error_code(), Some(code::INVALID_PARAMS | code::INVALID_REQUEST));
        out.report_if(
            is_refused,
            Rule::TaskStaleKeyRefused,
            response,
            || "the server refuses an update for a key that is not outstanding, instead of ignoring the key",
        )
        .related(update.at_path(&["params", "inputResponses"]), "the update");
    }
    for (key, _) in input_responses(update).filter(|_| response.result().is_some()) {
        if let Some(input) = task.inputs.keyed.get_mut(&Id::from(key)) {
            input.acknowledged.get_or_insert_with(|| response.evidence());
        }
    }
}
