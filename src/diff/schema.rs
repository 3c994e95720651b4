//! How a tool's schema changed. A change breaks when it lets less in or more out.
//!
//! Both versions are read as unions of branches, which are paired and compared keyword by keyword. A union admits at
//! least as much if each branch does, and a branch if each keyword does, so the verdicts hold together as well as
//! alone. Whatever cannot be shown to be safe in this way counts as breaking.

mod branch;
mod constraints;
mod keywords;
mod pairing;

use std::collections::{BTreeMap, HashSet, VecDeque};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::change::{Change, join, member_by_member};
use branch::{Branch, Document, Keywords, Union};
pub use keywords::sort_sets;
use keywords::{Kind, Role};

const UNDECIDED: &str = "mcplint cannot tell what this does to the values that the schema admits";
const RESPELLED: &str = "the schema admits the same values as before";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    In,
    Out,
}

/// What a change may do to the set of values that a schema admits.
#[derive(Clone, Copy, Default)]
struct Effect {
    narrows: bool,
    widens: bool,
}

impl Effect {
    const NONE: Effect = Effect { narrows: false, widens: false };
    const EITHER: Effect = Effect { narrows: true, widens: true };
}

/// The schemas that a value at one place must satisfy, in each version.
struct Place<'a> {
    path: String,
    old: Vec<&'a Value>,
    new: Vec<&'a Value>,
}

/// One comparison. It goes breadth first, so that a model that is used twice is reported by its shortest path.
struct Walk<'a> {
    old: &'a Document<'a>,
    new: &'a Document<'a>,
    flow: Flow,
    queue: VecDeque<Place<'a>>,
    /// The objects and arrays that have been compared, which ends the walk of a recursive schema.
    compared: HashSet<(Kind, [Vec<*const Keywords>; 2])>,
    changes: IndexMap<(String, Option<Value>, Option<Value>), Change>,
    /// The path of the whole schema, whose properties are the tool's arguments.
    root: &'a str,
    /// How many other walks this one is a trial for.
    nesting: usize,
}

pub fn changes(name: &str, before: &Value, after: &Value, flow: Flow) -> Vec<Change> {
    let (old, new) = (Document::new(before), Document::new(after));
    let mut walk = Walk::new(&old, &new, flow, name);
    walk.queue.push_back(Place { path: name.to_owned(), old: vec![before], new: vec![after] });
    let found = walk.finish();
    if !found.is_empty() {
        return found;
    }
    let [mut before, mut after] = [before.clone(), after.clone()];
    sort_sets(&mut before);
    sort_sets(&mut after);
    let respelled = member_by_member(name, (Some(&before), Some(&after)));
    respelled.into_iter().map(|change| Change { reason: Some(RESPELLED), ..change }).collect()
}

