//! Refuses a house rule's schema that could never be applied, or would not mean what it seems to.

use serde_json::Value as Json;

use crate::protocol::json_schema::{self, Verdict};
use crate::rules::HouseRule;
use crate::syntax::json::{Document, Value, unquoted};
use crate::syntax::text::{nearest, quote};

pub const LOWER_CASE: &str = "write the names of headers in lower case";

/// Those that decide something. A validator passes over a misspelt one in silence.
const KEYWORDS: &str = "$defs $ref additionalProperties allOf anyOf const contains dependentRequired dependentSchemas \
    else enum exclusiveMaximum exclusiveMinimum if items maxContains maxItems maxLength maxProperties maximum \
    minContains minItems minLength minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems \
    properties propertyNames required then type unevaluatedItems unevaluatedProperties uniqueItems";

/// The JSON text of a schema that was written as TOML, or as JSON in a string.
pub fn checked(written: &Json, is_of_headers: bool) -> Result<String, String> {
    let document =
        Document::parse(unquoted(written)).map_err(|error| format!("the schema is not JSON: {}", error.problem))?;
    let schema = document.root();
    if let Some(fault) = json_schema::check_schema(schema, HouseRule::DIALECT_OF).fault() {
        return Err(fault.describe("schema"));
    }
    json_schema::subschemas(schema).try_for_each(|part| check_keywords(part, is_of_headers))?;
    // Any instance shows whether it compiles.
    if matches!(json_schema::validate(schema, schema, HouseRule::DIALECT_OF), Verdict::Undecided) {
        return Err("the schema cannot be applied; check its patterns, and keep each `$ref` within it".to_owned());
    }
    Ok(document.text().to_owned())
}

fn check_keywords(schema: Value<'_>, is_of_headers: bool) -> Result<(), String> {
    for (key, _) in schema.members().filter(|(key, _)| !KEYWORDS.split(' ').any(|known| known == *key)) {
        if key == "format" {
            return Err("`format` is never enforced; use `pattern`".to_owned());
        }
        if let Some(meant) = nearest(key, KEYWORDS.split(' ')) {
            return Err(format!("{} is not a keyword of JSON Schema; did you mean `{meant}`?", quote(key)));
        }
    }
    let required = schema.get("required").into_iter().flat_map(Value::items).filter_map(Value::as_str);
    let described = schema.get("properties").into_iter().flat_map(Value::members).map(|(name, _)| name);
    if is_of_headers && required.chain(described).any(|name| name.contains(char::is_uppercase)) {
        return Err(LOWER_CASE.to_owned());
    }
    Ok(())
}
