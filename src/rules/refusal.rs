//! Helpers for the rules that expect a server to refuse invalid params with -32602.

use super::Findings;
use super::findings::Draft;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Context, ErrorCause, Exchange, Locate, Message};

/// Returns the code of an error that may be a verdict on the request's params, rather than on its
/// envelope, its credentials or the server's load.
pub fn verdict_code(response: &Message, cx: &Context) -> Option<i64> {
    const BEFORE_PARAMS: [i64; 7] = [
        code::PARSE_ERROR,
        code::INVALID_REQUEST,
        code::METHOD_NOT_FOUND,
        code::HEADER_MISMATCH,
        code::MISSING_CLIENT_CAPABILITY,
        code::UNSUPPORTED_VERSION,
        code::URL_ELICITATION_REQUIRED,
    ];
    // Handlers also borrow these two codes for a name that they do not know.
    let is_borrowed = |code| {
        matches!(code, code::INVALID_REQUEST | code::METHOD_NOT_FOUND)
            && matches!(ErrorCause::of(response), ErrorCause::ResourceMissing | ErrorCause::PromptMissing)
    };
    let code = response.error_code().filter(|code| !BEFORE_PARAMS.contains(code) || is_borrowed(*code))?;
    let was_dispatched = match cx.status() {
        None | Some(200..=299 | 500) => true,
        Some(status) => status == 400 && code == code::INVALID_PARAMS,
    };
    (was_dispatched && !is_turned_away(response, cx)).then_some(code)
}

/// Returns true if an error comes from authorization, a rate limit or a lost session, before any handler ran.
pub fn is_turned_away(response: &Message, cx: &Context) -> bool {
    let is_session_lost = cx.status() == Some(404) && response.location.revisions.is_handshake();
    response.error().is_some()
        && (is_session_lost
            || cx.exchange.is_some_and(Exchange::was_turned_away)
            || ErrorCause::of(response) == ErrorCause::RateLimit)
}

/// Judges the answer to a request that deserved -32602, which `request` describes. A result in its
/// place is reported at no more than `if_served`.
pub fn expect_invalid_params<'a>(
    rule: Rule,
    response: &Message,
    (request, cause): (&str, impl Locate),
    if_served: Level,
    cx: &Context,
    out: &'a mut Findings,
) -> Option<Draft<'a>> {
    if response.faults.has(Rule::MalformedRequestWrongCode) {
        out.abstained(rule);
        None
    } else if let Some(code) = verdict_code(response, cx) {
        let text = || format!("{request} got error {code} instead of -32602");
        let draft = out.report_if(code != code::INVALID_PARAMS, rule, response.at_path(&["error", "code"]), text);
        Some(draft.at_most(Level::Should).topic("code").related(cause, "the request"))
    } else if response.result_type() == Some("complete") {
        let text = format!("{request} got a result instead of error -32602");
        Some(out.report(rule, response.at_path(&["result"]), text).at_most(if_served).related(cause, "the request"))
    } else {
        None
    }
}
