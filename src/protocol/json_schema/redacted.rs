//! The peer saw a secret where the capture has a pseudonym, so some validation errors prove nothing.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};

use crate::syntax::json::Value;
use crate::syntax::pseudonym;

/// Returns true if the value that was really sent might not have caused `error`.
pub fn may_explain(error: &ValidationError<'_>, judged: Value<'_>) -> bool {
    let Some(at) = judged.resolve(error.instance_path().as_str()) else { return false };
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            context.iter().any(|branch| branch.iter().all(|inner| may_explain(inner, judged)))
        }
        Kind::Pattern { pattern } if pseudonym::is_in(pattern) => true,
        Kind::Enum { options: wanted } | Kind::Constant { expected_value: wanted }
            if (at.is_object() || at.is_array()) && pseudonym::is_in(&wanted.to_string()) =>
        {
            true
        }
        Kind::UniqueItems => at.raw().contains(pseudonym::UNKNOWN),
        Kind::PropertyNames { .. } => at.members().any(|(name, _)| pseudonym::is_in(name)),
        // `--redact-path` turns a number into a string. Nothing else changes a type.
        Kind::Type { kind } => at.as_str().is_some_and(pseudonym::is_whole) && allows_number(kind),
        Kind::Required { .. }
        | Kind::AdditionalProperties { .. }
        | Kind::AdditionalItems { .. }
        | Kind::MinItems { .. }
        | Kind::MaxItems { .. }
        | Kind::MinProperties { .. }
        | Kind::MaxProperties { .. }
        | Kind::FalseSchema => false,
        _ => pseudonym::is_in(at.raw()),
    }
}

/// Returns true if a pseudonym may have sent an `if` down the branch that `error` is in.
pub fn may_have_chosen_branch(error: &ValidationError<'_>, schema: Value<'_>, judged: Value<'_>) -> bool {
    /// Past this many names, some condition is assumed to involve a pseudonym.
    const MOST_COMPARED: usize = 64;
    if !error.evaluation_path().as_str().split('/').any(|step| matches!(step, "then" | "else")) {
        return false;
    }
    let is_replaced = |value: &Value| !value.is_object() && pseudonym::is_in(value.raw());
    let replaced = judged.descendants().flat_map(Value::members).filter(|(_, value)| is_replaced(value));
    let names = Vec::from_iter(replaced.map(|(name, _)| name).take(MOST_COMPARED));
    let is_about_one = |condition: Value| {
        let mut words = condition.descendants().filter_map(Value::as_str);
        words.any(|word| word == "$ref" || names.contains(&word))
    };
    is_replaced(&judged)
        || names.len() == MOST_COMPARED
        || schema.descendants().filter_map(|part| part.get("if")).any(is_about_one)
}

fn allows_number(kind: &TypeKind) -> bool {
    let is_numeric = |one| matches!(one, JsonType::Integer | JsonType::Number);
    match kind {
        TypeKind::Single(one) => is_numeric(*one),
        TypeKind::Multiple(several) => several.iter().any(is_numeric),
    }
}
