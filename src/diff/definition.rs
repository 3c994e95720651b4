//! How a tool, prompt, resource, template or view changed, and whether its callers can break.

use serde_json::{Map, Value};

use super::change::{Change, Pair, differing_members, join, member_by_member};
use super::schema::{self, Flow};
use crate::protocol::apps::{self, Visibility};

pub fn changes(before: &Value, after: &Value) -> Vec<Change> {
    if !(before.is_object() && after.is_object()) {
        // A definition that is nested too deeply to be read is kept as text.
        return Vec::from_iter((before != after).then(|| Change::new("", (Some(before), Some(after)), true)));
    }
    let mut found = Vec::new();
    for (name, pair) in differing_members((Some(before), Some(after))) {
        let (old, new) = (pair.0.filter(|value| !value.is_null()), pair.1.filter(|value| !value.is_null()));
        match (name, old, new) {
            ("inputSchema", Some(old), Some(new)) => found.extend(schema::changes(name, old, new, Flow::In)),
            ("outputSchema", Some(old), Some(new)) => found.extend(schema::changes(name, old, new, Flow::Out)),
            ("inputSchema", ..) => found.push(Change::new(name, pair, true)),
            ("outputSchema" | "mimeType", ..) => found.push(Change::new(name, pair, old.is_some())),
            ("arguments", ..) => found.extend(arguments(pair)),
            ("execution", ..) => found.push(Change::new(name, pair, loses_a_way_to_call(before, after))),
            ("_meta", ..) => found.extend(member_by_member(name, pair).into_iter().map(|change| {
                let breaking = hides_from_apps(&change.path, before, after);
                Change { breaking, ..change }
            })),
            _ => found.extend(member_by_member(name, pair)),
        }
    }
    found
}

fn arguments(pair: Pair) -> Vec<Change> {
    let by_name = |list: Option<&Value>| {
        let arguments = list.and_then(Value::as_array).into_iter().flatten();
        Value::Object(Map::from_iter(arguments.filter_map(|it| Some((it["name"].as_str()?.to_owned(), it.clone())))))
    };
    let (old, new, mut found) = (by_name(pair.0), by_name(pair.1), Vec::new());
    for (name, pair) in differing_members((Some(&old), Some(&new))) {
        let path = join("arguments", name);
        let is_required = |argument: Option<&Value>| argument.is_some_and(|argument| argument["required"] == true);
        let is_newly_required = is_required(pair.1) && !is_required(pair.0);
        match pair {
            (Some(_), Some(_)) => found.extend(member_by_member(&path, pair).into_iter().map(|change| {
                let breaking = is_newly_required && change.path.ends_with(".required");
                Change { breaking, ..change }
            })),
            (_, after) => found.push(Change::new(&path, pair, after.is_none() || is_newly_required)),
        }
    }
    if found.is_empty() {
        found.push(Change::new("arguments", pair, false));
    }
    found
}

/// A tool may be called plainly, as a task, or in both ways.
fn loses_a_way_to_call(before: &Value, after: &Value) -> bool {
    let [old, new] = [before, after].map(|tool| tool["execution"]["taskSupport"].as_str().unwrap_or("forbidden"));
    old != new && new != "optional"
}

/// Returns true if the member at `path` takes a tool's view away, or hides the tool from the model or from views.
fn hides_from_apps(path: &str, before: &Value, after: &Value) -> bool {
    let (old, new) = (Visibility::of(before), Visibility::of(after));
    let is_hidden = old.model && !new.model || old.app && !new.app;
    let is_view_lost = apps::view_uri(before).is_some() && apps::view_uri(after).is_none();
    is_hidden && path.ends_with("visibility") || is_view_lost && (path.ends_with("resourceUri") || path == "_meta.ui")
}
