//! A call's arguments against the tool's `inputSchema`, and what the server did about bad ones.

use std::rc::Rc;

use super::{Contract, is_error};
use crate::protocol::json_schema::{Fault, Verdict};
use crate::protocol::names::code;
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::refusal::verdict_code;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message};
use crate::syntax::json::{Document, Value};
use crate::syntax::text::quote;

pub struct Arguments {
    /// `{}`, which stands in for arguments that were left out.
    none: Option<Document>,
}

impl Default for Arguments {
    fn default() -> Self {
        Arguments { none: Document::parse("{}".to_owned()).ok() }
    }
}

impl Check for Arguments {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        crate::failpoint::reach("rule");
        match self.judge(request, cx) {
            Some((_, _, Verdict::Valid)) => out.exercised(Rule::ToolArgumentsInvalid, request),
            Some((contract, _, Verdict::Invalid(fault))) => {
                let text = format!("in a call to {}, {}", tool_of(request), fault.describe("arguments"));
                out.report(Rule::ToolArgumentsInvalid, request.at(offender(request, &fault)), text)
                    .related(contract.place(), "the schema");
            }
            Some((_, _, Verdict::Undecided)) => out.unvalidated += 1,
            None => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(code) = verdict_code(response, cx).filter(|_| call.cancelled.get().is_none()) else { return };
        let Some((_, _, verdict)) = self.judge(&call.request, cx) else { return };
        let wants_result = response.location.revisions.within(Revisions::since(Revision::V2025_11_25));
        let cause = match verdict {
            Verdict::Invalid(_) if wants_result && code == code::INVALID_PARAMS => "bad arguments",
            Verdict::Valid if !(-32768..=-32000).contains(&code) => "a failure",
            _ => return,
        };
        let text = format!(
            "tool {} reports {cause} as JSON-RPC error {code}, which the model may never see",
            tool_of(response)
        );
        out.report(Rule::ToolFailureAsProtocolError, response.at_path(&["error", "code"]), text);
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() == "tools/call" && is_error(result) {
            out.exercised(Rule::ToolFailureAsProtocolError, message);
        }
        // Valid arguments, the usual case, are not validated a second time.
        if !request.faults.has(Rule::ToolArgumentsInvalid) || cx.session.took_input_for(request) {
            return;
        }
        let Some((contract, arguments, Verdict::Invalid(fault))) = self.judge(request, cx) else { return };
        let place = message.at(result);
        if is_error(result) {
            out.exercised(Rule::SchemaDialectIgnored, place);
            return out.exercised(Rule::ToolArgumentsUnchecked, place);
        }
        let text = format!("tool {} succeeded although {}", tool_of(request), fault.describe("arguments"));
        if !contract.blame_dialect(arguments, &text, place, out) {
            out.report(Rule::ToolArgumentsUnchecked, place, text)
                .at_most(contract.certainty.min(gravity(&fault, &contract, arguments)))
                .at_most(if reads_as_refusal(result) { Level::Should } else { Level::Must })
                .related(request.at(offender(request, &fault)), "the call");
        }
    }
}

impl Arguments {
    fn judge<'a>(&'a self, request: &'a Message, cx: &Context<'a>) -> Option<(Contract<'a>, Value<'a>, Verdict<'a>)> {
        if request.method() != "tools/call" {
            return None;
        }
        let contract = Contract::of_arguments(request, cx)?;
        let arguments = request.param("arguments").or(self.none.as_ref().map(Document::root))?;
        let verdict = arguments.is_object().then(|| contract.validate(arguments, request.location.revisions))?;
        Some((contract, arguments, verdict))
    }
}

fn tool_of(message: &Message) -> String {
    quote(message.target().unwrap_or_default())
}

/// The fault's place in the request, which may have no `arguments` at all.
fn offender<'a>(request: &'a Message, fault: &Fault<'a>) -> Value<'a> {
    request.param("arguments").map_or(request.params().unwrap_or(request.value()), |_| fault.at)
}

/// A validator may also convert, clamp or cut a value, drop an unknown member, fill in a default, or
/// read a pattern in its own way. Only what none of those explains is sure to have gone unchecked.
fn gravity(fault: &Fault, contract: &Contract, arguments: Value) -> Level {
    let may_convert = match fault.at.as_str().map(str::trim) {
        Some(text) => text.len() <= 3 || text.starts_with(['[', '{']) || is_scalar_spelled_out(text),
        None => !fault.at.is_object() && !fault.at.is_array(),
    };
    match fault.keyword.as_str() {
        "additionalProperties" | "unevaluatedProperties" => Level::Advice,
        "required" if may_have_default(fault, contract.schema, arguments) => Level::Should,
        "enum" | "const" if fault.at.is_null() => Level::Should,
        "type" if may_convert => Level::Should,
        "type" | "required" | "enum" | "const" | "minItems" => Level::Must,
        _ => Level::Should,
    }
}

/// The tool may have checked, and only have forgotten `isError`.
fn reads_as_refusal(result: Value) -> bool {
    const WORDS: [&str; 6] = ["error", "invalid", "missing", "required", "failed", "must "];
    let opening: String =
        super::texts(result).next().unwrap_or_default().chars().take(80).flat_map(char::to_lowercase).collect();
    WORDS.iter().any(|word| opening.contains(word))
}

fn is_scalar_spelled_out(text: &str) -> bool {
    text.parse::<f64>().is_ok() || ["true", "false", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn may_have_default(fault: &Fault, schema: Value, arguments: Value) -> bool {
    let missing = schema.get("required").into_iter().flat_map(Value::items).filter_map(Value::as_str);
    let first_missing = missing.take(256).find(|name| arguments.get(name).is_none());
    match first_missing.filter(|_| fault.pointer.is_empty()) {
        Some(name) => schema.path(&["properties", name, "default"]).is_some(),
        None => schema.raw().contains("\"default\""),
    }
}
