//! Holds each request to the budget and the rate, and notes how it was answered.

use super::{Outcome, Pending, Probe, Stop};
use crate::probe::ProbeRequest;
use crate::probe::answer::{Answer, Sent};
use crate::probe::budget::OVER_BUDGET;
use crate::sync::lock;

/// The requests that a server usually passes on to its back end.
const CALLS: [&str; 4] = ["tools/call", "resources/read", "prompts/get", "completion/complete"];

impl Probe {
    /// How many of its turns the budget grants the current case.
    pub fn turns(&self) -> usize {
        self.allowance.turns
    }

    pub(super) fn check_budget(&mut self, calls: usize) -> Outcome {
        let is_over = calls > self.allowance.calls;
        self.allowance.was_exceeded |= is_over;
        if is_over { Err(Stop::skipped(OVER_BUDGET)) } else { Ok(()) }
    }

    /// Takes the request's tool calls from the budget, and waits until the rate allows them.
    pub(super) fn charge(&mut self, request: &ProbeRequest) -> Outcome {
        if self.user.is_some() {
            return Ok(());
        }
        let calls = Vec::from_iter(request.messages().iter().filter(|message| message["method"] == "tools/call"));
        self.check_budget(calls.len())?;
        self.allowance.calls -= calls.len();
        for call in calls {
            let (mut total, name) = (lock(&self.context.calls), call["params"]["name"].as_str().unwrap_or_default());
            total.made += 1;
            if total.allowed.contains(name) {
                total.called.insert(name.to_owned());
            }
        }
        let to_back_end =
            request.messages().iter().filter(|message| CALLS.iter().any(|call| message["method"] == *call));
        to_back_end.for_each(|_| self.context.call_rate.wait());
        Ok(())
    }

    pub(super) fn note_request(&mut self, number: u64, request: &ProbeRequest) {
        let method =
            request.json["method"].as_str().filter(|_| !request.is_uncounted && request.json.get("id").is_some());
        self.requests.extend(method.map(|method| Sent::new(number, method)));
    }

    pub(super) fn noted(&mut self, pending: Pending) -> Option<&mut Sent> {
        self.requests.iter_mut().rfind(|sent| sent.number == pending.0)
    }

    pub(super) fn note_timeout(&mut self, pending: Pending) {
        self.noted(pending).into_iter().for_each(|sent| sent.answer = Some(Answer::None));
    }
}
