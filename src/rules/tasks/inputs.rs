//! Input that a task needs: tagged requests in 2025-11-25, and keyed `inputRequests` in the extension.

use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::input::ask::{Ask, content_digest, input_responses};
use crate::rules::shape::is_malformed;
use crate::state::tasks::{Snapshot, Status, TaggedRequests, Task};
use crate::state::{Context, Evidence, Id, Kept, Locate, Message, Table, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Per task. The answers to a heavier snapshot are not judged. Once a key is forgotten, unknown keys are no longer
/// reported.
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
    /// Polls in a row whose status was at odds with the task's tagged requests.
    pub odd_polls: u32,
}

impl Inputs {
    /// Returns true if there were keyed requests, and no person can still be at work on an answer.
    pub fn are_all_answered(&self) -> bool {
        !self.keyed.is_empty() && self.keyed.iter().all(|(_, input)| input.acknowledged.is_some())
    }

    /// Counts a poll, and returns true once enough in a row have been odd.
    fn count_poll(&mut self, is_odd: bool) -> bool {
        self.odd_polls = if is_odd { self.odd_polls.saturating_add(1) } else { 0 };
        self.odd_polls >= TELLING_POLLS
    }

    pub fn judge_poll(&mut self, task: &Task, poll: &Snapshot, out: &mut Findings) {
        let TaggedRequests { latest, latest_answer, open } = task.tagged;
        let follows = |moment: Option<WireLocation>| moment.is_some_and(|moment| poll.is_later_than(&moment));
        // Only a pending tasks/result is sure to have delivered any further request.
        let is_decisive = if open > 0 { follows(latest) } else { task.polling.is_excused && follows(latest_answer) };
        if is_decisive {
            self.task_input_status_wrong(task, poll, out);
        }
        self.task_input_not_fetched(task, poll, is_decisive, out);
    }

    /// `poll` was sent after the task's latest request or, if none is open, after its latest answer.
    fn task_input_status_wrong(&mut self, task: &Task, poll: &Snapshot, out: &mut Findings) {
        let (odd_status, text) = match task.tagged.open {
            0 => (Status::InputRequired, "the task stays input_required after all its requests were answered"),
            _ => (Status::Working, "the task stays working while it waits for an answer"),
        };
        let (is_stuck, place) = (self.count_poll(poll.status == odd_status), poll.at_status().against(task.key.runner));
        out.report_if(is_stuck, Rule::TaskInputStatusWrong, place, || text).related(&task.handle, "the task");
    }

    /// `is_counted` says that the task's requests have already decided what the poll should show.
    fn task_input_not_fetched(&mut self, task: &Task, poll: &Snapshot, is_counted: bool, out: &mut Findings) {
        if is_counted || task.tagged.latest.is_some() || poll.status != Status::InputRequired {
            self.odd_polls = if is_counted { self.odd_polls } else { 0 };
            return out.abstained(Rule::TaskInputNotFetched);
        }
        let (is_stuck, requestor) = (self.count_poll(!task.polling.is_excused), task.key.runner.peer());
        let text = "the task needs input, but is polled on without a tasks/result";
        out.report_if(is_stuck, Rule::TaskInputNotFetched, poll.at_status().against(requestor), || text)
            .related(&task.handle, "the task");
    }

    pub fn judge_keys(&mut self, snapshot: &Snapshot, out: &mut Findings) {
        let (message, requests) = (snapshot.message, snapshot.value.get("inputRequests"));
        for (key, request) in requests.into_iter().flat_map(Value::members) {
            self.task_input_key_reused(snapshot, key, request, out);
        }
        self.outstanding = requests.filter(|_| message.weight() <= MAX_KEPT_BYTES).map(|all| Kept::new(message, all));
        for (key, input) in self.keyed.iter_mut().filter(|(_, input)| input.acknowledged.is_some()) {
            // A poll that is older than the question lacks the key as well.
            let is_later = message.request.is_none() || snapshot.is_later_than(&input.place.location);
            let is_shown = requests.into_iter().flat_map(Value::members).any(|(name, _)| Id::from(name) == *key);
            if is_later && !is_shown && (requests.is_some() || snapshot.status == Status::Working) {
                input.gone.get_or_insert(message.location);
            }
        }
    }

