//! Which numbers and words an error may have.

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
        let duty = cx.stateless_duty(response).filter(|_| response.location.from == Side::Server);
        if let (Some(code), Some(duty)) = (response.error_code(), duty) {
            error_code_reserved(response, code, duty, out);
            error_code_discouraged(response, code, duty, cx, out);
            error_code_misused(response, code, cx, out);
        }
    }
}

fn error_message_long(response: &Message, error: Value, out: &mut Findings) -> Option<()> {
    let message = error.get("message")?;
    let length = message.as_str()?.chars().count();
    out.report_if(length > LONGEST_MESSAGE, Rule::ErrorMessageLong, response.at(message), || {
        format!("the error's message runs to {length} characters, where one sentence is expected")
    });
    Some(())
}

fn error_code_reserved(response: &Message, code: i64, duty: Level, out: &mut Findings) {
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

fn error_code_discouraged(response: &Message, code: i64, duty: Level, cx: &Context, out: &mut Findings) {
    // A refusal may come from HTTP code that both eras share.
    if cx.is_refused() {
        return;
    }
    let is_standard = matches!(code, code::PARSE_ERROR | code::INTERNAL_ERROR..=code::INVALID_REQUEST);
    let is_discouraged = matches!(code, -32768..=-32100 | -32019..=-32000) && code != code::RESOURCE_NOT_FOUND;
    out.report_if(
        is_discouraged && !is_standard,
        Rule::ErrorCodeDiscouraged,
        response.at_path(&["error", "code"]),
        || format!("error {code} lies in JSON-RPC's reserved range, where it has no meaning"),
    )
    .at_most(duty);
}

fn error_code_misused(response: &Message, code: i64, cx: &Context, out: &mut Findings) -> Option<()> {
    let (request, data) = (response.request.as_ref()?, response.error()?.get("data"));
    let text = match code {
        code::HEADER_MISMATCH => (cx.session.transport == Transport::Stdio)
            .then(|| "error -32020 is about HTTP headers, which stdio does not have".to_owned()),
        code::MISSING_CLIENT_CAPABILITY => {
            let required = data?.get("requiredCapabilities").filter(|required| required.members().next().is_some())?;
            covers(request.meta(meta::CLIENT_CAPABILITIES)?, required, 0)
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
    out.report_if(text.is_some(), Rule::ErrorCodeMisused, response.at_path(&["error", "code"]), || {
        text.unwrap_or_default()
    })
    .topic(code.to_string())
    .related(request, "the request");
    Some(())
}

/// Whether all that `required` names is `declared`. In doubt, as with huge objects, it is not.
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
