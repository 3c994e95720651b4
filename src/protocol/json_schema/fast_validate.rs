//! Accepts an instance of a simple schema in place, so that the usual call needs no copy for the full validator.
//!
//! It knows a few keywords that mean the same in every dialect. Whatever it does not accept goes to the full validator.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Map, Value as Json};

use super::walk::pointer_in;
use crate::syntax::json::{Kind, Name, Value};

/// These keywords put no constraint on a value.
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
/// Every parser reads a number of this many digits as the same float.
const EXACT_DIGITS: usize = 15;
/// The most patterns in one schema. A pattern counts again for each reference that leads to it.
const MAX_PATTERNS: usize = 8;
const MAX_PATTERN_BYTES: usize = 16 * 1024;
const LONGEST_MATCHED: usize = 256;

pub struct FastValidator {
    /// The [`bit`] of each kind that it allows, and [`WHOLE`].
    kinds: u8,
    constraints: Vec<Constraint>,
}

/// Allows a number that is whole.
const WHOLE: u8 = 1 << 7;

fn bit(kind: Kind) -> u8 {
    1 << kind as u8
}

enum Constraint {
    Members {
        named: Vec<(Name, FastValidator)>,
        /// A bit for each of `named` that must be there.
        required: u64,
        others: FastValidator,
    },
    Required(Vec<String>),
    Items(FastValidator),
    Word(Vec<String>),
    Number(RangeInclusive<f64>),
    Characters(RangeInclusive<u64>),
    Count(RangeInclusive<u64>),
    AnyOf(Vec<FastValidator>),
    Pattern(String, OnceCell<Option<Regex>>),
}

impl FastValidator {
    const ANYTHING: FastValidator = FastValidator { kinds: u8::MAX, constraints: Vec::new() };
    const UNKNOWN: FastValidator = FastValidator { kinds: 0, constraints: Vec::new() };

    /// `schema` is one that the validator accepts, and `size` the length of its text.
    pub fn of(schema: &Json, size: usize) -> FastValidator {
        Compiler { root: schema, budget: MAX_GROWTH * size, patterns: 0 }.schema(schema, 0)
    }

    pub fn accepts(&self, instance: Value<'_>) -> bool {
        self.admits(instance, &mut (BASE_STEPS + instance.span().len()))
    }

    #[inline(always)]
    fn admits(&self, value: Value<'_>, steps: &mut usize) -> bool {
        let is_whole = || self.kinds & WHOLE != 0 && is_exact(value) && !value.bytes().contains(&b'.');
        (self.kinds & bit(value.kind()) != 0 || is_whole())
            && (self.constraints.is_empty() || self.is_met(value, steps))
    }

    fn is_met(&self, value: Value<'_>, steps: &mut usize) -> bool {
        let pass = 1 + value.span().len() / BYTES_PER_STEP;
        for constraint in &self.constraints {
            if !spend(steps, pass.saturating_mul(constraint.passes())) || !constraint.is_met(value, steps) {
                return false;
            }
        }
        true
    }
}

fn spend(left: &mut usize, amount: usize) -> bool {
    *left = left.saturating_sub(amount);
    *left > 0
}

impl Constraint {
    /// Estimates how many times checking this constraint reads the value's text.
    fn passes(&self) -> usize {
        match self {
            Constraint::Required(names) => names.len(),
            Constraint::Members { named, .. } => 1 + named.len() / 8,
            Constraint::Word(words) => 1 + words.len() / 8,
            Constraint::AnyOf(arms) => 1 + arms.len() / 8,
            Constraint::Pattern(..) => 8,
            _ => 1,
        }
    }

