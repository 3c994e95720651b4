//! Tool definitions, calls and results.

mod arguments;
mod failures;
mod names;
mod results;

use super::disguised::sole_item;
use super::registry::{PerRun, registry};
use crate::protocol::json_schema::Fault;
use crate::rulebook::Level;
use crate::state::{Context, Failure, ListKind, Listed, Locate, Message};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;
use {arguments::Arguments, failures::Failures};

pub type Checks = registry![PerRun<names::Names>, PerRun<Arguments>, PerRun<results::Results>, PerRun<Failures>];

/// The listed schema that a call was made under.
pub struct ToolSchema<'a> {
    pub value: Value<'a>,
    /// Below a MUST when the server may have replaced the schema without having to say so.
    pub max_level: Level,
    tool: &'a Listed,
}

impl<'a> ToolSchema<'a> {
    /// `member` is `inputSchema` or `outputSchema`.
    #[inline]
    fn of(call: &Message, member: &str, cx: &Context<'a>) -> Option<ToolSchema<'a>> {
        let listing = cx.session.catalog.listing(ListKind::Tools);
        let tool = listing.get(call.target()?).filter(|_| listing.was_asked_before(&call.location))?;
        let value = tool.definition.value().get(member).filter(|schema| schema.is_object())?;
        let max_level = if listing.may_be_stale(&call.location) { Level::Should } else { Level::Must };
        Some(ToolSchema { value, max_level, tool })
    }

    pub fn place(&self) -> impl Locate + use<'a> {
        self.tool.definition.message.at(self.value)
    }

    /// The keyword of the schema that a value failed.
    pub fn place_of(&self, fault: &Fault) -> impl Locate + use<'a> {
        self.tool.definition.message.at(fault.keyword_in(self.value))
    }
}

/// Returns the quoted name of the tool that `message` calls, or whose call it answers.
pub fn tool_of(message: &Message) -> String {
    quote(message.target().unwrap_or_default())
}

pub(super) fn is_error(result: Value) -> bool {
    result.get("isError").and_then(Value::as_bool) == Some(true)
}

/// Returns true if a result says that the call failed, with `isError` or without.
fn reports_failure(result: Value) -> bool {
    let text = sole_item(result.get("content")).and_then(|block| block.get("text"));
    is_error(result) || text.and_then(Failure::in_text).is_some()
}

#[inline]
fn is_of_type(block: Value, wanted: &str) -> bool {
    block.get("type").is_some_and(|kind| kind.spells(wanted))
}

/// The text of each text block of a tool's result.
fn texts(result: Value<'_>) -> impl Iterator<Item = &str> {
    text_values(result).filter_map(Value::as_str)
}

/// Like [`texts`], but not yet unescaped.
fn text_values(result: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let blocks = result.get("content").into_iter().flat_map(Value::items);
    let texts = blocks.filter(|block| is_of_type(*block, "text")).filter_map(|block| block.get("text"));
    texts.filter(|text| text.kind() == Kind::String)
}