impl<'a> Walk<'a> {
    fn new(old: &'a Document<'a>, new: &'a Document<'a>, flow: Flow, root: &'a str) -> Walk<'a> {
        let (queue, compared, changes) = Default::default();
        Walk { old, new, flow, queue, compared, changes, root, nesting: 0 }
    }

    fn finish(mut self) -> Vec<Change> {
        let has_steps = |walk: &Walk, steps| walk.old.spend(steps).and(walk.new.spend(steps)).is_some();
        while let Some(place) = self.queue.pop_front().filter(|place| has_steps(&self, 1 + place.path.len() / 64)) {
            self.compare_place(&place);
        }
        if !has_steps(&self, 0) {
            self.add(self.root, None, None, Effect::EITHER).reason = Some("the schema is too large to compare");
        }
        self.changes.into_values().collect()
    }

    fn breaks(&self, effect: Effect) -> bool {
        if self.flow == Flow::In { effect.narrows } else { effect.widens }
    }

    /// A keyword that holds for several kinds of value is reported once.
    fn add(&mut self, path: &str, before: Option<Value>, after: Option<Value>, effect: Effect) -> &mut Change {
        let (change, breaks) = (Change::new(path, (before.as_ref(), after.as_ref()), false), self.breaks(effect));
        let change = self.changes.entry((path.to_owned(), before, after)).or_insert(change);
        change.breaking |= breaks;
        change
    }

    fn descend(&mut self, path: String, old: Vec<&'a Value>, new: Vec<&'a Value>) {
        if !(old.is_empty() && new.is_empty()) {
            self.queue.push_back(Place { path, old, new });
        }
    }

    fn compare_place(&mut self, Place { path, old, new }: &Place<'a>) {
        let unions = self.old.union(old).zip(self.new.union(new));
        let is_entangled = unions.as_ref().is_none_or(|(old, new)| old.is_entangled || new.is_entangled);
        if is_entangled && !self.old.agrees(old, self.new, new) {
            self.add(path, shown(old), shown(new), Effect::EITHER).reason = Some(UNDECIDED);
        }
        let Some((old_union, new_union)) = unions else { return };
        match (old_union.branches.is_empty(), new_union.branches.is_empty()) {
            (true, true) => {}
            (false, false) => self.compare_unions(path, &old_union, &new_union),
            (widens, narrows) => _ = self.add(path, shown(old), shown(new), Effect { narrows, widens }),
        }
    }

    fn compare_unions(&mut self, path: &str, old: &Union<'a>, new: &Union<'a>) {
        let (mut retyped, mut paired) = (Effect::NONE, (Vec::new(), Vec::new()));
        for kind in Kind::ALL {
            let [before, after] = [old, new].map(|it| Vec::from_iter(it.branches.iter().filter(|it| it.kind == kind)));
            if before.is_empty() || after.is_empty() {
                retyped.narrows |= !before.is_empty();
                retyped.widens |= !after.is_empty();
            } else if let ([before], [after]) = (&before[..], &after[..]) {
                retyped.narrows |= after.is_integer && !before.is_integer;
                retyped.widens |= before.is_integer && !after.is_integer;
                self.compare_branches(path, before, after);
                paired.0.push(*before);
                paired.1.push(*after);
            } else {
                paired.extend(self.compare_alternatives(path, &before, &after));
            }
        }
        if retyped.narrows || retyped.widens {
            self.add(&join(path, "type"), types(old), types(new), retyped);
        }
        if paired.0.is_empty() {
            paired = (old.branches.iter().collect(), new.branches.iter().collect());
        }
        self.compare_annotations(path, &paired.0, &paired.1);
    }

    /// An annotation counts wherever in the branches it stands, so one that has only moved is no change.
    fn compare_annotations(&mut self, path: &str, old: &[&Branch<'a>], new: &[&Branch<'a>]) {
        let mut annotations = BTreeMap::<&str, [IndexSet<&Value>; 2]>::new();
        for (version, branches) in [old, new].into_iter().enumerate() {
            let keywords = branches.iter().flat_map(|branch| branch.keywords());
            for (keyword, value) in keywords.filter(|(keyword, value)| Role::of(keyword, value) == Role::Annotation) {
                annotations.entry(keyword).or_default()[version].insert(value);
            }
        }
        for (keyword, [old, new]) in &annotations {
            let (mut removed, mut added) = (old.difference(new), new.difference(old));
            while let (before @ Some(_), after) | (before, after @ Some(_)) = (removed.next(), added.next()) {
                self.add(&join(path, keyword), before.copied().cloned(), after.copied().cloned(), Effect::NONE);
            }
        }
    }
}

fn shown(schemas: &[&Value]) -> Option<Value> {
    match schemas {
        [] => None,
        [only] => Some((*only).clone()),
        all => Some(json!(all)),
    }
}

/// Returns the `type` that says the same as the union, which is absent if it admits every type.
fn types(union: &Union) -> Option<Value> {
    let name = |kind: Kind| {
        let are_integers = union.branches.iter().filter(|it| it.kind == kind).map(|it| it.is_integer).min()?;
        Some(if are_integers { "integer" } else { kind.name() })
    };
    match &Vec::from_iter(Kind::ALL.into_iter().filter_map(name))[..] {
        [only] => Some(json!(only)),
        all if all == Kind::ALL.map(Kind::name) => None,
        some => Some(json!(some)),
    }
}
