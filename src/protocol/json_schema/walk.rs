//! Finds the subschemas and references of a schema as it was sent.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;

use crate::syntax::json::Value;

/// Keywords whose value is a schema or an array of schemas.
pub const HOLD_SCHEMAS: &[&str] = &[
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// Keywords whose value maps names to schemas.
pub const NAME_SCHEMAS: &[&str] =
    &["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/// `schema` and every object in it that stands where a schema does, in the order sent. So a
/// property named `$ref`, or data under `default`, is never taken for a keyword.
pub fn subschemas(schema: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let mut pending = vec![schema];
    let all = std::iter::from_fn(move || {
        let next = pending.pop()?;
        let first_child = pending.len();
        for (keyword, value) in next.members() {
            if HOLD_SCHEMAS.contains(&keyword) {
                pending.extend(value.items().chain([value]));
            } else if NAME_SCHEMAS.contains(&keyword) {
                pending.extend(value.members().map(|(_, named)| named));
            }
        }
        pending[first_child..].reverse();
        Some(next)
    });
    all.filter(|subschema| subschema.is_object())
}

/// Where a `$ref` leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// By a JSON pointer, to a part of the schema.
    Pointer,
    /// By an anchor or an `$id`, to what may be a part of the schema.
    Named,
    /// To a part of the schema that does not exist.
    Dangling,
    /// To another document.
    External,
}

/// The value of each `$ref`.
pub fn references(schema: Value<'_>) -> impl Iterator<Item = (Value<'_>, Reference)> {
    let mut targets = None;
    subschemas(schema).filter_map(move |subschema| {
        let reference = subschema.get("$ref")?;
        let uri = reference.as_str()?;
        Some((reference, targets.get_or_insert_with(|| Targets::of(schema)).classify(uri)))
    })
}

/// Returns true if a part has an `$id` of its own, from which the references in it then start.
fn embeds_resources(schema: Value<'_>) -> bool {
    subschemas(schema).skip(1).filter_map(identifier).any(|id| !id.starts_with('#'))
}

/// The JSON pointer in a `$ref` such as `#/$defs/a%20b`.
pub fn pointer_in(uri: &str) -> Option<std::borrow::Cow<'_, str>> {
    let fragment = percent_decode_str(uri.strip_prefix('#')?).decode_utf8().ok()?;
    (fragment.is_empty() || fragment.starts_with('/')).then_some(fragment)
}

fn identifier(subschema: Value<'_>) -> Option<&str> {
    subschema.get_str("$id").or(subschema.get_str("id"))
}

/// What the references of one schema can lead to, indexed so that many of them stay cheap.
struct Targets<'a> {
    root: Value<'a>,
    embeds_resources: bool,
    /// Anchors, and the last segment of each `$id`.
    names: BTreeSet<&'a str>,
    /// The children of each container visited so far, by the container's offset.
    children: BTreeMap<usize, BTreeMap<String, Value<'a>>>,
}

impl<'a> Targets<'a> {
    fn of(root: Value<'a>) -> Self {
        let names_of = |value: Value<'a>| {
            let id = identifier(value).map(|id| id.strip_prefix('#').unwrap_or_else(|| last_segment(id)));
            [id, value.get_str("$anchor"), value.get_str("$dynamicAnchor")]
        };
        let names = root.descendants().flat_map(names_of).flatten().collect();
        Targets { root, embeds_resources: embeds_resources(root), names, children: BTreeMap::new() }
    }

    fn classify(&mut self, uri: &str) -> Reference {
        match (pointer_in(uri), uri.strip_prefix('#')) {
            (Some(_), _) if self.embeds_resources => Reference::Named,
            (Some(pointer), _) if self.resolve(&pointer).is_some() => Reference::Pointer,
            (_, Some(anchor)) if self.names.contains(anchor) => Reference::Named,
            (_, Some(_)) => Reference::Dangling,
            _ if uri.is_empty() || self.names.contains(last_segment(uri)) => Reference::Named,
            _ => Reference::External,
        }
    }

    fn resolve(&mut self, pointer: &str) -> Option<Value<'a>> {
        pointer.split('/').skip(1).try_fold(self.root, |parent, step| {
            let children = self.children.entry(parent.span().start).or_insert_with(|| {
                let items = parent.items().enumerate().map(|(index, item)| (index.to_string(), item));
                parent.members().map(|(name, member)| (name.to_owned(), member)).chain(items).collect()
            });
            children.get(&step.replace("~1", "/").replace("~0", "~")).copied()
        })
    }
}

fn last_segment(uri: &str) -> &str {
    uri.split('#').next().and_then(|document| document.rsplit('/').next()).unwrap_or_default()
}
