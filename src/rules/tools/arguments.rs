//! A call's arguments against the tool's `inputSchema`, and what the server did about bad ones.

use std::rc::Rc;

use super::{ToolSchema, is_error, reports_failure, texts, tool_of};
use crate::protocol::json_schema::{Fault, Verdict};
use crate::protocol::names::code;
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::disguised::sole_item;
use crate::rules::refusal::verdict_code;
use crate::rules::schemas::schema_dialect_ignored;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorText, Message, Prose};
use crate::syntax::json::{Document, Value};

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
        self.tool_arguments_invalid(request, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if let Some(code) = verdict_code(response, cx).filter(|_| call.cancelled.get().is_none()) {
            self.tool_failure_as_protocol_error(response, Some((code, &call.request)), cx, out);
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() == "tools/call" && is_error(result) {
            self.tool_failure_as_protocol_error(message, None, cx, out);
        }
        self.tool_arguments_unchecked(request, result, message, cx, out);
    }
}

impl Arguments {
    fn tool_arguments_invalid(&self, request: &Message, cx: &Context, out: &mut Findings) {
        match self.validate(request, cx) {
            Some((_, _, Verdict::Valid)) => out.exercised(Rule::ToolArgumentsInvalid, request),
            Some((schema, _, Verdict::Invalid(fault))) => {
                let text = format!("in a call to {}, {}", tool_of(request), fault.describe("arguments"));
                let place = request.at(offender(request, &fault));
                out.report(Rule::ToolArgumentsInvalid, place, text)
                    .related(schema.place_of(&fault), "the part of the schema that it fails");
            }
            Some((_, _, Verdict::Undecided)) => out.unvalidated += 1,
            None => {}
        }
    }

    /// `error` holds the JSON-RPC code and the call. It is `None` if `reply` reports the failure with `isError`.
    fn tool_failure_as_protocol_error(
        &self,
        reply: &Message,
        error: Option<(i64, &Message)>,
        cx: &Context,
        out: &mut Findings,
    ) {
        let Some((code, request)) = error else { return out.exercised(Rule::ToolFailureAsProtocolError, reply) };
        let wants_result = reply.location.revisions.within(Revisions::since(Revision::V2025_11_25));
        let is_backend_down = ErrorText::of(reply).is_some_and(ErrorText::blames_network);
        let cause = match self.validate(request, cx) {
            Some((_, _, Verdict::Invalid(_))) if wants_result && code == code::INVALID_PARAMS => "bad arguments",
            Some((_, _, Verdict::Valid)) if is_backend_down || !(-32768..=-32000).contains(&code) => "a failure",
            _ => return out.abstained(Rule::ToolFailureAsProtocolError),
        };
        let tool = tool_of(reply);
        let text = format!("tool {tool} reports {cause} as JSON-RPC error {code}, which the model may never see");
        out.report(Rule::ToolFailureAsProtocolError, reply.at_path(&["error", "code"]), text);
    }

    fn tool_arguments_unchecked(
        &self,
        call: &Message,
        result: Value,
        reply: &Message,
        cx: &Context,
        out: &mut Findings,
    ) {
        // Valid arguments, the usual case, are not validated a second time.
        if !call.faults.has(Rule::ToolArgumentsInvalid) || cx.session.took_input_for(call) {
            return out.abstained(Rule::ToolArgumentsUnchecked);
        }
        let Some((schema, arguments, Verdict::Invalid(fault))) = self.validate(call, cx) else { return };
        let (place, is_accepted) = (reply.at(result), !reports_failure(result));
        if !is_accepted && !is_error(result) {
            return out.abstained(Rule::ToolArgumentsUnchecked);
        }
        let may_be_refusal = may_be_refusal(result, &fault);
        let verb = if may_be_refusal { "answered without `isError`" } else { "succeeded" };
        let text = format!("tool {} {verb} although {}", tool_of(call), fault.describe("arguments"));
        let level =
            level_of(&fault, schema.value, arguments).min(if may_be_refusal { Level::Should } else { Level::Must });
        let schema = ToolSchema { max_level: schema.max_level.min(level), ..schema };
        if !schema_dialect_ignored(&schema, is_accepted.then_some(arguments), &text, place, out) {
            out.report_if(is_accepted, Rule::ToolArgumentsUnchecked, place, || text)
                .at_most(schema.max_level)
                .related(call.at(offender(call, &fault)), "the call")
                .related(schema.place_of(&fault), "the part of the schema that it fails");
        }
    }

    fn validate<'a>(&'a self, call: &'a Message, cx: &Context<'a>) -> Option<(ToolSchema<'a>, Value<'a>, Verdict<'a>)> {
        let schema = (call.method() == "tools/call").then(|| ToolSchema::of(call, "inputSchema", cx))??;
        let arguments =
            call.param("arguments").or(self.none.as_ref().map(Document::root)).filter(|it| it.is_object())?;
        let verdict = schema.tool.input.validate(schema.value, arguments, call.location.revisions);
        Some((schema, arguments, verdict))
    }
}

/// The fault's place in the request, which may have no `arguments` at all.
fn offender<'a>(request: &'a Message, fault: &Fault<'a>) -> Value<'a> {
    request.param("arguments").map_or(request.params().unwrap_or(request.value()), |_| fault.at)
}

/// A validator may also convert, clamp or cut a value, drop an unknown member, fill in a default, or
/// read a pattern in its own way. Only what none of those explains is sure to have gone unchecked.
fn level_of(fault: &Fault, schema: Value, arguments: Value) -> Level {
    let may_convert = match fault.at.as_str().map(str::trim) {
        Some(text) => text.len() <= 3 || text.starts_with(['[', '{']) || is_scalar_spelled_out(text),
        None if fault.at.is_array() => sole_item(Some(fault.at)).is_some_and(|item| !item.is_object()),
        None => !fault.at.is_object(),
    };
    let is_option_in_other_case = |sent: &str| {
        let options = fault.keyword_in(schema).items();
        options.filter_map(Value::as_str).any(|option| option != sent && option.eq_ignore_ascii_case(sent.trim()))
    };
    match fault.keyword.as_str() {
        "additionalProperties" | "unevaluatedProperties" => Level::Advice,
        "required" if may_have_default(fault, schema, arguments) => Level::Should,
        "enum" | "const" if fault.at.is_null() || fault.at.as_str().is_some_and(is_option_in_other_case) => {
            Level::Should
        }
        "type" if may_convert || wants_array(fault, schema) => Level::Should,
        "type" | "required" | "enum" | "const" | "minItems" => Level::Must,
        _ => Level::Should,
    }
}

/// The tool may have checked, and only have forgotten `isError`. Any sentence may say so, but an object in the place
/// of a plain value is taken as unchecked unless the text points at it.
fn may_be_refusal(result: Value, fault: &Fault) -> bool {
    let prose = Prose::of(texts(result).next().unwrap_or_default());
    let is_misplaced_object = fault.keyword == "type" && fault.at.is_object();
    result.get("is_error").and_then(Value::as_bool) == Some(true)
        || prose.is_sentence() && !is_misplaced_object
        || prose.may_refuse(fault.pointer.rsplit('/').next().unwrap_or_default())
}

/// A lone value may then have been put in an array.
fn wants_array(fault: &Fault, schema: Value) -> bool {
    let types = fault.keyword_in(schema);
    types.items().chain([types]).any(|name| name.as_str() == Some("array"))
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
