//! Calls that failed in a way that their arguments did not deserve.

use std::rc::Rc;

use super::{ToolSchema, is_error, texts, tool_of};
use crate::capture::record::Action;
use crate::protocol::json_schema::{Verdict, validate};
use crate::protocol::markers::subject;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::refusal::verdict_code;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorText, Message, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Failures {
    next_is_generated: bool,
    /// The latest call whose arguments the fuzzer made.
    generated: Option<u64>,
}

impl Check for Failures {
    fn action(&mut self, action: &Action, _: WireLocation, _: &Context, _: &mut Findings) {
        self.next_is_generated |= action.subject == subject::GENERATED;
    }

    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if self.next_is_generated && request.method() == "tools/call" {
            (self.next_is_generated, self.generated) = (false, Some(request.location.sequence));
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if request.method() != "tools/call" || call.cancelled.get().is_some() {
            return;
        }
        let code = verdict_code(response, cx);
        let error = match response.result() {
            Some(result) => is_error(result).then(|| ErrorText::new(texts(result).next().unwrap_or_default())),
            None => code.and_then(|_| ErrorText::of(response)),
        };
        self.tool_internal_error(request, response, code, error, out);
        valid_arguments_refused(request, response, error, cx, out);
    }
}

impl Failures {
    fn tool_internal_error(
        &self,
        call: &Message,
        reply: &Message,
        code: Option<i64>,
        error: Option<ErrorText>,
        out: &mut Findings,
    ) {
        let is_invalid = call.faults.has(Rule::ToolArgumentsInvalid);
        let is_generated = self.generated == Some(call.location.sequence);
        if !is_invalid && !is_generated {
            return out.abstained(Rule::ToolInternalError);
        }
        let bug = error.filter(|_| is_generated).and_then(|text| text.unhandled_exception(call.target()?));
        let is_internal = code == Some(code::INTERNAL_ERROR);
        out.report_if(is_internal || bug.is_some(), Rule::ToolInternalError, reply.at_path(&["error", "code"]), || {
            let exception = bug.map(|bug| format!("an exception that it does not handle: {}", quote(bug.trim())));
            let (verb, answer) =
                (if is_invalid { "break" } else { "fit" }, exception.as_deref().unwrap_or("-32603, an internal error"));
            format!("tool {} answers arguments that {verb} its schema with {answer}", tool_of(reply))
        })
        .topic(if bug.is_some() { "exception" } else { "code" })
        .at_most(if is_invalid && is_internal { Level::Should } else { Level::Advice });
    }
}

/// A tool may have any reason to refuse, so this reports only a validator that requires an optional member.
fn valid_arguments_refused(
    call: &Message,
    reply: &Message,
    error: Option<ErrorText>,
    cx: &Context,
    out: &mut Findings,
) {
    if call.faults.has(Rule::ToolArgumentsInvalid) || error.is_none() && reply.result().is_none() {
        return;
    }
    let Some(error) = error else { return out.exercised(Rule::ValidArgumentsRefused, reply) };
    let is_about_arguments = reply.error_code() == Some(code::INVALID_PARAMS) || error.blames_arguments();
    let name = error.missing_member().filter(|_| is_about_arguments);
    let Some(name) = name else { return out.abstained(Rule::ValidArgumentsRefused) };
    let schema = ToolSchema::of(call, "inputSchema", cx).filter(|schema| schema.max_level == Level::Must);
    let Some((schema, arguments)) = schema.zip(call.param("arguments")) else { return };
    // A nested object may have a required member of the same name.
    let mut required = schema.value.descendants().filter_map(|part| part.get("required")).flat_map(Value::items);
    if schema.value.path(&["properties", name]).is_some()
        && arguments.get(name).is_none()
        && !required.any(|member| member.as_str() == Some(name))
        && matches!(validate(schema.value, arguments, call.location.revisions), Verdict::Valid)
    {
        let text =
            format!("tool {} refuses a call without {}, which its schema makes optional", tool_of(call), quote(name));
        out.report(Rule::ValidArgumentsRefused, reply, text).related(schema.place(), "the schema").doubtful_if(true);
    }
}
