//! How a requestor polls a task, and how polls are answered.

use std::rc::Rc;

use super::inputs::Inputs;
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::tasks::{Status, Task};
use crate::state::{Call, Context, Exchange, Locate, Message, Purpose, WireLocation, timing};

const MISSED_POLLS: u32 = 10;

#[derive(Default)]
pub struct Pace {
    /// The latest poll, unless something has since given cause to poll again at once.
    pub previous: Option<WireLocation>,
    was_early: bool,
}

impl Pace {
    /// One early poll may be a user's refresh or a re-send, so it takes two in a row.
    pub fn task_polled_too_fast(&mut self, task: &Task, request: &Message, cx: &Context, out: &mut Findings) {
        if request.method() != "tasks/get" {
            return self.previous = None;
        } else if cx.now.is_none() || task.session != cx.session.number || task.ended.is_some() {
            return;
        }
        let was_early = std::mem::take(&mut self.was_early);
        let Some((previous, interval)) = self.previous.replace(request.location).zip(task.polling.interval) else {
            return out.abstained(Rule::TaskPolledTooFast);
        };
        let pause = request.location.at.saturating_sub(previous.at);
        self.was_early = pause < interval / 2;
        let (pause, interval) = (pause.as_millis(), interval.as_millis());
        let text = || format!("the task is polled again after {pause} ms, though its interval is {interval} ms");
        out.report_if(self.was_early && was_early, Rule::TaskPolledTooFast, request, text)
            .related(&task.handle, "the task");
    }
}

pub fn task_abandoned(task: &Task, inputs: &Inputs, cx: &Context, out: &mut Findings) {
    let Some(now) = cx.now.filter(|_| task.is_followed_here(cx) && !task.is_ambiguous) else { return };
    let last = task.polling.contact.unwrap_or(task.handle.location);
    let timeout = task.polling.interval.unwrap_or_default().saturating_mul(MISSED_POLLS).max(timing::TASK_ABANDONED);
    let idle = task.ttl.map_or(now, |ttl| task.asked.at.saturating_add(ttl).min(now)).saturating_sub(last.at);
    let awaits_user = task.status == Status::InputRequired && (task.tagged.open > 0 || !inputs.are_all_answered());
    let is_owed = task.ended.is_none() && !task.polling.is_excused && !awaits_user;
    let (id, minutes) = (&task.key.id, idle.as_secs() / 60);
    let text = || format!("the unfinished task {id} was neither polled nor cancelled for {minutes} minutes");
    out.report_if(is_owed && idle > timeout, Rule::TaskAbandoned, (&task.handle).against(task.key.runner.peer()), text)
        .clause_if(inputs.are_all_answered(), "tasks.client-answers-input");
}

#[derive(Default)]
pub struct StreamedPolls {
    answers_in_json: bool,
}

impl Check for StreamedPolls {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_result = call.sender() == Side::Client && response.result().is_some();
        let Some(post) = cx.exchange.filter(|exchange| is_result && exchange.purpose == Purpose::Post) else { return };
        match response.method() {
            "tasks/get" => task_poll_streamed(post, self.answers_in_json, out),
            method => self.answers_in_json |= !post.is_event_stream() && method != "initialize",
        }
    }
}

/// Many servers stream every answer. One that has also answered in JSON shows that it could have.
fn task_poll_streamed(post: &Exchange, answers_in_json: bool, out: &mut Findings) {
    let Some(head) = post.response_head().filter(|_| answers_in_json) else {
        return out.abstained(Rule::TaskPollStreamed);
    };
    // An earlier event may have been a message that needed the stream.
    let is_needless = post.is_event_stream() && post.events <= 1;
    let text = "tasks/get is answered on an event stream, though this server can answer in JSON";
    out.report_if(is_needless, Rule::TaskPollStreamed, head.at("Content-Type"), || text);
}