    #[inline(always)]
    fn is_met(&self, value: Value<'_>, steps: &mut usize) -> bool {
        let kind = value.kind();
        match self {
            Constraint::Members { named, required, others } => {
                let mut missing = *required;
                for key in value.keys() {
                    let at = named.iter().position(|(name, _)| key.is(name));
                    missing &= !at.and_then(|at| 1u64.checked_shl(at as u32)).unwrap_or(0);
                    if !at.map_or(others, |at| &named[at].1).admits(key.named(), steps) {
                        return false;
                    }
                }
                kind != Kind::Object || missing == 0
            }
            Constraint::Required(names) => kind != Kind::Object || names.iter().all(|name| value.get(name).is_some()),
            Constraint::Items(each) => value.items().all(|item| each.admits(item, steps)),
            Constraint::Word(words) => words.iter().any(|word| value.spells(word)),
            Constraint::Number(range) => {
                kind != Kind::Number || is_exact(value) && value.as_f64().is_some_and(|sent| range.contains(&sent))
            }
            Constraint::Characters(range) => kind != Kind::String || has_length(value, range),
            Constraint::Count(range) => kind != Kind::Array || range.contains(&(value.items().count() as u64)),
            Constraint::AnyOf(arms) => arms.iter().any(|arm| arm.admits(value, steps)),
            Constraint::Pattern(source, compiled) => value.as_str().is_none_or(|sent| matches(source, compiled, sent)),
        }
    }
}

/// The length of the string as sent usually decides this without unescaping it.
fn has_length(string: Value<'_>, characters: &RangeInclusive<u64>) -> bool {
    const LONGEST_SPELLING: u64 = r"\ud83d\ude00".len() as u64;
    let bytes = string.span().len() as u64 - 2;
    characters.contains(&bytes.div_ceil(LONGEST_SPELLING)) && characters.contains(&bytes)
        || string.as_str().is_some_and(|text| characters.contains(&(text.chars().count() as u64)))
}

/// Dialects of regular expressions agree on visible ASCII.
fn matches(source: &str, compiled: &OnceCell<Option<Regex>>, text: &str) -> bool {
    let compile = || {
        RegexBuilder::new(source).unicode(false).size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES).build()
    };
    text.len() <= LONGEST_MATCHED
        && text.bytes().fold(true, |is_visible, byte| is_visible & matches!(byte, b' '..=b'~'))
        && compiled.get_or_init(|| compile().ok()).as_ref().is_some_and(|pattern| pattern.is_match(text.as_bytes()))
}

fn is_exact(value: Value<'_>) -> bool {
    let digits = value.bytes();
    value.kind() == Kind::Number
        && digits.len() <= EXACT_DIGITS
        && !digits.iter().any(u8::is_ascii_alphabetic)
        && digits != b"-0"
}

struct Compiler<'a> {
    root: &'a Json,
    budget: usize,
    patterns: usize,
}

