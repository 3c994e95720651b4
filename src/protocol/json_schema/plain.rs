//! Vouches for an instance of a plain schema where it lies, so that the usual call needs no copy for
//! the validator. It knows a few keywords that mean the same in every dialect, and never refutes:
//! whatever it does not vouch for is the validator's to judge.

use std::ops::RangeInclusive;

use serde_json::{Map, Value as Json};

use super::walk::pointer_in;
use crate::syntax::json::{Kind, Value};

/// These demand nothing.
const ANNOTATIONS: &[&str] = &[
    "title",
    "description",
    "default",
    "examples",
    "format",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "$defs",
    "definitions",
];
const MAX_NESTING: usize = 16;
/// References are written out, up to this many times the size of the schema.
const MAX_GROWTH: usize = 4;
const BASE_STEPS: usize = 1000;
const BYTES_PER_STEP: usize = 32;
/// Any reader gets the same float from a number this short.
const EXACT_DIGITS: usize = 15;

#[derive(Default)]
pub struct Plain(Vec<Demand>);

enum Demand {
    Unknown,
    /// Any of the kinds, or a whole number if the flag is set.
    Type(Vec<Kind>, bool),
    Members {
        named: Vec<(String, Plain)>,
        others: Plain,
    },
    Required(Vec<String>),
    Items(Plain),
    Word(Vec<String>),
    Number(RangeInclusive<f64>),
    Characters(RangeInclusive<u64>),
    Count(RangeInclusive<u64>),
    AnyOf(Vec<Plain>),
}

impl Plain {
    /// `schema` is one that the validator accepts, and `size` the length of its text.
    pub fn of(schema: &Json, size: usize) -> Plain {
        Reading { root: schema, room: MAX_GROWTH * size }.schema(schema, 0)
    }

    pub fn vouches_for(&self, instance: Value<'_>) -> bool {
        self.admits(instance, &mut (BASE_STEPS + instance.span().len()))
    }

    fn admits(&self, value: Value<'_>, steps: &mut usize) -> bool {
        self.0.iter().all(|demand| spend(steps, demand.cost(value)) && demand.is_met(value, steps))
    }
}

fn spend(left: &mut usize, amount: usize) -> bool {
    *left = left.saturating_sub(amount);
    *left > 0
}

impl Demand {
    fn cost(&self, value: Value<'_>) -> usize {
        let passes = match self {
            Demand::Required(names) => names.len(),
            Demand::Members { named, .. } => 1 + named.len() / 8,
            Demand::Word(words) => 1 + words.len() / 8,
            _ => 1,
        };
        passes.saturating_mul(1 + value.span().len() / BYTES_PER_STEP)
    }

    fn is_met(&self, value: Value<'_>, steps: &mut usize) -> bool {
        let kind = value.kind();
        match self {
            Demand::Unknown => false,
            Demand::Type(kinds, whole) => {
                kinds.contains(&kind) || *whole && is_exact(value) && !value.raw().bytes().any(|byte| byte == b'.')
            }
            Demand::Members { named, others } => value.members().all(|(name, member)| {
                named.iter().find(|(known, _)| known == name).map_or(others, |(_, own)| own).admits(member, steps)
            }),
            Demand::Required(names) => kind != Kind::Object || names.iter().all(|name| value.get(name).is_some()),
            Demand::Items(each) => value.items().all(|item| each.admits(item, steps)),
            Demand::Word(words) => value.as_str().is_some_and(|sent| words.iter().any(|word| word == sent)),
            Demand::Number(range) => {
                kind != Kind::Number || is_exact(value) && value.as_f64().is_some_and(|sent| range.contains(&sent))
            }
            Demand::Characters(range) => {
                value.as_str().is_none_or(|sent| range.contains(&(sent.chars().count() as u64)))
            }
            Demand::Count(range) => kind != Kind::Array || range.contains(&(value.items().count() as u64)),
            Demand::AnyOf(arms) => arms.iter().any(|arm| arm.admits(value, steps)),
        }
    }
}

