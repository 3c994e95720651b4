//! How a requestor polls.

use std::rc::Rc;

use super::task::{Key, Status, Task};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::input::invalid_result::{Basis, invalid_result_acted_on};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Locate, Message, Purpose, timing};

const MISSED_POLLS: u32 = 10;

pub fn note_request(task: &mut Task, request: &Message, cx: &Context, out: &mut Findings) {
    if !task.is_legacy() && task.polling.contact.is_none() && task.handle.location.precedes(&request.location) {
        invalid_result_acted_on(request, Basis::TaskHandle(&task.handle), out);
    }
    task.polling.contact = Some(request.location);
    match request.method() {
        "tasks/get" => return polled_too_fast(task, request, cx, out),
        "tasks/result" => task.polling.is_excused = true,
        "tasks/cancel" => (task.polling.is_excused, task.polling.was_cancelled) = (true, true),
        _ => {}
    }
    task.polling.previous = None;
}

/// One early poll may be a user's refresh or a re-send, so it takes two in a row.
fn polled_too_fast(task: &mut Task, poll: &Message, cx: &Context, out: &mut Findings) {
    if cx.now.is_none() || task.session != cx.session.number || task.ended.is_some() {
        return;
    }
    let previous = task.polling.previous.replace(poll.location);
    let Some((previous, interval)) = previous.zip(task.polling.interval) else {
        task.polling.was_hasty = false;
        return;
    };
    let pause = poll.location.at.saturating_sub(previous.at);
    let is_hasty = pause < interval / 2;
    out.report_if(is_hasty && task.polling.was_hasty, Rule::TaskPolledTooFast, poll, || {
        format!(
            "the task is polled again after {} ms, though its interval is {} ms",
            pause.as_millis(),
            interval.as_millis()
        )
    })
    .related(&task.handle, "the task");
    task.polling.was_hasty = is_hasty;
}

pub fn abandoned(key: &Key, task: &Task, cx: &Context, out: &mut Findings) {
    let Some(now) = cx.now.filter(|_| task.is_followed_here(cx) && !task.is_ambiguous) else { return };
    let last = task.polling.contact.unwrap_or(task.handle.location);
    let patience = task.polling.interval.unwrap_or_default().saturating_mul(MISSED_POLLS).max(timing::TASK_ABANDONED);
    let lifetime = task.ttl.map_or(now, |ttl| task.asked.at.saturating_add(ttl).min(now));
    let idle = lifetime.saturating_sub(last.at);
    let awaits_user = task.status == Status::InputRequired && task.inputs.is_waiting();
    let is_owed = task.ended.is_none() && !task.polling.is_excused && !awaits_user;
    let place = (&task.handle).against(key.runner.side().peer());
    out.report_if(is_owed && idle > patience, Rule::TaskAbandoned, place, || {
        format!("the unfinished task {} was neither polled nor cancelled for {} minutes", key.id, idle.as_secs() / 60)
    });
}

/// Many servers stream every answer. One that has also answered in JSON shows that it could have.
#[derive(Default)]
pub struct StreamedPolls {
    answers_in_json: bool,
}

impl Check for StreamedPolls {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_result = call.sender() == Side::Client && response.result().is_some();
        let Some(exchange) = cx.exchange.filter(|exchange| is_result && exchange.purpose == Purpose::Post) else {
            return;
        };
        if response.method() != "tasks/get" {
            self.answers_in_json =
                self.answers_in_json || !exchange.is_event_stream() && response.method() != "initialize";
        } else if let Some(head) = exchange.response_head().filter(|_| self.answers_in_json) {
            // An earlier event may have been a message that needed the stream.
            let is_needless = exchange.is_event_stream() && exchange.events <= 1;
            out.report_if(
                is_needless,
                Rule::TaskPollStreamed,
                head.at("Content-Type"),
                || "tasks/get is answered on an event stream, though this server can answer in JSON",
            );
        }
    }
}
