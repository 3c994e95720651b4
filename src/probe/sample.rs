//! A plain value for a schema.

use serde_json::{Value, json};

use crate::protocol::Revisions;
use crate::protocol::json_schema::validate;
use crate::syntax::json::Document;

/// In one sample. References can make a schema of a few lines endless.
const MAX_VALUES: usize = 200;
const TEXT: &str = "mcplint";
/// A number with one of these in its name may be a time for which the server will sleep.
const SPANS: [&str; 5] = ["duration", "delay", "sleep", "seconds", "wait"];

/// An object that `schema` is not known to refuse.
pub fn fitting(schema: &Value) -> Option<Value> {
    let sample = Sampler { root: schema, left: MAX_VALUES }.of(schema, "").filter(Value::is_object);
    let sample = sample.unwrap_or_else(|| json!({}));
    let [schema, instance] = [schema, &sample].map(|value| Document::parse(value.to_string()).ok());
    validate(schema?.root(), instance?.root(), Revisions::ALL).fault().is_none().then_some(sample)
}

struct Sampler<'a> {
    root: &'a Value,
    left: usize,
}

impl Sampler<'_> {
    fn of(&mut self, schema: &Value, name: &str) -> Option<Value> {
        self.left = self.left.checked_sub(1)?;
        if let Some(fixed) = schema.get("const").or(schema["enum"].get(0)) {
            return Some(fixed.clone());
        }
        let referred = schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let arm = || ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].get(0));
        if let Some(inner) = referred.or_else(arm).filter(|_| schema.get("properties").is_none()) {
            return self.of(inner, name);
        }
        Some(match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("null") => Value::Null,
            Some("boolean") => json!(false),
            Some("integer") => json!(number(schema, if is_span(name) { 1.0 } else { 2.0 }).ceil() as i64),
            Some("number") if is_span(name) => json!(number(schema, 0.2)),
            Some("number") => json!(number(schema, 2.0)),
            Some("array") => {
                let length = schema["minItems"].as_u64().unwrap_or(1).min(schema["maxItems"].as_u64().unwrap_or(99));
                (0..length).map(|_| self.of(&schema["items"], name)).collect::<Option<_>>()?
            }
            Some("object") => self.object(schema)?,
            None if schema.get("properties").is_some() => self.object(schema)?,
            _ => json!(text(schema, name)),
        })
    }

    fn object(&mut self, schema: &Value) -> Option<Value> {
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let properties = schema["properties"].as_object().into_iter().flatten();
        let spans = properties.filter(|(name, property)| is_span(name) && property["default"].is_number());
        let names = required.chain(spans.map(|(name, _)| name.as_str()));
        names.map(|name| Some((name, self.of(&schema["properties"][name], name)?))).collect()
    }
}

fn is_span(name: &str) -> bool {
    SPANS.iter().any(|word| name.to_ascii_lowercase().contains(word))
}

fn number(schema: &Value, wanted: f64) -> f64 {
    let least = schema["minimum"].as_f64().or(schema["exclusiveMinimum"].as_f64().map(|below| below + 1.0));
    wanted.max(least.unwrap_or(wanted)).min(schema["maximum"].as_f64().unwrap_or(f64::MAX))
}

fn text(schema: &Value, name: &str) -> String {
    let formatted = match schema["format"].as_str().unwrap_or(name) {
        "uri" | "url" => "https://mcplint.invalid/",
        "hostname" | "host" => "mcplint.invalid",
        "email" => "probe@mcplint.invalid",
        "date" => "2000-01-01",
        "date-time" => "2000-01-01T00:00:00Z",
        _ => {
            let bound = |keyword: &str| schema[keyword].as_u64().map(|length| length.min(4096) as usize);
            let length = TEXT.len().max(bound("minLength").unwrap_or(0)).min(bound("maxLength").unwrap_or(usize::MAX));
            return TEXT.chars().cycle().take(length).collect();
        }
    };
    formatted.to_owned()
}
