//! The balance of tool uses and tool results within one request's `messages`.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::json_schema::{Verdict, validate};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::input::ask::Ask;
use crate::rules::tools::is_error;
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
    let mut lacks_result = false;
    while let Some(turn) = turns.next() {
        sampling_tool_results_mixed(ask, turn, out);
        for result in blocks_of_type(turn, "tool_result") {
            let Some((value, id)) = result.get("toolUseId").zip(result.get_str("toolUseId")) else { continue };
            let tool = tool_by_use.get(id).copied();
            sampling_tool_result_orphan(ask, value, tool, lacks_result, out);
            sampling_tool_result_off_schema(ask, result, tool.and_then(|name| schemas.get(name).copied()), out);
        }
        let uses = blocks_of_type(turn, "tool_use");
        tool_by_use
            .extend(uses.filter_map(|block| Some((block.get_str("id")?, block.get_str("name").unwrap_or_default()))));
        lacks_result = turn.get_str("role") == Some("assistant")
            && sampling_tool_use_unanswered(ask, turn, turns.peek().copied(), out);
    }
}

/// `tool` is the name in the earlier tool use that has this `id`. If `is_reported`, a tool use of the message before
/// lacks its result, and this is that result under a wrong id.
fn sampling_tool_result_orphan(ask: &Ask, id: Value, tool: Option<&str>, is_reported: bool, out: &mut Findings) {
    if is_reported && tool.is_none() {
        return out.abstained(Rule::SamplingToolResultOrphan);
    }
    let text = || format!("no earlier tool use has the id {}", quote(id.as_str().unwrap_or_default()));
    out.report_if(tool.is_none(), Rule::SamplingToolResultOrphan, ask.at(id), text);
}

fn sampling_tool_results_mixed(ask: &Ask, turn: Value, out: &mut Findings) {
    if turn.get_str("role") == Some("user") && blocks_of_type(turn, "tool_result").next().is_some() {
        let other = blocks(turn).find(|block| block.get_str("type").is_some_and(|kind| kind != "tool_result"));
        let text = || "a message with tool results also has other content";
        out.report_if(other.is_some(), Rule::SamplingToolResultsMixed, ask.at(other.unwrap_or(turn)), text);
    }
}

/// Returns true if it reported a tool use.
fn sampling_tool_use_unanswered(ask: &Ask, turn: Value, next: Option<Value>, out: &mut Findings) -> bool {
    let mut is_reported = false;
    let reply = next.filter(|next| next.get_str("role") == Some("user"));
    let results = reply.into_iter().flat_map(|reply| blocks_of_type(reply, "tool_result"));
    let answered: BTreeSet<&str> = results.filter_map(|result| result.get_str("toolUseId")).collect();
    for value in blocks_of_type(turn, "tool_use").filter_map(|block| block.get("id")) {
        let Some(id) = value.as_str() else { continue };
        let text = || format!("the tool use {} has no result in the next message", quote(id));
        out.report_if(!answered.contains(id), Rule::SamplingToolUseUnanswered, ask.at(value), text);
        is_reported |= !answered.contains(id);
    }
    is_reported
}

fn sampling_tool_result_off_schema(ask: &Ask, result: Value, schema: Option<Value>, out: &mut Findings) {
    let (rule, content) = (Rule::SamplingToolResultOffSchema, result.get("structuredContent"));
    let Some((schema, content)) = schema.zip(content).filter(|_| !is_error(result)) else { return out.abstained(rule) };
    match validate(schema, content, ask.message.location.revisions) {
        Verdict::Valid => out.exercised(rule, ask.at(content)),
        Verdict::Invalid(fault) => {
            let text = format!("a tool result does not fit its outputSchema: {}", fault.describe("structuredContent"));
            out.report(rule, ask.at(fault.at), text)
                .related(ask.at(fault.keyword_in(schema)), "the part of the schema that it fails");
        }
        Verdict::Undecided => out.unvalidated += 1,
    }
}
