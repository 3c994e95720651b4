//! What a tool returns.

use std::rc::Rc;

use super::{ToolSchema, is_error, is_of_type, text_values, tool_of};
use crate::protocol::Side;
use crate::protocol::apps::{self, Visibility};
use crate::protocol::json_schema::Verdict;
use crate::rulebook::{Level, Rule};
use crate::rules::apps::called_tool;
use crate::rules::schemas::schema_dialect_ignored;
use crate::rules::{Check, Findings};
use crate::state::{Context, Kept, Message};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Results;

impl Check for Results {
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() != "tools/call" || !result.is_object() {
            return;
        }
        let is_error = is_error(result);
        let schema = if is_error { None } else { ToolSchema::of(request, "outputSchema", cx) };
        let (content, structured) = (result.get("content"), result.get("structuredContent"));
        let returned = ToolResult { request, result, content, structured, message, schema };
        returned.embedded_resource_without_capability(cx, out);
        returned.structured_content_missing(out);
        returned.structured_content_mismatch(out);
        if !is_error {
            returned.structured_content_without_text(cx, out);
        }
    }
}

struct ToolResult<'a> {
    request: &'a Message,
    result: Value<'a>,
    content: Option<Value<'a>>,
    structured: Option<Value<'a>>,
    message: &'a Message,
    /// The tool's `outputSchema`, which does not apply to a result with `isError`.
    schema: Option<ToolSchema<'a>>,
}

impl ToolResult<'_> {
    fn structured_content_missing(&self, out: &mut Findings) {
        let Some(schema) = &self.schema else { return out.abstained(Rule::StructuredContentMissing) };
        out.report_if(self.structured.is_none(), Rule::StructuredContentMissing, self.message.at(self.result), || {
            format!("tool {} has an `outputSchema`, but its result has no `structuredContent`", tool_of(self.request))
        })
        .at_most(schema.max_level)
        .related(schema.place(), "the schema");
    }

    fn structured_content_mismatch(&self, out: &mut Findings) {
        let Some(schema) = &self.schema else { return out.abstained(Rule::StructuredContentMismatch) };
        let (structured, revisions) = (self.structured, self.message.location.revisions);
        // Until 2026-07-28 anything but an object is a fault of the result's shape.
        let Some(structured) = structured.filter(|value| value.is_object() || revisions.is_stateless()) else { return };
        let fault = match schema.tool.output.validate(schema.value, structured, revisions) {
            Verdict::Valid => return out.exercised(Rule::StructuredContentMismatch, self.message),
            Verdict::Undecided => return out.unvalidated += 1,
            Verdict::Invalid(fault) => fault,
        };
        let text = format!("in the result of {}, {}", tool_of(self.request), fault.describe("structuredContent"));
        if !schema_dialect_ignored(schema, Some(structured), &text, self.message.at(fault.at), out) {
            let draft = out.report(Rule::StructuredContentMismatch, self.message.at(fault.at), text);
            draft.at_most(schema.max_level).related(schema.place_of(&fault), "the part of the schema that it fails");
        }
    }

    fn structured_content_without_text(&self, cx: &Context, out: &mut Findings) {
        let Some(structured) = self.content.and(self.structured) else { return };
        let (rule, place) = (Rule::StructuredContentWithoutText, self.message.at(structured));
        let tool = || tool_of(self.request);
        // A result that a task delivers lies elsewhere in its message.
        let is_known = self.message.has_text_copy && self.message.result().map(Value::id) == Some(self.result.id());
        if is_known || text_values(self.result).any(|text| text.holds_json_of(structured)) {
            return out.exercised(rule, place);
        }
        // Libraries wrap a bare value in an object on the structured side only, and spell it as
        // they please on the other: an empty list as no text at all.
        let wrapped = structured.members().next().filter(|_| structured.members().nth(1).is_none());
        // The data is for a view, so the text need only say something, and that only if a model reads it.
        let is_for_view = || {
            let has_text = text_values(self.result).next().is_some();
            called_tool(self.request, cx)
                .map(Kept::value)
                .is_some_and(|tool| !Visibility::of(tool).model || has_text && apps::view_uri(tool).is_some())
        };
        if self.message.faults.has_any(&[Rule::ViewResultEmpty, Rule::ViewFallbackMissing]) || is_for_view() {
            out.abstained(rule);
        } else if text_values(self.result).next().is_none() {
            let is_empty = |value: Value| value.is_null() || value.is_array() && value.items().next().is_none();
            let is_nothing = structured.is_null() || wrapped.is_some_and(|(_, value)| is_empty(value));
            let text = || format!("the result of {} has `structuredContent` but no text block", tool());
            out.report_if(!is_nothing, rule, place, text);
        } else {
            let text = || format!("no text block in the result of {} holds its `structuredContent` as JSON", tool());
            out.report_if(wrapped.is_none(), rule, place, text).at_most(Level::Advice);
        }
    }

    fn embedded_resource_without_capability(&self, cx: &Context, out: &mut Findings) {
        let (rule, blocks) = (Rule::EmbeddedResourceWithoutCapability, self.content);
        let block = blocks.and_then(|blocks| blocks.items().find(|block| is_of_type(*block, "resource")));
        let Some(block) = block else { return out.abstained(rule) };
        let Some(declared) = cx.capabilities(Side::Server, self.message) else { return };
        out.report_if(declared.get("resources").is_none(), rule, self.message.at(block), || {
            format!("tool {} embeds a resource, but the server does not declare `resources`", tool_of(self.request))
        });
    }
}
