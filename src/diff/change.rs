//! One change inside a definition, and the changes between JSON values that have no meaning of their own.

use std::collections::BTreeSet;

use serde_json::Value;

pub struct Change {
    pub path: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub breaking: bool,
    /// Explains a verdict that the two values do not.
    pub reason: Option<&'static str>,
}

pub type Pair<'a> = (Option<&'a Value>, Option<&'a Value>);

impl Change {
    pub fn new(path: &str, (before, after): Pair, breaking: bool) -> Change {
        Change { path: path.to_owned(), before: before.cloned(), after: after.cloned(), breaking, reason: None }
    }
}

pub fn differing_members<'a>((before, after): Pair<'a>) -> impl Iterator<Item = (&'a str, Pair<'a>)> {
    let objects = [before, after].into_iter().flatten().filter_map(Value::as_object);
    let names: BTreeSet<&str> = objects.flat_map(|object| object.keys().map(String::as_str)).collect();
    let pair = move |name| (before.and_then(|value| value.get(name)), after.and_then(|value| value.get(name)));
    names.into_iter().map(move |name| (name, pair(name))).filter(|(_, (before, after))| before != after)
}

/// Returns a change that does not break for each innermost member that differs.
pub fn member_by_member(path: &str, pair: Pair) -> Vec<Change> {
    let are_objects = [pair.0, pair.1].into_iter().flatten().all(Value::is_object);
    let members = differing_members(pair).filter(|_| are_objects);
    let inner = Vec::from_iter(members.flat_map(|(name, pair)| member_by_member(&join(path, name), pair)));
    if inner.is_empty() && pair.0 != pair.1 { vec![Change::new(path, pair, false)] } else { inner }
}

pub fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}
