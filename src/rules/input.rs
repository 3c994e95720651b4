//! What a server asks of its client, and the multi round-trip requests that carry it in the stateless era.

pub(super) mod ask;
pub mod capability;
pub mod invalid_result;
mod reaction;
mod retry;
mod rounds;

use std::rc::Rc;

use super::registry::{PerRun, SkipPlainCalls, registry};
use super::{Check, Findings};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::state::{Call, Context, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;
use ask::Ask;

pub type Checks = registry![SkipPlainCalls<PerRun<Asks>>, SkipPlainCalls<PerRun<retry::Retries>>];

/// The rules that need no more than a message and the request behind it.
#[derive(Default)]
pub struct Asks;

impl Check for Asks {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        Ask::all_in(message).iter().for_each(|ask| ask.judge(cx, out));
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if let Some(ask) = Ask::from_request(&call.request) {
            capability::input_error_code_wrong(&ask, call, response, cx, out);
        } else if call.sender() == Side::Client {
            input_required_misplaced(response, out);
            input_required_empty(response, out);
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if let Some(ask) = Ask::from_request(request) {
            ask.judge_answer(message, result, cx, out);
        }
    }
}

fn may_need_input(method: &str) -> bool {
    matches!(method, "tools/call" | "resources/read" | "prompts/get")
}

fn input_required_misplaced(response: &Message, out: &mut Findings) {
    // On these it is a task's status in the wrong member, which the task rules report.
    let is_about_task = || matches!(response.method(), "tasks/get" | "tasks/update" | "tasks/cancel");
    if response.result_type() != Some("input_required") || is_about_task() {
        return out.abstained(Rule::InputRequiredMisplaced);
    }
    let (method, place) = (response.method(), response.at_path(&["result", "resultType"]));
    let allowed = "tools/call, resources/read and prompts/get";
    let text = || format!("{} is answered with input_required, which only {allowed} may get", quote(method));
    out.report_if(!may_need_input(method), Rule::InputRequiredMisplaced, place, text);
}

fn input_required_empty(response: &Message, out: &mut Findings) {
    let asks_for_input = response.result_type() == Some("input_required") && may_need_input(response.method());
    let Some(result) = response.result().filter(|_| asks_for_input) else { return };
    let is_empty = ["inputRequests", "requestState"].iter().all(|name| result.get(name).is_none_or(Value::is_null));
    let text = || "the input_required result has neither inputRequests nor requestState";
    out.report_if(is_empty, Rule::InputRequiredEmpty, response.at_path(&["result", "resultType"]), text);
}