fn is_exact(value: Value<'_>) -> bool {
    let is_plain =
        |digits: &str| digits.len() <= EXACT_DIGITS && !digits.bytes().any(|byte| byte.is_ascii_alphabetic());
    value.kind() == Kind::Number && is_plain(value.raw()) && value.raw() != "-0"
}

struct Reading<'a> {
    root: &'a Json,
    room: usize,
}

impl Reading<'_> {
    fn schema(&mut self, schema: &Json, nesting: usize) -> Plain {
        let demands = match schema {
            Json::Bool(true) => Some(Vec::new()),
            Json::Object(keywords) if nesting < MAX_NESTING => self.demands(keywords, nesting + 1),
            _ => None,
        };
        Plain(demands.unwrap_or_else(|| vec![Demand::Unknown]))
    }

    fn demands(&mut self, keywords: &Map<String, Json>, nesting: usize) -> Option<Vec<Demand>> {
        let mut demands = Vec::new();
        for (keyword, value) in keywords {
            spend(&mut self.room, keyword.len() + 4).then_some(())?;
            demands.push(match keyword.as_str() {
                "$schema" | "$id" if nesting == 1 => continue,
                other if ANNOTATIONS.contains(&other) || other.starts_with("x-") => continue,
                "additionalProperties" if keywords.contains_key("properties") => continue,
                "properties" | "additionalProperties" => self.members(keywords, nesting)?,
                other => self.demand(other, value, nesting)?,
            });
        }
        Some(demands)
    }

    fn demand(&mut self, keyword: &str, value: &Json, nesting: usize) -> Option<Demand> {
        Some(match keyword {
            "type" => {
                let names = self.words(value)?;
                let kinds = names.iter().filter_map(|name| kind_named(name));
                Demand::Type(kinds.collect(), names.iter().any(|name| name == "integer"))
            }
            "required" => Demand::Required(self.words(value)?),
            "enum" => Demand::Word(self.words(value)?),
            "const" if value.is_string() => Demand::Word(self.words(value)?),
            "items" => Demand::Items(self.schema(value, nesting)),
            "minimum" => Demand::Number(value.as_f64()?..=f64::INFINITY),
            "maximum" => Demand::Number(f64::NEG_INFINITY..=value.as_f64()?),
            "minLength" => Demand::Characters(value.as_u64()?..=u64::MAX),
            "maxLength" => Demand::Characters(0..=value.as_u64()?),
            "minItems" => Demand::Count(value.as_u64()?..=u64::MAX),
            "maxItems" => Demand::Count(0..=value.as_u64()?),
            "anyOf" => Demand::AnyOf(self.each(value.as_array()?.iter(), nesting)?),
            "$ref" => {
                let uri = value.as_str().filter(|uri| spend(&mut self.room, uri.len()))?;
                let target = self.root.pointer(&pointer_in(uri)?)?;
                Demand::AnyOf(vec![self.schema(target, nesting)])
            }
            _ => return None,
        })
    }

    fn members(&mut self, keywords: &Map<String, Json>, nesting: usize) -> Option<Demand> {
        let mut named = Vec::new();
        if let Some(properties) = keywords.get("properties") {
            let properties = properties.as_object()?;
            let names: Option<Vec<_>> = properties.keys().map(|name| self.word(name)).collect();
            named.extend(names?.into_iter().zip(self.each(properties.values(), nesting)?));
        }
        let others = keywords.get("additionalProperties").map(|others| self.schema(others, nesting));
        Some(Demand::Members { named, others: others.unwrap_or_default() })
    }

    fn each<'j>(&mut self, schemas: impl Iterator<Item = &'j Json>, nesting: usize) -> Option<Vec<Plain>> {
        schemas.map(|schema| spend(&mut self.room, 2).then(|| self.schema(schema, nesting))).collect()
    }

    /// A string, or an array of nothing else.
    fn words(&mut self, value: &Json) -> Option<Vec<String>> {
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        listed.iter().map(|word| self.word(word.as_str()?)).collect()
    }

    fn word(&mut self, word: &str) -> Option<String> {
        spend(&mut self.room, word.len() + 2).then(|| word.to_owned())
    }
}

