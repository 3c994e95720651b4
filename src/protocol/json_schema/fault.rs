//! Puts a validation error in plain words that never repeat the offending value.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value as Json;

use super::redacted;
use crate::syntax::json::Value;
use crate::syntax::text::{nearest, quote, tidy};

#[derive(Debug)]
pub struct Fault<'a> {
    /// The offending value, or the object that lacks a member.
    pub at: Value<'a>,
    /// The JSON pointer to `at` from the value that was judged.
    pub pointer: String,
    /// The schema keyword that it fails, such as `required`.
    pub keyword: String,
    /// The JSON pointer to that keyword in the schema.
    schema_pointer: String,
    /// What is wrong with it, without a subject: "is a number, not a string".
    pub problem: String,
}

impl<'a> Fault<'a> {
    /// A clause about a part of what is called `whole`: "`arguments/days` is a string, not an integer".
    pub fn describe(&self, whole: &str) -> String {
        format!("{} {}", quote(&format!("{whole}{}", self.pointer)), self.problem)
    }

    /// The value of the keyword that failed, or else all of `schema`, which must be the one that was applied.
    pub fn keyword_in<'s>(&self, schema: Value<'s>) -> Value<'s> {
        schema.resolve(&self.schema_pointer).unwrap_or(schema)
    }

    /// `None` if the error proves nothing. `schema` is the one that was applied, if a peer sent it.
    pub(super) fn explain(error: &ValidationError<'_>, judged: Value<'a>, schema: Option<Value>) -> Option<Fault<'a>> {
        let error = most_specific(error, judged);
        let pointer = error.instance_path().as_str().to_owned();
        let at = judged.resolve(&pointer)?;
        let schema_pointer = error.schema_path().as_str().to_owned();
        let problem = problem(error.kind(), at, schema.and_then(|schema| schema.resolve(&schema_pointer)))?;
        Some(Fault { at, pointer, keyword: error.kind().keyword().to_owned(), schema_pointer, problem })
    }
}

/// When all alternatives failed, returns the error of the only one that had the right type.
fn most_specific<'e, 'i>(error: &'e ValidationError<'i>, judged: Value<'_>) -> &'e ValidationError<'i> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else { return error };
    let is_wrong_type = |inner: &ValidationError| {
        matches!(inner.kind(), Kind::Type { .. }) && inner.instance_path() == error.instance_path()
    };
    let mut plausible = context.iter().filter(|branch| !branch.iter().any(is_wrong_type));
    let is_proven = |inner: &&ValidationError| !redacted::may_explain(inner, judged);
    match (plausible.next().and_then(|branch| branch.iter().find(is_proven)), plausible.next()) {
        (Some(only), None) => most_specific(only, judged),
        _ => error,
    }
}

fn is_inconclusive(kind: &Kind) -> bool {
    match kind {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            context.iter().any(|branch| branch.iter().all(|inner| is_inconclusive(inner.kind())))
        }
        Kind::PropertyNames { error } => is_inconclusive(error.kind()),
        Kind::Format { .. }
        | Kind::ContentEncoding { .. }
        | Kind::ContentMediaType { .. }
        | Kind::FromUtf8 { .. }
        | Kind::BacktrackLimitExceeded { .. }
        | Kind::Referencing(_) => true,
        _ => false,
    }
}

/// `sent` is the keyword's value before any pattern was translated.
fn problem(kind: &Kind, at: Value<'_>, sent: Option<Value<'_>>) -> Option<String> {
    Some(match kind {
        _ if is_inconclusive(kind) => return None,
        Kind::Type { kind } => format!("is {}, not {}", at.kind().described(), types(kind)),
        Kind::Required { property } => lacks(property.as_str().unwrap_or_default(), at),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            format!("has {}, which the schema does not allow", quote(unexpected.first()?))
        }
        Kind::Enum { options } => format!("is not one of {}", shown(options)),
        Kind::Constant { expected_value } => format!("is not {}", shown(expected_value)),
        Kind::Minimum { limit } => format!("is below the minimum of {limit}"),
        Kind::Maximum { limit } => format!("is above the maximum of {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("is not greater than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("is not less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("is not a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("is shorter than the minimum length of {limit}"),
        Kind::MaxLength { limit } => format!("is longer than the maximum length of {limit}"),
        Kind::MinItems { limit } => format!("has fewer items than the minimum of {limit}"),
        Kind::MaxItems { limit } => format!("has more items than the maximum of {limit}"),
        Kind::Pattern { pattern } => {
            format!("does not match the pattern {}", quote(sent.and_then(Value::as_str).unwrap_or(pattern)))
        }
        Kind::UniqueItems => "repeats an item".to_owned(),
        Kind::FalseSchema => "is not allowed".to_owned(),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => {
            format!("is {} that fits none of the allowed forms", at.kind().described())
        }
        Kind::OneOfMultipleValid { .. } => "fits more than one alternative of `oneOf`".to_owned(),
        other => format!("does not satisfy `{}`", other.keyword()),
    })
}

fn lacks(name: &str, object: Value<'_>) -> String {
    const COMPARED_MEMBERS: usize = 256;
    let sent = nearest(name, object.members().take(COMPARED_MEMBERS).map(|(sent, _)| sent));
    let hint = sent.map(|sent| format!(" (it has {})", quote(sent)));
    format!("lacks the required {}{}", quote(name), hint.unwrap_or_default())
}

fn types(kind: &TypeKind) -> String {
    let described = |one: JsonType| match one {
        JsonType::Null => one.to_string(),
        JsonType::Array | JsonType::Integer | JsonType::Object => format!("an {one}"),
        _ => format!("a {one}"),
    };
    match kind {
        TypeKind::Single(one) => described(*one),
        TypeKind::Multiple(several) => several.iter().map(described).collect::<Vec<_>>().join(" or "),
    }
}

fn shown(json: &Json) -> String {
    const SHOWN_CHARS: usize = 80;
    tidy(&json.to_string(), SHOWN_CHARS)
}
