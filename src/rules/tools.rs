mod arguments;
mod failures;
mod names;
mod results;

use super::Findings;
use super::registry::{PerRun, registry};
use crate::protocol::Revisions;
use crate::protocol::json_schema::{Dialect, Handle, Verdict, validate_as};
use crate::rulebook::{Level, Rule, RuleInfo};
use crate::state::{Context, Kept, ListKind, Listed, Locate, Message};
use crate::syntax::json::{Kind, Value};

pub type Checks = registry![
    PerRun<names::Names>,
    PerRun<arguments::Arguments>,
    PerRun<results::Results>,
    PerRun<failures::Failures>,
];

/// The listed schema that a call was made under.
struct Contract<'a> {
    tool: &'a Kept,
    schema: Value<'a>,
    handle: &'a Handle,
    /// Below a MUST when the server may have replaced the schema without having to say so.
    certainty: Level,
}

impl<'a> Contract<'a> {
    fn of_arguments(call: &Message, cx: &Context<'a>) -> Option<Contract<'a>> {
        Contract::of(call, cx, |tool| (tool.definition.value().get("inputSchema"), &tool.input))
    }

    fn of_result(call: &Message, cx: &Context<'a>) -> Option<Contract<'a>> {
        Contract::of(call, cx, |tool| (tool.definition.value().get("outputSchema"), &tool.output))
    }

    fn of(
        call: &Message,
        cx: &Context<'a>,
        pick: impl FnOnce(&'a Listed) -> (Option<Value<'a>>, &'a Handle),
    ) -> Option<Contract<'a>> {
        let listing = cx.session.catalog.listing(ListKind::Tools);
        let tool = listing.get(call.target()?).filter(|_| listing.was_asked_before(&call.location))?;
        let (schema, handle) = pick(tool);
        Some(Contract {
            tool: &tool.definition,
            schema: schema.filter(|schema| schema.is_object())?,
            handle,
            certainty: if listing.may_be_stale(&call.location) { Level::Should } else { Level::Must },
        })
    }

    fn validate<'v>(&self, value: Value<'v>, revisions: Revisions) -> Verdict<'v> {
        self.handle.validate(self.schema, value, revisions)
    }

    fn place(&self) -> impl Locate + use<'a> {
        self.tool.message.at(self.schema)
    }

    /// For a value that the server let pass although it breaks the schema: reports it, and says
    /// so, if it would be valid in the other of the two common dialects.
    fn blame_dialect(&self, value: Value, what: &str, place: impl Locate, out: &mut Findings) -> bool {
        let (own, other) = match Dialect::candidates(self.schema, place.location().revisions) {
            [own @ Dialect::Draft2020] => (own, Dialect::Draft7),
            [own @ Dialect::Draft7] => (own, Dialect::Draft2020),
            _ => return false,
        };
        let has_rule = <&RuleInfo>::from(Rule::SchemaDialectIgnored).level(place.location().revisions).is_some();
        let is_cause = has_rule && matches!(validate_as(other, self.schema, value), Verdict::Valid);
        out.report_if(is_cause, Rule::SchemaDialectIgnored, place, || {
            format!("{what}; that is valid in JSON Schema {}, but the schema is {}", other.name(), own.name())
        })
        .at_most(self.certainty)
        .related(self.place(), "the schema");
        is_cause
    }
}

pub(super) fn is_error(result: Value) -> bool {
    result.get("isError").and_then(Value::as_bool) == Some(true)
}

#[inline]
fn is_of_type(block: Value, wanted: &str) -> bool {
    block.get("type").is_some_and(|kind| kind.spells(wanted))
}

/// The text of each text block of a tool's result.
fn texts(result: Value<'_>) -> impl Iterator<Item = &str> {
    text_values(result).filter_map(Value::as_str)
}

/// The same, not yet unescaped.
fn text_values(result: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let blocks = result.get("content").into_iter().flat_map(Value::items);
    let texts = blocks.filter(|block| is_of_type(*block, "text")).filter_map(|block| block.get("text"));
    texts.filter(|text| text.kind() == Kind::String)
}

/// Whether a text block holds the result's `structuredContent` as JSON.
pub(super) fn has_text_copy(result: Value<'_>) -> bool {
    result
        .get("structuredContent")
        .is_some_and(|structured| text_values(result).any(|text| text.holds_json_of(structured)))
}