    fn task_input_key_reused(&mut self, snapshot: &Snapshot, key: &str, request: Value, out: &mut Findings) {
        // `_meta` may differ from poll to poll.
        let params = request.get("params").into_iter().flat_map(Value::members).filter(|(name, _)| *name != "_meta");
        let parts = params.map(|(_, value)| value).chain(request.get("method"));
        let (digest, message) = (parts.map(content_digest).fold(0, u64::wrapping_add), snapshot.message);
        let input = self.keyed.get_or_insert_with(Id::from(key), || {
            let place = message.at(request).evidence();
            Input { digest, is_reused: false, place, acknowledged: None, gone: None }
        });
        let differs = input.digest != digest;
        let is_reused = differs || input.gone.is_some_and(|gone| snapshot.is_later_than(&gone));
        let how = if differs { "stands for a different request" } else { "returns after it was answered" };
        let text = || format!("the input key {} {how}", quote(key));
        out.report_if(is_reused, Rule::TaskInputKeyReused, message.at(request.key()), text)
            .related(&input.place, "its first use");
        input.is_reused |= is_reused;
    }

    pub fn judge_update(&self, task: &Task, update: &Message, cx: &Context, out: &mut Findings) {
        for (key, answer) in input_responses(update) {
            self.task_update_key_unknown(task, key, update.at(answer.key()), cx, out);
            let Some(input) = self.keyed.get(&Id::from(key)).filter(|input| !input.is_reused) else { continue };
            task_update_repeated(input, key, update.at(answer.key()), out);
            if let Some(ask) = self.outstanding.as_ref().and_then(|all| Ask::new(&all.message, all.value().get(key)?)) {
                ask.judge_answer(update, answer, cx, out);
            }
        }
    }

    fn task_update_key_unknown(&self, task: &Task, key: &str, place: impl Locate, cx: &Context, out: &mut Findings) {
        if !task.is_followed_here(cx) || self.keyed.forgot() || place.location().approximate {
            return out.abstained(Rule::TaskUpdateKeyUnknown);
        }
        // The key may have come on a subscription that the file lacks.
        let is_unknown = !self.keyed.contains(&Id::from(key));
        let may_be_unseen = task.status != Status::InputRequired && place.location().may_lack_streams();
        let text = || format!("tasks/update answers {}, which the task never asked for", quote(key));
        out.report_if(is_unknown, Rule::TaskUpdateKeyUnknown, place, text)
            .should_unless(!may_be_unseen)
            .related(&task.handle, "the task");
    }

    pub fn note_acknowledgement(&mut self, response: &Message, update: &Message) {
        for (key, _) in input_responses(update).filter(|_| response.result().is_some()) {
            if let Some(input) = self.keyed.get_mut(&Id::from(key)) {
                input.acknowledged.get_or_insert_with(|| response.evidence());
            }
        }
    }
}

fn task_update_repeated(input: &Input, key: &str, place: impl Locate, out: &mut Findings) {
    let earlier = input.acknowledged.as_ref().filter(|earlier| earlier.location.precedes(&place.location()));
    let Some(earlier) = earlier else { return out.exercised(Rule::TaskUpdateRepeated, place) };
    out.report(Rule::TaskUpdateRepeated, place, format!("the input {} is answered a second time", quote(key)))
        .related(earlier, "the first answer was accepted");
}

pub fn task_stale_key_refused(task: &Task, response: &Message, update: &Message, cx: &Context, out: &mut Findings) {
    let is_stale = update.faults.has_any(&[Rule::TaskUpdateKeyUnknown, Rule::TaskUpdateRepeated]);
    let has_bad_answer = is_malformed(update) || update.faults.has(Rule::ElicitationAnswerInvalid);
    if !is_stale || task.ended.is_some() || task.may_have_expired(cx) || has_bad_answer {
        return out.abstained(Rule::TaskStaleKeyRefused);
    }
    let is_refused = matches!(response.error_code(), Some(code::INVALID_PARAMS | code::INVALID_REQUEST));
    let text = "the server refuses an update for a key that is not outstanding, instead of ignoring the key";
    out.report_if(is_refused, Rule::TaskStaleKeyRefused, response, || text)
        .related(update.at_path(&["params", "inputResponses"]), "the update");
}
