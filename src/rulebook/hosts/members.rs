//! The kinds of value that a host's parser takes for the members of a tool's definition.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Fate, Harm, Reason};
use crate::protocol::json_schema::subschemas;
use crate::rulebook::Rule;
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;

/// By a member's path, the kinds that it may have. `*` is each member or item, and `**` each schema in `inputSchema`.
type Members = BTreeMap<String, String>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Reader {
    or_drops_server: Members,
    or_drops_tool: Members,
}

impl Reader {
    /// Returns the first thing in the tool that the parser fails on.
    pub fn refusal(&self, tool: Value) -> Option<Reason> {
        let tables = [(Fate::ServerDown, &self.or_drops_server), (Fate::Dropped, &self.or_drops_tool)];
        let mut members = tables.into_iter().flat_map(|(fate, table)| table.iter().map(move |member| (fate, member)));
        members.find_map(|(fate, (path, kinds))| {
            let (place, what, cure) = misfit(tool, path, kinds)?;
            let why = format!("{what}, which the host cannot read");
            Some(Reason::new(fate, Harm::Failure, Rule::HostRefusesDefinition, "definition", why, cure).at(place))
        })
    }
}

/// Returns the place that breaks one line of a table, what is there, and the cure.
fn misfit<'a>(tool: Value<'a>, path: &str, kinds: &str) -> Option<(Value<'a>, String, String)> {
    let (parents, last) = path.rsplit_once('.').unwrap_or(("", path));
    let steps = parents.split('.').filter(|step| !step.is_empty());
    let descend = |parents: Vec<Value<'a>>, step| parents.into_iter().flat_map(|value| follow(value, step)).collect();
    let allows = |word: &str| kinds.split(' ').any(|kind| kind == word);
    let fits = |value: &Value| {
        allows(noun(value.kind()))
            || kinds.split(' ').any(|kind| kind.strip_prefix('=').is_some_and(|it| value.spells(it)))
    };
    // The tool's own pointer is the same at the start of every other.
    let inside =
        |value: Value| value.pointer().split('/').skip(tool.pointer().split('/').count()).collect::<Vec<_>>().join(".");
    steps.fold(vec![tool], descend).into_iter().find_map(|parent| {
        let members = follow(parent, last);
        if members.is_empty() && last != "*" && !allows("absent") {
            let path = [inside(parent).as_str(), last].join(".");
            let what = format!("it has no {}", quote(path.trim_start_matches('.')));
            return Some((parent, what, format!("Add `{last}`, as {}.", wanted(kinds))));
        }
        let member = members.into_iter().find(|member| !fits(member))?;
        let found = member.as_str().map_or_else(|| member.kind().described().to_owned(), quote);
        Some((member, format!("its {} is {found}", quote(&inside(member))), cure(member, path, kinds)))
    })
}

fn follow<'a>(value: Value<'a>, step: &str) -> Vec<Value<'a>> {
    match step {
        "**" => value.get("inputSchema").into_iter().flat_map(subschemas).collect(),
        "*" => value.members().map(|(_, member)| member).chain(value.items()).collect(),
        name => value.get(name).into_iter().collect(),
    }
}

fn noun(kind: Kind) -> &'static str {
    kind.described().rsplit(' ').next().unwrap_or_default()
}

fn wanted(kinds: &str) -> String {
    match kinds.split(' ').next().unwrap_or_default() {
        kind @ ("object" | "array") => format!("an {kind}"),
        kind => kind.strip_prefix('=').map_or_else(|| format!("a {kind}"), |text| format!("a string such as `{text}`")),
    }
}

fn cure(member: Value, path: &str, kinds: &str) -> String {
    match member.kind() {
        Kind::Bool if path.ends_with("properties.*") => {
            "Write `{}` in place of the schema `true`, and leave out a property that is `false`.".to_owned()
        }
        Kind::Array if path.ends_with("items") => {
            "Give `items` one schema for all items, or use an object with named properties.".to_owned()
        }
        Kind::Null if kinds.contains("absent") => "Leave the member out instead of sending null.".to_owned(),
        _ => format!("Make it {}.", wanted(kinds)),
    }
}
