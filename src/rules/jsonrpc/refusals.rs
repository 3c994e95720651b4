//! What a receiver answers to malformed input.

use std::rc::Rc;

use super::{ENVELOPE_FAULTS, PARAMS_FAULTS};
use crate::conversation::{BodyState, Context, Message, MessageKind, Pairing, Purpose};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};

#[derive(Default)]
pub struct Refusals;

/// What was wrong with the input, and the codes that fit. The first is the one defined for it.
struct Flaw {
    what: &'static str,
    codes: &'static [i64],
}

const NOT_JSON: Flaw = Flaw { what: "text that is not JSON", codes: &[code::PARSE_ERROR] };
const NOT_A_REQUEST: Flaw =
    Flaw { what: "an invalid request object", codes: &[code::INVALID_REQUEST, code::METHOD_NOT_FOUND] };
const BAD_PARAMS: Flaw = Flaw {
    what: "a request with invalid params",
    codes: &[code::INVALID_PARAMS, code::INVALID_REQUEST, code::METHOD_NOT_FOUND],
};

impl Check for Refusals {
    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        let Some((flaw, input)) = flaw_behind(response, cx) else { return };
        let from = response.origin.from;
        let is_tool_error = response.result().and_then(|result| result.get("isError")?.as_bool()) == Some(true);
        let is_served = response.kind == MessageKind::Result && !is_tool_error;
        let draft = out.report_if(is_served, Rule::MalformedRequestServed, response, || {
            format!("the {from} gave a result for {}, instead of error {}", flaw.what, flaw.codes[0])
        });
        if let Some(input) = input {
            draft.related(input, "the request");
        }
        // Another status, or one of MCP's own codes, means that a different check came first.
        let Some(code) = response.error_code().filter(|_| matches!(cx.status(), None | Some(200 | 400))) else {
            return;
        };
        if !matches!(code, code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) {
            let place = response.at_path(&["error", "code"]);
            out.report_if(!flaw.codes.contains(&code), Rule::MalformedRequestWrongCode, place, || {
                format!("the {from} refused {} with error {code} instead of {}", flaw.what, flaw.codes[0])
            })
            .topic(flaw.codes[0].to_string());
        }
    }
}

fn flaw_behind<'a>(response: &'a Message, cx: &Context<'a>) -> Option<(Flaw, Option<&'a Message>)> {
    if let Some(request) = response.request.as_deref() {
        let flaw = [(PARAMS_FAULTS, BAD_PARAMS), (ENVELOPE_FAULTS, NOT_A_REQUEST)]
            .into_iter()
            .find_map(|(faults, flaw)| request.faults.has_any(faults).then_some(flaw))?;
        return Some((flaw, Some(request)));
    }
    let post =
        cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && response.origin.from == Side::Server)?;
    match &post.posted[..] {
        [] if post.request_body == BodyState::Unreadable && post.faults.has(Rule::InvalidJson) => {
            Some((NOT_JSON, None))
        }
        [only] if only.kind == MessageKind::Invalid => Some((NOT_A_REQUEST, Some(only))),
        _ => None,
    }
}
