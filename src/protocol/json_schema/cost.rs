//! A dry run that bounds a validation before it starts, since the validator cannot be interrupted.
//!
//! It applies every subschema that the validator could, taking all branches, and gives up when
//! that takes too many steps or nests too deeply. A `$ref` cycle does the second.

use serde_json::{Map, Value as Json};

use super::walk::pointer_in;
use crate::syntax::json::Value;

/// A value that takes more steps than this, plus those for its bytes, is not validated.
const BASE_STEPS: usize = 100_000;
const STEPS_PER_INSTANCE_BYTE: usize = 4;
/// Scanning, hashing or copying this much of an instance counts as a step.
const BYTES_PER_STEP: usize = 64;
/// A value that more nested subschemas apply to is not validated. This also ends cycles of `$ref`.
const MAX_NESTING: usize = 96;

/// Returns `None` if validating `instance` could cost too much.
pub fn check_budget(schema: &Json, instance: Value<'_>) -> Option<()> {
    let steps = BASE_STEPS + STEPS_PER_INSTANCE_BYTE * instance.raw().len();
    DryRun { root: schema, steps }.apply(schema, instance, MAX_NESTING)
}

struct DryRun<'a> {
    root: &'a Json,
    steps: usize,
}

impl DryRun<'_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.checked_sub(steps)?;
        Some(())
    }

    /// `schema` may also be an array of schemas.
    fn apply(&mut self, schema: &Json, instance: Value<'_>, nesting: usize) -> Option<()> {
        let nesting = nesting.checked_sub(1)?;
        self.spend(1 + instance.raw().len() / BYTES_PER_STEP)?;
        match schema {
            Json::Array(all) => all.iter().try_for_each(|each| self.apply(each, instance, nesting)),
            Json::Object(keywords) => {
                self.spend(keywords.len() / 4)?;
                keywords.iter().try_for_each(|(keyword, value)| self.keyword(keyword, value, instance, nesting))
            }
            _ => Some(()),
        }
    }

    fn keyword(&mut self, keyword: &str, value: &Json, instance: Value<'_>, nesting: usize) -> Option<()> {
        let mut members = instance.members();
        match (keyword, value) {
            ("$ref", Json::String(uri)) => self.apply(self.root.pointer(&pointer_in(uri)?)?, instance, nesting),
            ("$dynamicRef" | "$recursiveRef", _) => None,
            ("allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else", _) => self.apply(value, instance, nesting),
            ("dependentSchemas" | "dependencies" | "dependentRequired", Json::Object(named)) => {
                named.values().try_for_each(|schema| self.apply(schema, instance, nesting))
            }
            ("properties", Json::Object(named)) => members.try_for_each(|(name, member)| {
                named.get(name).map_or(Some(()), |schema| self.apply(schema, member, nesting))
            }),
            ("patternProperties", Json::Object(patterns)) => {
                members.try_for_each(|(_, member)| self.pattern_properties(patterns, member, nesting))
            }
            ("additionalProperties" | "unevaluatedProperties", _) => {
                members.try_for_each(|(_, member)| self.apply(value, member, nesting))
            }
            ("propertyNames", _) => members.try_for_each(|(_, member)| self.apply(value, member.key(), nesting)),
            ("items" | "prefixItems", Json::Array(tuple)) => {
                tuple.iter().zip(instance.items()).try_for_each(|(schema, item)| self.apply(schema, item, nesting))
            }
            ("items" | "additionalItems" | "unevaluatedItems" | "contains", _) => {
                instance.items().try_for_each(|item| self.apply(value, item, nesting))
            }
            ("pattern", Json::String(pattern)) => self.pattern(pattern, instance),
            ("enum" | "required", Json::Array(listed)) => self.spend(listed.len() / 16),
            _ => Some(()),
        }
    }

    fn pattern_properties(&mut self, patterns: &Map<String, Json>, member: Value<'_>, nesting: usize) -> Option<()> {
        patterns.iter().try_for_each(|(pattern, schema)| {
            self.pattern(pattern, member.key())?;
            self.apply(schema, member, nesting)
        })
    }

    /// Only look-around and back-references need the backtracking engine, whose work is not linear.
    fn pattern(&mut self, pattern: &str, subject: Value<'_>) -> Option<()> {
        let is_fancy = |pair: &[u8]| matches!(pair, [b'?', b'=' | b'!' | b'<' | b'>'] | [b'\\', b'1'..=b'9' | b'k']);
        let length = subject.as_str().map_or(0, str::len);
        let backtracks = pattern.as_bytes().windows(2).any(is_fancy);
        self.spend(pattern.len() / BYTES_PER_STEP + if backtracks { 100 + 16 * length } else { length / 8 })
    }
}