fn kind_named(name: &str) -> Option<Kind> {
    Some(match name {
        "null" => Kind::Null,
        "boolean" => Kind::Bool,
        "number" => Kind::Number,
        "string" => Kind::String,
        "array" => Kind::Array,
        "object" => Kind::Object,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::{Dialect, compiled};
    use super::*;
    use crate::syntax::json::Document;

    fn any_schema() -> impl Strategy<Value = Json> {
        let leaves = json!([
            true, false, {}, {"type": "integer"}, {"type": ["string", "null"]}, {"type": "number"}, {"type": "object"},
            {"required": ["a"]}, {"enum": ["a", "é"]}, {"enum": ["a", 1]}, {"const": "a"}, {"const": ["a"]},
            {"minimum": 1}, {"maximum": 1.5}, {"minLength": 2}, {"maxLength": 1}, {"minItems": 1}, {"maxItems": 1},
            {"pattern": "b"}, {"exclusiveMinimum": 1}, {"title": "t"}, {"$ref": "#/definitions/word"},
            {"patternProperties": {"b": {"type": "null"}}}, {"prefixItems": [{"type": "null"}]},
        ]);
        prop::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(3, 12, 2, |inner| {
            (inner.clone(), inner, 0..6).prop_map(|(mut a, b, form)| match (form, a.as_object_mut(), b.as_object()) {
                (0, Some(own), Some(more)) => {
                    own.extend(more.clone());
                    a
                }
                (1, ..) => json!({"properties": {"a": a}, "additionalProperties": b}),
                (2, ..) => json!({"properties": {"a": a, "b": b}}),
                (3, ..) => json!({"items": a}),
                (4, ..) => json!({"oneOf": [a, b]}),
                _ => json!({"anyOf": [a, b]}),
            })
        })
    }

    fn any_instance() -> impl Strategy<Value = String> {
        r#"null|true|-0|0|1|1\.0|1\.5|2|1e0|"a"|"é"|"ab"|"\\u0061""#.prop_recursive(2, 8, 2, |inner| {
            let member = ("[abc]", inner.clone()).prop_map(|(name, value)| format!("\"{name}\":{value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
                prop::collection::vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn vouches_only_for_what_the_validator_accepts(
            schema in any_schema(), instances in prop::collection::vec(any_instance(), 12),
        ) {
            let schema = json!({"anyOf": [schema], "definitions": {"word": {"type": "string"}}});
            let schema = Document::parse(schema.to_string()).unwrap();
            let dialects = [Dialect::Draft4, Dialect::Draft7, Dialect::Draft2020];
            for compiled in dialects.into_iter().filter_map(|dialect| compiled::get(dialect, schema.root())) {
                for instance in instances.iter().map(|text| Document::parse(text.clone()).unwrap()) {
                    let is_valid = compiled.validator.is_valid(&instance.root().to_serde().unwrap());
                    prop_assert!(is_valid || !compiled.plain.vouches_for(instance.root()), "{}", instance.text());
                }
            }
        }
    }

    #[test]
    fn vouches_for_an_everyday_call() {
        let schema = json!({
            "type": "object", "required": ["rows"], "additionalProperties": false,
            "properties": {"rows": {"type": "array", "items": {"$ref": "#/$defs/row"}}, "code": {"pattern": "^a"}},
            "$defs": {"row": {"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 0}]}},
        });
        let plain = Plain::of(&schema, schema.to_string().len());
        let vouches = |text: &str| plain.vouches_for(Document::parse(text.to_owned()).unwrap().root());
        assert!(vouches(r#"{"rows":[1,null]}"#));
        assert!(!vouches(r#"{"rows":[-1]}"#) && !vouches(r#"{"rows":[],"code":"a"}"#));
    }
}
