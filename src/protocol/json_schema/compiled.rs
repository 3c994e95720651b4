//! Compiles a schema when it is first needed, and remembers it by its text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::{PatternOptions, Validator};

use super::fast_validate::FastValidator;
use super::normalize::normalize;
use super::{Dialect, MAX_SCHEMA_BYTES, bounded};
use crate::syntax::json::Value;

/// Past any of these three limits, values are not validated against the schema.
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 256 * 1024;
const MAX_BACKTRACKS: usize = 10_000;
/// The cache is emptied past this weight. A schema weighs its length, plus a fixed amount for each pattern.
const MAX_CACHE_WEIGHT: usize = 4 * 1024 * 1024;
const PATTERN_WEIGHT: usize = 4096;
const ENTRY_WEIGHT: usize = 512;

pub struct Compiled {
    pub schema: serde_json::Value,
    pub validator: Validator,
    pub fast: FastValidator,
}

/// `None` records a schema that cannot be used.
type ByText = HashMap<Box<str>, Option<Rc<Compiled>>, foldhash::fast::RandomState>;

#[derive(Default)]
struct Cache {
    by_dialect: [ByText; Dialect::COUNT],
    weight: usize,
}

thread_local! {
    /// The cache never changes a verdict, so every check and capture can share it.
    static CACHE: RefCell<Cache> = RefCell::default();
}

pub fn get(dialect: Dialect, schema: Value<'_>) -> Option<Rc<Compiled>> {
    let text = Some(schema.raw()).filter(|text| text.len() <= MAX_SCHEMA_BYTES)?;
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.by_dialect[dialect as usize].get(text) {
            return known.clone();
        }
        if cache.weight > MAX_CACHE_WEIGHT {
            *cache = Cache::default();
        }
        let patterns = count_patterns(schema);
        let compiled = (patterns <= MAX_PATTERNS).then(|| compile(dialect, schema)).flatten().map(Rc::new);
        cache.weight += ENTRY_WEIGHT + text.len() + patterns.min(MAX_PATTERNS) * PATTERN_WEIGHT;
        cache.by_dialect[dialect as usize].insert(text.into(), compiled.clone());
        compiled
    })
}

/// Counts patterns anywhere in the document, since a `$ref` can make a schema of any part.
fn count_patterns(schema: Value<'_>) -> usize {
    let in_object = |value: Value| {
        let keyed = value.get("patternProperties").map_or(0, |patterns| patterns.members().count());
        keyed + usize::from(value.get_str("pattern").is_some())
    };
    schema.descendants().map(in_object).sum()
}

fn compile(dialect: Dialect, schema: Value<'_>) -> Option<Compiled> {
    let (size, schema) = (schema.raw().len(), normalize(bounded(schema, MAX_SCHEMA_BYTES)?, dialect)?);
    let patterns = PatternOptions::fancy_regex()
        .backtrack_limit(MAX_BACKTRACKS)
        .size_limit(MAX_PATTERN_BYTES)
        .dfa_size_limit(MAX_PATTERN_BYTES);
    let options = jsonschema::options()
        .offline()
        .with_draft(dialect.draft())
        .with_pattern_options(patterns)
        .should_validate_formats(false)
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64");
    Some(Compiled { validator: options.build(&schema).ok()?, fast: FastValidator::of(&schema, size), schema })
}
