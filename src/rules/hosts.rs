//! Legal tools that particular hosts refuse. The limits are data, in `rules/hosts/limits.toml`.

use std::rc::Rc;

use super::definitions::{Settled, listed, name_of};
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
    settled: Settled,
}

impl Check for Hosts {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(tools) = listed(response, ListKind::Tools) else { return };
        self.settled.judge_each(tools, response.location.revisions, out, |tool, out| {
            tool_name(tool, response, out);
            input_schema(tool, response, out);
        });
        if let Some(pages) = cx.session.catalog.listing(ListKind::Tools).completed_by(ListKind::Tools, response) {
            let count = pages.iter().filter_map(|page| listed(page, ListKind::Tools)).flat_map(Value::items).count();
            judge(Trait::ToolCount, count, response.at(tools), || format!("the server lists {count} tools"), out);
        }
    }

    fn outcome(&mut self, _: &Message, result: Value, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        let Some(structured) = result.get("structuredContent") else { return };
        let rounded = first_rounded(structured);
        let describe = || "`structuredContent` holds an integer that a double cannot".to_owned();
        judge(
            Trait::IntegerBeyondDouble,
            rounded.is_some().into(),
            message.at(rounded.unwrap_or(structured)),
            describe,
            out,
        );
    }
}

/// Reports `found` against the hosts whose limit `amount` passes. Where a trait has no size, 1 is
/// present and 0 absent.
fn judge(found: Trait, amount: usize, place: impl Locate, describe: impl FnOnce() -> String, out: &mut Findings) {
    let hosts: Vec<_> = if amount == 0 { Vec::new() } else { Host::refusing(found, amount).collect() };
    if hosts.is_empty() {
        return out.exercised(rule_for(found), place);
    }
    let named = |host: &&Host| match host.limit(found).map(|limit| limit.max) {
        Some(max @ 1..) => format!("{} (at most {max})", host.title),
        _ => host.title.clone(),
    };
    let text = format!(
        "{}, which is reported to fail in {}",
        describe(),
        hosts.iter().map(named).collect::<Vec<_>>().join(", ")
    );
    let names: Vec<_> = hosts.iter().map(|host| host.name.as_str()).collect();
    let rule: &RuleInfo = rule_for(found).into();
    let reports =
        hosts.iter().filter_map(|host| host.limit(found)).map(|limit| format!("{} ({})", limit.source, limit.date));
    let help = format!("{} Reported in {}", rule.help(), Vec::from_iter(reports).join(", "));
    out.report(rule, place, text).help(help).topic(format!("{found:?} {}", names.join(" "))).hosts(names);
}

fn rule_for(found: Trait) -> Rule {
    match found {
        Trait::ToolNameLength | Trait::ToolNamePunctuation => Rule::HostRefusesToolName,
        Trait::PropertyNameLength | Trait::PropertyNamePunctuation => Rule::HostRefusesPropertyName,
        Trait::TopLevelCombinator => Rule::HostRefusesTopLevelCombinator,
        Trait::ArrayWithoutItems => Rule::HostRefusesArrayWithoutItems,
        Trait::Reference | Trait::Const | Trait::TypeList | Trait::EmptyEnumValue => Rule::HostRefusesSchemaKeyword,
        Trait::ToolCount => Rule::HostRefusesToolCount,
        Trait::IntegerBeyondDouble => Rule::HostRoundsInteger,
    }
}

fn tool_name(tool: Value, message: &Message, out: &mut Findings) -> Option<()> {
    let (name, place) = (tool.get_str("name")?, message.at(tool.get("name")?));
    let (length, stray) = (name.chars().count(), stray_character(name, "_-"));
    judge(
        Trait::ToolNameLength,
        length,
        place,
        || format!("the tool name {} has {length} characters", quote(name)),
        out,
    );
    let describe = || format!("the tool name {} contains {}", quote(name), quote(stray.unwrap_or_default()));
    judge(Trait::ToolNamePunctuation, stray.is_some().into(), place, describe, out);
    Some(())
}

fn input_schema(tool: Value, message: &Message, out: &mut Findings) -> Option<()> {
    let schema = tool.get("inputSchema")?;
    for (name, property) in schema.get("properties").into_iter().flat_map(Value::members) {
        let (place, length) = (message.at(property.key()), name.chars().count());
        let subject = || format!("the parameter {} of tool {}", quote(name), name_of(tool));
        judge(Trait::PropertyNameLength, length, place, || format!("{} has {length} characters", subject()), out);
        let stray = stray_character(name, "_-.");
        let describe = || format!("{} contains {}", subject(), quote(stray.unwrap_or_default()));
        judge(Trait::PropertyNamePunctuation, stray.is_some().into(), place, describe, out);
    }
    let mut has = |found, what: &str, at: Option<Value>| {
        let describe = || format!("the `inputSchema` of tool {} has {what}", name_of(tool));
        judge(found, at.is_some().into(), message.at(at.unwrap_or(schema)), describe, out);
    };
    let combinator = schema.members().find(|(keyword, _)| ["oneOf", "anyOf", "allOf"].contains(keyword));
    let what = format!("`{}` at its top level", combinator.map_or("", |(keyword, _)| keyword));
    has(Trait::TopLevelCombinator, &what, combinator.map(|(_, value)| value.key()));

    let keyword = |name| subschemas(schema).filter_map(move |subschema| subschema.get(name));
    let is_bare_array =
        |subschema: &Value| subschema.get_str("type") == Some("array") && subschema.get("items").is_none();
    has(Trait::ArrayWithoutItems, "an array without `items`", subschemas(schema).find(is_bare_array));
    has(Trait::Reference, "a `$ref`", keyword("$ref").next());
    has(Trait::Const, "a `const`", keyword("const").next());
    has(Trait::TypeList, "a list of types", keyword("type").find(|types| types.is_array()));
    let empty_option = keyword("enum").flat_map(Value::items).find(|option| option.as_str() == Some(""));
    has(Trait::EmptyEnumValue, "an empty string in an `enum`", empty_option);
    Some(())
}

fn stray_character<'a>(name: &'a str, allowed: &str) -> Option<&'a str> {
    name.matches(|c: char| !c.is_ascii_alphanumeric() && !allowed.contains(c)).next()
}

fn first_rounded(structured: Value) -> Option<Value> {
    structured.descendants().find(|value| is_rounded_as_a_double(*value))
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
