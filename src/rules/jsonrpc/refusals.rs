//! What a receiver answers to malformed input.

use std::rc::Rc;

use super::{ENVELOPE_FAULTS, has_bad_params, own_post};
use crate::protocol::names::{code, meta};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{BodyState, Context, Evidence, Locate, Message, MessageKind, Pairing};

#[derive(Default)]
pub struct Refusals;

/// What was wrong with the input, and the codes that fit. The first is the one defined for it.
pub struct Flaw {
    what: &'static str,
    codes: &'static [i64],
}

pub const NOT_JSON: Flaw = Flaw { what: "text that is not JSON", codes: &[code::PARSE_ERROR] };
pub const NOT_A_REQUEST: Flaw =
    Flaw { what: "an invalid request object", codes: &[code::INVALID_REQUEST, code::METHOD_NOT_FOUND] };
const BAD_PARAMS: Flaw = Flaw {
    what: "a request with invalid params",
    codes: &[code::INVALID_PARAMS, code::INVALID_REQUEST, code::METHOD_NOT_FOUND],
};

/// Malformed input, and what is wrong with it.
pub type Malformed = (Evidence, &'static Flaw);

impl Check for Refusals {
    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        let input = malformed_input(response, cx);
        malformed_request_served(response, input.as_ref(), out);
        malformed_request_wrong_code(response, input.as_ref(), cx, out);
    }
}

/// Returns what `response` answers, if that was malformed.
fn malformed_input(response: &Message, cx: &Context) -> Option<Malformed> {
    if let Some(request) = &response.request {
        if has_bad_params(request) && !has_rule_of_its_own(request, response) {
            return Some((request.evidence(), &BAD_PARAMS));
        }
        return request.faults.has_any(ENVELOPE_FAULTS).then(|| (request.evidence(), &NOT_A_REQUEST));
    }
    let post = own_post(response, cx)?;
    match &post.posted[..] {
        [] if post.request_body == BodyState::Unreadable && post.faults.has(Rule::InvalidJson) => {
            Some((post.request_head().evidence(), &NOT_JSON))
        }
        [only] if only.kind == MessageKind::Invalid => Some((only.evidence(), &NOT_A_REQUEST)),
        _ => None,
    }
}

/// The specification names the answer to these mistakes, so another rule judges it. A wrong code mostly comes from
/// one parser for all methods, and so stays here.
fn has_rule_of_its_own(request: &Message, response: &Message) -> bool {
    let is_named = matches!(request.method(), "logging/setLevel" | "completion/complete")
        || request.param("cursor").or(request.meta(meta::LOG_LEVEL)).is_some();
    !request.faults.has(Rule::ParamsNotObject)
        && (is_named && response.kind == MessageKind::Result
            || request.param("inputResponses").is_some()
            || request.faults.has(Rule::RequestMetaMissing))
}

pub fn malformed_request_served(response: &Message, input: Option<&Malformed>, out: &mut Findings) {
    let Some((input, Flaw { what, codes })) = input else { return out.abstained(Rule::MalformedRequestServed) };
    let is_tool_error = response.result().and_then(|result| result.get("isError")?.as_bool()) == Some(true);
    let is_served = response.kind == MessageKind::Result && !is_tool_error;
    let text = || format!("the {} gave a result for {what}, instead of error {}", response.location.from, codes[0]);
    out.report_if(is_served, Rule::MalformedRequestServed, response, text).related(input, "the request");
}

pub fn malformed_request_wrong_code(response: &Message, input: Option<&Malformed>, cx: &Context, out: &mut Findings) {
    let (Some((input, Flaw { what, codes })), Some(code)) = (input, response.error_code()) else { return };
    // Another status, or one of MCP's own codes, means that a different check came first.
    if !matches!(cx.status(), None | Some(200 | 400))
        || matches!(code, code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH)
    {
        return out.abstained(Rule::MalformedRequestWrongCode);
    }
    let text = || format!("the {} refused {what} with error {code} instead of {}", response.location.from, codes[0]);
    out.report_if(!codes.contains(&code), Rule::MalformedRequestWrongCode, response.at_path(&["error", "code"]), text)
        .topic(codes[0].to_string())
        .cause(code.to_string())
        .related(input, "the request");
}
