//! Calls that failed in a way that their arguments did not deserve.

use std::rc::Rc;

use super::{Contract, is_error, texts};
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
        let is_invalid = request.faults.has(Rule::ToolArgumentsInvalid);
        let code = verdict_code(response, cx);
        let complaint = match response.result() {
            Some(result) => is_error(result).then(|| texts(result).next().unwrap_or_default()),
            None => code.map(|_| response.error().and_then(|error| error.get_str("message")).unwrap_or_default()),
        };
        let complaint = complaint.map(ErrorText::new);
        let is_generated = self.generated == Some(request.location.sequence);
        if is_invalid || is_generated {
            let bug = complaint.filter(|_| is_generated).and_then(|text| text.unhandled_exception(request.target()?));
            internal_error(response, is_invalid, code, bug, out);
        }
        match complaint {
            _ if is_invalid => {}
            Some(complaint) => drop(valid_arguments_refused(response, request, complaint, cx, out)),
            None if response.result().is_some() => out.exercised(Rule::ValidArgumentsRefused, response),
            None => {}
        }
    }
}

fn internal_error(response: &Message, is_invalid: bool, code: Option<i64>, bug: Option<&str>, out: &mut Findings) {
    let is_internal = code == Some(code::INTERNAL_ERROR);
    let arguments = if is_invalid { "arguments that break its schema" } else { "arguments that fit its schema" };
    out.report_if(is_internal || bug.is_some(), Rule::ToolInternalError, response.at_path(&["error", "code"]), || {
        let tool = quote(response.target().unwrap_or_default());
        match bug {
            Some(bug) => {
                format!(
                    "tool {tool} answers {arguments} with an exception that it does not handle: {}",
                    quote(bug.trim())
                )
            }
            None => format!("tool {tool} answers {arguments} with -32603, an internal error"),
        }
    })
    .topic(if bug.is_some() { "exception" } else { "code" })
    .at_most(if is_invalid && is_internal { Level::Should } else { Level::Advice });
}

/// A tool may have any reason to refuse, so this listens only to a validator that demands an optional member.
fn valid_arguments_refused(
    response: &Message,
    request: &Message,
    complaint: ErrorText,
    cx: &Context,
    out: &mut Findings,
) -> Option<()> {
    let is_about_arguments = response.error_code() == Some(code::INVALID_PARAMS) || complaint.blames_arguments();
    let name = complaint.missing_member().filter(|_| is_about_arguments)?;
    let contract = Contract::of_arguments(request, cx).filter(|contract| contract.certainty == Level::Must)?;
    let arguments = request.param("arguments")?;
    contract.schema.path(&["properties", name])?;
    // A nested object may have a required member of the same name.
    let is_required =
        |part: Value| part.get("required").is_some_and(|names| names.items().any(|one| one.as_str() == Some(name)));
    if arguments.get(name).is_none()
        && !contract.schema.descendants().any(is_required)
        && matches!(validate(contract.schema, arguments, request.location.revisions), Verdict::Valid)
    {
        let tool = quote(request.target().unwrap_or_default());
        let text = format!("tool {tool} refuses a call without {}, which its schema makes optional", quote(name));
        out.report(Rule::ValidArgumentsRefused, response, text)
            .related(contract.place(), "the schema")
            .doubtful_if(true);
    }
    Some(())
}
