//! Legal tools that particular hosts refuse. The limits are data, in `rules/hosts/limits.toml`.

use std::rc::Rc;

use super::definitions::{DefinitionCache, listed, name_of, stray_character};
use super::registry::PerRun;
use super::{Check, Findings};
use crate::protocol::json_schema::subschemas;
use crate::rulebook::hosts::{Host, Trait};
use crate::rulebook::{Rule, RuleInfo};
use crate::state::{Call, Context, ListKind, Locate, Message};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;

pub type Checks = PerRun<Hosts>;

#[derive(Default)]
pub struct Hosts {
    cache: DefinitionCache,
}

impl Check for Hosts {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(tools) = listed(response, ListKind::Tools) else { return };
        self.cache.judge_each(tools, response.location.revisions, out, |tool, out| {
            host_refuses_tool_name(tool, response, out);
            if let Some(schema) = tool.get("inputSchema") {
                let input = InputSchema { tool, schema, message: response };
                input.host_refuses_property_name(out);
                input.host_refuses_top_level_combinator(out);
                input.host_refuses_array_without_items(out);
                input.host_refuses_schema_keyword(out);
            }
        });
        host_refuses_tool_count(tools, response, cx, out);
    }

    fn outcome(&mut self, _: &Message, result: Value, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        host_rounds_integer(result, message, out);
    }
}

/// Reports `rule` for the hosts whose limit on a trait is below `amount`. A trait without a size is 1 or 0.
fn check_limit(
    rule: Rule,
    (on, amount): (Trait, usize),
    place: impl Locate,
    what: impl Fn() -> String,
    out: &mut Findings,
) {
    let hosts: Vec<_> = if amount == 0 { Vec::new() } else { Host::refusing(on, amount).collect() };
    if hosts.is_empty() {
        return out.exercised(rule, place);
    }
    let titles = Vec::from_iter(hosts.iter().map(|host| match host.limit(on).map(|limit| limit.max) {
        Some(max @ 1..) => format!("{} (at most {max})", host.title),
        _ => host.title.clone(),
    }));
    let text = format!("{}, which is reported to fail in {}", what(), titles.join(", "));
    let names: Vec<_> = hosts.iter().map(|host| host.name.as_str()).collect();
    let reports =
        hosts.iter().filter_map(|host| host.limit(on)).map(|limit| format!("{} ({})", limit.source, limit.date));
    let help = format!("{} Reported in {}", <&RuleInfo>::from(rule).help(), Vec::from_iter(reports).join(", "));
    out.report(rule, place, text).help(help).topic(format!("{}: {}", on.described(), names.join(" "))).hosts(names);
}

fn host_refuses_tool_count(tools: Value, page: &Rc<Message>, cx: &Context, out: &mut Findings) {
    let Some(pages) = cx.session.catalog.listing(ListKind::Tools).completed_by(ListKind::Tools, page) else { return };
    let count = pages.iter().filter_map(|page| listed(page, ListKind::Tools)).flat_map(Value::items).count();
    let what = || format!("the server lists {count} tools");
    check_limit(Rule::HostRefusesToolCount, (Trait::ToolCount, count), page.at(tools), what, out);
}

fn host_rounds_integer(result: Value, message: &Message, out: &mut Findings) {
    let Some(structured) = result.get("structuredContent") else { return };
    let rounded = structured.descendants().find(|value| is_rounded_as_a_double(*value));
    let what = || "`structuredContent` holds an integer that a double cannot".to_owned();
    let place = message.at(rounded.unwrap_or(structured));
    check_limit(Rule::HostRoundsInteger, (Trait::IntegerBeyondDouble, rounded.is_some().into()), place, what, out);
}

fn host_refuses_tool_name(tool: Value, message: &Message, out: &mut Findings) {
    let Some((name, value)) = tool.get_str("name").zip(tool.get("name")) else { return };
    let (length, stray, place) = (name.chars().count(), stray_character(name, "_-"), message.at(value));
    let what = || format!("the tool name {} has {length} characters", quote(name));
    check_limit(Rule::HostRefusesToolName, (Trait::ToolNameLength, length), place, what, out);
    let what = || format!("the tool name {} contains {}", quote(name), quote(stray.unwrap_or_default()));
    check_limit(Rule::HostRefusesToolName, (Trait::ToolNamePunctuation, stray.is_some().into()), place, what, out);
}

struct InputSchema<'a> {
    tool: Value<'a>,
    schema: Value<'a>,
    message: &'a Message,
}

impl InputSchema<'_> {
    fn host_refuses_property_name(&self, out: &mut Findings) {
        let rule = Rule::HostRefusesPropertyName;
        for (name, property) in self.schema.get("properties").into_iter().flat_map(Value::members) {
            let (length, stray) = (name.chars().count(), stray_character(name, "_-."));
            let place = self.message.at(property.key());
            let subject = || format!("the parameter {} of tool {}", quote(name), name_of(self.tool));
            let what = || format!("{} has {length} characters", subject());
            check_limit(rule, (Trait::PropertyNameLength, length), place, what, out);
            let what = || format!("{} contains {}", subject(), quote(stray.unwrap_or_default()));
            check_limit(rule, (Trait::PropertyNamePunctuation, stray.is_some().into()), place, what, out);
        }
    }

    fn host_refuses_top_level_combinator(&self, out: &mut Findings) {
        let found = self.schema.members().find(|(keyword, _)| ["oneOf", "anyOf", "allOf"].contains(keyword));
        let what = format!("`{}` at its top level", found.map_or("", |(keyword, _)| keyword));
        let key = found.map(|(_, value)| value.key());
        self.check(Rule::HostRefusesTopLevelCombinator, Trait::TopLevelCombinator, &what, key, out);
    }

    fn host_refuses_array_without_items(&self, out: &mut Findings) {
        let is_bare = |part: &Value| part.get_str("type") == Some("array") && part.get("items").is_none();
        let found = subschemas(self.schema).find(is_bare);
        self.check(
            Rule::HostRefusesArrayWithoutItems,
            Trait::ArrayWithoutItems,
            "an array without `items`",
            found,
            out,
        );
    }

    fn host_refuses_schema_keyword(&self, out: &mut Findings) {
        let rule = Rule::HostRefusesSchemaKeyword;
        let keyword = |name| subschemas(self.schema).filter_map(move |subschema| subschema.get(name));
        self.check(rule, Trait::Reference, "a `$ref`", keyword("$ref").next(), out);
        self.check(rule, Trait::Const, "a `const`", keyword("const").next(), out);
        self.check(rule, Trait::TypeList, "a list of types", keyword("type").find(|types| types.is_array()), out);
        let empty_option = keyword("enum").flat_map(Value::items).find(|option| option.as_str() == Some(""));
        self.check(rule, Trait::EmptyEnumValue, "an empty string in an `enum`", empty_option, out);
    }

    fn check(&self, rule: Rule, on: Trait, what: &str, found: Option<Value>, out: &mut Findings) {
        let what = || format!("the `inputSchema` of tool {} has {what}", name_of(self.tool));
        check_limit(rule, (on, found.is_some().into()), self.message.at(found.unwrap_or(self.schema)), what, out);
    }
}

/// Whether JavaScript would print other digits than were sent.
#[inline]
fn is_rounded_as_a_double(value: Value) -> bool {
    const ALWAYS_EXACT_DIGITS: usize = 15;
    value.kind() == Kind::Number && value.span().len() > ALWAYS_EXACT_DIGITS && is_inexact_integer(value.raw())
}

#[inline(never)]
fn is_inexact_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E']) && number.parse().is_ok_and(|double: f64| double.to_string() != number)
}
