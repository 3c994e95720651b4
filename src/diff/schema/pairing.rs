//! Pairs the alternatives of a union that are of one kind, such as the models of a discriminated union.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::branch::{Branch, Document, Tags, exclusive_tags};
use super::{Effect, Flow, Walk};
use crate::syntax::json::unquoted;

/// Trials within trials. Past this, an alternative counts as not covered.
const MAX_NESTING: usize = 2;

struct Alternative<'a, 'b> {
    branch: &'b Branch<'a>,
    tags: Tags<'a>,
    /// Its keywords and properties, by name alone and with their values.
    features: HashSet<(&'a str, Option<&'a Value>)>,
    is_paired: bool,
}

impl<'a, 'b> Alternative<'a, 'b> {
    fn new(branch: &'b Branch<'a>, document: &Document<'a>) -> Self {
        let properties = branch.get("properties").into_iter().filter_map(Value::as_object).flatten();
        let named = branch.keywords().chain(properties.map(|(name, schema)| (name.as_str(), schema)));
        let named = named.filter(|(name, _)| !matches!(*name, "anyOf" | "oneOf" | "$defs" | "definitions"));
        let features = HashSet::from_iter(named.flat_map(|(name, value)| [(name, None), (name, Some(value))]));
        document.spend(features.len());
        Alternative { branch, tags: document.tags(branch), features, is_paired: false }
    }

    fn excludes(&self, other: &Self) -> bool {
        exclusive_tags(&self.tags, &other.tags).next().is_some()
    }

    /// Names it by its tag, by its model or else by its position.
    fn path(&self, parent: &str, index: usize) -> String {
        let tag = self.tags.values().find_map(|values| values.first().copied().filter(|_| values.len() == 1));
        let model = self.branch.get("$ref").pop().and_then(|reference| reference.as_str()?.rsplit('/').next());
        let tag = tag.map(unquoted);
        format!("{parent}[{}]", tag.or(model.map(str::to_owned)).unwrap_or_else(|| index.to_string()))
    }

    fn shown(&self) -> Option<Value> {
        Some(json!(self.branch.parts.last()))
    }
}

impl<'a> Walk<'a> {
    /// Returns the pairs. Any pairing gives a sound verdict, and that of the most similar gives the fewest changes.
    pub(super) fn compare_alternatives<'b>(
        &mut self,
        path: &str,
        old: &[&'b Branch<'a>],
        new: &[&'b Branch<'a>],
    ) -> Vec<(&'b Branch<'a>, &'b Branch<'a>)> {
        let mut old = Vec::from_iter(old.iter().map(|branch| Alternative::new(branch, self.old)));
        let mut new = Vec::from_iter(new.iter().map(|branch| Alternative::new(branch, self.new)));
        let (mut candidates, mut pairs) = (Vec::new(), Vec::new());
        for (one, before) in old.iter().enumerate() {
            for (other, after) in new.iter().enumerate() {
                if self.old.spend(1).is_none() {
                    return pairs;
                }
                if !before.excludes(after) {
                    self.old.spend(before.features.len() + after.features.len());
                    candidates.push((before.features.symmetric_difference(&after.features).count(), one, other));
                }
            }
        }
        candidates.sort_unstable();
        for (_, one, other) in candidates {
            if !old[one].is_paired && !new[other].is_paired {
                (old[one].is_paired, new[other].is_paired) = (true, true);
                self.compare_pair(&new[other].path(path, other), old[one].branch, new[other].branch);
                pairs.push((old[one].branch, new[other].branch));
            }
        }
        for (index, gone) in old.iter().enumerate().filter(|(_, it)| !it.is_paired) {
            let narrows = self.flow == Flow::In && !new.iter().any(|other| self.is_safe(gone, other));
            self.add(&gone.path(path, index), gone.shown(), None, Effect { narrows, widens: false });
        }
        for (index, added) in new.iter().enumerate().filter(|(_, it)| !it.is_paired) {
            let widens = self.flow == Flow::Out && !old.iter().any(|other| self.is_safe(other, added));
            self.add(&added.path(path, index), None, added.shown(), Effect { narrows: false, widens });
        }
        pairs
    }

    fn compare_pair(&mut self, path: &str, old: &Branch<'a>, new: &Branch<'a>) {
        if old.is_integer != new.is_integer {
            let name = |branch: &Branch| Some(json!(if branch.is_integer { "integer" } else { "number" }));
            let effect = Effect { narrows: new.is_integer, widens: old.is_integer };
            self.add(&format!("{path}.type"), name(old), name(new), effect);
        }
        self.compare_branches(path, old, new);
    }

    /// Returns true if nothing would break, had the one alternative become the other.
    fn is_safe(&self, old: &Alternative<'a, '_>, new: &Alternative<'a, '_>) -> bool {
        if self.nesting == MAX_NESTING || old.excludes(new) {
            return false;
        }
        let mut trial = Walk { nesting: self.nesting + 1, ..Walk::new(self.old, self.new, self.flow, self.root) };
        trial.compare_pair("", old.branch, new.branch);
        !trial.finish().iter().any(|change| change.breaking)
    }
}
