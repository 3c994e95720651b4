//! The code of an error, and the length of its message.

use std::rc::Rc;

use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Context, Message, Pairing, Transport};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// No sentence is this long.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Default)]
pub struct Codes;

impl Check for Codes {
    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        let Some(error) = response.error() else { return };
        error_message_long(response, error, out);
        let Some(code) = response.error_code().filter(|_| response.location.from == Side::Server) else { return };
        let duty = cx.stateless_duty(response);
        error_code_reserved(response, code, duty, out);
        error_code_discouraged(response, code, duty, cx, out);
        duty.and_then(|_| error_code_misused(response, code, cx, out));
    }
}

fn error_message_long(response: &Message, error: Value, out: &mut Findings) {
    let Some(length) = error.get_str("message").map(|message| message.chars().count()) else { return };
    let text = || format!("the error's message runs to {length} characters, where one sentence is expected");
    out.report_if(length > LONGEST_MESSAGE, Rule::ErrorMessageLong, response.at_path(&["error", "message"]), text);
}

fn error_code_reserved(response: &Message, code: i64, duty: Option<Level>, out: &mut Findings) {
    let Some(duty) = duty else { return out.abstained(Rule::ErrorCodeReserved) };
    let why = match code {
        code::RESOURCE_NOT_FOUND => "is retired; a missing resource is now -32602",
        code::URL_ELICITATION_REQUIRED => "is retired; a server now asks with an `input_required` result",
        -32099..=-32023 => "is kept for future revisions of the specification",
        _ => return out.exercised(Rule::ErrorCodeReserved, response),
    };
    out.report(Rule::ErrorCodeReserved, response.at_path(&["error", "code"]), format!("error {code} {why}"))
        .topic(code.to_string())
        .at_most(duty);
}

fn error_code_discouraged(response: &Message, code: i64, duty: Option<Level>, cx: &Context, out: &mut Findings) {
    // A refusal may come from HTTP code that both eras share.
    let Some(duty) = duty.filter(|_| !cx.is_refused()) else { return };
    let is_standard = matches!(code, code::PARSE_ERROR | code::INTERNAL_ERROR..=code::INVALID_REQUEST);
    let is_discouraged = matches!(code, -32768..=-32100 | -32019..=-32000) && code != code::RESOURCE_NOT_FOUND;
    let place = response.at_path(&["error", "code"]);
    let text = || format!("error {code} lies in JSON-RPC's reserved range, where it has no meaning");
    out.report_if(is_discouraged && !is_standard, Rule::ErrorCodeDiscouraged, place, text).at_most(duty);
}

fn error_code_misused(response: &Message, code: i64, cx: &Context, out: &mut Findings) -> Option<()> {
    let (request, data) = (response.request.as_ref()?, response.error()?.get("data"));
    let text = match code {
        code::HEADER_MISMATCH => (cx.session.transport == Transport::Stdio)
            .then(|| "error -32020 is about HTTP headers, which stdio does not have".to_owned()),
        code::MISSING_CLIENT_CAPABILITY => {
            let required = data?.get("requiredCapabilities").filter(|required| required.members().next().is_some())?;
            let declared = request.meta(meta::CLIENT_CAPABILITIES)?;
            // An empty `elicitation` stands for the form mode, which a client that names only `url` lacks.
            let has_mode = |capabilities: Value, mode| capabilities.path(&["elicitation", mode]).is_some();
            let lacks_form = required.get("elicitation").is_some()
                && !has_mode(required, "url")
                && has_mode(declared, "url")
                && !has_mode(declared, "form");
            (covers(declared, required, 0) && !lacks_form)
                .then(|| "error -32021 asks only for capabilities that the request declared".to_owned())
        }
        code::UNSUPPORTED_VERSION => {
            let version = request.meta(meta::PROTOCOL_VERSION)?.as_str()?;
            // A handshake-era version may be supported, but not in `_meta`.
            let is_listed = Revision::parse(version).is_none_or(Revision::is_stateless)
                && data?.get("supported")?.items().any(|supported| supported.as_str() == Some(version));
            (is_listed && cx.is_valid(request))
                .then(|| format!("error -32022 refuses {} while listing it as supported", quote(version)))
        }
        _ => return None,
    };
    let place = response.at_path(&["error", "code"]);
    out.report_if(text.is_some(), Rule::ErrorCodeMisused, place, || text.unwrap_or_default())
        .topic(code.to_string())
        .related(request, "the request");
    Some(())
}

/// Returns true if `declared` holds all that `required` names. Huge objects are not compared, and give false.
fn covers(declared: Value, required: Value, depth: usize) -> bool {
    const DEEPEST: usize = 4;
    const WIDEST: usize = 16;
    if !required.is_object() {
        return declared.same_as(required);
    }
    depth < DEEPEST
        && declared.is_object()
        && required.members().nth(WIDEST).is_none()
        && required.members().all(|(name, inner)| declared.get(name).is_some_and(|own| covers(own, inner, depth + 1)))
}
