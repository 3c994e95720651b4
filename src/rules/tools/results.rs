//! What a tool returns.

use std::rc::Rc;

use super::{Contract, has_text_copy, is_error, is_of_type, text_values};
use crate::protocol::Side;
use crate::protocol::json_schema::Verdict;
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Context, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Results;

impl Check for Results {
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() != "tools/call" || !result.is_object() {
            return;
        }
        let outcome = Outcome { request, result, message };
        outcome.embeds_without_capability(cx, out);
        if !is_error(result) {
            outcome.breaks_output_schema(cx, out);
            outcome.lacks_text_copy(out);
        }
    }
}

struct Outcome<'a> {
    request: &'a Message,
    result: Value<'a>,
    message: &'a Message,
}

impl Outcome<'_> {
    fn tool(&self) -> String {
        quote(self.request.target().unwrap_or_default())
    }

    fn breaks_output_schema(&self, cx: &Context, out: &mut Findings) -> Option<()> {
        let contract = Contract::of_result(self.request, cx)?;
        let structured = self.result.get("structuredContent");
        out.report_if(structured.is_none(), Rule::StructuredContentMissing, self.message.at(self.result), || {
            format!("tool {} has an `outputSchema`, but its result has no `structuredContent`", self.tool())
        })
        .at_most(contract.certainty)
        .related(contract.place(), "the schema");

        // Until 2026-07-28 anything but an object is a fault of the result's shape.
        let revisions = self.message.location.revisions;
        let structured = structured.filter(|value| value.is_object() || revisions.is_stateless())?;
        match contract.validate(structured, revisions) {
            Verdict::Valid => out.exercised(Rule::StructuredContentMismatch, self.message),
            Verdict::Invalid(fault) => {
                let text = format!("in the result of {}, {}", self.tool(), fault.describe("structuredContent"));
                let place = self.message.at(fault.at);
                if !contract.blame_dialect(structured, &text, place, out) {
                    out.report(Rule::StructuredContentMismatch, place, text)
                        .at_most(contract.certainty)
                        .related(contract.place(), "the schema");
                }
            }
            Verdict::Undecided => out.unvalidated += 1,
        }
        Some(())
    }

    fn lacks_text_copy(&self, out: &mut Findings) -> Option<()> {
        let structured = self.result.get("structuredContent").filter(|_| self.result.get("content").is_some())?;
        let (rule, place) = (Rule::StructuredContentWithoutText, self.message.at(structured));
        // Libraries wrap a bare value in an object on the structured side only, and spell it as
        // they please on the other: an empty list as no text at all.
        let wrapped = structured.members().next().filter(|_| structured.members().nth(1).is_none());
        if has_text_copy(self.result) {
            out.exercised(rule, place);
        } else if text_values(self.result).next().is_none() {
            let is_empty = |value: Value| value.is_null() || value.is_array() && value.items().next().is_none();
            let is_nothing = structured.is_null() || wrapped.is_some_and(|(_, value)| is_empty(value));
            out.report_if(!is_nothing, rule, place, || {
                format!("the result of {} has `structuredContent` but no text block", self.tool())
            });
        } else {
            out.report_if(wrapped.is_none(), rule, place, || {
                format!("no text block in the result of {} holds its `structuredContent` as JSON", self.tool())
            })
            .at_most(Level::Advice);
        }
        Some(())
    }

    fn embeds_without_capability(&self, cx: &Context, out: &mut Findings) -> Option<()> {
        let block = self.result.get("content")?.items().find(|block| is_of_type(*block, "resource"))?;
        let is_declared = cx.capabilities(Side::Server, self.message)?.get("resources").is_some();
        out.report_if(!is_declared, Rule::EmbeddedResourceWithoutCapability, self.message.at(block), || {
            format!("tool {} embeds a resource, but the server does not declare `resources`", self.tool())
        });
        Some(())
    }
}
