//! The JSON Schemas that peers send each other, judged with the `jsonschema` crate.
//!
//! Both schema and instance are untrusted. Nothing is ever fetched, `format` only annotates, and
//! whatever would take more than a bounded amount of work is [`Verdict::Undecided`].

mod compiled;
mod cost;
mod dialect;
mod fast_validate;
mod fault;
mod normalize;
mod pattern;
mod redacted;
#[cfg(test)]
mod tests;
mod walk;

use std::cell::OnceCell;
use std::rc::{Rc, Weak};

pub use dialect::Dialect;
pub use fault::Fault;
pub use walk::{HOLD_SCHEMAS, NAME_SCHEMAS, Reference, pointer_in, references, subschemas};

use super::Revisions;
use crate::syntax::json::Value;
use crate::syntax::pseudonym;
use compiled::Compiled;

/// A larger schema or instance is not validated.
const MAX_SCHEMA_BYTES: usize = 512 * 1024;
const MAX_INSTANCE_BYTES: usize = 4 * 1024 * 1024;
/// The deepest nesting allowed in a schema or an instance, since the validator recurses.
const MAX_DEPTH: usize = 64;
/// The errors that are looked at in search of one that no pseudonym explains. Past this, the value is left unvalidated.
const MAX_ERRORS: usize = 256;

#[derive(Debug)]
pub enum Verdict<'a> {
    Valid,
    Invalid(Fault<'a>),
    /// The dialect is unknown, the schema is broken or refers outside itself, or a bound was reached.
    Undecided,
}

impl<'a> Verdict<'a> {
    pub fn fault(self) -> Option<Fault<'a>> {
        match self {
            Verdict::Invalid(fault) => Some(fault),
            Verdict::Valid | Verdict::Undecided => None,
        }
    }
}

/// Checks that `schema`, sent in one of `revisions`, is valid in its dialect. A fault lies in `schema`.
pub fn check_schema(schema: Value<'_>, revisions: Revisions) -> Verdict<'_> {
    let Some(json) = bounded(schema, MAX_SCHEMA_BYTES) else { return Verdict::Undecided };
    most_lenient(Dialect::candidates(schema, revisions), |dialect| {
        let meta = dialect.meta_validator();
        if meta.is_valid(&json) {
            return Verdict::Valid;
        }
        let mut proven = meta.iter_errors(&json).filter(|error| !redacted::may_explain(error, schema));
        let fault = proven.find_map(|error| Fault::explain(&error, schema, None));
        fault.map_or(Verdict::Undecided, Verdict::Invalid)
    })
}

/// Checks that `instance` satisfies `schema`, sent in one of `revisions`. A fault lies in `instance`.
///
/// A value that was replaced is taken to fit, and the rest is judged.
pub fn validate<'a>(schema: Value<'_>, instance: Value<'a>, revisions: Revisions) -> Verdict<'a> {
    most_lenient(Dialect::candidates(schema, revisions), |dialect| validate_as(dialect, schema, instance))
}

/// [`validate`], for a schema that may be about the replaced value itself: that is left undecided.
pub fn validate_strictly<'a>(schema: Value<'_>, instance: Value<'a>, revisions: Revisions) -> Verdict<'a> {
    let judge = |dialect| validate_or(Verdict::Undecided, dialect, schema, instance);
    most_lenient(Dialect::candidates(schema, revisions), judge)
}

/// [`validate`] in `dialect`, whatever the schema declares.
pub fn validate_as<'a>(dialect: Dialect, schema: Value<'_>, instance: Value<'a>) -> Verdict<'a> {
    validate_or(Verdict::Valid, dialect, schema, instance)
}

/// `if_redacted` is the verdict when pseudonyms explain every error.
fn validate_or<'a>(if_redacted: Verdict<'a>, dialect: Dialect, schema: Value<'_>, instance: Value<'a>) -> Verdict<'a> {
    let judge = || {
        let compiled = compiled::get(dialect, schema)?;
        if is_valid_by_fast_path(&compiled, instance) {
            return Some(Verdict::Valid);
        }
        let json = bounded(instance, MAX_INSTANCE_BYTES)?;
        cost::check_budget(&compiled.schema, instance)?;
        if compiled.validator.is_valid(&json) {
            return Some(Verdict::Valid);
        }
        if pseudonym::is_in(instance.raw()) || pseudonym::is_in(schema.raw()) {
            let is_excused = |error: &_| {
                redacted::may_explain(error, instance) || redacted::may_have_chosen_branch(error, schema, instance)
            };
            let mut errors = compiled.validator.iter_errors(&json).take(MAX_ERRORS + 1).enumerate();
            return match errors.find(|(number, error)| *number == MAX_ERRORS || !is_excused(error)) {
                Some((MAX_ERRORS, _)) => None,
                Some((_, error)) => Fault::explain(&error, instance, Some(schema)).map(Verdict::Invalid),
                None => Some(if_redacted),
            };
        }
        Fault::explain(&compiled.validator.validate(&json).err()?, instance, Some(schema)).map(Verdict::Invalid)
    };
    judge().unwrap_or(Verdict::Undecided)
}

/// A weak reference to a schema's cached compiled form, which saves hashing the schema's text.
#[derive(Debug, Default)]
pub struct Handle(OnceCell<Weak<Compiled>>);

impl Handle {
    /// [`validate`], which must be given the same `schema` each time.
    pub fn validate<'a>(&self, schema: Value<'_>, instance: Value<'a>, revisions: Revisions) -> Verdict<'a> {
        // The likeliest dialect is the same in every revision.
        let compile = || compiled::get(*Dialect::candidates(schema, revisions).first()?, schema);
        match self.0.get_or_init(|| compile().as_ref().map(Rc::downgrade).unwrap_or_default()).upgrade() {
            Some(compiled) if is_valid_by_fast_path(&compiled, instance) => Verdict::Valid,
            _ => validate(schema, instance, revisions),
        }
    }
}

fn is_valid_by_fast_path(compiled: &Compiled, instance: Value<'_>) -> bool {
    instance.span().len() <= MAX_INSTANCE_BYTES
        && instance.document().depth() <= MAX_DEPTH
        && compiled.fast.accepts(instance)
}

/// Valid if it is so in any of the dialects, and otherwise the first fault found.
fn most_lenient<'a>(dialects: &[Dialect], judge: impl Fn(Dialect) -> Verdict<'a>) -> Verdict<'a> {
    let mut decided = Verdict::Undecided;
    for dialect in dialects {
        match judge(*dialect) {
            Verdict::Valid => return Verdict::Valid,
            verdict if matches!(decided, Verdict::Undecided) => decided = verdict,
            _ => {}
        }
    }
    decided
}

fn bounded(value: Value<'_>, max_bytes: usize) -> Option<serde_json::Value> {
    let json = (value.raw().len() <= max_bytes).then(|| value.to_serde())??;
    (value.document().depth() <= MAX_DEPTH || fits_depth(&json, MAX_DEPTH)).then_some(json)
}

fn fits_depth(json: &serde_json::Value, levels: usize) -> bool {
    match json {
        serde_json::Value::Array(items) => levels > 0 && items.iter().all(|item| fits_depth(item, levels - 1)),
        serde_json::Value::Object(members) => levels > 0 && members.values().all(|item| fits_depth(item, levels - 1)),
        _ => true,
    }
}
