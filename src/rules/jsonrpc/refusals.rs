//! What a receiver answers to malformed input.

use std::rc::Rc;

use super::{ENVELOPE_FAULTS, has_bad_params};
use crate::capture::record::End;
use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{BodyState, Context, Exchange, Locate, Message, MessageKind, Pairing, Purpose, WireLocation};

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

impl Check for Refusals {
    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        if let Some(request) = &response.request {
            if has_bad_params(request) && !has_rule_of_its_own(request) {
                BAD_PARAMS.judge(response, request, cx, out);
            } else if request.faults.has_any(ENVELOPE_FAULTS) {
                NOT_A_REQUEST.judge(response, request, cx, out);
            }
            return;
        }
        let own_post =
            cx.exchange.filter(|post| post.purpose == Purpose::Post && response.location.from == Side::Server);
        let Some(post) = own_post else { return };
        match &post.posted[..] {
            [] if post.request_body == BodyState::Unreadable && post.faults.has(Rule::InvalidJson) => {
                NOT_JSON.judge(response, post.request_head(), cx, out);
            }
            [only] if only.kind == MessageKind::Invalid => NOT_A_REQUEST.judge(response, only, cx, out),
            _ => {}
        }
    }

    fn http_end(&mut self, post: &Exchange, _: &End, _: WireLocation, _: &Context, out: &mut Findings) {
        let is_streamable = post.purpose == Purpose::Post && !post.revisions.contains(Revision::V2024_11_05);
        let has_no_error = post.answer.is_none() && matches!(post.response_body, BodyState::Empty | BodyState::Present);
        if let (Some(status @ (200..300 | 500)), Some(head)) = (post.status(), post.response_head())
            && is_streamable
            && has_no_error
            && post.request_body == BodyState::Unreadable
            && post.calls.is_empty()
        {
            let text = format!("a POST that holds no valid message got status {status} and no JSON-RPC error");
            out.report(Rule::MalformedRequestIgnored, head, text)
                .topic("status")
                .related(post.request_head(), "the request");
        }
    }
}

/// The specification names the answer to these mistakes, so another rule judges it.
fn has_rule_of_its_own(request: &Message) -> bool {
    !request.faults.has(Rule::ParamsNotObject)
        && (matches!(request.method(), "logging/setLevel" | "completion/complete")
            || request.param("cursor").or(request.param("inputResponses")).is_some()
            || request.meta(meta::LOG_LEVEL).is_some()
            || request.faults.has(Rule::RequestMetaMissing))
}

impl Flaw {
    /// Judges the `response` to `input`, which has this flaw.
    pub fn judge(&self, response: &Message, input: impl Locate, cx: &Context, out: &mut Findings) {
        let (from, Flaw { what, codes }) = (response.location.from, self);
        let is_tool_error = response.result().and_then(|result| result.get("isError")?.as_bool()) == Some(true);
        let is_served = response.kind == MessageKind::Result && !is_tool_error;
        out.report_if(is_served, Rule::MalformedRequestServed, response, || {
            format!("the {from} gave a result for {what}, instead of error {}", codes[0])
        })
        .related(&input, "the request");

        // Another status, or one of MCP's own codes, means that a different check came first.
        let came_first = !matches!(cx.status(), None | Some(200 | 400))
            || matches!(response.error_code(), Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH));
        let Some(code) = response.error_code().filter(|_| !came_first) else { return };
        let place = response.at_path(&["error", "code"]);
        out.report_if(!codes.contains(&code), Rule::MalformedRequestWrongCode, place, || {
            format!("the {from} refused {what} with error {code} instead of {}", codes[0])
        })
        .topic(codes[0].to_string())
        .related(&input, "the request");
    }
}
