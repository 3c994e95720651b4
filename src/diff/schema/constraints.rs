//! Compares two branches of one kind: their values, bounds, properties, items and other restrictions.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::branch::{Branch, Keywords};
use super::keywords::{Kind, Role};
use super::{Effect, Flow, UNDECIDED, Walk, shown};
use crate::diff::change::join;

const CLOSED: &str =
    "the old schema allows no other properties, so a client that has cached it must list the tools again";
/// From here on, two integers may be the same float.
const LEAST_INEXACT: f64 = (1u64 << 53) as f64;
static STRING: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));

/// The keywords of each bound, the inclusive one first, and 1 for a lower bound or -1 for an upper one.
const BOUNDS: [(Kind, &[&str], f64); 8] = [
    (Kind::Number, &["minimum", "exclusiveMinimum"], 1.0),
    (Kind::Number, &["maximum", "exclusiveMaximum"], -1.0),
    (Kind::String, &["minLength"], 1.0),
    (Kind::String, &["maxLength"], -1.0),
    (Kind::Array, &["minItems"], 1.0),
    (Kind::Array, &["maxItems"], -1.0),
    (Kind::Object, &["minProperties"], 1.0),
    (Kind::Object, &["maxProperties"], -1.0),
];

#[derive(Clone, Copy, PartialEq)]
struct Bound<'a> {
    keyword: &'static str,
    value: &'a Value,
    /// The signed limit and whether it is exclusive, so that a greater one refuses more.
    strictness: (f64, bool),
}

fn strictest<'a>(branch: &Branch<'a>, keywords: &[&'static str], sign: f64, is_whole: bool) -> Option<Bound<'a>> {
    let bound = |index: usize, value: &'a Value| {
        let strictness = match (sign * value.as_f64()?, index > 0) {
            (limit, true) if is_whole => (limit.floor() + 1.0, false),
            (limit, false) if is_whole => (limit.ceil(), false),
            strictness => strictness,
        };
        let is_void = branch.kind != Kind::Number && sign > 0.0 && strictness.0 <= 0.0;
        (!is_void).then_some(Bound { keyword: keywords[index], value, strictness })
    };
    let values =
        (0..keywords.len()).flat_map(|index| branch.get(keywords[index]).into_iter().map(move |it| (index, it)));
    let bounds = values.filter_map(|(index, value)| bound(index, value));
    bounds.reduce(|one, other| if other.strictness > one.strictness { other } else { one })
}

impl<'a> Walk<'a> {
    pub(super) fn compare_branches(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        self.compare_values(path, old, new);
        if matches!(old.kind, Kind::Object | Kind::Array) && !self.compared.insert((old.kind, [old, new].map(identity)))
        {
            return;
        }
        for (_, keywords, sign) in BOUNDS.into_iter().filter(|(kind, ..)| *kind == old.kind) {
            let is_whole = old.is_integer && new.is_integer;
            self.compare_bounds(path, [old, new].map(|branch| strictest(branch, keywords, sign, is_whole)));
        }
        self.compare_restrictions(path, old, new);
        match old.kind {
            Kind::Object => self.compare_objects(path, old, new),
            Kind::Array => self.compare_arrays(path, old, new),
            _ => {}
        }
    }

    fn compare_values(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        let refuses = |one: &Branch<'a>, other: &Branch<'a>| {
            one.values.as_ref().is_some_and(|own| other.values.as_ref().is_none_or(|theirs| !theirs.is_subset(own)))
        };
        let effect = Effect { narrows: refuses(new, old), widens: refuses(old, new) };
        if effect.narrows || effect.widens {
            let is_const =
                [old, new].iter().all(|it| it.get("enum").is_empty() && it.values.iter().all(|it| it.len() == 1));
            let [before, after] = [old, new].map(|branch| {
                let values = branch.values.as_ref()?;
                Some(if is_const { json!(values.first()) } else { json!(Vec::from_iter(values)) })
            });
            self.add(&join(path, if is_const { "const" } else { "enum" }), before, after, effect);
        }
    }

    fn compare_bounds(&mut self, path: &str, [old, new]: [Option<Bound>; 2]) {
        let Some(latest) = new.or(old).filter(|_| old != new) else { return };
        let effect = match old.map(|it| it.strictness).partial_cmp(&new.map(|it| it.strictness)) {
            Some(Ordering::Less) => Effect { narrows: true, widens: false },
            Some(Ordering::Greater) => Effect { narrows: false, widens: true },
            _ if latest.strictness.0.abs() < LEAST_INEXACT => return,
            _ => Effect::EITHER,
        };
        let shown =
            |it: Bound| if it.keyword == latest.keyword { it.value.clone() } else { json!({it.keyword: it.value}) };
        self.add(&join(path, latest.keyword), old.map(shown), new.map(shown), effect);
    }

