//! How a tool's or prompt's definition changed, and whether its callers can break.
//!
//! A change breaks when it lets less in or more out. Where keywords are too entangled to tell, as
//! inside `oneOf` or behind a changed `$ref`, it counts as breaking.

use std::collections::BTreeSet;

use serde_json::Value;

pub struct Change<'a> {
    pub path: String,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    pub breaking: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    In,
    Out,
}

/// What a change does to the set of values that a schema admits.
#[derive(Default)]
struct Effect {
    narrows: bool,
    widens: bool,
}

type Pair<'a> = (Option<&'a Value>, Option<&'a Value>);

pub fn changes<'a>(before: &'a Value, after: &'a Value) -> Vec<Change<'a>> {
    let mut found = Vec::new();
    if !(before.is_object() && after.is_object()) {
        found.extend((before != after).then(|| change("", (Some(before), Some(after)), false)));
        return found;
    }
    for (name, pair) in differing_members((Some(before), Some(after))) {
        match (name, pair) {
            ("outputSchema", (None, _)) => found.push(change(name, pair, false)),
            ("inputSchema", _) => schema(name, pair, Flow::In, &mut found),
            ("outputSchema", _) => schema(name, pair, Flow::Out, &mut found),
            ("arguments", _) => {
                found.push(change(name, pair, !required_arguments(pair.1).is_subset(&required_arguments(pair.0))))
            }
            ("execution", (_, after)) => {
                found.push(change(name, pair, after.is_some_and(|after| after["taskSupport"] == "required")))
            }
            ("annotations", _) => {
                found.extend(differing_members(pair).map(|(hint, pair)| change(&format!("{name}.{hint}"), pair, false)))
            }
            _ => found.push(change(name, pair, false)),
        }
    }
    found
}

fn change<'a>(path: &str, (before, after): Pair<'a>, breaking: bool) -> Change<'a> {
    Change { path: path.to_owned(), before, after, breaking }
}

fn differing_members<'a>((before, after): Pair<'a>) -> impl Iterator<Item = (&'a str, Pair<'a>)> {
    let objects = [before, after].into_iter().flatten().filter_map(Value::as_object);
    let names: BTreeSet<&str> = objects.flat_map(|object| object.keys().map(String::as_str)).collect();
    let pair = move |name| (before.and_then(|value| value.get(name)), after.and_then(|value| value.get(name)));
    names.into_iter().map(move |name| (name, pair(name))).filter(|(_, (before, after))| before != after)
}

fn required_arguments(arguments: Option<&Value>) -> BTreeSet<&str> {
    let arguments = arguments.and_then(Value::as_array).into_iter().flatten();
    arguments.filter(|argument| argument["required"] == true).filter_map(|argument| argument["name"].as_str()).collect()
}

fn schema<'a>(path: &str, pair: Pair<'a>, flow: Flow, found: &mut Vec<Change<'a>>) {
    let breaks = |effect: Effect| if flow == Flow::In { effect.narrows } else { effect.widens };
    if !matches!(pair, (Some(Value::Object(_)), Some(Value::Object(_)))) {
        let is_open = |schema: Option<&Value>| {
            schema.is_none_or(|schema| schema == true || schema.as_object().is_some_and(serde_json::Map::is_empty))
        };
        let is_closed = |schema: Option<&Value>| schema.is_some_and(|schema| schema == false);
        let effect =
            Effect { narrows: !is_open(pair.1) && !is_closed(pair.0), widens: !is_open(pair.0) && !is_closed(pair.1) };
        return found.push(change(path, pair, breaks(effect)));
    }
    for (keyword, pair) in differing_members(pair) {
        let path = format!("{path}.{keyword}");
        match keyword {
            "properties" | "$defs" | "definitions" => {
                for (name, pair) in differing_members(pair) {
                    let path = format!("{path}.{name}");
                    match pair {
                        (Some(_), Some(_)) => schema(&path, pair, flow, found),
                        // Callers still send, or still read, a property that is gone.
                        (_, after) => found.push(change(&path, pair, after.is_none() && keyword == "properties")),
                    }
                }
            }
            "items" | "additionalProperties" => schema(&path, pair, flow, found),
            _ => found.extend(effect(keyword, pair).map(|effect| change(&path, pair, breaks(effect)))),
        }
    }
}

/// `None` for a mere reordering.
fn effect(keyword: &str, (before, after): Pair) -> Option<Effect> {
    let unknown = Effect { narrows: after.is_some(), widens: before.is_some() };
    let numbers = before.and_then(Value::as_f64).zip(after.and_then(Value::as_f64));
    Some(match (keyword, numbers) {
        ("required", _) => set_effect(&members(after), &members(before))?,
        ("type" | "enum" | "const" | "anyOf", _) if before.is_some() && after.is_some() => {
            set_effect(&admitted(keyword, before), &admitted(keyword, after))?
        }
        ("minimum" | "exclusiveMinimum" | "minLength" | "minItems" | "minProperties", Some((old, new))) => {
            Effect { narrows: new > old, widens: new < old }
        }
        ("maximum" | "exclusiveMaximum" | "maxLength" | "maxItems" | "maxProperties", Some((old, new))) => {
            Effect { narrows: new < old, widens: new > old }
        }
        // A caller that does not know of the header is refused.
        ("x-mcp-header", _) => unknown,
        (
            "title" | "description" | "default" | "examples" | "format" | "deprecated" | "readOnly" | "writeOnly"
            | "$comment" | "$schema" | "$id",
            _,
        ) => Effect::default(),
        _ if keyword.starts_with("x-") => Effect::default(),
        _ => unknown,
    })
}

fn members(list: Option<&Value>) -> BTreeSet<String> {
    list.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .iter()
        .map(Value::to_string)
        .collect()
}

fn admitted(keyword: &str, list: Option<&Value>) -> BTreeSet<String> {
    let mut admitted = members(list);
    if keyword == "type" && admitted.contains("\"number\"") {
        admitted.insert("\"integer\"".into());
    }
    admitted
}

fn set_effect(before: &BTreeSet<String>, after: &BTreeSet<String>) -> Option<Effect> {
    (before != after).then(|| Effect { narrows: !before.is_subset(after), widens: !after.is_subset(before) })
}
