//! Rewrites a schema so that each reference is a pointer from the root and each pattern is safe for the Rust engines.
//!
//! Only then can the cost of a validation be foreseen.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value as Json};
use url::Url;

use super::walk::{HOLD_SCHEMAS, NAME_SCHEMAS, pointer_in};
use super::{Dialect, pattern};

/// The limit on the pointers and URIs that are made for one schema.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// Stands for the address of a schema that gives none.
const NO_ADDRESS: &str = "schema:///";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'$').remove(b'_').remove(b'-');

/// Returns `None` if a reference leads outside or nowhere, or if it or a pattern has several readings.
pub fn normalize(mut schema: Json, dialect: Dialect) -> Option<Json> {
    let mut index = Index { root: &schema, dialect, budget: MAX_BYTES, parts: BTreeMap::new(), names: BTreeMap::new() };
    let mut pending = index.add(String::new(), Url::parse(NO_ADDRESS).ok()?)?;
    let mut targets = BTreeMap::new();
    while let Some(pointer) = pending.pop() {
        let Some((target, base)) = index.target(&pointer)? else { continue };
        // A pointer can make a schema of a part that no keyword holds.
        pending.extend(index.add(target.clone(), base)?);
        targets.insert(pointer, target);
    }
    // Children come first, since translating a pattern may rename the member that holds them.
    for pointer in index.parts.into_keys().rev().collect::<Vec<_>>() {
        rewrite(schema.pointer_mut(&pointer)?.as_object_mut()?, targets.get(&pointer), dialect)?;
    }
    Some(schema)
}

fn rewrite(keywords: &mut Map<String, Json>, target: Option<&String>, dialect: Dialect) -> Option<()> {
    for name in [id_keyword(dialect), "$anchor", "$dynamicAnchor", "$recursiveAnchor"] {
        keywords.remove(name);
    }
    if let Some(target) = target {
        dynamic_keyword(dialect).and_then(|name| keywords.remove(name));
        keywords.insert("$ref".into(), format!("#{}", utf8_percent_encode(target, ESCAPED)).into());
    }
    if let Some(Json::String(source)) = keywords.get_mut("pattern") {
        *source = pattern::translate(source)?;
    }
    if let Some(Json::Object(by_pattern)) = keywords.get_mut("patternProperties") {
        for (source, schema) in std::mem::take(by_pattern) {
            by_pattern.insert(pattern::translate(&source)?, schema).is_none().then_some(())?;
        }
    }
    Some(())
}

fn id_keyword(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Draft4 { "id" } else { "$id" }
}

fn dynamic_keyword(dialect: Dialect) -> Option<&'static str> {
    match dialect {
        Dialect::Draft2020 => Some("$dynamicRef"),
        Dialect::Draft2019 => Some("$recursiveRef"),
        _ => None,
    }
}

struct Index<'a> {
    root: &'a Json,
    dialect: Dialect,
    budget: usize,
    /// The base URI of each subschema, by its pointer.
    parts: BTreeMap<String, Url>,
    /// By anchor and then base URI, the subschemas that have a name. An `$id` alone has the empty anchor.
    names: BTreeMap<String, BTreeMap<Url, BTreeSet<String>>>,
}

impl Index<'_> {
    /// Indexes a subschema and those in it, and returns the pointers of the new ones.
    fn add(&mut self, pointer: String, base: Url) -> Option<Vec<String>> {
        let (mut pending, mut added) = (vec![(self.root.pointer(&pointer)?, pointer, base)], Vec::new());
        while let Some((schema, pointer, base)) = pending.pop() {
            let Some(keywords) = schema.as_object().filter(|_| !self.parts.contains_key(&pointer)) else { continue };
            let base = self.name(keywords, &pointer, base)?;
            for (path, child) in keywords.iter().flat_map(|(keyword, value)| children(keyword, value)) {
                self.spend(pointer.len() + path.len() + base.as_str().len())?;
                pending.push((child, format!("{pointer}/{path}"), base.clone()));
            }
            added.push(pointer.clone());
            self.parts.insert(pointer, base);
        }
        Some(added)
    }

    /// Notes the names of a subschema, and returns the base URI within it.
    fn name(&mut self, keywords: &Map<String, Json>, pointer: &str, mut base: Url) -> Option<Url> {
        let text = |keyword| keywords.get(keyword).and_then(Json::as_str);
        // Until 2019-09, whatever stands beside `$ref` is ignored.
        let is_ignored = dynamic_keyword(self.dialect).is_none() && text("$ref").is_some() && !pointer.is_empty();
        let id = text(id_keyword(self.dialect)).filter(|_| !is_ignored).unwrap_or_default();
        let (address, fragment) = id.split_once('#').unwrap_or((id, ""));
        if !address.is_empty() {
            // An embedded schema may be in a dialect of its own.
            keywords.get("$schema").is_none_or(|own| Some(own) == self.root.get("$schema")).then_some(())?;
            base = base.join(address).ok()?;
        }
        let anchors = [Some(fragment), text("$anchor"), text("$dynamicAnchor")].into_iter().flatten();
        let whole = (pointer.is_empty() || !address.is_empty()).then_some("");
        for anchor in anchors.filter(|anchor| !anchor.is_empty()).chain(whole) {
            self.names.entry(anchor.into()).or_default().entry(base.clone()).or_default().insert(pointer.into());
        }
        Some(base)
    }

    /// Where the subschema at `pointer` refers to, if it does, and the base URI there.
    fn target(&mut self, pointer: &str) -> Option<Option<(String, Url)>> {
        let schema = self.root.pointer(pointer)?;
        let dynamic = dynamic_keyword(self.dialect).and_then(|keyword| schema.get(keyword));
        let uri = match (schema.get("$ref"), dynamic) {
            (None, None) => return Some(None),
            (Some(_), Some(_)) => return None,
            (Some(uri), None) | (None, Some(uri)) => uri.as_str()?,
        };
        let (address, fragment) = uri.split_at(uri.find('#').unwrap_or(uri.len()));
        let base = self.parts.get(pointer)?;
        let base = if address.is_empty() { base.clone() } else { base.join(address).ok()? };
        let path = if fragment.is_empty() { Some("".into()) } else { pointer_in(fragment) };
        let named = self.names.get(if path.is_some() { "" } else { &fragment[1..] })?;
        // With a second candidate, a dynamic reference depends on the way that led to it.
        let start =
            named.get(&base).filter(|all| all.len() == 1 && (dynamic.is_none() || named.len() == 1))?.first()?;
        let target = format!("{start}{}", path.unwrap_or_default());
        self.spend(target.len() + base.as_str().len())?;
        Some(Some((target, base)))
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }
}

/// The schemas under a keyword, each with its path from the keyword's owner.
fn children<'a>(keyword: &str, value: &'a Json) -> Vec<(String, &'a Json)> {
    let under = |name: &str| format!("{keyword}/{}", name.replace('~', "~0").replace('/', "~1"));
    match value {
        Json::Object(named) if NAME_SCHEMAS.contains(&keyword) => {
            named.iter().map(|(name, schema)| (under(name), schema)).collect()
        }
        _ if !HOLD_SCHEMAS.contains(&keyword) => Vec::new(),
        Json::Array(all) => all.iter().enumerate().map(|(index, schema)| (under(&index.to_string()), schema)).collect(),
        _ => vec![(keyword.to_owned(), value)],
    }
}