    /// All that is known of these keywords is that one more of them refuses more.
    fn compare_restrictions(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        let mut restrictions = BTreeMap::<&str, [IndexSet<&'a Value>; 2]>::new();
        for (version, branch) in [old, new].into_iter().enumerate() {
            for (keyword, value) in branch.keywords() {
                let role = Role::of(keyword, value);
                if matches!(role, Role::Restriction(_) | Role::Unknown) && role.constrains(branch.kind) {
                    restrictions.entry(keyword).or_default()[version].insert(value);
                }
            }
        }
        for (keyword, [old, new]) in restrictions {
            let mut effect = Effect { narrows: !new.is_subset(&old), widens: !old.is_subset(&new) };
            let (old, new) = (Vec::from_iter(old), Vec::from_iter(new));
            if let ("multipleOf", [old], [new]) = (keyword, &old[..], &new[..])
                && let Some((old, new)) = old.as_u64().zip(new.as_u64())
            {
                effect = Effect { narrows: !old.is_multiple_of(new), widens: !new.is_multiple_of(old) };
            }
            let is_changed = effect.narrows || effect.widens;
            let is_unknown = old.iter().chain(&new).any(|value| Role::of(keyword, value) == Role::Unknown);
            let kept = Vec::from_iter(old.iter().copied().filter(|value| new.contains(value)));
            if is_changed && is_unknown || !self.old.references_agree(&kept, self.new) {
                self.add(&join(path, keyword), shown(&old), shown(&new), Effect::EITHER).reason = Some(UNDECIDED);
            } else if is_changed {
                self.add(&join(path, keyword), shown(&old), shown(&new), effect);
            }
        }
    }

    fn compare_objects(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        let (old_names, new_names) = (old.property_names(), new.property_names());
        for name in old_names.union(&new_names) {
            let (at, before, after) = (format!("{path}.properties.{name}"), old.property(name), new.property(name));
            match (old_names.contains(name), new_names.contains(name)) {
                (true, true) => self.descend(at, before, after),
                // Callers still send, or still read, a property that is gone.
                (true, false) => _ = self.add(&at, shown(&before), None, Effect::EITHER),
                _ => {
                    let is_model = path == self.root || !old.get("properties").is_empty();
                    let was_sent = !is_model || old.required().iter().any(|required| **required == **name);
                    self.add_property(at, before, after, was_sent);
                }
            }
        }
        let (before, after) = (old.required(), new.required());
        if before != after {
            let effect = Effect { narrows: !after.is_subset(&before), widens: !before.is_subset(&after) };
            let shown = |names: IndexSet<&Value>| (!names.is_empty()).then(|| json!(Vec::from_iter(names)));
            self.add(&join(path, "required"), shown(before), shown(after), effect);
        }
        self.descend(
            join(path, "additionalProperties"),
            old.get("additionalProperties"),
            new.get("additionalProperties"),
        );
        // A name is a string whether or not the schema says so.
        let names = |branch: &Branch<'a>| [branch.get("propertyNames"), vec![&*STRING]].concat();
        self.descend(join(path, "propertyNames"), names(old), names(new));
    }

    /// `before` is what held for a name that was not listed. Callers send such names to a map, but not to a model.
    fn add_property(&mut self, path: String, before: Vec<&'a Value>, after: Vec<&'a Value>, was_sent: bool) {
        let was_closed = before.iter().any(|schema| **schema == false);
        let was_open = before.iter().all(|it| **it == true || it.as_object().is_some_and(Keywords::is_empty));
        // Zod closes every object that it puts out, and a client checks a result against the schema that it last listed.
        let reason = (was_closed && self.flow == Flow::Out).then_some(CLOSED);
        self.add(&path, None, shown(&after), Effect::NONE).reason = reason;
        if !was_closed && (!was_open || was_sent && self.flow == Flow::In) {
            self.descend(path, before, after);
        }
    }

    fn compare_arrays(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        let length = old.tuple_length().max(new.tuple_length());
        // Past either `maxItems`, that bound decides alone.
        let limits = [old, new].into_iter().flat_map(|branch| branch.get("maxItems")).filter_map(Value::as_u64);
        let limit = limits.min().unwrap_or(u64::MAX);
        for index in (0..=length).take_while(|index| (*index as u64) < limit) {
            let at = if index == length { join(path, "items") } else { format!("{path}.prefixItems.{index}") };
            self.descend(at, old.item(index), new.item(index));
        }
    }
}

/// Two branches with the same constraining parts admit the same, whichever references led to them.
fn identity(branch: &Branch) -> Vec<*const Keywords> {
    let constrains = |part: &&Keywords| part.iter().any(|(name, value)| Role::of(name, value).constrains(branch.kind));
    let mut parts = Vec::from_iter(branch.parts.iter().copied().filter(constrains).map(std::ptr::from_ref));
    parts.sort_unstable();
    parts.dedup();
    parts
}
