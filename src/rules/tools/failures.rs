//! Calls that failed in a way that their arguments did not deserve, or that hide their failure.

use std::rc::Rc;

use super::{ToolSchema, is_error, texts, tool_of};
use crate::capture::record::Action;
use crate::protocol::json_schema::{Verdict, validate};
use crate::protocol::markers::subject;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::disguised::{failure_in, has_word, sole_item, was_asked_for};
use crate::rules::refusal::verdict_code;
use crate::rules::security::leaks::start_of;
use crate::rules::security::patterns::STACK_TRACES;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorText, Failure, Id, Message, Table, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Failures {
    next_is_generated: bool,
    /// The latest call whose arguments the fuzzer made.
    generated: Option<u64>,
    /// The endpoint, the tool and the error's digest, for each internal error that a valid call got.
    failing: Table<(u64, Id, u64), (), 256>,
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
        self.tool_internal_error(request, response, code, error, cx, out);
        valid_arguments_refused(request, response, error, cx, out);
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if request.method() == "tools/call" {
            tool_failure_as_success(request, result, message, out);
            tool_exception_unhandled(request, result, message, out);
        }
    }
}

impl Failures {
    fn tool_internal_error(
        &mut self,
        call: &Message,
        reply: &Message,
        code: Option<i64>,
        error: Option<ErrorText>,
        cx: &Context,
        out: &mut Findings,
    ) {
        let is_invalid = call.faults.has(Rule::ToolArgumentsInvalid);
        let is_generated = self.generated == Some(call.location.sequence);
        let is_internal = code == Some(code::INTERNAL_ERROR);
        let has_other_cause = error.filter(|_| is_internal).is_some_and(|error| {
            let key = (cx.endpoint.number, Id::from(call.target().unwrap_or_default()), error.digest());
            let fails_alike = is_invalid && self.failing.contains(&key);
            if !is_invalid {
                self.failing.insert(key, ());
            }
            fails_alike || error.blames_network()
        });
        if !is_invalid && !is_generated || has_other_cause {
            return out.abstained(Rule::ToolInternalError);
        }
        let bug = error.filter(|_| is_generated).and_then(|text| text.unhandled_exception(call.target()?));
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

fn tool_failure_as_success(call: &Message, result: Value, reply: &Message, out: &mut Findings) {
    let rule = Rule::ToolFailureAsSuccess;
    if is_error(result) {
        return out.exercised(rule, reply);
    }
    let Some((text, failure)) = failure_in(sole_item(result.get("content")), call) else { return out.abstained(rule) };
    let is_reported = reply.faults.has_any(&[
        Rule::MemberMisspelled,
        Rule::MemberWrongType,
        Rule::StructuredContentMismatch,
        Rule::StructuredContentMissing,
        Rule::UnknownToolAsResult,
    ]);
    let is_search = || has_word(call.target().unwrap_or_default(), &["search", "find", "lookup", "check"]);
    if is_reported || failure == Failure::NotFound && is_search() {
        return out.abstained(rule);
    }
    let message = format!("the result of tool {} reads as a failure, but `isError` is not true", tool_of(call));
    // That something does not exist may be the very answer that was asked for.
    let level = if failure == Failure::NotFound { Level::Advice } else { Level::Should };
    out.report(rule, reply.at(text), message).at_most(level).doubtful_if(true);
}

fn tool_exception_unhandled(call: &Message, result: Value, reply: &Message, out: &mut Findings) {
    /// A tool with such a word in its name, or in an argument's, returns the exceptions of its caller's code.
    const RUNS_CODE: [&str; 9] =
        ["code", "script", "command", "cmd", "expression", "function", "eval", "evaluate", "tests"];
    let rule = Rule::ToolExceptionUnhandled;
    let Some(value) = is_error(result).then(|| super::text_values(result).next()).flatten() else {
        return out.exercised(rule, reply);
    };
    let (text, name) = (value.as_str().unwrap_or_default(), call.target().unwrap_or_default());
    let Some(words) = ErrorText::new(text).unhandled_exception(name) else { return out.exercised(rule, reply) };
    let arguments = call.param("arguments").into_iter().flat_map(Value::members).map(|(name, _)| name);
    if reply.faults.has(Rule::ToolInternalError)
        || STACK_TRACES.may_match(start_of(text))
        || was_asked_for(text, call)
        || arguments.chain([name]).any(|name| has_word(name, &RUNS_CODE))
    {
        return out.abstained(rule);
    }
    let words = quote(words.trim_matches([' ', '\'']));
    out.report(
        rule,
        reply.at(value),
        format!("tool {} fails with an exception that it does not handle: {words}", tool_of(call)),
    );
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
