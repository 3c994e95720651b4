//! The balance of tool uses and tool results within one request's `messages`.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::json_schema::{Verdict, validate};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::input::ask::Ask;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub fn turns<'a>(ask: &Ask<'a>) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
    ask.param("messages").into_iter().flat_map(Value::items)
}

/// `content` is one block or an array of them.
fn blocks(turn: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let content = turn.get("content");
    content.filter(|content| content.is_object()).into_iter().chain(content.into_iter().flat_map(Value::items))
}

pub fn blocks_of_type<'a>(turn: Value<'a>, kind: &'static str) -> impl Iterator<Item = Value<'a>> {
    blocks(turn).filter(move |block| block.get_str("type") == Some(kind))
}

pub fn judge(ask: &Ask, out: &mut Findings) {
    let tools = ask.param("tools").into_iter().flat_map(Value::items);
    let schemas: BTreeMap<_, _> = tools.filter_map(|tool| tool.get_str("name").zip(tool.get("outputSchema"))).collect();
    let mut tool_by_use = BTreeMap::new();
    let mut turns = turns(ask).peekable();
    while let Some(turn) = turns.next() {
        mixed(ask, turn, out);
        for result in blocks_of_type(turn, "tool_result") {
            let Some((value, id)) = result.get("toolUseId").and_then(|id| Some((id, id.as_str()?))) else { continue };
            let tool = tool_by_use.get(id);
            out.report_if(tool.is_none(), Rule::SamplingToolResultOrphan, ask.at(value), || {
                format!("no earlier tool use has the id {}", quote(id))
            });
            if let Some(schema) = tool.and_then(|name| schemas.get(name)) {
                off_schema(ask, result, *schema, out);
            }
        }
        let uses = blocks_of_type(turn, "tool_use");
        tool_by_use
            .extend(uses.filter_map(|block| Some((block.get_str("id")?, block.get_str("name").unwrap_or_default()))));
        unanswered(ask, turn, turns.peek().copied(), out);
    }
}

fn mixed(ask: &Ask, turn: Value, out: &mut Findings) {
    if turn.get_str("role") == Some("user") && blocks_of_type(turn, "tool_result").next().is_some() {
        let other = blocks(turn).find(|block| block.get_str("type").is_some_and(|kind| kind != "tool_result"));
        out.report_if(
            other.is_some(),
            Rule::SamplingToolResultsMixed,
            ask.at(other.unwrap_or(turn)),
            || "a message with tool results also has other content",
        );
    }
}

fn unanswered(ask: &Ask, turn: Value, next: Option<Value>, out: &mut Findings) {
    if turn.get_str("role") != Some("assistant") {
        return;
    }
    let reply = next.filter(|next| next.get_str("role") == Some("user"));
    let results = reply.into_iter().flat_map(|reply| blocks_of_type(reply, "tool_result"));
    let answered: BTreeSet<&str> = results.filter_map(|result| result.get_str("toolUseId")).collect();
    for value in blocks_of_type(turn, "tool_use").filter_map(|block| block.get("id")) {
        let Some(id) = value.as_str() else { continue };
        out.report_if(!answered.contains(id), Rule::SamplingToolUseUnanswered, ask.at(value), || {
            format!("the tool use {} has no result in the next message", quote(id))
        });
    }
}

fn off_schema(ask: &Ask, result: Value, schema: Value, out: &mut Findings) {
    let failed = result.get("isError").and_then(Value::as_bool) == Some(true);
    let Some(content) = result.get("structuredContent").filter(|_| !failed) else { return };
    match validate(schema, content, ask.message.location.revisions) {
        Verdict::Valid => out.exercised(Rule::SamplingToolResultOffSchema, ask.at(content)),
        Verdict::Invalid(fault) => {
            let message =
                format!("a tool result does not fit its outputSchema: {}", fault.describe("structuredContent"));
            out.report(Rule::SamplingToolResultOffSchema, ask.at(fault.at), message)
                .related(ask.at(schema), "the schema");
        }
        Verdict::Undecided => out.unvalidated += 1,
    }
}
