//! What each keyword of JSON Schema means to the comparison.

use serde_json::{Map, Value};

use crate::protocol::json_schema::{HOLD_SCHEMAS, NAME_SCHEMAS};

/// The kinds of JSON value. An integer is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    String,
    Number,
    Boolean,
    Object,
    Array,
    Null,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is for readers, and refuses no value.
    Annotation,
    /// It decides the branches, or names a part of the schema.
    Structure,
    /// The comparison understands it, and it is about values of this kind.
    Compared(Kind),
    /// It can only refuse values, of this kind or of any.
    Restriction(Option<Kind>),
    /// Its meaning depends on the keywords around it.
    Entangling,
    /// It is not standard or is malformed, so it may mean anything.
    Unknown,
}

impl Kind {
    pub const ALL: [Kind; 6] = [Kind::String, Kind::Number, Kind::Boolean, Kind::Object, Kind::Array, Kind::Null];

    pub fn of(value: &Value) -> Kind {
        match value {
            Value::String(_) => Kind::String,
            Value::Number(_) => Kind::Number,
            Value::Bool(_) => Kind::Boolean,
            Value::Object(_) => Kind::Object,
            Value::Array(_) => Kind::Array,
            Value::Null => Kind::Null,
        }
    }

    pub fn name(self) -> &'static str {
        ["string", "number", "boolean", "object", "array", "null"][self as usize]
    }
}

impl Role {
    pub fn of(keyword: &str, value: &Value) -> Role {
        let is_type = |name: &Value| name == "integer" || Kind::ALL.iter().any(|kind| name == kind.name());
        match (keyword, value) {
            ("title" | "description" | "default" | "example" | "examples" | "enumNames" | "deprecated", _)
            | ("readOnly" | "writeOnly" | "$comment" | "$schema", _) => Role::Annotation,
            ("type", _) if listed(value).iter().all(is_type) => Role::Structure,
            ("$defs" | "definitions" | "$id" | "$anchor" | "discriminator" | "const", _)
            | ("allOf" | "anyOf" | "oneOf" | "enum", Value::Array(_))
            | ("$ref", Value::String(_))
            | ("uniqueItems", Value::Bool(false)) => Role::Structure,
            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => {
                Role::Compared(Kind::Number)
            }
            ("minLength" | "maxLength", Value::Number(_)) => Role::Compared(Kind::String),
            ("minItems" | "maxItems", Value::Number(_))
            | ("prefixItems", Value::Array(_))
            | ("items" | "additionalItems", _) => Role::Compared(Kind::Array),
            ("minProperties" | "maxProperties", Value::Number(_))
            | ("required", Value::Array(_))
            | ("properties", Value::Object(_))
            | ("additionalProperties" | "propertyNames", _) => Role::Compared(Kind::Object),
            ("pattern" | "contentEncoding" | "contentMediaType", _) => Role::Restriction(Some(Kind::String)),
            ("multipleOf", _) => Role::Restriction(Some(Kind::Number)),
            ("uniqueItems" | "contains", _) => Role::Restriction(Some(Kind::Array)),
            ("dependentRequired" | "dependentSchemas" | "dependencies", _) => Role::Restriction(Some(Kind::Object)),
            // Both pydantic and zod enforce a format, and a caller that does not know of a header is refused.
            ("format" | "x-mcp-header" | "not" | "if" | "then" | "else", _) => Role::Restriction(None),
            ("patternProperties" | "unevaluatedProperties" | "unevaluatedItems" | "minContains" | "maxContains", _)
            | ("$dynamicRef" | "$recursiveRef", _) => Role::Entangling,
            _ if keyword.starts_with("x-") => Role::Annotation,
            _ => Role::Unknown,
        }
    }

    pub fn constrains(self, kind: Kind) -> bool {
        match self {
            Role::Annotation | Role::Structure => false,
            Role::Compared(own) | Role::Restriction(Some(own)) => own == kind,
            Role::Restriction(None) | Role::Entangling | Role::Unknown => true,
        }
    }
}

/// Returns the items of an array, or else the value alone.
pub fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Visits `schema` and each subschema, and so never a property's name or the data under `default`.
pub fn each_schema(schema: &mut Value, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| each_schema(schema, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in keywords {
                if HOLD_SCHEMAS.contains(&keyword.as_str()) {
                    each_schema(value, visit);
                } else if let Some(named) = value.as_object_mut().filter(|_| NAME_SCHEMAS.contains(&keyword.as_str())) {
                    named.values_mut().for_each(|schema| each_schema(schema, visit));
                }
            }
        }
        _ => {}
    }
}

/// Sorts the arrays whose order means nothing. A server may build them from a hash set.
pub fn sort_sets(schema: &mut Value) {
    each_schema(schema, &mut |keywords| {
        // The titles of an enum's values go by position.
        let has_titles = keywords.contains_key("enumNames");
        for keyword in ["required", "type", "enum"].into_iter().filter(|name| *name != "enum" || !has_titles) {
            if let Some(Value::Array(set)) = keywords.get_mut(keyword) {
                set.sort_by_cached_key(Value::to_string);
            }
        }
    });
}