impl Compiler<'_> {
    fn schema(&mut self, schema: &Json, nesting: usize) -> FastValidator {
        match schema {
            Json::Bool(true) => FastValidator::ANYTHING,
            Json::Object(keywords) if nesting < MAX_NESTING => {
                self.keywords(keywords, nesting + 1).unwrap_or(FastValidator::UNKNOWN)
            }
            _ => FastValidator::UNKNOWN,
        }
    }

    fn keywords(&mut self, keywords: &Map<String, Json>, nesting: usize) -> Option<FastValidator> {
        let (mut fast, mut required) = (FastValidator::ANYTHING, Vec::new());
        for (keyword, value) in keywords {
            spend(&mut self.budget, keyword.len() + 4).then_some(())?;
            match keyword.as_str() {
                "$schema" | "$id" if nesting == 1 => {}
                other if ANNOTATIONS.contains(&other) || other.starts_with("x-") => {}
                "type" => fast.kinds = self.words(value)?.iter().fold(0, |kinds, name| kinds | kinds_named(name)),
                "required" => required = self.words(value)?,
                "properties" | "additionalProperties" => {}
                other => fast.constraints.push(self.constraint(other, value, nesting)?),
            }
        }
        if keywords.contains_key("properties") || keywords.contains_key("additionalProperties") {
            fast.constraints.push(self.members(keywords, &mut required, nesting)?);
        }
        fast.constraints.extend((!required.is_empty()).then_some(Constraint::Required(required)));
        Some(fast)
    }

    fn constraint(&mut self, keyword: &str, value: &Json, nesting: usize) -> Option<Constraint> {
        Some(match keyword {
            "pattern" if self.patterns < MAX_PATTERNS => {
                self.patterns += 1;
                Constraint::Pattern(self.word(value.as_str()?)?, OnceCell::new())
            }
            "enum" => Constraint::Word(self.words(value)?),
            "const" if value.is_string() => Constraint::Word(self.words(value)?),
            "items" => Constraint::Items(self.schema(value, nesting)),
            "minimum" => Constraint::Number(value.as_f64()?..=f64::INFINITY),
            "maximum" => Constraint::Number(f64::NEG_INFINITY..=value.as_f64()?),
            "minLength" => Constraint::Characters(value.as_u64()?..=u64::MAX),
            "maxLength" => Constraint::Characters(0..=value.as_u64()?),
            "minItems" => Constraint::Count(value.as_u64()?..=u64::MAX),
            "maxItems" => Constraint::Count(0..=value.as_u64()?),
            "anyOf" => Constraint::AnyOf(self.each(value.as_array()?.iter(), nesting)?),
            "$ref" => {
                let uri = value.as_str().filter(|uri| spend(&mut self.budget, uri.len()))?;
                let target = self.root.pointer(&pointer_in(uri)?)?;
                Constraint::AnyOf(vec![self.schema(target, nesting)])
            }
            _ => return None,
        })
    }

    /// Builds the constraint on members, and removes from `required` the names that it covers.
    fn members(
        &mut self,
        keywords: &Map<String, Json>,
        required: &mut Vec<String>,
        nesting: usize,
    ) -> Option<Constraint> {
        let mut named = Vec::new();
        if let Some(properties) = keywords.get("properties") {
            let properties = properties.as_object()?;
            let names: Option<Vec<_>> = properties.keys().map(|name| Some(Name::new(&self.word(name)?))).collect();
            named.extend(names?.into_iter().zip(self.each(properties.values(), nesting)?));
        }
        let others = keywords.get("additionalProperties").map(|others| self.schema(others, nesting));
        let mut bits = 0;
        required.retain(|wanted| {
            let at = named.iter().take(u64::BITS as usize).position(|(name, _): &(Name, _)| name.as_str() == wanted);
            at.inspect(|at| bits |= 1 << at).is_none()
        });
        Some(Constraint::Members { named, required: bits, others: others.unwrap_or(FastValidator::ANYTHING) })
    }

    fn each<'j>(&mut self, schemas: impl Iterator<Item = &'j Json>, nesting: usize) -> Option<Vec<FastValidator>> {
        schemas.map(|schema| spend(&mut self.budget, 2).then(|| self.schema(schema, nesting))).collect()
    }

    /// A string, or an array of nothing else.
    fn words(&mut self, value: &Json) -> Option<Vec<String>> {
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        listed.iter().map(|word| self.word(word.as_str()?)).collect()
    }

    fn word(&mut self, word: &str) -> Option<String> {
        spend(&mut self.budget, word.len() + 2).then(|| word.to_owned())
    }
}

fn kinds_named(name: &str) -> u8 {
    match name {
        "null" => bit(Kind::Null),
        "boolean" => bit(Kind::Bool),
        "number" => bit(Kind::Number),
        "integer" => WHOLE,
        "string" => bit(Kind::String),
        "array" => bit(Kind::Array),
        "object" => bit(Kind::Object),
        _ => 0,
    }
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
            {"pattern": "b"}, {"pattern": "^\\w.?$"}, {"pattern": "^[^a]\\b"}, {"required": ["a", "c"]},
            {"exclusiveMinimum": 1}, {"title": "t"}, {"$ref": "#/definitions/word"},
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
                    prop_assert!(is_valid || !compiled.fast.accepts(instance.root()), "{}", instance.text());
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
        let fast = FastValidator::of(&schema, schema.to_string().len());
        let accepts = |text: &str| fast.accepts(Document::parse(text.to_owned()).unwrap().root());
        assert!(accepts(r#"{"rows":[1,null],"code":"ab"}"#));
        assert!(!accepts(r#"{"rows":[-1]}"#) && !accepts(r#"{"rows":[],"code":"b"}"#) && !accepts("{}"));
    }
}
