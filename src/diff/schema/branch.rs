//! Reads a schema as a union of branches, whichever way its references, unions and types are spelled.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::keywords::{Kind, Role, each_schema, listed, sort_sets};
use crate::protocol::json_schema::pointer_in;

/// References and unions within one another, with no property or item between them.
const MAX_DEPTH: usize = 32;
/// A change to a union with more alternatives counts as breaking.
const MAX_BRANCHES: usize = 4096;
/// The work on one version of one schema. A step is about one subschema read. Past this, the change counts as breaking.
const MAX_STEPS: usize = 500_000;

pub type Keywords = Map<String, Value>;
/// For each property that has a fixed set of values, those values.
pub type Tags<'a> = BTreeMap<&'a str, Vec<&'a Value>>;

/// One version of a schema.
pub struct Document<'a> {
    root: &'a Value,
    /// A part with an `$id` of its own changes where the references in it lead.
    embeds_resources: bool,
    steps_left: Cell<usize>,
}

/// What a schema admits.
#[derive(Default)]
pub struct Union<'a> {
    pub branches: Vec<Branch<'a>>,
    /// The branches do not tell all of it, as when a `oneOf` refuses a value that fits two of them.
    pub is_entangled: bool,
    has_one_of: bool,
}

/// The values of one kind that satisfy all of some schemas.
pub struct Branch<'a> {
    pub kind: Kind,
    pub parts: Vec<&'a Keywords>,
    /// From `enum` and `const`.
    pub values: Option<IndexSet<&'a Value>>,
    pub is_integer: bool,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value) -> Document<'a> {
        let mut ids = 0;
        each_schema(&mut root.clone(), &mut |keywords| ids += usize::from(keywords.contains_key("$id")));
        let embeds_resources = ids > usize::from(root.get("$id").is_some());
        Document { root, embeds_resources, steps_left: Cell::new(MAX_STEPS) }
    }

    /// Returns `None` once the work has run out.
    pub fn spend(&self, steps: usize) -> Option<()> {
        self.steps_left.update(|left| left.saturating_sub(steps));
        (self.steps_left.get() > 0).then_some(())
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        self.root.pointer(&pointer_in(reference).filter(|_| !self.embeds_resources)?)
    }

    /// Returns what satisfies all of `schemas`, or `None` if they are malformed or too large.
    pub fn union(&self, schemas: &[&'a Value]) -> Option<Union<'a>> {
        let mut union = self.expand(schemas)?;
        if union.has_one_of && !union.is_entangled {
            union.is_entangled = self.overlap(&union.branches)?;
        }
        // A union of constants is an enum.
        let mut merged: Vec<Branch> = Vec::new();
        for branch in std::mem::take(&mut union.branches) {
            let is_like = |other: &&mut Branch| other.kind == branch.kind && other.is_enum();
            match merged.iter_mut().filter(|_| branch.is_enum()).find(is_like) {
                Some(other) => {
                    other.is_integer &= branch.is_integer;
                    other.values.get_or_insert_default().extend(branch.values.into_iter().flatten());
                    other.parts.extend(branch.parts);
                }
                None => merged.push(branch),
            }
        }
        Some(Union { branches: merged, ..union })
    }

    fn expand(&self, schemas: &[&'a Value]) -> Option<Union<'a>> {
        let (mut union, mut ways) = (Union::default(), vec![Vec::new()]);
        for schema in schemas {
            ways = self.product(&ways, &self.ways(schema, 0, &mut union)?)?;
        }
        for parts in ways {
            self.spend(parts.iter().filter_map(|part| part.get("enum")).map(|it| listed(it).len() / 8).sum())?;
            union.branches.extend(Kind::ALL.into_iter().filter_map(|kind| Branch::new(kind, &parts)));
        }
        Some(union)
    }

    /// Returns the ways to satisfy `schema`, each as the parts that must all hold.
    fn ways(&self, schema: &'a Value, depth: usize, union: &mut Union) -> Option<Vec<Vec<&'a Keywords>>> {
        self.spend(1).filter(|()| depth < MAX_DEPTH)?;
        let keywords = match schema {
            Value::Bool(true) => return Some(vec![Vec::new()]),
            Value::Bool(false) => return Some(Vec::new()),
            schema => schema.as_object()?,
        };
        let mut ways = vec![vec![keywords]];
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => match self.resolve(reference) {
                    Some(target) => ways = self.product(&ways, &self.ways(target, depth + 1, union)?)?,
                    None => union.is_entangled = true,
                },
                ("allOf", Value::Array(all)) => {
                    for schema in all {
                        ways = self.product(&ways, &self.ways(schema, depth + 1, union)?)?;
                    }
                }
                ("anyOf" | "oneOf", Value::Array(any)) => {
                    // Pydantic picks the branch by its discriminator, even where that has a default.
                    union.has_one_of |= keyword == "oneOf" && !keywords.contains_key("discriminator");
                    let each = any.iter().map(|schema| self.ways(schema, depth + 1, union));
                    ways = self.product(&ways, &each.collect::<Option<Vec<_>>>()?.concat())?;
                }
                // This is how zod writes `never`.
                ("not", Value::Object(anything)) if anything.is_empty() => return Some(Vec::new()),
                _ => union.is_entangled |= Role::of(keyword, value) == Role::Entangling,
            }
        }
        Some(ways)
    }

    fn product(&self, left: &[Vec<&'a Keywords>], right: &[Vec<&'a Keywords>]) -> Option<Vec<Vec<&'a Keywords>>> {
        let size = |ways: &[Vec<&Keywords>]| ways.iter().map(Vec::len).sum::<usize>();
        let steps = (size(left) * right.len() + size(right) * left.len()) / 4;
        self.spend(steps).filter(|()| left.len() * right.len() <= MAX_BRANCHES)?;
        Some(left.iter().flat_map(|one| right.iter().map(move |other| [&one[..], &other[..]].concat())).collect())
    }

    /// Returns false only if no value can fit two of the branches.
    fn overlap(&self, branches: &[Branch<'a>]) -> Option<bool> {
        self.spend(branches.len() * branches.len() / 16)?;
        let tags = Vec::from_iter(branches.iter().map(|branch| self.tags(branch)));
        let required = Vec::from_iter(branches.iter().map(Branch::required));
        let are_apart = |one: usize, other: usize| {
            let values = branches[one].values.as_ref().zip(branches[other].values.as_ref());
            let is_required = |name: &str| [one, other].iter().any(|it| required[*it].iter().any(|it| *it == name));
            branches[one].kind != branches[other].kind
                || values.is_some_and(|(one, other)| one.is_disjoint(other))
                || exclusive_tags(&tags[one], &tags[other]).any(is_required)
        };
        Some((0..branches.len()).any(|one| (0..one).any(|other| !are_apart(one, other))))
    }

    pub fn tags(&self, branch: &Branch<'a>) -> Tags<'a> {
        let tag = |name: &'a str| {
            let union = self.expand(&branch.property(name))?;
            let values = union.branches.into_iter().map(|branch| branch.values).collect::<Option<Vec<_>>>()?;
            Some((name, Vec::from_iter(values.into_iter().flatten())))
        };
        branch.property_names().into_iter().filter(|_| branch.kind == Kind::Object).filter_map(tag).collect()
    }

    /// Returns true if the schemas are the same here and in `other`, apart from their annotations.
    pub fn agrees(&self, own: &[&'a Value], other: &Document<'a>, theirs: &[&'a Value]) -> bool {
        own.len() == theirs.len()
            && own.iter().zip(theirs).all(|(own, theirs)| self.bare(own) == self.bare(theirs))
            && self.references_agree(own, other)
    }

    /// Returns true if each reference in `values` leads to the same here and in `other`.
    pub fn references_agree(&self, values: &[&'a Value], other: &Document<'a>) -> bool {
        let (mut pending, mut followed) = (values.to_vec(), HashSet::new());
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            for (name, member) in value.as_object().into_iter().flatten() {
                pending.push(member);
                let is_reference = matches!(name.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef");
                let Some(reference) = member.as_str().filter(|it| is_reference && followed.insert((name, *it))) else {
                    continue;
                };
                match self.resolve(reference).zip(other.resolve(reference)).filter(|_| name == "$ref") {
                    Some((own, theirs)) if self.bare(own) == self.bare(theirs) => pending.push(own),
                    Some(_) => return false,
                    // It may lead to any part.
                    None => return self.bare(self.root) == self.bare(other.root),
                }
            }
            if self.spend(1).is_none() {
                return false;
            }
        }
        true
    }

    fn bare(&self, schema: &Value) -> Value {
        let mut schema = schema.clone();
        each_schema(&mut schema, &mut |keywords| {
            self.spend(1);
            keywords.retain(|keyword, value| Role::of(keyword, value) != Role::Annotation);
        });
        sort_sets(&mut schema);
        schema
    }
}

/// Yields the properties that cannot have the same value in both branches.
pub fn exclusive_tags<'a>(one: &Tags<'a>, other: &Tags<'a>) -> impl Iterator<Item = &'a str> {
    let is_exclusive =
        |name: &str, own: &[&Value]| other.get(name).is_some_and(|it| !it.iter().any(|it| own.contains(it)));
    Vec::from_iter(one.iter().filter(|(name, own)| is_exclusive(name, own)).map(|(name, _)| *name)).into_iter()
}

impl<'a> Branch<'a> {
    /// Returns `None` if the parts admit no value of this kind.
    fn new(kind: Kind, parts: &[&'a Keywords]) -> Option<Branch<'a>> {
        let (mut values, mut is_integer) = (None::<IndexSet<&Value>>, false);
        for (keyword, value) in parts.iter().copied().flatten() {
            let allowed = match keyword.as_str() {
                "type" if Role::of(keyword, value) == Role::Structure => {
                    let has = |name: &str| listed(value).iter().any(|listed| listed == name);
                    is_integer |= !has(kind.name());
                    (has(kind.name()) || kind == Kind::Number && has("integer")).then_some(())?;
                    continue;
                }
                "enum" if value.is_array() => listed(value),
                "const" => std::slice::from_ref(value),
                _ => continue,
            };
            let is_kept = |it: &&Value| Kind::of(it) == kind && values.as_ref().is_none_or(|old| old.contains(it));
            let kept = IndexSet::from_iter(allowed.iter().filter(is_kept));
            values = Some(kept);
        }
        if let Some(values) = &mut values {
            let is_whole = |value: &&Value| value.as_f64().is_some_and(|number| number.fract() == 0.0);
            values.retain(|value| !is_integer || is_whole(value));
            values.first()?;
            is_integer = values.iter().all(is_whole);
        }
        values.take_if(|values| kind == Kind::Null || kind == Kind::Boolean && values.len() == 2);
        Some(Branch { kind, parts: parts.to_vec(), values, is_integer })
    }

    pub fn keywords(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.parts.iter().copied().flatten().map(|(keyword, value)| (keyword.as_str(), value))
    }

    /// Returns the keyword's value in each part that has it.
    pub fn get(&self, keyword: &str) -> Vec<&'a Value> {
        self.parts.iter().filter_map(|part| part.get(keyword)).collect()
    }

    pub fn is_constrained(&self) -> bool {
        self.keywords().any(|(keyword, value)| Role::of(keyword, value).constrains(self.kind))
    }

    fn is_enum(&self) -> bool {
        self.values.is_some() && !self.is_constrained()
    }

    pub fn required(&self) -> IndexSet<&'a Value> {
        self.get("required").into_iter().filter_map(Value::as_array).flatten().collect()
    }

    pub fn property_names(&self) -> BTreeSet<&'a str> {
        self.get("properties")
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(Map::keys)
            .map(String::as_str)
            .collect()
    }

    /// Returns the schemas that a member of this name must satisfy.
    pub fn property(&self, name: &str) -> Vec<&'a Value> {
        let own = |part: &'a Keywords| part.get("properties")?.get(name);
        self.parts.iter().filter_map(|part| own(part).or(part.get("additionalProperties"))).collect()
    }

    /// Returns how many items have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        self.parts.iter().map(|part| tuple_and_rest(part).0.len()).max().unwrap_or(0)
    }

    /// Returns the schemas that the item at this index must satisfy.
    pub fn item(&self, index: usize) -> Vec<&'a Value> {
        self.parts
            .iter()
            .map(|part| tuple_and_rest(part))
            .filter_map(|(tuple, rest)| tuple.get(index).or(rest))
            .collect()
    }
}

/// Draft 7 and 2020-12 spell a tuple differently.
fn tuple_and_rest(part: &Keywords) -> (&[Value], Option<&Value>) {
    match (part.get("items"), part.get("prefixItems")) {
        (Some(Value::Array(tuple)), _) => (tuple, part.get("additionalItems")),
        (rest, Some(Value::Array(tuple))) => (tuple, rest),
        (rest, _) => (&[], rest),
    }
}
